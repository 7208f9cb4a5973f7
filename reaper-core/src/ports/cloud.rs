//! The port to the provider that runs the apps, in the reaper's own words.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use async_trait::async_trait;
use http::Method;

use crate::model::{
    AppId, Currency, DeploymentId, Domain, OwnerId, Route, Target, Timestamp, header,
};

pub use crate::model::{Action, Progress};

/// A provider of apps that can be stopped and started.
///
/// The engine sets the time-outs and paces the calls. An implementation must never retry
/// [`start`](Cloud::start) or [`stop`](Cloud::stop): they need not be idempotent.
#[async_trait]
pub trait Cloud: Send + Sync + 'static {
    /// Every app in reach, in one call. It may lag: a disagreement only prompts an `inspect`.
    async fn survey(&self) -> Result<Vec<Listing>, CloudError>;

    /// The same, with the apps' tags and the owners in reach. Discovery needs those to choose apps by
    /// tag, and to tell a deleted app from one whose owner has gone out of reach.
    async fn survey_in_full(&self) -> Result<Survey, CloudError> {
        Ok(Survey { apps: self.survey().await?, ..Survey::default() })
    }

    /// A close look at one app.
    async fn inspect(&self, app: &AppRef) -> Result<Inspection, CloudError>;

    /// How many calls an `inspect` takes out of the budget.
    fn calls_per_inspection(&self) -> u32 {
        1
    }

    /// The app's latest deployments, newest first, in one call. Every start and stop must show
    /// here sooner or later: that is how a command is traced after a crash.
    async fn deployments(&self, app: &AppRef) -> Result<Vec<Deployment>, CloudError> {
        Ok(self.inspect(app).await?.deployments)
    }

    /// Asks for a start, and returns its deployment's id if the provider gives one.
    async fn start(&self, app: &AppRef) -> Result<Option<DeploymentId>, CloudError>;

    /// Like [`start`](Cloud::start), but on the version that last ran. The reaper calls it after a
    /// deployment that failed or was cancelled, when a plain start might take the broken version.
    async fn start_last_working(&self, app: &AppRef) -> Result<Option<DeploymentId>, CloudError> {
        self.start(app).await
    }

    /// Asks for a stop.
    async fn stop(&self, app: &AppRef) -> Result<(), CloudError>;

    /// Sends one request to the app itself. Only routes with a target are probed.
    async fn probe(&self, _probe: &Probe) -> Answer {
        Answer::Success
    }

    /// The status that a probe gets, to show people why an app does not count as ready.
    async fn probe_status(&self, _probe: &Probe) -> Option<http::StatusCode> {
        None
    }

    /// The domains and sizes of one owner's apps, in one call. Without them there is no
    /// *Detect* and no amount saved.
    async fn profiles(&self, _owner: &OwnerId) -> Result<Vec<Profile>, CloudError> {
        Ok(Vec::new())
    }

    /// The domains on which the provider serves the app now, in one call. Before an app with other
    /// domains than its targets' is stopped, its [access log](Cloud::access_log) is read.
    async fn domains(&self, _app: &AppRef) -> Result<Vec<Domain>, CloudError> {
        Ok(Vec::new())
    }

    /// Gives `each` the HTTP requests that reached the app in `span`, without keeping them.
    async fn access_log(
        &self,
        _app: &AppRef,
        _span: std::ops::Range<Timestamp>,
        _each: &mut (dyn FnMut(LoggedRequest) + Send),
    ) -> Result<(), CloudError> {
        Err(CloudError::Refused("this provider keeps no access log".to_owned()))
    }

    /// The list prices of one zone, in one call.
    async fn prices(&self, _zone: &str, _currency: &Currency) -> Result<Vec<Price>, CloudError> {
        Ok(Vec::new())
    }
}

/// An app, and where it was last known to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AppRef {
    /// The app.
    pub id: AppId,
    /// A hint, which may be wrong.
    pub owner: Option<OwnerId>,
}

impl From<&Listing> for AppRef {
    fn from(app: &Listing) -> Self {
        Self { id: app.id.clone(), owner: Some(app.owner.clone()) }
    }
}

/// What the provider says of an app's state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// It serves, perhaps while a new version deploys.
    Running,
    /// It is on its way up and does not serve yet.
    Starting,
    /// It does not run, whether it was stopped or failed to start.
    Stopped,
    /// The reaper must neither stop nor start it, for this reason.
    Barred(String),
    /// The provider's answers fit none of the above.
    Unclear,
}

/// An app's name and state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// The app.
    pub id: AppId,
    /// Its owner.
    pub owner: OwnerId,
    /// Its name, for people.
    pub name: String,
    /// Its state.
    pub condition: Condition,
    /// The state in the provider's words. It is only shown.
    pub raw_state: String,
}

/// All that is in reach.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    /// The apps.
    pub apps: Vec<Listing>,
    /// The tags of those that have any.
    pub tags: BTreeMap<AppId, Vec<String>>,
    /// The owners whose apps are listed, also those that have none. `None` if the provider does not say.
    pub owners: Option<BTreeSet<OwnerId>>,
}

