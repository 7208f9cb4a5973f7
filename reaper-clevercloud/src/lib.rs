#![doc = include_str!("../README.md")]

mod access_log;
mod api;
mod caution;
mod client;
mod inventory;
#[cfg(feature = "simulator")]
pub mod simulator;
mod wire;

pub use self::{
    access_log::LogEntry,
    caution::Caution,
    client::{CleverCloud, SetupError},
    inventory::InventoryEntry,
};
