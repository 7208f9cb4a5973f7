//! One app on one node: its gate, its count of open requests, and those that wait.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::{
    NodeShared,
    stripe::{Passage, Stripe, Tally},
    unmanaged::UnmanagedRequests,
    visit::Visit,
};
use crate::{
    model::{
        Activity, AppId, LastUse, RequestHead, Settings, Timestamp, TrafficClass, Visitor,
        WakeSource,
    },
    ports::link::{GateView, Load, WakeFailure},
    sync::PerThread,
    traffic::{Judgement, Repeats, RequestKind, WhileAsleep},
};

pub(super) const STRIPES: usize = 8;
/// How long a closed gate waits to hear whether the app is stopped.
const STOP_DECISION_PATIENCE: Duration = Duration::from_secs(10);
/// The gap between two requests of a backlog.
const PACE: Duration = Duration::from_millis(1);
/// How long noise waits to be reported. It then costs two writes, which makes one an hour.
const ACTIVITY_PATIENCE: Duration = Duration::from_hours(2);
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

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
    /// Browsers' sockets on routes that forget tabs. They are counted apart, to be left out later.
    tab_sockets: Arc<Stripe>,
    repeats: Mutex<Repeats>,
    /// The app has woken, and no request has yet found its ready delay to be over.
    has_just_opened: AtomicBool,
    /// Requests that are delivered late take this in turn.
    pub delivery_turn: Arc<tokio::sync::Mutex<()>>,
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
    unreported_wake: Option<(WakeSource, Option<Visitor>)>,
    /// A request that the platform refused, and that the leaders have not been told of.
    unreported_refusal: Option<Option<Visitor>>,
    /// When the gate last stayed open although the platform had refused a request.
    pub false_refusal_at: Option<Timestamp>,
    /// Requests from before the reaper was turned on for their route.
    adopted: Vec<Arc<UnmanagedRequests>>,
    visitor: Option<Visitor>,
    forget_sockets_after: Duration,
    unreported_use: LastUse,
    pub unreported_activity: Activity,
    needs_recheck: bool,
    rechecked_at: Option<Timestamp>,
}

