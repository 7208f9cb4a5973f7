//! Keeping a node and the leaders in step: reports go one way, updates the other.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed, time::Duration};

use super::{BOOT_PATIENCE, Node};
use crate::{
    model::{Activity, AppId, Declaration, LastUse, Timestamp, Visitor, WakeSource, millis},
    ports::{
        link::{LastRequest, Link, LinkError, Load, NodeState, Report},
        store::Revision,
    },
    sync::Signal,
};

const LINK_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How often traffic is given its time.
const DATING_INTERVAL: Duration = Duration::from_secs(1);
/// How long `rewrite_origin` is suggested after an app has refused its own origin.
const REFUSED_ORIGIN_MEMORY: Duration = Duration::from_hours(24);

/// What the leaders have yet to acknowledge.
#[derive(Default)]
struct Outbox {
    sequence: u64,
    last_stored: u64,
    /// Which of the host's declarations the leaders hold.
    registered: Option<u64>,
    accesses: BTreeMap<AppId, (LastUse, Option<Visitor>)>,
    activity: BTreeMap<AppId, Activity>,
    wakes: BTreeMap<AppId, (WakeSource, Option<Visitor>)>,
    refusals: BTreeMap<AppId, Option<Visitor>>,
    /// Some gates were set without the store, and may differ from what it says.
    has_unstored_views: bool,
}

impl Node {
    /// Runs until the node has said goodbye.
    pub async fn run(&self, link: &dyn Link) {
        let registered = Signal::<bool>::default();
        let follow = async {
            // Registering comes first: from then on, no stop is recorded without this node's answer.
            if self.clock().within(BOOT_PATIENCE, registered.wait_for(|done| done)).await.is_none()
            {
                self.give_up_waiting();
                registered.wait_for(|done| done).await;
            }
            self.follow(link).await;
        };
        tokio::select! {
            biased;
            () = follow => {}
            () = self.keep_reporting(link, &registered) => {}
        }
    }

