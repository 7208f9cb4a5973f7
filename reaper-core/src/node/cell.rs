//! One app on one node: its gate, its count of open requests, and those that wait.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::{
    Shared,
    bystanders::Bystanders,
    stripe::{Entry, Stripe},
};
use crate::{
    AppId, Timestamp, Visitor,
    cloud::Answer,
    link::{Failure, Load, View},
    per_thread::PerThread,
};

pub(super) const STRIPES: usize = 8;
/// How long a closed gate waits for the verdict on a stop.
const VERDICT_PATIENCE: Duration = Duration::from_secs(10);
/// The gap between two requests of a backlog.
const PACE: Duration = Duration::from_millis(1);
const DOUBT_INTERVAL: Duration = Duration::from_secs(5);

/// An open request. Its app is not stopped until a grace period after this is dropped.
///
/// Keep it for as long as the response body, or the upgraded connection, lives.
#[derive(Debug)]
#[must_use = "the request counts as open only while this lives"]
pub struct Visit(Option<Arc<Stripe>>);

impl Visit {
    /// For a request that is not traffic, or has no route.
    pub const UNCOUNTED: Self = Self(None);

    /// For a request that has entered `stripe`.
    #[inline]
    pub(super) fn on(stripe: &Arc<Stripe>) -> Self {
        Self(Some(stripe.clone()))
    }

    /// Whether this keeps an app up, or would if the reaper were turned on for its route.
    #[inline]
    pub fn is_counted(&self) -> bool {
        self.0.is_some()
    }

    /// Shows the reaper the response. One that the platform gave in the app's place makes it
    /// check at once whether someone has stopped the app.
    #[inline]
    pub fn saw(&self, status: http::StatusCode, headers: &http::HeaderMap) {
        if let Some(stripe) = &self.0
            && Answer::of(status, headers) == Answer::Silent
        {
            stripe.doubt();
        }
    }
}

impl Drop for Visit {
    #[inline]
    fn drop(&mut self) {
        if let Some(stripe) = &self.0 {
            stripe.leave();
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gate {
    Open,
    /// Closed until the leaders say more, or until this time: at boot, and before a stop.
    Undecided {
        until: Timestamp,
        at_boot: bool,
    },
    Asleep,
}

pub(super) enum Verdict {
    /// Ask again at this time.
    Retry(Timestamp),
    Failed(Failure),
}

pub(super) struct Waiter {
    pub ready_delay: Duration,
    pub verdict: oneshot::Sender<Verdict>,
}

pub(super) struct Cell {
    pub app: AppId,
    pub shared: Arc<Shared>,
    /// Each is made under the lock by the first request of a thread, so none misses a closing.
    stripes: PerThread<Arc<Stripe>, STRIPES>,
    state: Mutex<State>,
}

pub(super) struct State {
    pub gate: Gate,
    /// With its times moved to this node's clock, but for `closing`, which is only a name.
    pub view: View,
    /// In order of arrival.
    pub waiters: BTreeMap<u64, Waiter>,
    /// The requests that wait and are traffic.
    pub held: u64,
    /// Those among them that wait for a wake, and count against the limit.
    pub places: usize,
    /// A wake that the leaders have not been told of, and who asked.
    pub wanted: Option<Option<Visitor>>,
    /// Requests from before the reaper was turned on for their route.
    bystanders: Vec<Arc<Bystanders>>,
    visitor: Option<Visitor>,
    finished: u32,
    unreported_access: Option<Timestamp>,
    doubted: bool,
    doubted_at: Option<Timestamp>,
}

/// What a cell has to report.
#[derive(Default)]
pub(super) struct Collected {
    pub load: Load,
    pub access: Option<(Timestamp, Option<Visitor>)>,
    pub wanted: Option<Option<Visitor>>,
    pub doubted: bool,
}

impl Cell {
    pub fn new(app: AppId, shared: Arc<Shared>, gate: Gate) -> Self {
        let state = State {
            gate,
            view: View::default(),
            waiters: BTreeMap::new(),
            held: 0,
            places: 0,
            wanted: None,
            bystanders: Vec::new(),
            visitor: None,
            finished: 0,
            unreported_access: None,
            doubted: false,
            doubted_at: None,
        };
        Self { app, shared, stripes: PerThread::new(), state: Mutex::new(state) }
    }

    #[inline]
    fn stripe(&self) -> &Arc<Stripe> {
        let slot = self.stripes.mine();
        slot.get().unwrap_or_else(|| self.new_stripe(slot))
    }

    #[cold]
    fn new_stripe<'a>(&self, slot: &'a OnceLock<Arc<Stripe>>) -> &'a Arc<Stripe> {
        let state = self.state.lock();
        slot.get_or_init(|| Arc::new(Stripe::new(state.gate != Gate::Open)))
    }

    /// Admits a request if the gate is open. One that is turned away still counts as traffic.
    #[inline]
    pub fn enter(&self, visitor: impl FnOnce() -> Option<Visitor>) -> Option<Visit> {
        let stripe = self.stripe();
        let entry = stripe.enter();
        let visit = Visit::on(stripe);
        match entry {
            Entry::Admitted => Some(visit),
            Entry::Asked => {
                self.note_visitor(visitor());
                Some(visit)
            }
            Entry::Closed => None,
        }
    }

    #[cold]
    fn note_visitor(&self, visitor: Option<Visitor>) {
        self.state.lock().visitor = visitor;
    }

    /// Counts these as the app's own for as long as any is open.
    pub fn adopt(&self, bystanders: Arc<Bystanders>) {
        self.state.lock().bystanders.push(bystanders);
    }

    pub fn is_open(&self) -> bool {
        !self.stripe().is_closed()
    }

    /// The state, with the gate reopened if its verdict is overdue.
    pub fn lock(&self, now: Timestamp) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if matches!(state.gate, Gate::Undecided { until, .. } if until <= now) {
            self.set_gate(&mut state, Gate::Open, now);
        }
        state
    }