/// What a gate has to report.
#[derive(Default)]
pub(super) struct GateReport {
    pub load: Load,
    pub last_use: LastUse,
    pub activity: Option<Activity>,
    pub visitor: Option<Visitor>,
    pub wake: Option<(WakeSource, Option<Visitor>)>,
    pub refusal: Option<Option<Visitor>>,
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
            unreported_refusal: None,
            false_refusal_at: None,
            adopted: Vec::new(),
            visitor: None,
            forget_sockets_after: Duration::ZERO,
            unreported_use: LastUse::default(),
            unreported_activity: Activity::default(),
            needs_recheck: false,
            rechecked_at: None,
        };
        Self {
            app,
            shared,
            stripes: PerThread::new(),
            tab_sockets: Arc::new(Stripe::new(position != GatePosition::Open)),
            repeats: Mutex::default(),
            has_just_opened: AtomicBool::new(false),
            delivery_turn: Arc::default(),
            state: Mutex::new(state),
        }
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

    /// Admits a request without a look at it, if a real one has been seen this second.
    #[inline]
    pub fn enter_if_in_real_use(&self) -> Option<Visit> {
        let stripe = self.stripe();
        if !stripe.is_in_real_use() && !self.learns_of_real_use(stripe) {
            return None;
        }
        Visit::enter(stripe, None).map(|(visit, _)| visit)
    }

    /// The real request may have been another thread's.
    #[cold]
    fn learns_of_real_use(&self, stripe: &Stripe) -> bool {
        if self.stripes.filled().any(|other| other.is_in_real_use()) {
            stripe.share_real_use();
        }
        stripe.is_in_real_use()
    }

    pub fn has_just_opened(&self) -> bool {
        self.has_just_opened.load(Relaxed)
    }

    /// Whether a request that arrives now would reach the app before its ready delay is over.
    pub fn is_in_ready_delay(&self, state: &GateState, delay: Duration, now: Timestamp) -> bool {
        let is_in_delay = self.has_just_opened()
            && state.position == GatePosition::Open
            && state.view.deployed_at.is_some_and(|at| now < at + delay);
        self.has_just_opened.store(is_in_delay, Relaxed);
        is_in_delay
    }

    /// The kind of a request that nothing sets apart.
    pub fn judge(&self, settings: &Settings, head: RequestHead<'_>) -> RequestKind {
        let judgement =
            Judgement::new(settings, head, &self.repeats, || self.shared.clock.steady());
        RequestKind::of(judgement, settings, head)
    }

    /// Admits a request if the gate is open.
    pub fn enter(
        &self,
        judgement: Judgement,
        while_asleep: WhileAsleep,
        visitor: impl FnOnce() -> Option<Visitor>,
    ) -> Option<Visit> {
        let Judgement { claim, forget_after } = judgement;
        if !claim.is_counted() {
            self.stripe().note_noise();
            return self.is_open().then_some(Visit::UNCOUNTED);
        }
        let stripe = match forget_after {
            Some(after) => {
                self.state.lock().forget_sockets_after = after;
                &self.tab_sockets
            }
            None => self.stripe(),
        };
        let (visit, passage) = Visit::enter(stripe, Some(claim))?;
        if while_asleep.wakes() {
            stripe.note_waking();
        }
        match passage {
            Passage::Asked if claim.presumed_class() == TrafficClass::Noise => stripe.ask_next(),
            Passage::Asked => self.state.lock().visitor = visitor(),
            Passage::Admitted | Passage::Closed => {}
        }
        Some(visit)
    }

    /// Counts these as the app's own for as long as any is open.
    pub fn adopt(&self, unmanaged: Arc<UnmanagedRequests>) {
        self.state.lock().adopted.push(unmanaged);
    }

    fn is_open(&self) -> bool {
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
        let has_just_failed = state.view.failure.is_none();
        state.view = view;
        if let Some(failure) = state.failure(now).or(state.view.failure.filter(|_| has_just_failed))
            && state.position == GatePosition::Asleep
        {
            for waiter in std::mem::take(&mut state.waiters).into_values() {
                _ = waiter.outcome.send(WaitOutcome::Failed(failure));
            }
        }
        self.set_position(&mut state, position, now);
        if !state.takes_wakes() {
            state.unreported_wake = None;
        } else if position == GatePosition::Asleep && !state.waiters.is_empty() {
            self.request_wake(&mut state, WakeSource::Request, None);
        }
    }

    pub fn set_position(&self, state: &mut GateState, position: GatePosition, now: Timestamp) {
        let before = std::mem::replace(&mut state.position, position);
        if before != position {
            self.has_just_opened.store(before == GatePosition::Asleep, Relaxed);
            for stripe in self.stripes.filled().chain([&self.tab_sockets]) {
                stripe.set_closed(position != GatePosition::Open);
            }
            state.dismiss_waiters(now);
        }
    }

    /// Has the leaders told that someone waits, unless they know.
    pub fn request_wake(
        &self,
        state: &mut GateState,
        source: WakeSource,
        visitor: Option<&Visitor>,
    ) {
        let unreported = state.unreported_wake.as_ref().map(|(source, _)| *source);
        if Some(source) > state.view.known_wake.max(unreported) {
            state.unreported_wake = Some((source, visitor.cloned()));
            self.shared.report_now.notify_one();
        }
    }

    /// Has the leaders told at once that the platform has refused a request.
    pub fn report_refusal(&self, state: &mut GateState, visitor: Option<Visitor>) {
        state.unreported_refusal.get_or_insert(visitor);
        self.shared.report_now.notify_one();
    }

    pub fn is_managed(&self) -> bool {
        self.state.lock().view.is_managed
    }

    /// Notes the time if there has been traffic since the last call: late rather than early.
    pub fn date_traffic(&self, now: Timestamp) -> Load {
        self.date_traffic_locked(&mut self.state.lock(), now)
    }

    fn date_traffic_locked(&self, state: &mut GateState, now: Timestamp) -> Load {
        let sockets_count =
            now < self.repeats.lock().sockets_fresh_at() + state.forget_sockets_after;
        let sockets = Some(self.tab_sockets.tally()).filter(|_| sockets_count);
        let own = Tally::sum(self.stripes.filled().map(|stripe| stripe.tally()).chain(sockets));
        let mut all = own;
        state.adopted.retain(|adopted| {
            let are_gone = adopted.are_gone();
            all = Tally::sum(adopted.stripes().map(|stripe| stripe.tally()).chain([all]));
            !are_gone
        });
        if all.has_real {
            state.note_use(TrafficClass::Real, now);
        } else if all.has_unproven || state.held > 0 {
            state.note_use(TrafficClass::Unproven, now);
        }
        if all.has_noise {
            state.note_use(TrafficClass::Noise, now);
        }
        if all.has_waking && !all.has_real {
            state.unreported_activity.waking.note(now);
        }
        if (all.has_waking || all.has_real) && state.view.is_sleep_withheld {
            self.request_wake(state, WakeSource::Request, None);
        }
        if own.was_refused && state.position == GatePosition::Open {
            self.report_refusal(state, None);
        }
        if own.needs_recheck && state.rechecked_at.is_none_or(|at| at + RECHECK_INTERVAL <= now) {
            state.needs_recheck = true;
            state.rechecked_at = Some(now);
            self.shared.report_now.notify_one();
        }
        Load { in_flight: all.open.into(), held: state.held }
    }

    pub fn collect(&self, now: Timestamp, is_last_report: bool) -> GateReport {
        let mut state = self.state.lock();
        let load = self.date_traffic_locked(&mut state, now);
        let last_use = std::mem::take(&mut state.unreported_use);
        let visitor = state.visitor.take_if(|_| last_use.any.is_some());
        if last_use.any.is_some() {
            self.stripes.filled().for_each(|stripe| stripe.ask_next());
        }
        // Activity goes with an access, which is written anyway.
        let is_due =
            |first| is_last_report || last_use.any.is_some() || first + ACTIVITY_PATIENCE <= now;
        let sends_activity = state.unreported_activity.first().is_some_and(is_due);
        GateReport {
            load,
            last_use,
            activity: sends_activity.then(|| std::mem::take(&mut state.unreported_activity)),
            visitor,
            wake: state.unreported_wake.take(),
            refusal: state.unreported_refusal.take(),
            needs_recheck: std::mem::take(&mut state.needs_recheck),
        }
    }

    /// Whether dropping the gate would lose nothing.
    pub fn has_nothing_to_report(&self, now: Timestamp) -> bool {
        let mut state = self.state.lock();
        self.date_traffic_locked(&mut state, now) == Load::default()
            && state.unreported_use.any.is_none()
    }
}

impl GateState {
    pub fn note_use(&mut self, class: TrafficClass, now: Timestamp) {
        self.unreported_use = self.unreported_use.and(LastUse::of(class, Some(now)));
        self.unreported_activity.note_class(class, now);
    }

    /// Whether the app sleeps, or would but for dry-run.
    pub fn takes_wakes(&self) -> bool {
        self.position == GatePosition::Asleep || self.view.is_sleep_withheld
    }

    /// Why the app cannot be started, unless a request would have it tried again now.
    pub fn failure(&self, now: Timestamp) -> Option<WakeFailure> {
        self.view.failure.filter(|_| self.view.retry_at.is_none_or(|at| now < at))
    }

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
