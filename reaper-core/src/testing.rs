//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

use crate::model::Timestamp;

/// The same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..Config::default() }
}

/// An RFC 3339 time without its seconds: `2027-01-04T08:30+01:00`.
pub fn at(text: &str) -> Timestamp {
    chrono::DateTime::parse_from_str(text, "%Y-%m-%dT%H:%M%#z").unwrap().into()
}

pub const ZONES: [chrono_tz::Tz; 5] = [
    chrono_tz::Europe::Paris,
    chrono_tz::Pacific::Auckland,
    // Its clocks change at midnight.
    chrono_tz::America::Santiago,
    // By half an hour.
    chrono_tz::Australia::Lord_Howe,
    chrono_tz::UTC,
];
