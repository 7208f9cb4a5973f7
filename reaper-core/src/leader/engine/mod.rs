//! The loop around the rules: decide, store, then act.
//!
//! Every event means "decide on this app again". Deciding is quick and never waits, so many
//! decisions share one commit. Cloud calls run beside the loop and come back as events, so a slow
//! one delays no other app, and an app that waits costs no task.

mod actions;
mod agenda;
mod bypass_search;
mod fleet;
mod handle;
mod sweep;
mod tracked;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

pub(crate) use self::handle::{EngineEvent, EngineHandle, StopRefusal};
use self::{agenda::Agenda, sweep::Sweeper, tracked::TrackedApp};
use super::{
    cloud::CloudCaller,
    replica::{AffectedApps, Replica, Transaction},
};
use crate::{
    model::{AppId, Cause, Timestamp, WakeRequest, WakeSource},
    ports::{cloud::Listing, store::StoreError},
    rules::{Decision, Swept, decide},
};

const DECISIONS_PER_COMMIT: usize = 500;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const STORE_RETRY: Duration = Duration::from_millis(500);

pub(super) struct Engine {
    replica: Arc<Replica>,
    cloud: Arc<CloudCaller>,
    handle: EngineHandle,
    apps: BTreeMap<AppId, TrackedApp>,
    agenda: Agenda,
    /// The cloud calls that are under way.
    calls: FuturesUnordered<BoxFuture<'static, EngineEvent>>,
    sweep_now: Arc<Notify>,
    discovery_rules: fleet::Rules,
    finishing: Option<oneshot::Sender<()>>,
    /// `Some` in the engine that runs while the store is out of reach, with the apps that it has
    /// started. That engine stops nothing, and starts each app once at the most.
    unstored_starts: Option<Arc<Mutex<BTreeSet<AppId>>>>,
}

impl Engine {
    pub fn new(replica: Arc<Replica>, cloud: Arc<CloudCaller>, handle: EngineHandle) -> Self {
        Self {
            replica,
            cloud,
            handle,
            apps: BTreeMap::new(),
            agenda: Agenda::default(),
            calls: FuturesUnordered::new(),
            sweep_now: Arc::default(),
            discovery_rules: Arc::default(),
            finishing: None,
            unstored_starts: None,
        }
    }

    pub async fn run(self, inbox: mpsc::UnboundedReceiver<EngineEvent>) {
        let sweeper = Sweeper::new(&self);
        tokio::join!(biased; sweeper.run(), self.keep_deciding(inbox));
    }

    /// Runs on a replica whose decisions will be thrown away.
    pub async fn run_unstored(mut self, inbox: mpsc::UnboundedReceiver<EngineEvent>) {
        self.unstored_starts = Some(Arc::default());
        self.keep_deciding(inbox).await;
    }

    async fn keep_deciding(mut self, mut inbox: mpsc::UnboundedReceiver<EngineEvent>) {
        let replica = self.replica.clone();
        loop {
            while let Ok(event) = inbox.try_recv() {
                self.take_in(event);
            }
            self.decide_on_batch().await;
            if self.finish_if_asked() {
                return;
            }
            // Without new readings, no new command is decided.
            let budget_wait = if self.finishing.is_none() { self.begin_readings() } else { None };
            let deadline = self.agenda.deadlines.first().map(|(at, _)| at.since(replica.now()));
            let pause = deadline.into_iter().chain(budget_wait).fold(LONGEST_PAUSE, Duration::min);
            if self.agenda.has_work() {
                self.while_calls_run(yield_now()).await;
            } else if let Some(Some(event)) =
                self.while_calls_run(replica.clock().within(pause, inbox.recv())).await
            {
                self.take_in(event);
            }
        }
    }

    fn finish_if_asked(&mut self) -> bool {
        let is_done = self.finishing.is_some()
            && self.agenda.urgent.is_empty()
            && !self.apps.values().any(|app| app.is_sending);
        if let Some(finished) = self.finishing.take_if(|_| is_done) {
            _ = finished.send(());
        }
        is_done
    }

