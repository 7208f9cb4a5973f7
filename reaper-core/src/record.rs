//! What is stored about an app. Stores keep these as JSON: a field may be added with a default,
//! but never renamed.

use std::fmt;

use http::{HeaderMap, Method, header::USER_AGENT};
use serde::{Deserialize, Serialize};

use crate::{
    AppId, DeploymentId, Options, OwnerId, RouteId, Timestamp,
    cloud::{Action, Progress},
    savings::{Cost, EndedSleep, Sleep},
};

pub(crate) const MAX_VISITOR_TEXT: usize = 200;

/// Where an app is in its life.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Status {
    /// The cloud has not yet said whether it runs. Requests go through.
    #[default]
    WaitingForInit,
    /// It runs.
    Up,
    /// A stop was sent.
    WaitingForShutdown,
    /// It sleeps.
    Down,
    /// It is being started.
    WaitingForUp,
    /// The reaper neither stops nor starts it. Requests go through.
    Error,
}

impl Status {
    /// Every state, in the order of declaration.
    pub const ALL: [Self; 6] = [
        Self::WaitingForInit,
        Self::Up,
        Self::WaitingForShutdown,
        Self::Down,
        Self::WaitingForUp,
        Self::Error,
    ];

    /// The state's name in the API and in headers.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::WaitingForInit => "WaitingForInit",
            Self::Up => "Up",
            Self::WaitingForShutdown => "WaitingForShutdown",
            Self::Down => "Down",
            Self::WaitingForUp => "WaitingForUp",
            Self::Error => "Error",
        }
    }

    /// Whether requests have to wait in this state.
    pub const fn is_asleep(self) -> bool {
        matches!(self, Self::WaitingForShutdown | Self::Down | Self::WaitingForUp)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A change of state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Transition {
    /// The app.
    pub app_id: AppId,
    /// The state that it left.
    pub from: Status,
    /// The state that it entered.
    pub to: Status,
    /// Why.
    pub cause: String,
    /// When.
    pub at: Timestamp,
}

/// All that the reaper keeps of a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Visitor {
    /// The route that it took.
    pub route: RouteId,
    /// Its method.
    pub method: String,
    /// The first 200 characters of its user agent.
    pub user_agent: Option<String>,
}

impl Visitor {
    pub(crate) fn new(route: &RouteId, method: &Method, headers: &HeaderMap) -> Self {
        let cut =
            |text: &[u8]| String::from_utf8_lossy(text).chars().take(MAX_VISITOR_TEXT).collect();
        Self {
            route: route.clone(),
            method: cut(method.as_str().as_bytes()),
            user_agent: headers.get(USER_AGENT).map(|agent| cut(agent.as_bytes())),
        }
    }
}

/// The state of one app, replaced as a whole by compare-and-swap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AppRecord {
    pub status: Status,
    pub cause: String,
    pub since: Timestamp,
    /// How many transitions there have been, which numbers the history.
    pub transitions: u64,
    /// Rises with each transition and command. What was asked of the cloud under an earlier
    /// epoch is out of date.
    pub epoch: u64,
    /// `None` once the app is forgotten.
    pub managed_since: Option<Timestamp>,
    pub release: Option<Release>,

    pub name: Option<String>,
    pub owner: Option<OwnerId>,
    pub cloud_state: Option<String>,
    pub domains: Vec<String>,
    /// The cloud does not show the app.
    pub missing: bool,
    /// The serial of the newest deployment that has been taken into account.
    pub seen: Option<u64>,
    pub last_deploy: Option<LastDeploy>,
    /// A deployment of any kind was under way at the last reading.
    pub deploying: bool,

    pub intent: Option<Intent>,
    pub action_at: Option<Timestamp>,
    /// When the gates were asked to close, as the first step of a stop.
    pub closing: Option<Timestamp>,
    /// When the first command of the current wait was recorded. The fail timeout counts from then.
    pub tried_at: Option<Timestamp>,
    /// It was asleep when it was reset, and is taken to be so for a moment longer.
    pub presumed_asleep: bool,
    pub boot: Option<Boot>,
    pub retry: Option<Retry>,
    /// In `Error`: the cause was the fail timeout.
    pub timed_out: bool,
    /// The reaper asked for a stop and has not seen the app up since.
    pub owes_start: bool,

    /// Someone waits for the app.
    pub wake: Option<Wake>,
    pub woken_by: Option<Visitor>,
    pub keep_up_until: Option<Timestamp>,
    pub last_up_at: Option<Timestamp>,
    pub last_down_at: Option<Timestamp>,
    /// When the cloud said that the last boot had succeeded, if `ready_delay` counts from then.
    pub deployed_at: Option<Timestamp>,
    pub usual_boot_ms: Option<u64>,

    pub cost: Option<Cost>,
    pub sleep: Option<Sleep>,
    /// A sleep that has ended since the last transition.
    pub untold_sleep: Option<EndedSleep>,
}

impl AppRecord {
    pub fn is_managed(&self) -> bool {
        self.managed_since.is_some()
    }

    /// The cost, if savings are counted and it was read in today's currency.
    pub fn cost_in(&self, options: &Options) -> Option<&Cost> {
        self.cost.as_ref().filter(|cost| options.savings && cost.currency == options.currency)
    }

    pub fn intends(&self, action: Action) -> bool {
        self.pending(action).is_some()
    }

    pub fn pending(&self, action: Action) -> Option<&Intent> {
        self.intent.as_ref().filter(|intent| intent.action == action)
    }

    /// Whether requests must be kept from the app.
    pub fn is_asleep(&self) -> bool {
        self.status.is_asleep()
            || (self.presumed_asleep || self.intends(Action::Stop)) && !self.missing
    }
}

/// A command, stored before it is sent and kept until its fate is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub action: Action,
    pub at: Timestamp,
    /// The serial of the newest deployment before it.
    pub after: u64,
    /// When the call returned or timed out.
    pub answered_at: Option<Timestamp>,
    pub accepted: bool,
    pub deployment: Option<DeploymentId>,
}

impl Intent {
    /// From when the wait for a sign of it counts.
    pub fn awaited_since(&self) -> Timestamp {
        self.answered_at.unwrap_or(self.at)
    }
}

/// A start that shows among the deployments and is being followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Boot {
    /// The reaper asked for it.
    pub own: bool,
    pub deployed_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastDeploy {
    pub serial: u64,
    pub progress: Progress,
    /// When it was seen to end, or else its date.
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Retry {
    pub at: Timestamp,
    pub failures: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Wake {
    pub cause: String,
    pub visitor: Option<Visitor>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Release {
    Due,
    /// A start was attempted for it, so an `Error` is now final.
    Tried,
}
