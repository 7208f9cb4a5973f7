//! The gateway's two logs. Neither ever makes a request wait, nor ends the process.

mod access;
mod messages;
mod queue;

pub use self::{access::AccessLog, messages::MessageLog};
