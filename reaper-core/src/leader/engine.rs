//! The loop around the rules: look, record, then act.
//!
//! Everything that happens means "look at this app". Looks are quick and never wait, so many
//! share one commit. Cloud calls run beside the loop and come back as prompts, so a slow one
//! delays no other app, and an app that waits costs no task.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::sync::{mpsc, oneshot};

use super::{
    Leader, Transaction,
    slot::{Place, ReapReply, Slot},
};
use crate::{
    AppId, Timestamp,
    admin::AdminError,
    cloud::{Action, Answer, AppRef, CloudError, Listing},
    rules::{Decision, Depth, News, Outcome, Profiled, Read, Reading, SEND_WINDOW, decide},
    store::{Revision, StoreError},
};

const LOOKS_PER_COMMIT: usize = 500;
const LONGEST_NAP: Duration = Duration::from_secs(30);
const STORE_RETRY: Duration = Duration::from_millis(500);

/// A reason to look.
pub(crate) enum Prompt {
    Everything,
    Changed(Vec<AppId>),
    /// This leader has taken a wake or an action, and sees it through even without the lease.
    Errand(AppId),
    Doubt(AppId),
    Reap(AppId, String, ReapReply),
    Swept(Vec<Listing>),
    Profiled(AppId, Box<Profiled>),
    Read(AppId, u64, Box<Result<Reading, CloudError>>),
    Probed(AppId, u64, Answer),
    Sent(AppId, Outcome),
    /// Begin nothing more, and answer once no command is on its way.
    Finish(oneshot::Sender<()>),
}

pub(super) struct Engine {
    leader: Arc<Leader>,
    slots: BTreeMap<AppId, Slot>,
    /// Looked at before `due`, so that a wake does not wait for a sweep to be worked off.
    pressing: BTreeSet<AppId>,
    due: BTreeSet<AppId>,
    deadlines: BTreeSet<(Timestamp, AppId)>,
    /// The readings that wait for the budget.
    queue: BTreeMap<Place, AppId>,
    arrivals: u64,
    calls: mpsc::UnboundedSender<BoxFuture<'static, Prompt>>,
    finishing: Option<oneshot::Sender<()>>,
}

impl Engine {
    pub async fn run(leader: Arc<Leader>, inbox: mpsc::UnboundedReceiver<Prompt>) {
        let (calls, mut new_calls) = mpsc::unbounded_channel();
        let engine = Self {
            leader: leader.clone(),
            slots: BTreeMap::new(),
            pressing: BTreeSet::new(),
            due: BTreeSet::new(),
            deadlines: BTreeSet::new(),
            queue: BTreeMap::new(),
            arrivals: 0,
            calls,
            finishing: None,
        };
        let drive_calls = async {
            let mut running = FuturesUnordered::new();
            loop {
                tokio::select! {
                    biased;
                    Some(call) = new_calls.recv() => running.push(call),
                    Some(prompt) = running.next() => leader.prompt(prompt),
                    else => break,
                }
            }
        };
        tokio::join!(biased; engine.keep_looking(inbox), drive_calls);
    }

    async fn keep_looking(mut self, mut inbox: mpsc::UnboundedReceiver<Prompt>) {
        let leader = self.leader.clone();
        loop {
            while let Ok(prompt) = inbox.try_recv() {
                self.take(prompt);
            }
            let now = leader.now();
            while self.deadlines.first().is_some_and(|(deadline, _)| *deadline <= now) {
                self.due.extend(self.deadlines.pop_first().map(|(_, app)| app));
            }
            self.look().await;
            let is_done = |_: &mut _| {
                self.pressing.is_empty() && !self.slots.values().any(|slot| slot.sending)
            };
            if let Some(finished) = self.finishing.take_if(is_done) {
                _ = finished.send(());
                return;
            }
            // Without new readings, no new command is decided.
            let budget_wait = if self.finishing.is_none() { self.spend_budget() } else { None };
            if !(self.pressing.is_empty() && self.due.is_empty()) {
                yield_now().await;
                continue;
            }
            let deadline = self.deadlines.first().map(|(deadline, _)| deadline.since(leader.now()));
            let nap = deadline.into_iter().chain(budget_wait).fold(LONGEST_NAP, Duration::min);
            if let Some(Some(prompt)) = leader.clock.within(nap, inbox.recv()).await {
                self.take(prompt);
            }
        }
    }

