//! Carrying out a decision that has been stored: commands, readings and probes.

use std::time::Duration;

use super::{Engine, handle::EngineEvent};
use crate::{
    model::{Action, AppId, Timestamp},
    ports::{
        cloud::{Answer, CloudError},
        store::Revision,
    },
    routing::Policy,
    rules::{CommandResult, Decision, SEND_WINDOW},
};

impl Engine {
    pub(super) fn carry_out(&mut self, decision: &Decision, stored_at: Revision) {
        let Decision { app, follow_up, .. } = decision;
        let epoch = decision.record().epoch;
        let now = self.replica.now();
        let tracked = self.apps.entry(app.clone()).or_default();
        tracked.consume_inputs(decision);
        tracked.is_sending |= decision.command.is_some();
        if let Some(reason) = decision.stop_withheld
            && tracked.should_log_withheld_stop(now)
        {
            tracing::info!(%app, %reason, "an idle app is not being stopped");
        }
        if follow_up.sweep {
            self.sweep_now.notify_one();
        }

        let read = follow_up.read.filter(|_| !tracked.is_sending);
        let read_at = read.and_then(|read| tracked.read_due_at(read, epoch));
        self.agenda.queue_reading(app, read.filter(|_| read_at.is_some_and(|at| at <= now)));

        let probes_now = follow_up.probe && tracked.take_probe(now);
        let next_probe_at = follow_up.probe.then(|| tracked.next_probe_at());
        let deadlines = [follow_up.deadline, read_at.filter(|&at| at > now), next_probe_at];
        self.agenda.deadlines.set(app, deadlines.into_iter().flatten().min());

        if probes_now {
            self.begin_probe(app.clone(), epoch);
        }
        if let Some(action) = decision.command {
            self.begin_command(app, action, decision.now, stored_at);
        }
    }

    fn begin_command(
        &self,
        app: &AppId,
        action: Action,
        decided_at: Timestamp,
        stored_at: Revision,
    ) {
        let replica = self.replica.clone();
        let cloud = self.cloud.clone();
        let app = replica.snapshot().locate(app);
        self.calls.push(Box::pin(async move {
            // With the store lost, nothing is stopped. And past the window the gates may have reopened.
            let has_lost_store = action == Action::Stop && replica.revision() < Some(stored_at);
            let result = if has_lost_store || decided_at + SEND_WINDOW <= replica.now() {
                Err(CloudError::Unreachable("the command was held up, and not sent".to_owned()))
            } else {
                cloud.send(&app, action).await
            };
            EngineEvent::Sent(app.id, CommandResult { decided_at, result })
        }));
    }

    fn begin_probe(&self, app: AppId, epoch: u64) {
        let cloud = self.cloud.clone();
        let probe = self.replica.snapshot().catalogue.policies.get(&app).and_then(Policy::probe);
        self.calls.push(Box::pin(async move {
            let answer = match probe {
                Some(probe) => cloud.probe(&probe).await,
                None => Answer::Silent,
            };
            EngineEvent::Probed { app, epoch, answer }
        }));
    }

    /// Begins the readings that the budget allows, and says how long the next must wait.
    pub(super) fn begin_readings(&mut self) -> Option<Duration> {
        while let Some((queued, app)) = self.agenda.readings.first() {
            if let Err(wait) = self.cloud.reserve(queued.depth, queued.urgency) {
                return Some(wait);
            }
            self.agenda.readings.set(&app, None);
            let snapshot = self.replica.snapshot();
            let epoch = snapshot.record(&app).epoch;
            let located = snapshot.locate(&app);
            self.apps.entry(app.clone()).or_default().reading_epoch = Some(epoch);
            let cloud = self.cloud.clone();
            self.calls.push(Box::pin(async move {
                let result = Box::new(cloud.read(&located, queued.depth).await);
                EngineEvent::Read { app, epoch, result }
            }));
        }
        None
    }
}
