//! What a request gets: it passes, it is answered in the app's place, or it waits.

use std::{
    fmt,
    sync::{Arc, LazyLock},
    time::Duration,
};

use http::{HeaderMap, Method, Uri};

use super::{gate::AppGate, hold::Hold, unmanaged::UnmanagedRequests, visit::Visit};
use crate::{
    model::{
        AppId, RequestHead, Route, Settings, Status, TrafficClass, Visitor, header::ScriptOrigin,
    },
    traffic::{Claim, Judgement, RequestKind, WhileAsleep},
};

/// A route that is being served, and the way through its gate.
pub struct LiveRoute {
    pub(super) route: Arc<Route>,
    pub(super) counter: Counter,
}

/// Where a route's open requests are counted.
pub(super) enum Counter {
    App(Arc<AppGate>),
    LeftAlone(Arc<UnmanagedRequests>),
}

/// What to do with a request.
#[derive(Debug)]
#[must_use]
pub enum Admission {
    /// Forward it, and keep the visit until its response has ended.
    Pass(Visit),
    /// Answer in the app's place.
    Reply(Box<Reply>),
    /// Wait, without reading its body.
    Hold(Box<Hold>),
}

/// An answer to give in the app's place.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// Which answer.
    pub kind: ReplyKind,
    /// The state to show. `WaitingForInit` shows as `Up`.
    pub status: Status,
    /// The request's route.
    pub route: Arc<Route>,
    /// Its app.
    pub app: AppId,
    /// The app's name in the cloud, once known.
    pub app_name: Option<String>,
    /// How long the request has waited.
    pub held: Duration,
    /// How long the app has been starting.
    pub booting_for: Duration,
    /// How long that usually takes.
    pub usual_boot: Option<Duration>,
    /// The script that sent the request, if one did.
    pub script_origin: Option<ScriptOrigin>,
    pub(super) uri: Uri,
}

/// The answers that the reaper gives in an app's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplyKind {
    /// The state, as asked for.
    Status,
    /// To a poll: the app is not ready.
    NotReady,
    /// To the waiting page's poll: the app is ready.
    Ready,
    /// To a monitor: the app sleeps, and all is well.
    Monitoring,
    /// The waiting page.
    Page,
    /// The app is waking, and this request cannot wait.
    Unavailable,
    /// To a bot or a forgotten tab: the app sleeps, and is not woken for it.
    Asleep,
    /// The app could not be started.
    Failed,
    /// The request has waited as long as it may.
    TimedOut,
}

impl LiveRoute {
    /// The route, with any edit applied.
    #[inline]
    pub fn route(&self) -> &Arc<Route> {
        &self.route
    }

    /// The managed app that this route leads to. The route itself may be disabled, or have no settings.
    pub fn app(&self) -> Option<&AppId> {
        self.managed().map(|(gate, _)| &gate.app)
    }

    #[inline]
    fn managed(&self) -> Option<(&Arc<AppGate>, &Settings)> {
        let Counter::App(gate) = &self.counter else { return None };
        static BUILT_IN: LazyLock<Settings> = LazyLock::new(Settings::default);
        Some((gate, self.route.reaper.as_ref().map_or_else(|| &*BUILT_IN, |slot| &slot.config)))
    }

    pub(super) fn unmanaged(&self) -> Option<&Arc<UnmanagedRequests>> {
        let Counter::LeftAlone(unmanaged) = &self.counter else { return None };
        Some(unmanaged)
    }

    fn enter_unmanaged(&self) -> Visit {
        self.unmanaged().map_or(Visit::UNCOUNTED, |unmanaged| unmanaged.enter())
    }

    /// [`admit_head`](Self::admit_head), for a host that has a request in pieces.
    #[inline]
    pub fn admit(&self, method: &Method, uri: &Uri, headers: &HeaderMap) -> Admission {
        self.admit_head(RequestHead::new(method, uri, headers))
    }