    fn take(&mut self, prompt: Prompt) {
        let (leader, now) = (self.leader.clone(), self.leader.now());
        let errand_until = now + leader.lease_time();
        match prompt {
            Prompt::Everything => {
                self.due.extend(leader.mirror.read().known_apps().into_iter().cloned())
            }
            Prompt::Changed(apps) => {
                let mirror = leader.mirror.read();
                for app in apps {
                    let is_awaited = mirror.record(&app).wake.is_some();
                    if is_awaited { &mut self.pressing } else { &mut self.due }.insert(app);
                }
            }
            Prompt::Errand(app) => self.press(app).errand_until = errand_until,
            Prompt::Doubt(app) => {
                let slot = self.press(app);
                (slot.errand_until, slot.news().doubt) = (errand_until, true);
            }
            Prompt::Reap(app, actor, reply) => {
                let slot = self.press(app);
                slot.answer_reap(Err(AdminError::Conflict(
                    "another stop was asked for meanwhile".to_owned(),
                )));
                (slot.errand_until, slot.news().reap, slot.reap_reply) =
                    (errand_until, Some(actor), Some(reply));
            }
            Prompt::Swept(listings) => {
                let mut listings: BTreeMap<_, _> =
                    listings.into_iter().map(|app| (app.id.clone(), app)).collect();
                for app in leader.mirror.read().known_apps() {
                    self.slots.entry(app.clone()).or_default().news().listed =
                        Some(listings.remove(app));
                    self.due.insert(app.clone());
                }
            }
            Prompt::Profiled(app, profile) => {
                self.slots.entry(app.clone()).or_default().news().profile = Some(profile);
                self.due.insert(app);
            }
            Prompt::Read(app, epoch, result) => self.press(app).note_reading(epoch, *result, now),
            Prompt::Probed(app, epoch, answer) => self.press(app).note_answer(epoch, answer),
            Prompt::Finish(finished) => self.finishing = Some(finished),
            Prompt::Sent(app, outcome) => {
                let slot = self.press(app);
                (slot.sending, slot.news().outcome) = (false, Some(outcome));
            }
        }
    }

    fn press(&mut self, app: AppId) -> &mut Slot {
        self.pressing.insert(app.clone());
        self.slots.entry(app).or_default()
    }

