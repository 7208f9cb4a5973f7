//! What some settings would have saved, by the month, and how often people would have waited.

use std::time::Duration;

use chrono_tz::Tz;
use serde::Serialize;

use super::replay::{Replay, Totals};
use crate::model::{Activity, Settings, Timestamp, amount, hours, rounded};

/// The month by which Clever Cloud gives its prices.
pub const HOURS_A_MONTH: f64 = 720.0;
const HOURS_A_WEEK: f64 = 168.0;

/// What a replay takes as given.
#[derive(Clone, Debug)]
pub struct Assumptions {
    /// The time that was watched. An app with no request in it was idle.
    pub span: std::ops::Range<Timestamp>,
    /// For ranges that name no zone.
    pub zone: Tz,
    /// How long a start takes.
    pub boot: Duration,
    /// What an hour of the app costs, if that is known.
    pub hourly: Option<f64>,
}

impl Assumptions {
    pub(super) fn length(&self) -> Duration {
        self.span.end.since(self.span.start)
    }
}

/// What would come of some settings, if traffic goes on as it was.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Forecast {
    /// The share of the time asleep, from 0 to 1.
    pub asleep_share: f64,
    /// What that saves in 720 hours, if the app's price is known.
    pub saved_per_month: Option<f64>,
    /// How often a real visitor waits for a start.
    pub waits_per_week: f64,
    /// How often the app is started, for whatever reason.
    pub wakes_per_week: f64,
}

impl Forecast {
    /// Replays `activity` under `settings`.
    pub fn new(activity: &Activity, settings: &Settings, assumed: &Assumptions) -> Self {
        Self::of(&Replay::all(activity, settings, assumed), assumed)
    }

    /// The rates of a replay that has ended.
    pub fn of(totals: &Totals, assumed: &Assumptions) -> Self {
        let watched = hours(assumed.length().max(Duration::from_secs(1)));
        let share = hours(totals.asleep()) / watched;
        let per_week = |count: u64| rounded(count as f64 / watched * HOURS_A_WEEK, 1);
        Self {
            asleep_share: rounded(share, 4),
            saved_per_month: assumed.hourly.map(|hourly| amount(hourly * share * HOURS_A_MONTH)),
            waits_per_week: per_week(totals.waits),
            wakes_per_week: per_week(totals.wakes),
        }
    }
}
