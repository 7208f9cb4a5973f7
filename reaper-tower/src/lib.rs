#![doc = include_str!("../README.md")]

mod body;
mod future;
mod gate;
#[cfg(feature = "read-ahead")]
mod held;
mod holding;
mod layer;
#[cfg(feature = "read-ahead")]
mod read_ahead;
mod reply;
#[cfg(feature = "upgrade")]
mod tunnel;
#[cfg(feature = "upgrade")]
mod upgrade;

pub use reaper_core::Visit;

#[cfg(feature = "upgrade")]
pub use self::tunnel::tunnel;
pub use self::{
    body::ReaperBody,
    future::ResponseFuture,
    gate::{Gate, Verdict},
    holding::LeaveBodies,
    layer::{ReaperLayer, ReaperService},
    reply::Outcome,
};
#[cfg(feature = "read-ahead")]
pub use self::{holding::ReadBodies, read_ahead::ReadAhead};
