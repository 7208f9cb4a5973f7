//! A request in front of a gate that is not open.

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::sync::oneshot;

use super::{
    admission::{Admission, Kind, Reply, ReplyKind},
    cell::{Cell, Gate, State, Verdict, Visit, Waiter},
};
use crate::{Route, Settings, Status, Timestamp, Visitor, link::Failure};

/// A request's time-out and its app's are taken to fall together if they are this close.
const TOGETHER: Duration = Duration::from_secs(1);

/// A request that waits for its app. Dropping it frees its place; the wake goes on.
pub struct Hold {
    route: Arc<Route>,
    cell: Arc<Cell>,
    kind: Kind,
    visitor: Option<Visitor>,
    ticket: u64,
    arrived_at: Timestamp,
    deadline: Timestamp,
    ready_delay: Duration,
    /// What it waits for, and until when.
    verdict: Option<(oneshot::Receiver<Verdict>, Timestamp)>,
    is_held: bool,
    has_place: bool,
}

type Final = Result<Visit, Box<Reply>>;

impl Hold {
    #[cold]
    pub(super) fn begin(
        route: &Arc<Route>,
        settings: &Settings,
        cell: &Arc<Cell>,
        kind: Kind,
        visitor: Option<Visitor>,
    ) -> Admission {
        let (shared, arrived_at) = (&cell.shared, cell.shared.clock.now());
        let limit = settings.fail_timeout.min(shared.tuning.max_hold.unwrap_or(Duration::MAX));
        let mut hold = Self {
            route: route.clone(),
            cell: cell.clone(),
            kind,
            visitor,
            ticket: shared.tickets.fetch_add(1, Relaxed),
            arrived_at,
            deadline: arrived_at + limit,
            ready_delay: settings.ready_delay,
            verdict: None,
            is_held: false,
            has_place: false,
        };
        match hold.ask() {
            Some(Ok(visit)) => Admission::Pass(visit),
            Some(Err(reply)) => Admission::Reply(reply),
            None => Admission::Hold(Box::new(hold)),
        }
    }

    /// Waits until the request may pass, or must be answered.
    pub async fn wait(mut self: Box<Self>) -> Result<Visit, Box<Reply>> {
        let clock = self.cell.shared.clock.clone();
        while let Some((verdict, until)) = self.verdict.take() {
            match clock.within(until.since(clock.now()), verdict).await {
                Some(Ok(Verdict::Retry(at))) if at > clock.now() => {
                    clock.sleep(at.since(clock.now())).await
                }
                Some(Ok(Verdict::Failed(failure))) => {
                    let together =
                        failure == Failure::TimedOut && self.deadline <= clock.now() + TOGETHER;
                    return self.refuse(if together {
                        ReplyKind::TimedOut
                    } else {
                        ReplyKind::Failed
                    });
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
    fn ask(&mut self) -> Option<Final> {
        let cell = self.cell.clone();
        loop {
            let now = cell.shared.clock.now();
            let mut state = cell.lock(now);
            let failed = state.view.failure.is_some();
            let reply = match (state.gate, self.kind) {
                (Gate::Undecided { until, at_boot }, kind) if at_boot || kind != Kind::Status => {
                    return self.enqueue(&mut state, until);
                }
                (_, Kind::Status) => ReplyKind::Status,
                (_, Kind::Poll) if failed => ReplyKind::NotReady,
                (Gate::Open, Kind::Poll | Kind::Monitoring) => return Some(Ok(Visit::UNCOUNTED)),
                (Gate::Open, Kind::Traffic(_)) => {
                    drop(state);
                    match cell.enter(|| self.visitor.clone()) {
                        Some(visit) => return Some(Ok(visit)),
                        None => continue,
                    }
                }
                (_, Kind::Monitoring) => ReplyKind::Monitoring,
                (_, kind) => {
                    cell.want(&mut state, || self.visitor.clone());
                    match kind {
                        Kind::Traffic(Some(reply)) => reply,
                        Kind::Traffic(None) if failed => ReplyKind::Failed,
                        Kind::Traffic(None) if self.take_place(&mut state) => {
                            return self.enqueue(&mut state, self.deadline);
                        }
                        Kind::Traffic(None) => ReplyKind::Unavailable,
                        _ => ReplyKind::NotReady,
                    }
                }
            };
            return Some(Err(self.reply(reply, &state, now)));
        }
    }

    fn take_place(&mut self, state: &mut State) -> bool {
        let shared = &self.cell.shared;
        let (per_app, per_node) =
            (shared.tuning.max_held, shared.tuning.max_held.saturating_mul(10));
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

    fn enqueue(&mut self, state: &mut State, until: Timestamp) -> Option<Final> {
        if matches!(self.kind, Kind::Traffic(_)) && !std::mem::replace(&mut self.is_held, true) {
            state.held += 1;
            if matches!(state.gate, Gate::Undecided { .. }) {
                // In time, this calls the stop off.
                self.cell.shared.report_now.notify_one();
            }
        }
        let (verdict, receiver) = oneshot::channel();
        state.waiters.insert(self.ticket, Waiter { ready_delay: self.ready_delay, verdict });
        self.verdict = Some((receiver, until));
        None
    }

    fn refuse(&self, kind: ReplyKind) -> Final {
        let now = self.cell.shared.clock.now();
        Err(self.reply(kind, &self.cell.lock(now), now))
    }

    fn reply(&self, kind: ReplyKind, state: &State, now: Timestamp) -> Box<Reply> {
        let refusal = match kind {
            ReplyKind::Page => Some("page"),
            ReplyKind::Unavailable => Some("unavailable"),
            ReplyKind::Failed => Some("failed"),
            ReplyKind::TimedOut => Some("timed_out"),
            ReplyKind::Status | ReplyKind::NotReady | ReplyKind::Monitoring => None,
        };
        if let Some(answer) = refusal {
            metrics::counter!("reaper_refused_requests_total", "answer" => answer).increment(1);
        }
        let view = &state.view;
        let status = match view.status {
            _ if view.failure.is_some() => Status::Error,
            Status::WaitingForInit if view.asleep => Status::Down,
            Status::WaitingForInit => Status::Up,
            status => status,
        };
        Box::new(Reply {
            kind,
            status,
            route: self.route.clone(),
            app: self.cell.app.clone(),
            app_name: view.name.clone(),
            held: now.since(self.arrived_at),
            booting_for: if status == Status::WaitingForUp {
                now.since(view.since)
            } else {
                Duration::ZERO
            },
            usual_boot: view.usual_boot_ms.map(Duration::from_millis),
        })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.cell.lock(self.cell.shared.clock.now());
        state.waiters.remove(&self.ticket);
        state.held -= u64::from(self.is_held);
        if self.has_place {
            state.places -= 1;
            self.cell.shared.places.fetch_sub(1, Relaxed);
            metrics::gauge!("reaper_held_requests").decrement(1);
        }
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold").field("app", &self.cell.app).finish_non_exhaustive()
    }
}
