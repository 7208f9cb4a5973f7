//! What the host supplies: a clock, a cloud, a store, and for a worker a link to the leaders.

mod clock;
pub mod cloud;
pub mod link;
pub mod store;
#[cfg(feature = "system-clock")]
mod system_clock;

pub use self::clock::Clock;

#[cfg(feature = "system-clock")]
pub use self::system_clock::{SystemClock, VirtualClock};
