//! A request in front of a gate that is not open.

mod late;

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use http::Uri;
use tokio::sync::oneshot;

pub use self::late::{BodyRoom, DeliveryTurn};
use super::{
    admission::{Admission, Reply, ReplyKind},
    gate::{AppGate, GatePosition, GateState, WaitOutcome, Waiter},
    visit::Visit,
};
use crate::{
    model::{
        RequestHead, Route, Settings, Status, Timestamp, TrafficClass, Visitor, WakeSource,
        header::ScriptOrigin,
    },
    ports::link::WakeFailure,
    traffic::{Claim, RequestKind, WhileAsleep},
};

/// A request's time-out and its app's are taken to fall together if they are this close.
const TOGETHER: Duration = Duration::from_secs(1);

/// How long the leaders have to confirm that an app is not running.
const CONFIRMATION_PATIENCE: Duration = Duration::from_secs(5);
/// After a refusal that they did not confirm, others are passed on at once for this long.
const FALSE_REFUSAL_PAUSE: Duration = Duration::from_secs(30);

/// A request that waits for its app. Dropping it frees its place; the wake goes on.
pub struct Hold {
    route: Arc<Route>,
    gate: Arc<AppGate>,
    kind: RequestKind,
    visitor: Option<Visitor>,
    ticket: u64,
    uri: Uri,
    script_origin: Option<ScriptOrigin>,
    is_delivered_late: bool,
    arrived_at: Timestamp,
    deadline: Timestamp,
    /// Later than `deadline` where `max_hold` cuts that short.
    fails_at: Timestamp,
    ready_delay: Duration,
    /// What it waits for, and until when.
    outcome: Option<(oneshot::Receiver<WaitOutcome>, Timestamp)>,
    is_held: bool,
    has_place: bool,
    has_passed: bool,
}

type Admitted = Result<Visit, Box<Reply>>;

impl Hold {
    #[cold]
    pub(super) fn begin(
        route: &Arc<Route>,
        settings: &Settings,
        gate: &Arc<AppGate>,
        kind: RequestKind,
        head: Option<RequestHead<'_>>,
    ) -> Admission {
        let shared = &gate.shared;
        let arrived_at = gate.shared.clock.steady();
        let limit = settings.fail_timeout.min(shared.tuning.max_hold.unwrap_or(Duration::MAX));
        let mut hold = Self {
            route: route.clone(),
            gate: gate.clone(),
            kind,
            visitor: head.map(|head| Visitor::new(&route.id, head, kind.class_while_asleep())),
            uri: head.map(|head| head.uri.clone()).unwrap_or_default(),
            script_origin: head.and_then(|head| ScriptOrigin::of(head.method, head.headers)),
            is_delivered_late: matches!(kind, RequestKind::Traffic(_, WhileAsleep::Hold))
                && head.is_some_and(|head| settings.deliver_late.matches(head)),
            ticket: shared.tickets.fetch_add(1, Relaxed),
            arrived_at,
            deadline: arrived_at + limit,
            fails_at: arrived_at + settings.fail_timeout,
            ready_delay: settings.ready_delay,
            outcome: None,
            is_held: false,
            has_place: false,
            has_passed: false,
        };
        match hold.ask() {
            Some(Ok(visit)) => Admission::Pass(visit),
            Some(Err(reply)) => Admission::Reply(reply),
            None => Admission::Hold(Box::new(hold)),
        }
    }

    /// Waits until the request may pass, or must be answered.
    pub async fn wait(self: Box<Self>) -> Result<Visit, Box<Reply>> {
        self.wait_for_gate(|| false).await
    }

    async fn wait_for_gate(mut self: Box<Self>, has_sender_left: impl Fn() -> bool) -> Admitted {
        let clock = self.gate.shared.clock.clone();
        while let Some((outcome, until)) = self.outcome.take() {
            match clock.within(until.since(clock.steady()), outcome).await {
                // The app is up, so at its deadline a request goes through rather than fail.
                Some(Ok(WaitOutcome::Retry(at))) if at > clock.steady() => {
                    clock.sleep(at.min(self.deadline).since(clock.steady())).await
                }
                Some(Ok(WaitOutcome::Failed(failure))) => {
                    let together = failure == WakeFailure::TimedOut
                        && self.deadline <= clock.steady() + TOGETHER;
                    return self.refuse(if together {
                        ReplyKind::TimedOut
                    } else {
                        ReplyKind::Failed
                    });
                }
                // `max_hold` is for the sender's sake.
                None if until == self.deadline && until < self.fails_at && has_sender_left() => {
                    self.deadline = self.fails_at;
                }
                None if until == self.deadline => break,
                _ => {}
            }
            if let Some(result) = self.ask() {
                return result;
            }
        }
        self.refuse(ReplyKind::TimedOut)
    }

