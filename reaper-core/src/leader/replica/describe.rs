//! An app as others are told of it: nodes get the view for its gate, and admins its description.

use std::{collections::BTreeSet, ops::Bound};

use super::snapshot::Snapshot;
use crate::{
    model::{
        App, AppId, AppRecord, Failure, Options, Phase, Status, Timestamp, WakeSource, millis,
    },
    ports::{
        link::{GateView, Update, WakeFailure},
        store::Revision,
    },
    rules::{IdleRule, retry_for_request_at},
};

impl Snapshot {
    /// The app as it is with `record`, which may be about to be stored.
    pub fn describe(
        &self,
        id: &AppId,
        record: &AppRecord,
        now: Timestamp,
        options: &Options,
        clock_jumped_at: Option<Timestamp>,
    ) -> App {
        let load = self.load(id);
        let mut situation = self.situation(id, now, options);
        situation.usage.count_clock_jump(clock_jumped_at);
        let status = record.status();
        let idle_rule =
            (status == Status::Up).then_some(IdleRule { record, situation: &situation });
        let mut routes: Vec<_> =
            situation.policy.routes.iter().map(|route| route.id.clone()).collect();
        routes.dedup();
        let is_new = !record.is_managed() && record.past.transitions == 0;
        let since = if is_new { now } else { record.since };
        let swept_at = self.lease.as_ref().and_then(|lease| lease.value.cloud.swept_at);
        App {
            app_id: id.clone(),
            status,
            owner_id: record.cloud.owner.clone(),
            name: record.cloud.name.clone(),
            clever_state: record.cloud.raw_state.clone(),
            cause: record.cause.to_string(),
            error_cause: (status == Status::Error).then(|| record.cause.to_string()),
            last_status_update: since,
            last_up_at: record.past.last_up_at,
            last_down_at: record.past.last_down_at,
            asleep_since: (status == Status::Down)
                .then(|| record.sleep.as_ref().map_or(since, |sleep| sleep.since)),
            action_at: record.past.last_command_at,
            last_check_at: since.max(swept_at.unwrap_or_default()),
            routes,
            grace_period: millis(situation.policy.grace_period),
            fail_timeout: millis(situation.policy.fail_timeout),
            last_access: self.last_request(id).any,
            kept_up_by: idle_rule.as_ref().and_then(IdleRule::kept_up_by),
            reap_at: idle_rule.as_ref().and_then(IdleRule::reap_at),
            in_flight: load.in_flight,
            held: load.held,
            woken_by: record.past.woken_by.clone(),
            last_visitor: self.traffic.get(id).and_then(|access| access.value.visitor.clone()),
            keep_up_until: record.keep_up_until.filter(|&until| until > now),
            usual_boot_ms: record.past.usual_boot_ms,
            retry_at: record
                .failed_starts
                .map(|failed| failed.next_try)
                .filter(|_| status != Status::WaitingForUp),
            stays_up_because: idle_rule.as_ref().and_then(IdleRule::stays_up_because),
        }
    }

    /// The app with the apps that it needs folded in, since a node knows nothing of `needs`.
    pub fn gate_view(&self, app: &AppId, options: &Options) -> GateView {
        let own = self.record(app);
        if !own.is_managed() {
            return GateView { is_managed: self.knows(app), ..GateView::default() };
        }
        // Waiting for a needed app that cannot be started would only take its dependent down.
        let is_sound = |record: &AppRecord| {
            record.is_managed()
                && record.status() != Status::Error
                && record.failed_starts.is_none()
        };
        let with_needs = self
            .catalogue
            .with_needs(app)
            .filter(|&each| each == app || is_sound(self.record(each)));
        let all: Vec<_> = with_needs.map(|each| (each, self.record(each))).collect();
        let is_left_alone =
            |app, record: &AppRecord| record.is_left_alone(self.is_dry_run_for(app, options));
        let asleep = all
            .iter()
            .filter(|(app, record)| record.holds_requests() && !is_left_alone(*app, record));
        let asleep: Vec<_> = asleep.map(|(_, record)| *record).collect();
        let shown = asleep.first().unwrap_or(&own);
        let ready_delay_from = |(_, record): &(_, &AppRecord)| match record.phase {
            Phase::Up(running) => running.ready_delay_from,
            _ => None,
        };
        let own_failure = own.holds_requests() && !is_left_alone(app, own);
        GateView {
            status: shown.status(),
            asleep: !asleep.is_empty(),
            closing: all.iter().filter_map(|(_, record)| record.phase.closing_since()).max(),
            is_managed: true,
            is_left_alone: is_left_alone(app, own),
            is_sleep_withheld: all.iter().any(|(_, record)| record.withheld_sleep.is_some()),
            known_wake: asleep.iter().map(|record| known_wake(record)).min().flatten(),
            failure: match own.phase {
                Phase::Failed(Failure::Start { timed_out: true }) if own_failure => {
                    Some(WakeFailure::TimedOut)
                }
                Phase::Failed(_) if own_failure => Some(WakeFailure::Other),
                _ => None,
            },
            retry_at: retry_for_request_at(own),
            name: own.cloud.name.clone(),
            since: shown.since,
            deployed_at: all.iter().filter_map(ready_delay_from).max(),
            usual_boot_ms: shown.past.usual_boot_ms,
        }
    }

    /// The apps whose records have changed, and the apps that need those.
    pub fn apps_changed_since(&self, since: Revision) -> BTreeSet<&AppId> {
        let newer = self.by_revision.range((Bound::Excluded(since), Bound::Unbounded));
        newer
            .flat_map(|(_, apps)| apps)
            .flat_map(|app| self.catalogue.with_dependents(app))
            .collect()
    }

    /// What a node that has seen `since` needs to be told.
    pub fn update(&self, since: Revision, now: Timestamp, options: &Options) -> Update {
        let is_current = (self.catalogue_revision..=self.revision).contains(&since);
        let is_whole = since == Revision::NONE || !is_current;
        let apps = if is_whole { self.known_apps() } else { self.apps_changed_since(since) };
        let apps_behind =
            self.catalogue.apps_behind.iter().filter(|(_, app)| is_whole && self.knows(app));
        Update {
            revision: self.revision,
            now,
            overrides: is_whole.then(|| self.overrides.clone()),
            apps_behind: apps_behind.map(|(route, app)| (route.clone(), app.clone())).collect(),
            apps: apps.into_iter().map(|app| (app.clone(), self.gate_view(app, options))).collect(),
            is_token_refused: false,
        }
    }
}

fn known_wake(record: &AppRecord) -> Option<WakeSource> {
    match record.phase {
        // No request can help, so nodes need report none.
        Phase::Failed(Failure::NeverDeployed | Failure::Barred { .. }) => Some(WakeSource::Admin),
        _ => record.wake.as_ref().map(|wake| wake.source),
    }
}
