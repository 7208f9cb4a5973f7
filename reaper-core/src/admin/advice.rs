//! Advice for one app, from its own activity.

use std::{sync::Arc, time::Duration};

use serde::Serialize;

use super::{
    Admin, AdminError,
    rights::{Access, require},
};
use crate::{
    leader::{ACTIVITY_KEPT, Snapshot},
    model::{AppId, Currency, Range, Route, Schedule, Settings},
    savings::{Advice, Assumptions, DayOfUse, SleepRule, last_week},
};

/// An app's present settings beside a few others, and its last week.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct AppAdvice {
    /// The app.
    pub app_id: AppId,
    /// The currency of every amount.
    pub currency: Currency,
    /// The zone of the week's hours and of any range.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub timezone: &'static str,
    /// The choices.
    #[serde(flatten)]
    pub advice: Advice,
    /// Exactly 7 days, ending today.
    pub week: Vec<DayOfUse>,
}

impl Admin {
    /// Replays up to 28 days of an app's activity under its present settings and a few others.
    pub async fn advice(&self, id: &AppId) -> Result<AppAdvice, AdminError> {
        self.caller.require_app(Access::Read, &*self.snapshot()?, id)?;
        let activity = self.leader.replica.activity(id).await?;
        let (present, imposed, assumed) = self.basis_of_advice(&*self.snapshot()?, id);
        Ok(AppAdvice {
            app_id: id.clone(),
            currency: self.options().currency.clone(),
            timezone: assumed.zone.name(),
            advice: Advice::beside(&present, imposed, &activity, &assumed),
            week: last_week(&activity, present, &assumed),
        })
    }

    /// Sets the grace period on every route that manages the app, since the longest counts. With
    /// `ranges`, those replace the routes' own.
    pub async fn follow_advice(
        &self,
        id: &AppId,
        grace_period: Duration,
        ranges: Option<Vec<Range>>,
    ) -> Result<(), AdminError> {
        let (routes, zone) = {
            let snapshot = self.snapshot()?;
            self.caller.require_app(Access::Write, &snapshot, id)?;
            let policy = snapshot.catalogue.policy(id);
            let is_newest = |route: &&Arc<Route>| {
                snapshot
                    .catalogue
                    .routes
                    .get(&route.id)
                    .is_some_and(|versions| versions.newest == **route)
            };
            let routes: Vec<_> = policy.routes.iter().filter(is_newest).cloned().collect();
            (routes, policy.own_zone())
        };
        if routes.is_empty() {
            let reason = "the app has no route: it takes the settings of the apps that need it";
            return Err(AdminError::Conflict(reason.to_owned()));
        }
        let may_write_all = routes.iter().all(|route| self.caller.may(Access::Write, route));
        require(may_write_all, "the app has another route, which you may not change")?;
        for route in routes {
            let Some((_, settings)) = route.managed_app() else { continue };
            let mut settings = Settings { grace_period, ..settings.clone() };
            if let Some(ranges) = &ranges {
                settings.must_be_up_at.clone_from(ranges);
                settings.timezone = zone;
            }
            self.edit(&route.id, true, Some(settings)).await?;
        }
        Ok(())
    }

    fn basis_of_advice(
        &self,
        snapshot: &Snapshot,
        id: &AppId,
    ) -> (SleepRule, Schedule, Assumptions) {
        let now = self.now();
        let options = self.options();
        let record = snapshot.record(id);
        let policy = snapshot.catalogue.policy(id);
        // A longer grace period also lifts the cap that the present one puts on the brief period.
        let brief_periods = policy.settings().map(|settings| settings.brief_period);
        let present = SleepRule {
            grace_period: policy.grace_period,
            brief_period: brief_periods.max().unwrap_or(policy.brief_period),
            schedule: policy.schedule.clone(),
        };
        let mut imposed = Schedule::default();
        for dependent in &policy.dependents {
            imposed.absorb(&snapshot.catalogue.policy(dependent).schedule);
        }
        let assumed = Assumptions {
            span: record.past.activity_since.unwrap_or(now).max(now - ACTIVITY_KEPT)..now,
            zone: policy.own_zone().unwrap_or(options.timezone),
            boot: record.likely_boot(present.brief_period),
            hourly: record.cost_in(options).map(|cost| cost.hourly_min),
        };
        (present, imposed, assumed)
    }
}