    pub fn apply(&self, view: View, now: Timestamp) {
        let mut state = self.state.lock();
        let gate = match view.closing {
            _ if view.asleep => Gate::Asleep,
            // The same closing, told again: its time keeps running.
            Some(_) if view.closing == state.view.closing && state.gate != Gate::Asleep => {
                state.gate
            }
            Some(_) => Gate::Undecided { until: now + VERDICT_PATIENCE, at_boot: false },
            None => Gate::Open,
        };
        if let Some(failure) =
            view.failure.filter(|_| state.gate == Gate::Asleep && state.view.failure.is_none())
        {
            for waiter in std::mem::take(&mut state.waiters).into_values() {
                _ = waiter.verdict.send(Verdict::Failed(failure));
            }
        }
        state.view = view;
        self.set_gate(&mut state, gate, now);
        if gate != Gate::Asleep {
            state.wanted = None;
        } else if state.places > 0 {
            self.want(&mut state, || None);
        }
    }

    pub fn set_gate(&self, state: &mut State, gate: Gate, now: Timestamp) {
        if std::mem::replace(&mut state.gate, gate) != gate {
            self.stripes.filled().for_each(|stripe| stripe.set_closed(gate != Gate::Open));
            state.dismiss_waiters(now);
        }
    }

    /// Has the leaders told that someone waits, unless they know.
    pub fn want(&self, state: &mut State, visitor: impl FnOnce() -> Option<Visitor>) {
        if !state.view.awaited && state.wanted.is_none() {
            state.wanted = Some(visitor());
            self.shared.report_now.notify_one();
        }
    }

    /// Notes the time if there has been traffic since the last call: late rather than early.
    pub fn stamp(&self, now: Timestamp) -> Load {
        self.stamp_locked(&mut self.state.lock(), now)
    }

    fn stamp_locked(&self, state: &mut State, now: Timestamp) -> Load {
        let (mut load, mut finished) = (Load { in_flight: 0, held: state.held }, 0_u32);
        let adopted = state.bystanders.iter().flat_map(|bystanders| bystanders.stripes());
        for tally in self.stripes.filled().chain(adopted).map(|stripe| stripe.tally()) {
            load.in_flight += u64::from(tally.open);
            finished = finished.wrapping_add(tally.finished);
            if tally.doubted && state.doubted_at.is_none_or(|at| at + DOUBT_INTERVAL <= now) {
                (state.doubted, state.doubted_at) = (true, Some(now));
                self.shared.report_now.notify_one();
            }
        }
        if std::mem::replace(&mut state.finished, finished) != finished || load != Load::default() {
            state.unreported_access = Some(now);
        }
        state.bystanders.retain(|bystanders| !bystanders.are_gone());
        load
    }

    pub fn collect(&self, now: Timestamp) -> Collected {
        let mut state = self.state.lock();
        let load = self.stamp_locked(&mut state, now);
        let access = state.unreported_access.take().map(|at| (at, state.visitor.take()));
        if access.is_some() {
            self.stripes.filled().for_each(|stripe| stripe.ask_next());
        }
        Collected {
            load,
            access,
            wanted: state.wanted.take(),
            doubted: std::mem::take(&mut state.doubted),
        }
    }

    /// Whether dropping the cell would lose nothing.
    pub fn is_spent(&self, now: Timestamp) -> bool {
        let mut state = self.state.lock();
        self.stamp_locked(&mut state, now);
        state.unreported_access.is_none()
    }
}

impl State {
    /// Has every waiter ask again. Through an open gate they go in order of arrival, paced.
    pub fn dismiss_waiters(&mut self, now: Timestamp) {
        let open = self.gate == Gate::Open;
        let deployed_at = self.view.deployed_at.filter(|_| open);
        let earliest =
            |waiter: &Waiter| deployed_at.map_or(now, |at| now.max(at + waiter.ready_delay));
        let mut waiters: Vec<_> = std::mem::take(&mut self.waiters).into_values().collect();
        waiters.sort_by_key(earliest);
        let mut free_at = now;
        for waiter in waiters {
            let at = free_at.max(earliest(&waiter));
            free_at = if open { at + PACE } else { at };
            _ = waiter.verdict.send(Verdict::Retry(at));
        }
    }
}