    /// The table of what each kind of request gets at each gate. `None` is to wait.
    fn ask(&mut self) -> Option<Admitted> {
        let gate = self.gate.clone();
        loop {
            let now = gate.shared.clock.steady();
            let mut state = gate.lock(now);
            let has_failed = state.failure(now).is_some();
            // One that has waited already has been told when to go.
            let is_early = gate.is_in_ready_delay(&state, self.ready_delay, now) && !self.is_held;
            let reply = match (state.position, self.kind) {
                (GatePosition::Undecided { until, at_boot }, kind)
                    if at_boot || kind != RequestKind::Status =>
                {
                    return self.enqueue(&mut state, until);
                }
                (_, RequestKind::Status) => ReplyKind::Status,
                (GatePosition::Open, RequestKind::Poll | RequestKind::PagePoll) if has_failed => {
                    ReplyKind::NotReady
                }
                (GatePosition::Open, RequestKind::PagePoll) if is_early => ReplyKind::NotReady,
                (GatePosition::Open, RequestKind::PagePoll) => ReplyKind::Ready,
                (GatePosition::Open, RequestKind::Poll) => return Some(Ok(Visit::UNCOUNTED)),
                (GatePosition::Open, RequestKind::PageShown) => ReplyKind::Status,
                (
                    GatePosition::Open,
                    RequestKind::Traffic(_, WhileAsleep::Page | WhileAsleep::PageOnly),
                ) if is_early => ReplyKind::Page,
                (GatePosition::Open, RequestKind::Traffic(_, WhileAsleep::Hold))
                    if is_early && self.take_place(&mut state) =>
                {
                    self.enqueue(&mut state, self.deadline);
                    state.dismiss_waiters(now);
                    return None;
                }
                (GatePosition::Open, RequestKind::Traffic(judgement, answer)) => {
                    drop(state);
                    let class = judgement.claim.presumed_class();
                    let visitor = || {
                        self.visitor
                            .clone()
                            .map(|visitor| Visitor { class: Some(class), ..visitor })
                    };
                    let Some(visit) = gate.enter(judgement, answer, visitor) else {
                        continue;
                    };
                    self.has_passed = true;
                    return Some(Ok(visit));
                }
                (_, RequestKind::Poll | RequestKind::PagePoll) => {
                    self.wake(&mut state, WakeSource::Poll, now);
                    ReplyKind::NotReady
                }
                (_, RequestKind::PageShown) => {
                    self.wake(&mut state, WakeSource::Request, now);
                    ReplyKind::Status
                }
                (_, RequestKind::Traffic(judgement, answer)) => {
                    if answer.wakes() {
                        self.wake(&mut state, WakeSource::Request, now);
                    } else {
                        // Under other settings the app might be up, and the request count as this.
                        state.unreported_activity.note_class(judgement.claim.presumed_class(), now);
                    }
                    match answer {
                        WhileAsleep::Reassurance if state.view.failure.is_some() => {
                            ReplyKind::Failed
                        }
                        WhileAsleep::Reassurance => ReplyKind::Monitoring,
                        WhileAsleep::Refusal => ReplyKind::Asleep,
                        WhileAsleep::Page | WhileAsleep::PageOnly => ReplyKind::Page,
                        _ if has_failed => ReplyKind::Failed,
                        WhileAsleep::Hold if self.take_place(&mut state) => {
                            return self.enqueue(&mut state, self.deadline);
                        }
                        WhileAsleep::Hold | WhileAsleep::Unavailable => ReplyKind::Unavailable,
                    }
                }
            };
            return Some(Err(self.reply(reply, &state, now)));
        }
    }

    fn wake(&self, state: &mut GateState, source: WakeSource, now: Timestamp) {
        state.unreported_activity.waking.note(now);
        self.gate.request_wake(state, source, self.visitor.as_ref());
    }

    fn take_place(&mut self, state: &mut GateState) -> bool {
        let shared = &self.gate.shared;
        let per_app = shared.tuning.max_held;
        let per_node = shared.max_places;
        let take = |places: usize| (places < per_node).then_some(places + 1);
        if !self.has_place
            && state.places < per_app
            && shared.places.try_update(Relaxed, Relaxed, take).is_ok()
        {
            state.places += 1;
            self.has_place = true;
            metrics::gauge!("reaper_held_requests").increment(1);
        }
        self.has_place && !shared.draining.load(Relaxed)
    }

