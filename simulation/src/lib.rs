//! A deterministic simulation of real nodes and engines on a virtual clock.
//!
//! One seed fixes the set-up, the traffic and every fault. The promises are checked against what
//! callers, the cloud and the stream of events see, never against what the reaper stores.

mod cloud;
mod judge;
mod mishaps;
mod observer;
mod ports;
mod recovery;
mod scenario;
mod store;
mod tally;
mod visitors;
mod world;

use std::{fmt, time::Duration};

pub use self::tally::{Count, Tally};

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// How many nodes take part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One leader.
    Single,
    /// Two or three leaders, and one or two workers.
    Cluster,
}

/// A promise that one seed broke.
#[derive(Debug)]
pub struct Broken {
    seed: u64,
    shape: Shape,
    what: String,
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, shape, what } = self;
        let shape = format!("{shape:?}").to_lowercase();
        write!(
            f,
            "seed {seed}: {what}\n  replay: cargo run --release --bin simulate -- {shape} 1 {seed}"
        )
    }
}

/// Runs one seed, printing each step if `verbose`.
pub fn run(shape: Shape, seed: u64, verbose: bool) -> Result<Tally, Broken> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let (tally, broken) =
        runtime.expect("a runtime").block_on(scenario::play(shape, seed, verbose));
    broken.map_or(Ok(tally), |what| Err(Broken { seed, shape, what }))
}
