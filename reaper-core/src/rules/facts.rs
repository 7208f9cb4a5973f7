//! What a decision rests on.

use crate::{
    DeploymentId, Options, Timestamp,
    catalogue::Policy,
    cloud::{Answer, CloudError, Deployment, Listing},
    savings::Cost,
};

/// What holds at the time of a look.
#[derive(Clone, Debug)]
pub(crate) struct Facts<'a> {
    pub now: Timestamp,
    pub options: &'a Options,
    pub policy: &'a Policy,
    /// Whether a route or a dependent still asks for the app to be managed.
    pub managed: bool,
    /// When an app that is no longer managed is to be released.
    pub release_at: Option<Timestamp>,
    pub usage: Usage,
    pub brake: Option<Brake>,
    /// No stop before this, because the leader has only just regained the store.
    pub embargo: Option<Timestamp>,
    /// Every node has closed its gate and reported since the closing began.
    pub nodes_answered: bool,
    /// This leader's command for the app has not returned yet.
    pub sending: bool,
    /// This leader's last attempt to read the app failed.
    pub read_failed: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub own: Demand,
    /// The sum over the apps that need this one.
    pub dependents: Demand,
    pub dependents_kept_up_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    pub last: Option<Timestamp>,
    pub ongoing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Brake {
    DryRun,
    KillSwitch,
}

/// What has come in since the last look.
#[derive(Clone, Debug, Default)]
pub(crate) struct News {
    /// What a sweep said; `Some(None)` if it did not show the app.
    pub listed: Option<Option<Listing>>,
    pub profile: Option<Box<Profiled>>,
    /// Something suggests that the stored state is wrong.
    pub doubt: bool,
    pub reading: Option<Reading>,
    pub answer: Option<Answer>,
    pub outcome: Option<Outcome>,
    /// Who asks for a stop now.
    pub reap: Option<String>,
}

/// What changes rarely about an app.
#[derive(Clone, Debug)]
pub(crate) struct Profiled {
    pub domains: Vec<String>,
    pub cost: Option<Cost>,
}

#[derive(Clone, Debug)]
pub(crate) enum Reading {
    Missing,
    Found {
        asked_at: Timestamp,
        /// Absent when only the deployments were read.
        app: Option<Listing>,
        deployments: Vec<Deployment>,
    },
}

/// How the call for the intent stored at `intent_at` ended.
#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub intent_at: Timestamp,
    pub result: Result<Option<DeploymentId>, CloudError>,
}
