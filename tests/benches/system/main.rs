//! The gateway's process beside its peers, on loopback. `scripts/bench` runs it.

#![allow(clippy::unwrap_used, reason = "a benchmark")]

mod commands;
mod peers;
mod proxy;
mod scale;
mod tools;
mod wake;

use reaper_tests::is_selected;

#[tokio::main]
async fn main() {
    rlimit::increase_nofile_limit(1 << 20).unwrap();
    macro_rules! sections {
        ($($name:literal => $run:expr),+) => {$(
            if is_selected($name) {
                $run.await;
            }
        )+};
    }
    sections!(
        "proxy" => proxy::requests(),
        "transfer" => proxy::transfers(),
        "wake" => wake::latencies(),
        "held" => wake::held(),
        "engine" => scale::engine(),
        "admin" => scale::admin(),
        "cluster" => scale::cluster(),
    "estimate" => commands::estimate(),
    "terminal" => commands::terminal()
    );
}