    /// Decides on an HTTP request. For an awake app this takes no lock, allocates nothing and
    /// reads no clock, but for one request after each report, which notes who the visitor is, and
    /// for browsers on a route that forgets tabs.
    #[inline]
    pub fn admit_head(&self, head: RequestHead<'_>) -> Admission {
        let Some((gate, settings)) = self.managed() else {
            return self.admit_unmanaged(head);
        };
        let set_apart = RequestKind::if_set_apart(settings, head);
        if set_apart.is_none()
            && settings.forget_tabs_after.is_none()
            && let Some(visit) = gate.enter_if_in_real_use()
        {
            return Admission::Pass(visit);
        }
        self.admit_by_class(gate, settings, head, set_apart)
    }

    /// A waiting page may still be open from before the reaper was turned off for this route.
    fn admit_unmanaged(&self, head: RequestHead<'_>) -> Admission {
        let is_page_poll = head.method == Method::HEAD
            && RequestKind::from_marks(head.headers) == Some(RequestKind::PagePoll);
        let Some(app) = is_page_poll.then(|| self.route.app()).flatten() else {
            return Admission::Pass(self.enter_unmanaged());
        };
        Admission::Reply(Box::new(Reply {
            kind: ReplyKind::Ready,
            status: Status::Up,
            route: self.route.clone(),
            app,
            app_name: None,
            held: Duration::ZERO,
            booting_for: Duration::ZERO,
            usual_boot: None,
            script_origin: None,
            uri: head.uri.clone(),
        }))
    }

    fn admit_by_class(
        &self,
        gate: &Arc<AppGate>,
        settings: &Settings,
        head: RequestHead<'_>,
        set_apart: Option<RequestKind>,
    ) -> Admission {
        let visitor = |class| Some(Visitor::new(&self.route.id, head, class));
        let kind = set_apart.unwrap_or_else(|| gate.judge(settings, head));
        if let RequestKind::Traffic(judgement, answer) = kind
            && !gate.has_just_opened()
            && let Some(visit) =
                gate.enter(judgement, answer, || visitor(judgement.claim.presumed_class()))
        {
            return Admission::Pass(visit);
        }
        Hold::begin(&self.route, settings, gate, kind, Some(head))
    }

    /// For a request that has passed and got [the platform's refusal](crate::header::is_platform_refusal).
    /// Waits a moment for the leaders to confirm that the app is not running. If they do, the app
    /// is woken and the request is decided on afresh. If not, send the refusal on.
    ///
    /// Only a request that is safe to repeat may then be forwarded again.
    pub async fn admit_after_refusal(&self, head: RequestHead<'_>) -> Option<Admission> {
        let (gate, settings) = self.managed()?;
        let kind =
            RequestKind::if_set_apart(settings, head).unwrap_or_else(|| gate.judge(settings, head));
        let class = match kind {
            RequestKind::Traffic(_, WhileAsleep::Reassurance | WhileAsleep::Refusal) => {
                return None;
            }
            kind => kind.class_while_asleep().max(TrafficClass::Unproven),
        };
        let visitor = Visitor::new(&self.route.id, head, class);
        gate.closes_after_refusal(Some(visitor)).await.then(|| self.admit_head(head))
    }

    /// Lets in a connection of any protocol, waking the app and waiting for it if need be.
    pub async fn connect(&self) -> Result<Visit, Box<Reply>> {
        match self.managed() {
            Some((gate, settings)) => {
                Hold::begin(
                    &self.route,
                    settings,
                    gate,
                    RequestKind::Traffic(Judgement::of(Claim::Proven), WhileAsleep::Hold),
                    None,
                )
                .wait()
                .await
            }
            None => Ok(self.enter_unmanaged()),
        }
    }
}

impl Admission {
    /// The final word on the request, after any wait.
    pub async fn wait(self) -> Result<Visit, Box<Reply>> {
        match self {
            Self::Pass(visit) => Ok(visit),
            Self::Reply(reply) => Err(reply),
            Self::Hold(hold) => hold.wait().await,
        }
    }
}

impl fmt::Debug for LiveRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LiveRoute").field(&self.route.id).finish()
    }
}
