#![doc = include_str!("../README.md")]

mod access_log;
mod api;
mod client;
#[cfg(feature = "simulator")]
pub mod simulator;
mod wire;

pub use self::client::{CleverCloud, SetupError};
