//! What a request gets: it passes, it is answered in the app's place, or it waits.

use std::{
    fmt,
    sync::{Arc, LazyLock},
    time::Duration,
};

use http::{HeaderMap, Method, Uri};

use super::{gate::AppGate, hold::Hold, unmanaged::UnmanagedRequests, visit::Visit};
use crate::{
    model::{AppId, Route, Settings, Status, Visitor},
    traffic::{RequestKind, WhileAsleep, marked_kind, traffic_kind},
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
}

/// The answers that the reaper gives in an app's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplyKind {
    /// The state, as asked for.
    Status,
    /// To a poll: the app is not ready.
    NotReady,
    /// To a monitor: the app sleeps, and all is well.
    Monitoring,
    /// The waiting page.
    Page,
    /// The app is waking, and this request cannot wait.
    Unavailable,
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

    /// Decides on an HTTP request. For an awake app this takes no lock, allocates nothing and
    /// reads no clock, but for one request after each report, which notes who the visitor is.
    #[inline]
    pub fn admit(&self, method: &Method, uri: &Uri, headers: &HeaderMap) -> Admission {
        let Some((gate, settings)) = self.managed() else {
            return Admission::Pass(self.enter_unmanaged());
        };
        let visitor = || Some(Visitor::new(&self.route.id, method, headers));
        let kind = match marked_kind(headers) {
            Some(kind) => kind,
            None if settings.monitoring_filters.matches(uri, headers) => RequestKind::Monitoring,
            None => match gate.enter(visitor) {
                Some(visit) => return Admission::Pass(visit),
                None => traffic_kind(settings, method, headers),
            },
        };
        if kind == RequestKind::Monitoring && gate.is_open() {
            return Admission::Pass(Visit::UNCOUNTED);
        }
        Hold::begin(&self.route, settings, gate, kind, visitor())
    }

    /// For a request that has passed and got [the platform's refusal](header::is_platform_refusal).
    /// Waits a moment for the leaders to confirm that the app is not running. If they do, the app
    /// is woken and the request is decided on afresh. If not, send the refusal on.
    ///
    /// Only a request that is safe to repeat may then be forwarded again.
    pub async fn admit_after_refusal(
        &self,
        method: &Method,
        uri: &Uri,
        headers: &HeaderMap,
    ) -> Option<Admission> {
        let (gate, _) = self.managed()?;
        let visitor = Visitor::new(&self.route.id, method, headers);
        gate.closes_after_refusal(Some(visitor)).await.then(|| self.admit(method, uri, headers))
    }

    /// Lets in a connection of any protocol, waking the app and waiting for it if need be.
    pub async fn connect(&self) -> Result<Visit, Box<Reply>> {
        match self.managed() {
            Some((gate, settings)) => {
                Hold::begin(
                    &self.route,
                    settings,
                    gate,
                    RequestKind::Traffic(WhileAsleep::Hold),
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