    async fn follow(&self, link: &dyn Link) {
        loop {
            let wants_whole = self.needs_whole_update.swap(false, Relaxed);
            let since = self.seen.get().filter(|_| !wants_whole).unwrap_or(Revision::NONE);
            match self.in_time(link.follow(since)).await {
                Ok(update) => self.apply(update),
                Err(_) => {
                    self.needs_whole_update.fetch_or(wants_whole, Relaxed);
                    self.give_up_waiting();
                    self.clock().sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    async fn keep_reporting(&self, link: &dyn Link, registered: &Signal<bool>) {
        let mut outbox = Outbox::default();
        let mut cut_off = false;
        loop {
            let goodbye = self.leaving.get();
            let result = self.report(link, &mut outbox, goodbye).await;
            match (&result, std::mem::replace(&mut cut_off, result.is_err())) {
                (Err(error), false) => {
                    tracing::warn!(%error, "this node cannot report; awake apps are served as usual")
                }
                (Ok(()), true) => tracing::info!("this node reports again"),
                _ => {}
            }
            match result {
                _ if goodbye => return,
                Ok(()) => {
                    registered.set(true);
                    self.await_next_report().await;
                }
                Err(_) => {
                    self.give_up_waiting();
                    self.clock().sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    async fn await_next_report(&self) {
        let tuning = &self.shared.tuning;
        // Often enough that a busy app never looks idle, nor a live node dead.
        let useful = (self.state.lock().shortest_period / 2).min(tuning.node_timeout / 3);
        let mut left = tuning.report_interval.min(useful);
        let dating = async {
            while left > DATING_INTERVAL {
                self.clock().sleep(DATING_INTERVAL).await;
                left -= DATING_INTERVAL;
                let now = self.clock().steady();
                self.state.lock().gates.values().for_each(|gate| _ = gate.date_traffic(now));
            }
            self.clock().sleep(left).await;
        };
        tokio::select! {
            biased;
            () = self.shared.report_now.notified() => {}
            _ = self.leaving.wait_for(|leaving| leaving) => {}
            () = dating => {}
        }
    }

    async fn report(
        &self,
        link: &dyn Link,
        outbox: &mut Outbox,
        goodbye: bool,
    ) -> Result<(), LinkError> {
        loop {
            let (report, declarations) = self.compose(outbox, goodbye);
            let receipt = self.in_time(link.report(&report)).await?;
            if let Some(update) = receipt.unstored {
                self.set_gates(&mut self.state.lock(), update.apps, update.now);
                outbox.has_unstored_views = true;
                outbox.refusals.clear();
                return Err(LinkError("the store is out of reach".to_owned()));
            }
            outbox.registered = receipt.stored_at.map(|_| declarations);
            if receipt.stored_at.is_some() {
                outbox.last_stored = outbox.sequence;
                outbox.accesses.clear();
                outbox.activity.clear();
                outbox.wakes.clear();
                outbox.refusals.clear();
                if std::mem::take(&mut outbox.has_unstored_views) {
                    self.needs_whole_update.store(true, Relaxed);
                }
                return Ok(());
            } else if report.routes.is_some() {
                return Err(LinkError("the leader did not take this node's routes".to_owned()));
            }
        }
    }

    fn compose(&self, outbox: &mut Outbox, goodbye: bool) -> (Report, u64) {
        let mut state = self.state.lock();
        let now = self.clock().steady();
        state.refused_origins.retain(|_, at| now < *at + REFUSED_ORIGIN_MEMORY);
        outbox.sequence += 1;
        let mut node_state = NodeState {
            sequence: outbox.sequence,
            is_leader: self.is_leader,
            dry_run: self.dry_run,
            has_declared: state.declarations > 0,
            seen: self.seen.get().unwrap_or(Revision::NONE),
            load: BTreeMap::new(),
            refused_origins: state.refused_origins.keys().cloned().collect(),
        };
        let mut rechecks = Vec::new();
        for (app, gate) in &state.gates {
            let collected = gate.collect(now, goodbye);
            if collected.load != Load::default() {
                node_state.load.insert(app.clone(), collected.load);
            }
            if collected.last_use.any.is_some() {
                let (last_use, visitor) = outbox.accesses.entry(app.clone()).or_default();
                *last_use = last_use.and(collected.last_use);
                *visitor = collected.visitor.or(visitor.take());
            }
            if let Some(activity) = &collected.activity {
                outbox.activity.entry(app.clone()).or_default().merge(activity);
            }
            if let Some(wake) = collected.wake
                && outbox.wakes.get(app).is_none_or(|(known, _)| *known < wake.0)
            {
                outbox.wakes.insert(app.clone(), wake);
            }
            outbox.refusals.extend(collected.refusal.map(|visitor| (app.clone(), visitor)));
            rechecks.extend(collected.needs_recheck.then(|| app.clone()));
        }
        outbox
            .wakes
            .retain(|app, _| state.gates.get(app).is_some_and(|gate| gate.lock(now).takes_wakes()));
        let accesses = |time_of: fn(&LastUse) -> Option<Timestamp>| {
            let requests = outbox.accesses.iter().filter_map(|(app, (last_use, visitor))| {
                let age_ms = millis(now.since(time_of(last_use)?));
                Some((app.clone(), LastRequest { age_ms, visitor: visitor.clone() }))
            });
            requests.collect()
        };
        let report = Report {
            node: self.id.clone(),
            node_state,
            last_stored: outbox.last_stored,
            routes: (outbox.registered != Some(state.declarations))
                .then(|| Declaration::of(state.declared.clone())),
            accesses: accesses(|last_use| last_use.real),
            unproven: accesses(|last_use| last_use.any.filter(|_| last_use.any > last_use.real)),
            activity: outbox.activity.clone(),
            composed_at: now,
            wakes: outbox
                .wakes
                .iter()
                .map(|(app, (_, visitor))| (app.clone(), visitor.clone()))
                .collect(),
            wake_sources: outbox
                .wakes
                .iter()
                .map(|(app, (source, _))| (app.clone(), *source))
                .collect(),
            refusals: outbox.refusals.clone(),
            rechecks,
            goodbye,
        };
        (report, state.declarations)
    }

    async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, LinkError>>,
    ) -> Result<T, LinkError> {
        let timed_out = || Err(LinkError("no answer from a leader in time".to_owned()));
        self.clock().within(LINK_TIMEOUT, call).await.unwrap_or_else(timed_out)
    }
}
