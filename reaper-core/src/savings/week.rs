//! An app's last seven days, hour by hour: its traffic against its sleep.

use std::{collections::BTreeSet, time::Duration};

use chrono::{Days, NaiveDate, NaiveDateTime, TimeDelta};
use serde::Serialize;

use super::{
    forecast::Assumptions,
    replay::{Replay, SleepRule},
};
use crate::model::{Activity, Timestamp, calendar};

const HOUR: Duration = Duration::from_hours(1);

/// One calendar day of an app.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct DayOfUse {
    /// `2026-09-07`.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub date: NaiveDate,
    /// Exactly 24, from midnight on. An hour that was not watched is `null`.
    pub hours: Vec<Option<HourOfUse>>,
}

/// One hour of an app, in minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct HourOfUse {
    /// With real traffic.
    pub real: u32,
    /// With unproven traffic.
    pub unproven: u32,
    /// With noise.
    pub noise: u32,
    /// Asleep, when its traffic is replayed under the present settings.
    pub asleep: u32,
}

/// Oldest first, ending with the last day of the assumed span.
pub(crate) fn last_week(
    activity: &Activity,
    rule: SleepRule,
    assumed: &Assumptions,
) -> Vec<DayOfUse> {
    let watched = &assumed.span;
    let sleeps = Replay::run(activity, rule, assumed).sleeps;
    let [real, unproven, noise] = [&activity.real, &activity.unproven, &activity.noise]
        .map(|bursts| bursts.requests(watched).map(minute_of).collect::<BTreeSet<_>>());
    let hour_from = |start: Timestamp| {
        let end = start + HOUR;
        let count = |minutes: &BTreeSet<i64>| {
            minutes.range(minute_of(start)..minute_of(end)).count() as u32
        };
        let overlaps = sleeps.iter().map(|sleep| sleep.end.min(end).since(sleep.start.max(start)));
        (watched.start < end && start < watched.end).then(|| HourOfUse {
            real: count(&real),
            unproven: count(&unproven),
            noise: count(&noise),
            asleep: (overlaps.sum::<Duration>().as_secs_f64() / 60.0).round() as u32,
        })
    };
    let day = |date: NaiveDate| {
        let times = (0..24).map(|hour| NaiveDateTime::from(date) + TimeDelta::hours(hour));
        let hours = times.map(|time| hour_from(calendar::instants(time, assumed.zone).0));
        DayOfUse { date, hours: hours.collect() }
    };
    let today = calendar::date_of(watched.end, assumed.zone);
    (0..7).rev().filter_map(|back| today.checked_sub_days(Days::new(back))).map(day).collect()
}

fn minute_of(at: Timestamp) -> i64 {
    at.0.div_euclid(60_000)
}
