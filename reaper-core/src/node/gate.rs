//! One app on one node: its gate, its count of open requests, and those that wait.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::{
    NodeShared,
    stripe::{Passage, Stripe},
    unmanaged::UnmanagedRequests,
};
use crate::{
    model::{AppId, Timestamp, Visitor},
    ports::{
        cloud::Answer,
        link::{GateView, Load, WakeFailure},
    },
    sync::PerThread,
};

pub(super) const STRIPES: usize = 8;
/// How long a closed gate waits to hear whether the app is stopped.
const STOP_DECISION_PATIENCE: Duration = Duration::from_secs(10);
/// The gap between two requests of a backlog.
const PACE: Duration = Duration::from_millis(1);
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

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
            stripe.ask_for_recheck();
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
pub(super) enum GatePosition {
    Open,
    /// Closed until the leaders say more, or until this time: at boot, and before a stop.
    Undecided {
        until: Timestamp,
        at_boot: bool,
    },
    Asleep,
}

pub(super) enum WaitOutcome {
    /// Ask again at this time.
    Retry(Timestamp),
    Failed(WakeFailure),
}

pub(super) struct Waiter {
    pub ready_delay: Duration,
    pub outcome: oneshot::Sender<WaitOutcome>,
}

pub(super) struct AppGate {
    pub app: AppId,
    pub shared: Arc<NodeShared>,
    /// Each is made under the lock by the first request of a thread, so none misses a closing.
    stripes: PerThread<Arc<Stripe>, STRIPES>,
    state: Mutex<GateState>,
}

pub(super) struct GateState {
    pub position: GatePosition,
    /// With its times moved to this node's clock, but for `closing`, which is only a name.
    pub view: GateView,
    /// In order of arrival.
    pub waiters: BTreeMap<u64, Waiter>,
    /// The requests that wait and are traffic.
    pub held: u64,
    /// Those among them that wait for a wake, and count against the limit.
    pub places: usize,
    /// A wake that the leaders have not been told of, and who asked.
    pub unreported_wake: Option<Option<Visitor>>,
    /// Requests from before the reaper was turned on for their route.
    unmanaged: Vec<Arc<UnmanagedRequests>>,
    visitor: Option<Visitor>,
    finished: u32,
    unreported_access: Option<Timestamp>,
    needs_recheck: bool,
    rechecked_at: Option<Timestamp>,
}

/// What a gate has to report.
#[derive(Default)]
pub(super) struct GateReport {
    pub load: Load,
    pub access: Option<(Timestamp, Option<Visitor>)>,
    pub unreported_wake: Option<Option<Visitor>>,
    pub needs_recheck: bool,
}

impl AppGate {
    pub fn new(app: AppId, shared: Arc<NodeShared>, position: GatePosition) -> Self {
        let state = GateState {
            position,
            view: GateView::default(),
            waiters: BTreeMap::new(),
            held: 0,
            places: 0,
            unreported_wake: None,
            unmanaged: Vec::new(),
            visitor: None,
            finished: 0,
            unreported_access: None,
            needs_recheck: false,
            rechecked_at: None,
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
        slot.get_or_init(|| Arc::new(Stripe::new(state.position != GatePosition::Open)))
    }

    /// Admits a request if the gate is open. One that is turned away still counts as traffic.
    #[inline]
    pub fn enter(&self, visitor: impl FnOnce() -> Option<Visitor>) -> Option<Visit> {
        let stripe = self.stripe();
        let entry = stripe.enter();
        let visit = Visit::on(stripe);
        match entry {
            Passage::Admitted => Some(visit),
            Passage::Asked => {
                self.note_visitor(visitor());
                Some(visit)
            }
            Passage::Closed => None,
        }
    }

    #[cold]
    fn note_visitor(&self, visitor: Option<Visitor>) {
        self.state.lock().visitor = visitor;
    }

    /// Counts these as the app's own for as long as any is open.
    pub fn adopt(&self, unmanaged: Arc<UnmanagedRequests>) {
        self.state.lock().unmanaged.push(unmanaged);
    }

    pub fn is_open(&self) -> bool {
        !self.stripe().is_closed()
    }

    /// The state, with the gate reopened if the leaders are overdue.
    pub fn lock(&self, now: Timestamp) -> MutexGuard<'_, GateState> {
        let mut state = self.state.lock();
        if matches!(state.position, GatePosition::Undecided { until, .. } if until <= now) {
            self.set_position(&mut state, GatePosition::Open, now);
        }
        state
    }

