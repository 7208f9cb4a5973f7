//! What people are told of an app's state, and of who changed it.

use std::fmt;

use http::header::USER_AGENT;
use serde::{Deserialize, Serialize};

use super::{
    class::TrafficClass,
    head::RequestHead,
    id::{AppId, RouteId},
    time::Timestamp,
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
    /// A start or a stop has failed, or the cloud bars the app.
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

    /// The state as people are shown it.
    pub const fn in_words(self) -> &'static str {
        match self {
            Self::WaitingForInit => "Checking",
            Self::Up => "Up",
            Self::WaitingForShutdown => "Stopping",
            Self::Down => "Asleep",
            Self::WaitingForUp => "Waking",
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
#[non_exhaustive]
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
    /// For the beginning of a wake that a request caused: that request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub woken_by: Option<Visitor>,
}

/// All that the reaper keeps of a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Visitor {
    /// The route that it took.
    pub route: RouteId,
    /// Its method.
    pub method: String,
    /// The first 200 characters of its user agent.
    pub user_agent: Option<String>,
    /// Its class, before the app had answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<TrafficClass>,
}

impl Visitor {
    pub(crate) fn new(route: &RouteId, head: RequestHead<'_>, class: TrafficClass) -> Self {
        let cut =
            |text: &[u8]| String::from_utf8_lossy(text).chars().take(MAX_VISITOR_TEXT).collect();
        Self {
            route: route.clone(),
            method: cut(head.method.as_str().as_bytes()),
            user_agent: head.headers.get(USER_AGENT).map(|agent| cut(agent.as_bytes())),
            class: Some(class),
        }
    }
}

/// Why an app that is up is not being stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StaysUp {
    /// Its grace period has not run out.
    Traffic,
    /// A request, a body or an upgraded connection is open.
    OpenRequests,
    /// A range is open.
    MustBeUp,
    /// Someone asked to keep it up.
    KeepUp,
    /// An app that needs it is in use.
    Needed,
    /// A deployment is under way.
    Deploying,
    /// Its last deployment failed or was cancelled.
    DeployFailed,
    /// A leader, or one of its routes, is in dry-run.
    DryRun,
    /// The kill switch is on.
    KillSwitch,
    /// A stored record that may concern it cannot be read.
    UnreadableRecord,
    /// It is in use on a domain that the reaper does not watch, or that cannot be ruled out.
    BypassTraffic,
}

impl fmt::Display for StaysUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Traffic => "its grace period has not run out",
            Self::OpenRequests => "requests are open",
            Self::MustBeUp => "a must-be-up range is open",
            Self::KeepUp => "it is being kept up",
            Self::Needed => "an app that needs it is in use",
            Self::Deploying => "a deployment is under way",
            Self::DeployFailed => {
                "its last deployment did not succeed, so it might not start again"
            }
            Self::DryRun => "the reaper is in dry-run",
            Self::BypassTraffic => "it may be in use on a domain that the reaper does not watch",
            Self::KillSwitch => "the kill switch is on",
            Self::UnreadableRecord => "a stored record that may concern it cannot be read",
        })
    }
}
