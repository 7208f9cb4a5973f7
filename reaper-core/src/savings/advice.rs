//! An app's present settings beside a few others, each replayed on its own past traffic.
//!
//! Nothing is predicted. On real logs, models that learn when visitors come spared no more waits
//! than a plain grace period or office hours.

use std::time::Duration;

use serde::Serialize;

use super::{
    forecast::{Assumptions, Forecast},
    hours_of_use::hours_of_use,
    replay::{Replay, SleepRule},
};
use crate::model::{Activity, Range, Schedule, Settings, hours, rounded};

const GRACE_PERIODS: [(&str, Duration); 3] = [
    ("15 min", SHORTEST_GRACE),
    ("1 h", Duration::from_hours(1)),
    ("4 h", Duration::from_hours(4)),
];
const SHORTEST_GRACE: Duration = Duration::from_mins(15);
const LEAST_DAYS: f64 = 3.0;
/// Every day of the week must have been seen.
const LEAST_DAYS_FOR_RANGE: f64 = 6.5;

/// An app's present settings beside a few others.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Advice {
    /// How many days of traffic it rests on.
    pub days: f64,
    /// Why there are no choices: there is too little history.
    pub message: Option<String>,
    /// The present settings first.
    pub choices: Vec<Choice>,
}

/// Some settings, and what would come of them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Choice {
    /// `present`, a grace period such as `15 min`, or `hours of use`.
    pub name: &'static str,
    /// Whether the app has these settings now.
    pub is_present: bool,
    /// The grace period, in seconds.
    pub grace_period: u64,
    /// Ranges that replace the app's own. Without them, its own stay.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<Object>>))]
    pub must_be_up_at: Option<Vec<Range>>,
    /// What would come of them.
    #[serde(flatten)]
    pub forecast: Forecast,
}

impl Advice {
    /// For an app with these settings, that no other app needs.
    pub fn new(activity: &Activity, settings: &Settings, assumed: &Assumptions) -> Self {
        let zone = settings.timezone.unwrap_or(assumed.zone);
        let assumed = Assumptions { zone, ..assumed.clone() };
        Self::beside(&SleepRule::of(settings, zone), Schedule::default(), activity, &assumed)
    }

    /// `imposed` has the ranges of the apps that need this one, which no choice replaces.
    pub(crate) fn beside(
        present: &SleepRule,
        imposed: Schedule,
        activity: &Activity,
        assumed: &Assumptions,
    ) -> Self {
        let days = hours(assumed.length()) / 24.0;
        let mut advice = Self { days: rounded(days, 2), message: None, choices: Vec::new() };
        if advice.days < LEAST_DAYS {
            advice.message = Some(format!(
                "there is too little history: advice needs {LEAST_DAYS} days of traffic, and has {:.1}",
                (days * 10.0).floor() / 10.0
            ));
            return advice;
        }
        let choice = |name, rule: SleepRule, range: Option<Range>| Choice {
            name,
            is_present: rule.grace_period == present.grace_period
                && rule.schedule == present.schedule,
            grace_period: rule.grace_period.as_secs(),
            must_be_up_at: range.map(|range| vec![range]),
            forecast: Forecast::of(&Replay::run(activity, rule, assumed), assumed),
        };
        advice.choices.push(choice("present", present.clone(), None));
        for (name, grace_period) in GRACE_PERIODS {
            advice.choices.push(choice(name, SleepRule { grace_period, ..present.clone() }, None));
        }
        if let Some(range) =
            hours_of_use(activity, assumed).filter(|_| days >= LEAST_DAYS_FOR_RANGE)
        {
            let mut schedule = Schedule::default();
            schedule.add(range, assumed.zone);
            schedule.absorb(&imposed);
            let rule = SleepRule { grace_period: SHORTEST_GRACE, schedule, ..present.clone() };
            advice.choices.push(choice("hours of use", rule, Some(range)));
        }
        advice
    }
}