    pub fn apply(&self, view: GateView, now: Timestamp) {
        let mut state = self.state.lock();
        let position = match view.closing {
            _ if view.asleep => GatePosition::Asleep,
            // The same closing, told again: its time keeps running.
            Some(_)
                if view.closing == state.view.closing && state.position != GatePosition::Asleep =>
            {
                state.position
            }
            Some(_) => {
                GatePosition::Undecided { until: now + STOP_DECISION_PATIENCE, at_boot: false }
            }
            None => GatePosition::Open,
        };
        if let Some(failure) = view
            .failure
            .filter(|_| state.position == GatePosition::Asleep && state.view.failure.is_none())
        {
            for waiter in std::mem::take(&mut state.waiters).into_values() {
                _ = waiter.outcome.send(WaitOutcome::Failed(failure));
            }
        }
        state.view = view;
        self.set_position(&mut state, position, now);
        if position != GatePosition::Asleep {
            state.unreported_wake = None;
        } else if state.places > 0 {
            self.request_wake(&mut state, || None);
        }
    }

    pub fn set_position(&self, state: &mut GateState, position: GatePosition, now: Timestamp) {
        if std::mem::replace(&mut state.position, position) != position {
            self.stripes
                .filled()
                .for_each(|stripe| stripe.set_closed(position != GatePosition::Open));
            state.dismiss_waiters(now);
        }
    }

    /// Has the leaders told that someone waits, unless they know.
    pub fn request_wake(&self, state: &mut GateState, visitor: impl FnOnce() -> Option<Visitor>) {
        if !state.view.awaited && state.unreported_wake.is_none() {
            state.unreported_wake = Some(visitor());
            self.shared.report_now.notify_one();
        }
    }

    /// Notes the time if there has been traffic since the last call: late rather than early.
    pub fn date_traffic(&self, now: Timestamp) -> Load {
        self.date_traffic_locked(&mut self.state.lock(), now)
    }

    fn date_traffic_locked(&self, state: &mut GateState, now: Timestamp) -> Load {
        let mut load = Load { in_flight: 0, held: state.held };
        let mut finished = 0_u32;
        let adopted = state.unmanaged.iter().flat_map(|unmanaged| unmanaged.stripes());
        for tally in self.stripes.filled().chain(adopted).map(|stripe| stripe.tally()) {
            load.in_flight += u64::from(tally.open);
            finished = finished.wrapping_add(tally.finished);
            if tally.needs_recheck
                && state.rechecked_at.is_none_or(|at| at + RECHECK_INTERVAL <= now)
            {
                state.needs_recheck = true;
                state.rechecked_at = Some(now);
                self.shared.report_now.notify_one();
            }
        }
        if std::mem::replace(&mut state.finished, finished) != finished || load != Load::default() {
            state.unreported_access = Some(now);
        }
        state.unmanaged.retain(|unmanaged| !unmanaged.are_gone());
        load
    }

    pub fn collect(&self, now: Timestamp) -> GateReport {
        let mut state = self.state.lock();
        let load = self.date_traffic_locked(&mut state, now);
        let access = state.unreported_access.take().map(|at| (at, state.visitor.take()));
        if access.is_some() {
            self.stripes.filled().for_each(|stripe| stripe.ask_next());
        }
        GateReport {
            load,
            access,
            unreported_wake: state.unreported_wake.take(),
            needs_recheck: std::mem::take(&mut state.needs_recheck),
        }
    }

    /// Whether dropping the gate would lose nothing.
    pub fn has_nothing_to_report(&self, now: Timestamp) -> bool {
        let mut state = self.state.lock();
        self.date_traffic_locked(&mut state, now);
        state.unreported_access.is_none()
    }
}

impl GateState {
    /// Has every waiter ask again. Through an open gate they go in order of arrival, paced.
    pub fn dismiss_waiters(&mut self, now: Timestamp) {
        let open = self.position == GatePosition::Open;
        let deployed_at = self.view.deployed_at.filter(|_| open);
        let earliest =
            |waiter: &Waiter| deployed_at.map_or(now, |at| now.max(at + waiter.ready_delay));
        let mut waiters: Vec<_> = std::mem::take(&mut self.waiters).into_values().collect();
        waiters.sort_by_key(earliest);
        let mut free_at = now;
        for waiter in waiters {
            let at = free_at.max(earliest(&waiter));
            free_at = if open { at + PACE } else { at };
            _ = waiter.outcome.send(WaitOutcome::Retry(at));
        }
    }
}
