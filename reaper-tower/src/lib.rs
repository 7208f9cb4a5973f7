#![doc = include_str!("../README.md")]

mod body;
mod future;
mod gate;
mod layer;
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
    layer::{ReaperLayer, ReaperService},
    reply::Outcome,
};
