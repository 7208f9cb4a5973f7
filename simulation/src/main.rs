//! `simulate single|cluster COUNT [FIRST_SEED]`: runs seeds on every core. A single seed prints its steps.

use std::{
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use reaper_simulation::{Shape, Tally, run};

/// Fewer seeds than this may well miss a rare case.
const ENOUGH_SEEDS: u64 = 1000;

fn arguments() -> Option<(Shape, u64, u64)> {
    let mut arguments = std::env::args().skip(1);
    let shape = match arguments.next()?.as_str() {
        "single" => Shape::Single,
        "cluster" => Shape::Cluster,
        _ => return None,
    };
    let count = arguments.next()?.parse().ok()?;
    let first = arguments.next().map_or(Ok(0), |first| first.parse()).ok()?;
    Some((shape, count, first))
}

fn main() -> ExitCode {
    let Some((shape, count, first)) = arguments() else {
        eprintln!("usage: simulate single|cluster COUNT [FIRST_SEED]");
        return ExitCode::FAILURE;
    };
    let next = AtomicU64::new(first);
    let failed = AtomicU64::new(0);
    let total = Mutex::new(Tally::default());
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|&seed| seed < first + count)
        {
            match run(shape, seed, count == 1) {
                Ok(tally) => *total.lock() += tally,
                Err(broken) => {
                    println!("{broken}");
                    failed.fetch_add(1, Relaxed);
                }
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().map_or(1, usize::from))
            .for_each(|_| _ = scope.spawn(work))
    });
    let failed = failed.into_inner();
    let total = total.into_inner();
    println!("{total}{} passed, {failed} failed", count - failed);
    let missing = total.missing();
    if count >= ENOUGH_SEEDS && !missing.is_empty() {
        println!("never occurred: {missing:?}");
        return ExitCode::FAILURE;
    }
    ExitCode::from(u8::from(failed > 0))
}