    async fn while_calls_run<T>(&mut self, work: impl Future<Output = T>) -> T {
        run_beside(&mut self.calls, &self.handle, work).await
    }

    fn take_in(&mut self, event: EngineEvent) {
        let now = self.replica.now();
        match event {
            EngineEvent::StoreChanged(affected) => self.take_in_changes(affected),
            EngineEvent::LocalRequest(app) => _ = self.local(app),
            EngineEvent::Recheck(app) => self.local(app).inputs_mut().needs_recheck = true,
            EngineEvent::Refused(app, visitor) => {
                let wake =
                    WakeRequest { cause: Cause::Request, visitor, source: WakeSource::Request };
                self.local(app).inputs_mut().refused_request.get_or_insert(wake);
            }
            EngineEvent::StopByHand { app, admin, reply } => {
                let tracked = self.local(app);
                let overtaken = "another stop was asked for meanwhile".to_owned();
                tracked.answer_stop_by_hand(Err(StopRefusal::Forbidden(overtaken)));
                tracked.inputs_mut().stop_asked_by = Some(admin);
                tracked.stop_reply = Some(reply);
            }
            EngineEvent::Discover(rules) => {
                if rules != self.replica.snapshot().overrides.discovered.findings.rules {
                    self.sweep_now.notify_one();
                }
                *self.discovery_rules.lock() = Some(rules);
            }
            EngineEvent::Swept(listings) => self.take_in_sweep(listings),
            EngineEvent::Details(app, details) => {
                self.due(app).inputs_mut().details = Some(details)
            }
            EngineEvent::Read { app, epoch, result, bypass_check } => {
                let tracked = self.urgent(app);
                tracked.note_reading(epoch, *result, now);
                tracked.inputs_mut().bypass_check = None;
                if let Some((checked, check)) = bypass_check {
                    self.urgent(checked).inputs_mut().bypass_check = Some(check);
                }
            }
            EngineEvent::Probed { app, epoch, answer } => {
                self.urgent(app).note_probe_answer(epoch, answer)
            }
            EngineEvent::Sent(app, result) => {
                let tracked = self.urgent(app);
                tracked.is_sending = false;
                tracked.inputs_mut().command_result = Some(result);
            }
            EngineEvent::Finish(finished) => self.finishing = Some(finished),
        }
    }

    fn take_in_changes(&mut self, affected: AffectedApps) {
        let snapshot = self.replica.snapshot();
        let AffectedApps::Only(apps) = affected else {
            return self.agenda.due.extend(snapshot.known_apps().into_iter().cloned());
        };
        for app in apps {
            if snapshot.record(&app).wake.is_some() {
                self.agenda.urgent.insert(app);
            } else {
                self.agenda.due.insert(app);
            }
        }
    }

    fn take_in_sweep(&mut self, listings: Vec<Listing>) {
        let mut listings: BTreeMap<_, _> =
            listings.into_iter().map(|app| (app.id.clone(), app)).collect();
        let replica = self.replica.clone();
        for app in replica.snapshot().known_apps() {
            let swept = listings.remove(app).map_or(Swept::NotListed, Swept::Listed);
            self.due(app.clone()).inputs_mut().swept = Some(swept);
        }
    }

    fn due(&mut self, app: AppId) -> &mut TrackedApp {
        self.agenda.due.insert(app.clone());
        self.apps.entry(app).or_default()
    }

    fn urgent(&mut self, app: AppId) -> &mut TrackedApp {
        self.agenda.urgent.insert(app.clone());
        self.apps.entry(app).or_default()
    }

    /// Looks after the app until a holder of the lease has surely taken over.
    fn local(&mut self, app: AppId) -> &mut TrackedApp {
        let until = self.replica.now() + self.replica.options().tuning.lease_time();
        let tracked = self.urgent(app);
        tracked.local_until = until;
        tracked
    }

