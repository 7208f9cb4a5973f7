//! Settings of the reaper as a whole.

use std::time::Duration;

use chrono_tz::Tz;
use serde_json::Value;

use super::{
    format::{Count, Optional, Period, PeriodOrZero, Table, UnknownKeys},
    invalid::Invalid,
    sleep::Currency,
};

/// Settings of the reaper as a whole. Give every leader the same.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The zone of ranges that name none, and of the days by which savings are counted.
    pub timezone: Tz,
    /// Whether prices are read and savings counted.
    pub savings: bool,
    /// The currency in which prices are read.
    pub currency: Currency,
    /// Forbids every stop, and every start of an app that the reaper did not stop, on every leader
    /// while this one lives.
    pub dry_run: bool,
    /// Whether admins may edit the settings of declared routes.
    pub edits: bool,
    /// Whether admins may add routes of their own.
    pub stored_routes: bool,
    /// Intervals and limits.
    pub tuning: Tuning,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            timezone: chrono_tz::Europe::Paris,
            savings: true,
            currency: Currency::default(),
            dry_run: false,
            edits: true,
            stored_routes: true,
            tuning: Tuning::default(),
        }
    }
}

table! {
    /// Intervals and limits.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Tuning {
        /// How often all apps are read from the cloud, in one call.
        pub sweep_interval: Duration as Period = Duration::from_secs(30),
        /// How often a node reports its traffic, at the least.
        pub report_interval: Duration as Period = Duration::from_secs(10),
        /// How long a silent node blocks stops before it is taken for dead.
        pub node_timeout: Duration as Period = Duration::from_secs(30),
        /// How long an app may be without a route before it is released.
        pub release_after: Duration as PeriodOrZero = Duration::from_secs(300),
        /// How long a command may leave no trace before it is taken for lost.
        pub resend_after: Duration as Period = Duration::from_secs(60),
        /// The pause after a start that failed. It doubles with each failure, up to 30 minutes.
        pub retry_after: Duration as Period = Duration::from_secs(30),
        /// How many requests may wait for one app on one node. A node holds ten times that in all.
        pub max_held: usize as Count<usize> = 1000,
        /// The longest that a request waits, if shorter than its route's fail timeout.
        pub max_hold: Option<Duration> as Optional<Period> = None,
        /// The budget of cloud calls, for each leader.
        pub max_calls_per_second: u32 as Count<u32> = 5,
        /// How many transitions are kept for each app.
        pub history_size: u32 as Count<u32> = 100,
    }
}

impl Tuning {
    /// How long the lease outlives its last renewal. It only saves duplicate work: two leaders
    /// that both think they hold it are kept apart by compare-and-swap.
    pub(crate) fn lease_time(&self) -> Duration {
        self.node_timeout.clamp(Duration::from_secs(3), Duration::from_secs(10))
    }

    /// Reads the fields by their names. Durations are written as in a route's settings.
    pub fn from_json(value: &Value) -> Result<Self, Invalid> {
        let mut tuning = Self::default();
        let mut table = Table::new(value, UnknownKeys::Refuse)?;
        tuning.read_fields(&mut table)?;
        table.finish()?;
        Ok(tuning)
    }
}
