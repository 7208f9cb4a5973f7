//! Settings of the reaper as a whole.

use std::time::Duration;

use chrono_tz::Tz;
use serde_json::Value;

use crate::{Currency, Invalid, route::read};

/// Settings of the reaper as a whole. Give every leader the same.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The zone of ranges that name none, and of the days by which savings are counted.
    pub timezone: Tz,
    /// Whether prices are read and savings counted.
    pub savings: bool,
    /// The currency in which prices are read.
    pub currency: Currency,
    /// Forbids every stop, on every leader, while this one lives.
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

/// Intervals and limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// How often all apps are read from the cloud, in one call.
    pub sweep_interval: Duration,
    /// How often a node reports its traffic, at the least.
    pub report_interval: Duration,
    /// How long a silent node blocks stops before it is taken for dead.
    pub node_timeout: Duration,
    /// How long an app may be without a route before it is released.
    pub release_after: Duration,
    /// How long a command may leave no trace before it is taken for lost.
    pub resend_after: Duration,
    /// How many requests may wait for one app on one node. A node holds ten times that in all.
    pub max_held: usize,
    /// The longest that a request waits, if shorter than its route's fail timeout.
    pub max_hold: Option<Duration>,
    /// The budget of cloud calls, for each leader.
    pub max_calls_per_second: u32,
    /// How many transitions are kept for each app.
    pub history_size: u32,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            sweep_interval: Duration::from_secs(30),
            report_interval: Duration::from_secs(10),
            node_timeout: Duration::from_secs(30),
            release_after: Duration::from_secs(300),
            resend_after: Duration::from_secs(60),
            max_held: 1000,
            max_hold: None,
            max_calls_per_second: 5,
            history_size: 100,
        }
    }
}

impl Tuning {
    /// Reads the fields by their names. Durations are written as in a route's settings.
    pub fn from_json(value: &Value) -> Result<Self, Invalid> {
        let mut tuning = Self::default();
        let mut table = read::Table::new(value)?;
        table.set("sweep_interval", &mut tuning.sweep_interval, read::period)?;
        table.set("report_interval", &mut tuning.report_interval, read::period)?;
        table.set("node_timeout", &mut tuning.node_timeout, read::period)?;
        table.set("release_after", &mut tuning.release_after, read::duration)?;
        table.set("resend_after", &mut tuning.resend_after, read::period)?;
        table.set("max_held", &mut tuning.max_held, |v| Ok(read::count(v)? as usize))?;
        table.set("max_hold", &mut tuning.max_hold, |v| read::period(v).map(Some))?;
        table.set("max_calls_per_second", &mut tuning.max_calls_per_second, read::count)?;
        table.set("history_size", &mut tuning.history_size, read::count)?;
        table.finish()?;
        Ok(tuning)
    }
}