    /// Decides on the apps that are due, stores the decisions, and only then carries them out.
    async fn decide_on_batch(&mut self) {
        let replica = self.replica.clone();
        let apps = self.agenda.take_batch(replica.now(), DECISIONS_PER_COMMIT);
        if apps.is_empty() {
            return;
        }
        let mut calls = std::mem::take(&mut self.calls);
        let handle = self.handle.clone();
        let commit = replica.transact(|tx| {
            let decisions = apps.iter().filter_map(|app| self.decide_on(app, tx));
            Ok::<Vec<_>, StoreError>(decisions.collect())
        });
        let committed = run_beside(&mut calls, &handle, commit).await;
        self.calls = calls;
        match committed {
            Ok((decisions, revision)) => {
                decisions.iter().for_each(|decision| self.carry_out(decision, revision));
            }
            Err(error) => {
                for app in apps {
                    let tracked = self.due(app);
                    tracked.drop_readings();
                    tracked.answer_stop_by_hand(Err(StopRefusal::Store(error.clone())));
                }
                self.while_calls_run(replica.clock().sleep(STORE_RETRY)).await;
            }
        }
    }

    fn decide_on(&mut self, app: &AppId, tx: &mut Transaction<'_>) -> Option<Decision> {
        let Transaction { snapshot, now, options, .. } = *tx;
        let record = snapshot.record(app);
        let tracked = self.apps.entry(app.clone()).or_default();
        tracked.drop_stale_inputs(record.epoch);
        let has_command_result = tracked.inputs().command_result.is_some();
        let is_local = now < tracked.local_until
            || tracked.is_sending
            || has_command_result
            || tracked.inputs().stop_asked_by.is_some();
        if !snapshot.knows(app) || !(is_local || self.handle.holds_lease()) {
            self.agenda.deadlines.set(app, None);
            self.agenda.readings.set(app, None);
            self.apps.remove(app);
            return None;
        }
        // Before its own node has joined, and after it has left, the snapshot lacks that node's
        // routes and traffic. The result of a command is all that may be noted then.
        let has_joined = snapshot.nodes.contains_key(tx.node) || self.unstored_starts.is_some();
        if !has_joined && !has_command_result {
            self.agenda.readings.set(app, None);
            return None;
        }
        let mut situation = snapshot.situation(app, now, options);
        let is_stored = self.unstored_starts.is_none();
        let may_release =
            is_stored && !situation.is_wanted && has_joined && snapshot.every_host_has_declared();
        tracked.unwanted_since = may_release.then(|| tracked.unwanted_since.unwrap_or(now));
        // A route that is missing may come back, but one that is switched off is meant to be.
        let is_switched_off = snapshot.catalogue.switched_off.contains(app);
        let patience = if is_switched_off { Duration::ZERO } else { options.tuning.release_after };
        situation.release_at = tracked.unwanted_since.map(|since| since + patience);
        situation.no_stop_before =
            if is_stored { self.replica.no_stop_before() } else { Some(Timestamp(i64::MAX)) };
        situation.usage.count_clock_jump(self.replica.clock_jumped_at());
        situation.is_sending = tracked.is_sending;
        situation.last_read_failed = tracked.read_failures > 0;
        let decision = decide(app, record, &situation, tracked.inputs());
        tx.record(&decision);
        Some(decision)
    }
}

/// Awaits `work` while `calls` go on. What they return is sent to the engine.
async fn run_beside<T>(
    calls: &mut FuturesUnordered<BoxFuture<'static, EngineEvent>>,
    engine: &EngineHandle,
    work: impl Future<Output = T>,
) -> T {
    let mut work = std::pin::pin!(work);
    loop {
        tokio::select! {
            biased;
            Some(event) = calls.next() => engine.send(event),
            result = &mut work => return result,
        }
    }
}

/// Lets the futures beside this one run, on any executor.
async fn yield_now() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
