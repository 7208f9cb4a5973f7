//! What a leader tells the outside.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{
    app::App,
    id::{AppId, OwnerId, RouteId},
    sleep::EndedSleep,
    status::Transition,
};

/// Something that happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// An app changed state. Every leader tells of every change.
    Transition(Box<Change>),
    /// Someone should act. An app's alert comes from one leader only.
    Alert(Alert),
    /// The reader was too slow, and missed this many events.
    Missed(u64),
}

/// A transition, with the app as it was just after.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Change {
    /// What changed.
    pub transition: Transition,
    /// The app.
    pub app: App,
    /// The sleep that has ended since the transition before.
    pub sleep: Option<EndedSleep>,
    /// This leader made the change. Act only on these to act once in a cluster.
    #[serde(skip)]
    pub is_local: bool,
}

/// Something that a person should look into, or its end. `Display` gives a sentence for them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Alert {
    /// An app cannot be started or stopped, or was lost from sight while the reaper had it stopped.
    #[non_exhaustive]
    App {
        /// The app.
        id: AppId,
        /// Its name in the cloud.
        name: Option<String>,
        /// What went wrong.
        cause: String,
        /// The routes that lead to it.
        routes: Vec<RouteId>,
    },
    /// An idle app stays up, because it may be in use on a domain that the reaper does not watch.
    #[non_exhaustive]
    BypassTraffic {
        /// The app.
        id: AppId,
        /// Its name in the cloud.
        name: Option<String>,
        /// The domain, and the ways out.
        cause: String,
        /// The routes that lead to it.
        routes: Vec<RouteId>,
    },
    /// The cloud refuses the token.
    TokenRefused,
    /// The token no longer sees this organisation. Its apps keep their routes.
    OwnerOutOfSight(OwnerId),
    /// The cloud has failed for five minutes, most recently like this.
    CloudUnreachable(String),
    /// The store has failed for five minutes, most recently like this.
    StoreUnreachable(String),
    /// The trouble of this kind is over. For an app, its cause now says how it ended.
    Recovered(Box<Alert>),
}

impl Alert {
    /// A word for programs: `app_error`, `bypass_traffic`, `token_refused`, `owner_out_of_sight`,
    /// `cloud_unreachable`, `store_unreachable` or `recovered`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::App { .. } => "app_error",
            Self::BypassTraffic { .. } => "bypass_traffic",
            Self::TokenRefused => "token_refused",
            Self::OwnerOutOfSight(_) => "owner_out_of_sight",
            Self::CloudUnreachable(_) => "cloud_unreachable",
            Self::StoreUnreachable(_) => "store_unreachable",
            Self::Recovered(_) => "recovered",
        }
    }

    /// The app that it is about.
    pub fn app(&self) -> Option<&AppId> {
        match self.trouble() {
            Self::App { id, .. } | Self::BypassTraffic { id, .. } => Some(id),
            _ => None,
        }
    }

    /// Itself, or the alert that it ends.
    fn trouble(&self) -> &Self {
        if let Self::Recovered(ended) = self { ended } else { self }
    }

    fn cause(&self) -> &str {
        match self {
            Self::App { cause, .. }
            | Self::BypassTraffic { cause, .. }
            | Self::CloudUnreachable(cause)
            | Self::StoreUnreachable(cause) => cause,
            Self::TokenRefused => "the cloud refuses the token",
            Self::OwnerOutOfSight(_) => "the token no longer sees an organisation",
            Self::Recovered(ended) => match **ended {
                Self::TokenRefused => "the cloud takes the token again",
                Self::OwnerOutOfSight(_) => {
                    "the token sees the organisation again, or none of its apps has a route"
                }
                Self::CloudUnreachable(_) => "the cloud is in reach again",
                Self::StoreUnreachable(_) => "the store is in reach again",
                _ => ended.cause(),
            },
        }
    }

    fn name_and_routes(&self) -> (Option<&str>, &[RouteId]) {
        match self.trouble() {
            Self::App { name, routes, .. } | Self::BypassTraffic { name, routes, .. } => {
                (name.as_deref(), routes)
            }
            _ => (None, &[]),
        }
    }

    pub(crate) fn retain_routes(&mut self, keep: impl FnMut(&RouteId) -> bool) {
        match self {
            Self::App { routes, .. } | Self::BypassTraffic { routes, .. } => routes.retain(keep),
            Self::Recovered(ended) => ended.retain_routes(keep),
            _ => {}
        }
    }
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = self.cause();
        match (self.app(), self.name_and_routes()) {
            (Some(id), (Some(name), _)) => write!(f, "{name} ({id})")?,
            (Some(id), (None, _)) => write!(f, "{id}")?,
            (None, _) => {}
        }
        match self {
            Self::App { .. } | Self::BypassTraffic { .. } => write!(f, " needs attention: {cause}"),
            Self::Recovered(_) if self.app().is_some() => write!(f, " has recovered: {cause}"),
            Self::Recovered(_) => write!(f, "Recovered: {cause}"),
            Self::TokenRefused => f.write_str(
                "The cloud refuses the token, which may have expired: no app can be woken",
            ),
            Self::OwnerOutOfSight(owner) => {
                write!(f, "The token no longer sees {owner}: its apps cannot be woken")
            }
            Self::CloudUnreachable(_) => {
                write!(f, "The cloud has been out of reach for five minutes ({cause})")
            }
            Self::StoreUnreachable(_) => {
                write!(f, "The store has been out of reach for five minutes ({cause})")
            }
        }
    }
}

/// `{"text", "kind", "app_id", "app_name", "cause", "routes"}`, and for a recovery the kind that
/// has ended as `recovered_from`.
impl Serialize for Alert {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (name, routes) = self.name_and_routes();
        let mut alert = serde_json::json!({
            "text": self.to_string(),
            "kind": self.kind(),
            "app_id": self.app(),
            "app_name": name,
            "cause": self.cause(),
            "routes": routes,
        });
        if let Self::Recovered(ended) = self {
            alert["recovered_from"] = ended.kind().into();
        }
        alert.serialize(serializer)
    }
}
