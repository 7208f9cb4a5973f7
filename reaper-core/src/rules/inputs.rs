//! What a decision rests on, besides the app's record.

use crate::{
    model::{
        AppCost, BypassCheck, DeploymentId, LastUse, Options, StaysUp, Timestamp, TrafficClass,
        WakeRequest,
    },
    ports::cloud::{Answer, CloudError, Deployment, Listing},
    routing::Policy,
};

/// What holds at the time of a decision.
#[derive(Clone, Debug)]
pub(crate) struct Situation<'a> {
    pub now: Timestamp,
    pub options: &'a Options,
    pub policy: &'a Policy,
    /// A route, or an app that needs this one, asks for it to be managed.
    pub is_wanted: bool,
    /// When an app that is no longer wanted is to be released.
    pub release_at: Option<Timestamp>,
    pub usage: Usage,
    /// A leader, or one of the app's routes, is in dry-run.
    pub is_dry_run: bool,
    /// Dry-run, the kill switch or an unreadable record forbids every stop of this app.
    pub stops_forbidden: Option<StaysUp>,
    /// The leader has only just regained the store, so other nodes may have traffic to report.
    pub no_stop_before: Option<Timestamp>,
    /// Every node has reported since the record last changed. During a closing, that is its answer.
    pub nodes_answered: bool,
    /// This leader's call for the pending command has not returned yet.
    pub is_sending: bool,
    /// This leader's last attempt to read the app failed.
    pub last_read_failed: bool,
}

/// The traffic of an app, and of the apps that need it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub own: AppUse,
    pub dependents: AppUse,
    pub dependents_kept_up_until: Option<Timestamp>,
    /// An app that needs it is up, and in use on a domain that the reaper does not watch.
    pub has_bypassed_dependent: bool,
}

impl Usage {
    /// A jump of the clock may have made real traffic look old, so it counts as some.
    pub fn count_clock_jump(&mut self, jumped_at: Option<Timestamp>) {
        self.own.last = self.own.last.and(LastUse::of(TrafficClass::Real, jumped_at));
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AppUse {
    pub last: LastUse,
    /// A request is open or held.
    pub is_ongoing: bool,
}

/// What has come in since the last decision.
#[derive(Clone, Debug, Default)]
pub(crate) struct NewInputs {
    pub swept: Option<Swept>,
    pub details: Option<Box<AppDetails>>,
    /// Something suggests that the record is wrong, so the app is to be read in full.
    pub needs_recheck: bool,
    pub reading: Option<CloudReading>,
    /// It comes with a reading of [`ReadDepth::BeforeStop`].
    pub bypass_check: Option<Box<BypassCheck>>,
    /// The platform has refused a request because the app is not running.
    pub refused_request: Option<WakeRequest>,
    /// The best answer that a probe has got.
    pub probe_answer: Option<Answer>,
    pub command_result: Option<CommandResult>,
    /// The name of the admin who asks for a stop now.
    pub stop_asked_by: Option<String>,
}

/// What the list of all apps said of this one.
#[derive(Clone, Debug)]
pub(crate) enum Swept {
    Listed(Listing),
    NotListed,
}

/// What changes rarely about an app.
#[derive(Clone, Debug)]
pub(crate) struct AppDetails {
    pub domains: Vec<String>,
    pub cost: Option<AppCost>,
}

/// The cloud's answer about this one app.
#[derive(Clone, Debug)]
pub(crate) enum CloudReading {
    Missing,
    Found {
        asked_at: Timestamp,
        /// Absent when only the deployments were read.
        listing: Option<Listing>,
        /// Newest first.
        deployments: Vec<Deployment>,
    },
}

impl CloudReading {
    pub fn is_full(&self) -> bool {
        !matches!(self, Self::Found { listing: None, .. })
    }
}

/// How the call for a command ended.
#[derive(Clone, Debug)]
pub(crate) struct CommandResult {
    /// The [`PendingCommand::at`] of that command.
    pub decided_at: Timestamp,
    pub result: Result<Option<DeploymentId>, CloudError>,
}