    fn enqueue(&mut self, state: &mut GateState, until: Timestamp) -> Option<Admitted> {
        let wakes = matches!(self.kind, RequestKind::Traffic(_, answer) if answer.wakes());
        if wakes && !std::mem::replace(&mut self.is_held, true) {
            state.held += 1;
            if matches!(state.position, GatePosition::Undecided { .. }) {
                // In time, this calls the stop off.
                self.gate.shared.report_now.notify_one();
            }
        }
        let (outcome, receiver) = oneshot::channel();
        state.waiters.insert(self.ticket, Waiter { ready_delay: self.ready_delay, outcome });
        self.outcome = Some((receiver, until));
        None
    }

    fn refuse(&self, kind: ReplyKind) -> Admitted {
        let now = self.gate.shared.clock.steady();
        Err(self.reply(kind, &self.gate.lock(now), now))
    }

    fn reply(&self, kind: ReplyKind, state: &GateState, now: Timestamp) -> Box<Reply> {
        let refusal = match kind {
            ReplyKind::Page => Some("page"),
            ReplyKind::Unavailable => Some("unavailable"),
            ReplyKind::Asleep => Some("asleep"),
            ReplyKind::Failed => Some("failed"),
            ReplyKind::TimedOut => Some("timed_out"),
            ReplyKind::Status | ReplyKind::NotReady | ReplyKind::Ready | ReplyKind::Monitoring => {
                None
            }
        };
        if let Some(answer) = refusal {
            let class = self.kind.class_while_asleep().as_str();
            metrics::counter!("reaper_refused_requests_total", "answer" => answer).increment(1);
            metrics::counter!("reaper_turned_away_total", "class" => class).increment(1);
        }
        let view = &state.view;
        let is_for_page = kind == ReplyKind::Page
            || (kind == ReplyKind::NotReady && self.kind == RequestKind::PagePoll);
        let is_token_refused = self.gate.shared.is_token_refused.load(Relaxed);
        let status = match view.status {
            _ if view.failure.is_some() => Status::Error,
            _ if is_for_page && view.asleep && is_token_refused => Status::Error,
            // Its ready delay is not over.
            Status::Up if is_for_page => Status::WaitingForUp,
            Status::WaitingForInit if view.asleep => Status::Down,
            Status::WaitingForInit => Status::Up,
            status => status,
        };
        Box::new(Reply {
            kind,
            status,
            route: self.route.clone(),
            app: self.gate.app.clone(),
            app_name: view.name.clone(),
            held: now.since(self.arrived_at),
            booting_for: if status == Status::WaitingForUp {
                now.since(view.since)
            } else {
                Duration::ZERO
            },
            usual_boot: view.usual_boot_ms.map(Duration::from_millis),
            script_origin: self.script_origin.clone(),
            uri: self.uri.clone(),
        })
    }
}

impl AppGate {
    /// Tells the leaders that the platform has refused a request, and says whether they then
    /// closed the gate.
    pub(super) async fn closes_after_refusal(&self, visitor: Option<Visitor>) -> bool {
        let clock = &self.shared.clock;
        let ticket = self.shared.tickets.fetch_add(1, Relaxed);
        let (outcome, closed) = oneshot::channel();
        {
            let now = clock.steady();
            let mut state = self.lock(now);
            if state.position != GatePosition::Open {
                return true;
            }
            if state.view.is_left_alone
                || state.false_refusal_at.is_some_and(|at| now < at + FALSE_REFUSAL_PAUSE)
            {
                return false;
            }
            self.report_refusal(&mut state, visitor);
            state.waiters.insert(ticket, Waiter { ready_delay: Duration::ZERO, outcome });
        }
        let has_closed = clock.within(CONFIRMATION_PATIENCE, closed).await.is_some();
        let mut state = self.lock(clock.steady());
        state.waiters.remove(&ticket);
        if !has_closed {
            state.false_refusal_at = Some(clock.steady());
        }
        has_closed
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let now = self.gate.shared.clock.steady();
        let mut state = self.gate.lock(now);
        // No answer will settle its class, and its caller may well come back. But scanners, too,
        // send a plain read and hang up.
        if let RequestKind::Traffic(judgement, _) = self.kind
            && !self.has_passed
        {
            let has_hung_up = self.is_held && judgement.claim == Claim::Read;
            let class =
                if has_hung_up { TrafficClass::Unproven } else { self.kind.class_while_asleep() };
            state.note_use(class, now);
        }
        state.waiters.remove(&self.ticket);
        state.held -= u64::from(self.is_held);
        if self.has_place {
            state.places -= 1;
            self.gate.shared.places.fetch_sub(1, Relaxed);
            metrics::gauge!("reaper_held_requests").decrement(1);
        }
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold").field("app", &self.gate.app).finish_non_exhaustive()
    }
}