    /// Decides on the apps that are due, stores the decisions, and only then carries them out.
    async fn look(&mut self) {
        let set = if self.pressing.is_empty() { &mut self.due } else { &mut self.pressing };
        let apps: Vec<_> = std::iter::from_fn(|| set.pop_first()).take(LOOKS_PER_COMMIT).collect();
        if apps.is_empty() {
            return;
        }
        let leader = self.leader.clone();
        let plan = |tx: &mut Transaction<'_>| {
            let embargo = leader.embargo();
            Ok::<Vec<_>, StoreError>(
                apps.iter().filter_map(|app| self.decide(app, embargo, tx)).collect(),
            )
        };
        match leader.transact(plan).await {
            Ok((decisions, revision)) => {
                decisions.into_iter().for_each(|decision| self.act(decision, revision))
            }
            Err(error) => {
                for app in apps {
                    let slot = self.slots.entry(app.clone()).or_default();
                    slot.forget_readings();
                    slot.answer_reap(Err(error.clone().into()));
                    self.due.insert(app);
                }
                leader.clock.sleep(STORE_RETRY).await;
            }
        }
    }

    fn decide(
        &mut self,
        app: &AppId,
        embargo: Option<Timestamp>,
        tx: &mut Transaction<'_>,
    ) -> Option<Decision> {
        let (mirror, now) = (tx.mirror, tx.now);
        let slot = self.slots.entry(app.clone()).or_default();
        let record = mirror.record(app);
        let has_errand = now < slot.errand_until
            || slot.sending
            || slot
                .news_for(record.epoch)
                .is_some_and(|news| news.outcome.is_some() || news.reap.is_some());
        if !(mirror.knows(app) && (has_errand || self.leader.holds_lease.get())) {
            self.dismiss(app);
            return None;
        }
        // Before its own node has joined, and after it has left, the mirror lacks that node's
        // routes and traffic. The fate of a command is all that may be noted then.
        let is_registered = mirror.nodes.contains_key(tx.node);
        if !is_registered && slot.news_for(record.epoch).is_none_or(|news| news.outcome.is_none()) {
            self.enqueue(app, None);
            return None;
        }
        let mut facts = mirror.facts(app, now, tx.options);
        let may_release = !facts.managed
            && is_registered
            && mirror.nodes.values().all(|node| node.value.has_declared);
        slot.unmanaged_since = may_release.then(|| slot.unmanaged_since.unwrap_or(now));
        // A route that is missing may come back; one that is switched off has no gate to wake its app.
        let is_off = mirror.catalogue.switched_off.contains(app);
        let patience = if is_off { Duration::ZERO } else { tx.options.tuning.release_after };
        facts.release_at = slot.unmanaged_since.map(|since| since + patience);
        (facts.embargo, facts.sending, facts.read_failed) =
            (embargo, slot.sending, slot.read_failures > 0);
        let decision =
            decide(app, record, &facts, slot.news_for(record.epoch).unwrap_or(&News::default()));
        tx.record(&decision);
        Some(decision)
    }

    fn dismiss(&mut self, app: &AppId) {
        self.set_deadline(app, None);
        self.enqueue(app, None);
        self.slots.remove(app);
    }

    fn act(&mut self, decision: Decision, stored_at: Revision) {
        let (leader, now) = (self.leader.clone(), self.leader.now());
        let (app, epoch) = (&decision.app, decision.record.epoch);
        let slot = self.slots.entry(app.clone()).or_default();
        if let Some(reaped) = decision.reaped.clone() {
            slot.answer_reap(reaped.map_err(AdminError::Conflict));
        }
        slot.consume_news(decision.doubt);
        slot.news_for(epoch);
        if let Some(reason) = decision.withheld.filter(|_| slot.should_log_withheld(now)) {
            tracing::info!(%app, %reason, "an idle app is not being stopped");
        }
        if decision.sweep {
            leader.sweep_now.notify_one();
        }
        slot.sending |= decision.command.is_some();
        let read = decision.read.filter(|_| !slot.sending);
        let read_at = read.and_then(|read| slot.read_due(read, epoch));
        let (probe_now, probe_at) = decision.probe.then(|| slot.take_probe(now)).unzip();
        let times = [decision.next, read_at.filter(|&at| at > now), probe_at];
        self.set_deadline(app, times.into_iter().flatten().min());
        self.enqueue(app, read.filter(|_| read_at.is_some_and(|at| at <= now)));
        if probe_now == Some(true) {
            self.probe(app.clone(), epoch);
        }
        if let Some(action) = decision.command {
            self.send(app, action, decision.now, stored_at);
        }
    }

    fn send(&self, app: &AppId, action: Action, intent_at: Timestamp, stored_at: Revision) {
        let (leader, app) = (self.leader.clone(), self.locate(app));
        self.call(async move {
            // Past the window the gates may have reopened. And with the store lost, nothing is stopped.
            let in_touch = action != Action::Stop || leader.revision.get() >= Some(stored_at);
            let result = if in_touch && leader.now() < intent_at + SEND_WINDOW {
                leader.send(&app, action).await
            } else {
                Err(CloudError::Unreachable("the command was held up, and not sent".to_owned()))
            };
            Prompt::Sent(app.id, Outcome { intent_at, result })
        });
    }

    fn probe(&self, app: AppId, epoch: u64) {
        let leader = self.leader.clone();
        let probe =
            leader.mirror.read().catalogue.policies.get(&app).and_then(|policy| policy.probe());
        self.call(async move {
            let Some(probe) = probe else { return Prompt::Probed(app, epoch, Answer::Silent) };
            Prompt::Probed(app, epoch, leader.probe(&probe).await)
        });
    }

    /// Begins the readings that the budget allows, and says how long the next must wait.
    fn spend_budget(&mut self) -> Option<Duration> {
        loop {
            let (&(urgency, _), app) = self.queue.first_key_value()?;
            let (leader, app) = (self.leader.clone(), self.locate(app));
            let slot = self.slots.entry(app.id.clone()).or_default();
            let depth = slot.queued.map_or(Depth::Full, |(_, depth)| depth);
            let calls = if depth == Depth::Full { leader.cloud.calls_per_inspection() } else { 1 };
            if let Err(wait) = leader.budget.lock().take(calls, urgency, leader.clock.now()) {
                return Some(wait);
            }
            let epoch = leader.mirror.read().record(&app.id).epoch;
            (slot.queued, slot.reading) = (None, Some(epoch));
            self.queue.pop_first();
            self.call(async move {
                let result = leader.read(&app, depth).await;
                Prompt::Read(app.id, epoch, Box::new(result))
            });
        }
    }

    fn call(&self, call: impl Future<Output = Prompt> + Send + 'static) {
        _ = self.calls.send(Box::pin(call));
    }

    fn locate(&self, app: &AppId) -> AppRef {
        let mirror = self.leader.mirror.read();
        let hint = || mirror.catalogue.policies.get(app)?.owner_hint();
        AppRef { id: app.clone(), owner: mirror.record(app).owner.clone().or_else(hint) }
    }

    fn set_deadline(&mut self, app: &AppId, deadline: Option<Timestamp>) {
        let Some(slot) = self.slots.get_mut(app) else { return };
        if let Some(old) = std::mem::replace(&mut slot.deadline, deadline) {
            self.deadlines.remove(&(old, app.clone()));
        }
        self.deadlines.extend(deadline.map(|deadline| (deadline, app.clone())));
    }

    /// An app that is already in the queue keeps its rank within its new urgency.
    fn enqueue(&mut self, app: &AppId, read: Option<Read>) {
        let Some(slot) = self.slots.get_mut(app) else { return };
        let old = slot
            .queued
            .take()
            .map(|(place, _)| place)
            .inspect(|place| _ = self.queue.remove(place));
        if let Some(read) = read {
            self.arrivals += 1;
            let place = (read.urgency, old.map_or(self.arrivals, |(_, arrival)| arrival));
            slot.queued = Some((place, read.depth));
            self.queue.insert(place, app.clone());
        }
    }
}

/// Lets the futures beside this one run, on any executor.
async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
