//! What a request gets: it passes, it is answered in the app's place, or it waits.

use std::{fmt, sync::Arc, time::Duration};

use http::{
    HeaderMap, Method, Uri,
    header::{ACCEPT, UPGRADE},
};

use super::{
    Hold,
    bystanders::Bystanders,
    cell::{Cell, Visit},
};
use crate::{ApiBehavior, AppId, Route, Settings, Status, Visitor, header};

/// A route that is being served, and the way through its gate.
pub struct LiveRoute {
    pub(super) route: Arc<Route>,
    pub(super) counter: Counter,
}

/// Where a route's open requests are counted.
pub(super) enum Counter {
    App(Arc<Cell>),
    LeftAlone(Arc<Bystanders>),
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

/// What a request is to the reaper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Status,
    Poll,
    Monitoring,
    /// Traffic, and what it gets while the app sleeps: `None` to wait.
    Traffic(Option<ReplyKind>),
}

impl LiveRoute {
    /// The route, with any edit applied.
    #[inline]
    pub fn route(&self) -> &Arc<Route> {
        &self.route
    }

    /// The app that the reaper manages through this route.
    pub fn app(&self) -> Option<&AppId> {
        self.managed().map(|(cell, _)| &cell.app)
    }

    #[inline]
    fn managed(&self) -> Option<(&Arc<Cell>, &Settings)> {
        let Counter::App(cell) = &self.counter else { return None };
        Some((cell, &self.route.reaper.as_ref()?.config))
    }

    pub(super) fn bystanders(&self) -> Option<&Arc<Bystanders>> {
        let Counter::LeftAlone(bystanders) = &self.counter else { return None };
        Some(bystanders)
    }

    fn pass_by(&self) -> Visit {
        self.bystanders().map_or(Visit::UNCOUNTED, |bystanders| bystanders.enter())
    }

    /// Decides on an HTTP request. For an awake app this takes no lock, allocates nothing and
    /// reads no clock, but for one request after each report, which notes who the visitor is.
    #[inline]
    pub fn admit(&self, method: &Method, uri: &Uri, headers: &HeaderMap) -> Admission {
        let Some((cell, settings)) = self.managed() else {
            return Admission::Pass(self.pass_by());
        };
        let visitor = || Some(Visitor::new(&self.route.id, method, headers));
        let kind = match marked_kind(headers) {
            Some(kind) => kind,
            None if settings.monitoring_filters.matches(uri, headers) => Kind::Monitoring,
            None => match cell.enter(visitor) {
                Some(visit) => return Admission::Pass(visit),
                None => traffic_kind(settings, method, headers),
            },
        };
        if kind == Kind::Monitoring && cell.is_open() {
            return Admission::Pass(Visit::UNCOUNTED);
        }
        Hold::begin(&self.route, settings, cell, kind, visitor())
    }

    /// Lets in a connection of any protocol, waking the app and waiting for it if need be.
    pub async fn connect(&self) -> Result<Visit, Box<Reply>> {
        match self.managed() {
            Some((cell, settings)) => {
                Hold::begin(&self.route, settings, cell, Kind::Traffic(None), None).wait().await
            }
            None => Ok(self.pass_by()),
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

/// The kind of a request that says in a header that it is not traffic.
#[inline]
fn marked_kind(headers: &HeaderMap) -> Option<Kind> {
    // Comparing a request's few names, mostly by their length, is cheaper than hashing two.
    let is_marked =
        headers.keys().any(|name| matches!(name.as_str(), header::REAPER | header::MONITORING));
    is_marked.then(|| read_marks(headers))?
}

#[cold]
fn read_marks(headers: &HeaderMap) -> Option<Kind> {
    let asks = |word: &[u8]| {
        headers.get_all(header::REAPER).iter().any(|v| v.as_bytes().eq_ignore_ascii_case(word))
    };
    if asks(b"status") {
        Some(Kind::Status)
    } else if asks(b"poll") {
        Some(Kind::Poll)
    } else {
        headers.contains_key(header::MONITORING).then_some(Kind::Monitoring)
    }
}

#[cold]
fn traffic_kind(settings: &Settings, method: &Method, headers: &HeaderMap) -> Kind {
    let navigates = matches!(*method, Method::GET | Method::HEAD) && !headers.contains_key(UPGRADE);
    Kind::Traffic(if settings.allow_waiting_page && navigates && accepts_html(headers) {
        Some(ReplyKind::Page)
    } else {
        (settings.api_behavior == ApiBehavior::Unavailable).then_some(ReplyKind::Unavailable)
    })
}

fn accepts_html(headers: &HeaderMap) -> bool {
    let values = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).any(|range| {
        let mut parts = range.split(';').map(str::trim);
        let refuses = |part: &str| {
            part.strip_prefix(['q', 'Q']).and_then(|q| q.strip_prefix('=')?.parse().ok())
                == Some(0.0)
        };
        parts.next().is_some_and(|media| media.eq_ignore_ascii_case("text/html"))
            && !parts.any(refuses)
    })
}
