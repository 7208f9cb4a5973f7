//! An app as others are told of it: nodes get the view for its gate, and admins its description.

use std::ops::Bound;

use super::snapshot::Snapshot;
use crate::{
    model::{App, AppId, AppRecord, Options, Phase, Status, Timestamp, millis},
    ports::{
        link::{GateView, Update, WakeFailure},
        store::Revision,
    },
    rules::IdleRule,
};

impl Snapshot {
    /// The app as it is with `record`, which may be about to be stored.
    pub fn describe(
        &self,
        id: &AppId,
        record: &AppRecord,
        now: Timestamp,
        options: &Options,
    ) -> App {
        let load = self.load(id);
        let situation = self.situation(id, now, options);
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
            action_at: record.past.last_command_at,
            last_check_at: since.max(swept_at.unwrap_or_default()),
            routes,
            grace_period: millis(situation.policy.grace_period),
            fail_timeout: millis(situation.policy.fail_timeout),
            last_access: self.last_access(id),
            reap_at: idle_rule.as_ref().and_then(IdleRule::reap_at),
            in_flight: load.in_flight,
            held: load.held,
            woken_by: record.past.woken_by.clone(),
            last_visitor: self.traffic.get(id).and_then(|access| access.value.visitor.clone()),
            keep_up_until: record.keep_up_until.filter(|&until| until > now),
            usual_boot_ms: record.past.usual_boot_ms,
            stays_up_because: idle_rule.as_ref().and_then(IdleRule::stays_up),
        }
    }

    /// The app with the apps that it needs folded in, since a node knows nothing of `needs`.
    pub fn gate_view(&self, app: &AppId) -> GateView {
        let own = self.record(app);
        if !own.is_managed() {
            return GateView::default();
        }
        // A needed app in error will not wake: waiting for it would only take its dependent down.
        let needed = self.catalogue.with_needs(app).skip(1).map(|needed| self.record(needed));
        let needed =
            needed.filter(|record| record.is_managed() && record.status() != Status::Error);
        let all: Vec<_> = std::iter::once(own).chain(needed).collect();
        let asleep = || all.iter().filter(|record| record.holds_requests());
        let shown = asleep().next().unwrap_or(&own);
        let ready_delay_from = |record: &&AppRecord| match record.phase {
            Phase::Up(running) => running.ready_delay_from,
            _ => None,
        };
        GateView {
            status: shown.status(),
            asleep: shown.holds_requests(),
            closing: all.iter().filter_map(|record| record.phase.closing_since()).max(),
            awaited: asleep()
                .all(|record| record.wake.is_some() || record.status() == Status::Error),
            failure: match own.phase {
                Phase::Failed { timed_out: true } => Some(WakeFailure::TimedOut),
                Phase::Failed { .. } => Some(WakeFailure::Other),
                _ => None,
            },
            name: own.cloud.name.clone(),
            since: shown.since,
            deployed_at: all.iter().filter_map(ready_delay_from).max(),
            usual_boot_ms: shown.past.usual_boot_ms,
        }
    }

    /// What a node that has seen `since` needs to be told.
    pub fn update(&self, since: Revision, now: Timestamp) -> Update {
        let is_current = (self.catalogue_revision..=self.revision).contains(&since);
        let is_whole = since == Revision::NONE || !is_current;
        let apps = if is_whole {
            self.known_apps()
        } else {
            let newer = self.by_revision.range((Bound::Excluded(since), Bound::Unbounded));
            let changed = newer.flat_map(|(_, apps)| apps);
            changed.flat_map(|app| self.catalogue.with_dependents(app)).collect()
        };
        Update {
            revision: self.revision,
            now,
            overrides: is_whole.then(|| self.overrides.clone()),
            apps: apps.into_iter().map(|app| (app.clone(), self.gate_view(app))).collect(),
        }
    }
}
