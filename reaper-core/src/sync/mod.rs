//! Small tools for sharing between threads and tasks. They know nothing of the reaper.

mod per_thread;
mod signal;

pub(crate) use self::{per_thread::PerThread, signal::Signal};