/// The result of a close look.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inspection {
    /// The app's name and state.
    pub app: Listing,
    /// Its latest deployments, newest first.
    pub deployments: Vec<Deployment>,
}

/// Something that the provider did to an app.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deployment {
    /// What [`Cloud::start`] returned.
    pub id: DeploymentId,
    /// Its rank among the app's deployments, from 1. A later one has a higher serial.
    pub serial: u64,
    /// What it does.
    pub action: Action,
    /// How far it is.
    pub progress: Progress,
    /// When it began.
    pub at: Timestamp,
}

/// A request that tells whether an app answers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probe {
    /// Where to send it.
    pub target: Target,
    /// The `Host` to send, if not the target's own.
    pub host: Option<String>,
    /// A path to `GET`. Without one, the request is `HEAD /`.
    pub ready_path: Option<String>,
}

impl Probe {
    /// The probe of one of a route's targets.
    pub fn new(route: &Route, target: &Target) -> Self {
        let domain =
            route.domains.iter().find(|domain| route.preserve_host && !domain.is_wildcard());
        Self {
            target: target.clone(),
            host: domain.map(|domain| domain.host().to_owned()),
            ready_path: route.reaper.as_ref().and_then(|slot| slot.config.ready_path.clone()),
        }
    }
}

/// Who answered a probe, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    /// Nobody, or the platform in the app's place.
    Silent,
    /// An unmarked 404, which is the app's unless a balancer fails to mark its own.
    NotFound,
    /// The app, with any other status but a 2xx.
    Other,
    /// The app, with a 2xx.
    Success,
}

impl Answer {
    /// Judges an HTTP response. The platform's balancer marks its own 404.
    #[inline]
    pub fn of(status: http::StatusCode, headers: &http::HeaderMap) -> Self {
        match status.as_u16() {
            200..=299 => Self::Success,
            502..=504 => Self::Silent,
            404 if header::is_platform_refusal(status, headers) => Self::Silent,
            404 => Self::NotFound,
            _ => Self::Other,
        }
    }

    /// Whether an app that has been deployed is ready, if it gives this answer to a probe.
    pub fn shows_ready(self, has_ready_path: bool) -> bool {
        if has_ready_path { self == Self::Success } else { self != Self::Silent }
    }
}

/// An entry of an app's access log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedRequest {
    /// When it arrived.
    pub at: Timestamp,
    /// Who sent it.
    pub address: Option<IpAddr>,
    /// Its method.
    pub method: Method,
    /// The host that it named, in lower case and with no port.
    pub host: String,
    /// Its path.
    pub path: String,
    /// The status of its response.
    pub status: u16,
}

/// What changes rarely about an app.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// The app's name and state.
    pub app: Listing,
    /// The domains on which the platform serves it.
    pub domains: Vec<Domain>,
    /// What it runs on.
    pub size: Option<Size>,
}

/// What an app runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Size {
    /// The zone, as [`Cloud::prices`] takes it.
    pub zone: String,
    /// The least that it runs on.
    pub min: Scale,
    /// The most that it may scale to.
    pub max: Scale,
}

/// So many instances of one flavor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scale {
    /// The flavor's name, for people.
    pub flavor: String,
    /// The [`Price::id`] of the flavor.
    pub price_id: String,
    /// The number of instances.
    pub instances: u32,
}

impl Scale {
    /// What an hour of it costs, if its flavor has a price.
    pub fn hourly(&self, prices: &[Price]) -> Option<f64> {
        let price = prices.iter().find(|price| price.id == self.price_id)?;
        Some(price.hourly * f64::from(self.instances)).filter(|cost| (0.0..1e9).contains(cost))
    }
}

/// The list price of one instance.
#[derive(Clone, Debug, PartialEq)]
pub struct Price {
    /// What [`Scale::price_id`] names.
    pub id: String,
    /// The price of an hour.
    pub hourly: f64,
}

/// Why a call failed. Only after [`Unknown`](CloudError::Unknown) or [`Shed`](CloudError::Shed) may a command have taken effect.
///
/// The texts are logged and stored: keep secrets out of them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CloudError {
    /// The credentials were refused.
    #[error("the cloud refused the token, which may have expired")]
    Unauthorized,
    /// Too many calls.
    #[error("the cloud's rate limit was reached")]
    RateLimited,
    /// The request was never sent.
    #[error("the cloud cannot be reached: {0}")]
    Unreachable(String),
    /// There is no such app, as far as the credentials can see.
    #[error("the cloud does not show this app: it was deleted, or is out of the token's reach")]
    NotFound,
    /// The app has nothing to start.
    #[error("the app was never deployed")]
    NeverDeployed,
    /// Refused for a reason that asking again will not change.
    #[error("the cloud refused: {0}")]
    Refused(String),
    /// The API said that it was too busy. It has most likely done nothing.
    #[error("the cloud's API is overloaded, and shed the call")]
    Shed,
    /// A time-out, a 5xx or a reply that cannot be read.
    #[error("no clear answer from the cloud: {0}")]
    Unknown(String),
}

impl CloudError {
    /// Whether a command that ended in this may have been carried out all the same.
    pub fn may_have_taken_effect(&self) -> bool {
        matches!(self, Self::Unknown(_) | Self::Shed)
    }
}
