//! Carrying out a decision that has been stored: commands, readings and probes.

use std::time::Duration;

use super::{Engine, bypass_search::BypassSearch, handle::EngineEvent};
use crate::{
    leader::{StartOrder, may_have_taken_effect},
    model::{Action, AppId},
    ports::{
        cloud::{Answer, CloudError},
        store::Revision,
    },
    rules::{CommandResult, Decision, ReadDepth, SEND_WINDOW},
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
        if decision.command.is_some() {
            self.begin_command(decision, stored_at);
        }
    }

    fn begin_command(&self, decision: &Decision, stored_at: Revision) {
        let Some(command) = decision.record().pending.clone() else { return };
        let replica = self.replica.clone();
        let cloud = self.cloud.clone();
        let unstored_starts = self.unstored_starts.clone();
        let app = replica.snapshot().locate(&decision.app);
        let order = StartOrder {
            follows_start: decision.record().cloud.last_start.map(|start| start.serial),
            on_last_working_version: decision.needs_last_working_version(),
            is_stored: unstored_starts.is_none(),
        };
        let not_sent = |reason: &str| Err(CloudError::Unreachable(reason.to_owned()));
        self.calls.push(Box::pin(async move {
            let result = match (command.action, unstored_starts) {
                // Past the window, the gates may have reopened.
                _ if command.at + SEND_WINDOW <= replica.now() => {
                    not_sent("the command was held up")
                }
                (Action::Start, None) => cloud.start(&app, order).await,
                (Action::Start, Some(started)) if started.lock().insert(app.id.clone()) => {
                    let answer = cloud.start(&app, order).await;
                    if !may_have_taken_effect(&answer) {
                        started.lock().remove(&app.id);
                    }
                    answer
                }
                (Action::Stop, None) if replica.revision() >= Some(stored_at) => {
                    cloud.stop(&app).await
                }
                _ => not_sent("the store is out of reach"),
            };
            EngineEvent::Sent(app.id, CommandResult { decided_at: command.at, result })
        }));
    }

    fn begin_probe(&self, app: AppId, epoch: u64) {
        let cloud = self.cloud.clone();
        let probe = self.replica.snapshot().catalogue.policy(&app).probe();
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
            let before_stop = (queued.depth == ReadDepth::BeforeStop)
                .then(|| BypassSearch::before_stop_of(&app, &snapshot));
            let cloud = self.cloud.clone();
            self.calls.push(Box::pin(async move {
                let mut bypass_check = None;
                let read = async {
                    // The log can take long, so the reading that a stop rests on comes after it.
                    if let Some(search) = before_stop {
                        bypass_check = search.run(&cloud).await?;
                    }
                    cloud.read(&located, queued.depth).await
                };
                let result = Box::new(read.await);
                EngineEvent::Read { app, epoch, result, bypass_check }
            }));
        }
        None
    }
}
