//! The states of an app, each with the data that exists only in it.

use serde::{Deserialize, Serialize};

use crate::model::{Status, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The cloud has not said yet whether the app runs. A command from before may be pending.
    Unknown {
        /// It slept when it was reset, so requests still wait. Otherwise they go through.
        presumed_asleep: bool,
    },
    /// The cloud does not show the app. Requests go through, and no sleep is counted.
    Missing,
    /// Requests go through, except during a closing. No stop is pending; a start may be, if the
    /// app answered before the cloud listed it.
    Up(Running),
    /// A stop is pending. Requests wait.
    Stopping,
    /// Nothing is pending. Requests wait, and one that does starts the app as soon as it may.
    Down,
    /// Requests wait. A start may be pending until it is listed.
    Starting(Startup),
    /// Someone has been alerted. A command that timed out may still be pending.
    Failed(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// The app does not run, so requests are refused. It is started again while it is needed.
    Start { timed_out: bool },
    /// There is nothing to start. Requests are refused until someone deploys the app.
    NeverDeployed,
    /// The app answers, but its ready path does not say yes. Requests go through.
    NotReady,
    /// A stop failed or is overdue. Requests go through unless it is still pending.
    Stop,
    /// The cloud forbids starts and stops, for as long as it says so.
    Barred {
        /// The app does not run, as far as is known, so requests are refused.
        presumed_asleep: bool,
    },
}

impl Failure {
    pub fn trouble(self) -> Trouble {
        match self {
            Self::Start { .. } | Self::NeverDeployed | Self::NotReady => Trouble::CannotStart,
            Self::Stop => Trouble::CannotStop,
            Self::Barred { .. } => Trouble::Barred,
        }
    }
}

/// What an alert has been raised about. It outlasts the retries, so there is one alert for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Trouble {
    /// Until the app is up.
    CannotStart,
    /// Until it is down.
    CannotStop,
    /// Until it is either.
    Barred,
    /// Likewise.
    Missing,
}

impl Default for Phase {
    fn default() -> Self {
        Self::Unknown { presumed_asleep: false }
    }
}

impl Phase {
    pub fn status(self) -> Status {
        match self {
            Self::Unknown { .. } | Self::Missing => Status::WaitingForInit,
            Self::Up(_) => Status::Up,
            Self::Stopping => Status::WaitingForShutdown,
            Self::Down => Status::Down,
            Self::Starting(_) => Status::WaitingForUp,
            Self::Failed(_) => Status::Error,
        }
    }

    /// When the nodes were asked to close their gates, while they are being asked.
    pub fn closing_since(self) -> Option<Timestamp> {
        match self {
            Self::Up(Running { closing: Closing::Asked { at }, .. }) => Some(at),
            _ => None,
        }
    }

    /// The start that is being followed.
    pub fn boot(self) -> Option<Boot> {
        match self {
            Self::Starting(Startup { step: StartStep::Booting(boot), .. }) => Some(boot),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Running {
    pub closing: Closing,
    /// Held requests go `ready_delay` after this. Without it they go at once.
    pub ready_delay_from: Option<Timestamp>,
}

/// The first step of a stop: every node closes the app's gate, and says whether it is still idle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Closing {
    #[default]
    NotAsked,
    Asked {
        at: Timestamp,
    },
    /// Some node did not answer in time. The gates are open again.
    Unanswered {
        ask_again_at: Timestamp,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Startup {
    pub step: StartStep,
    /// When the first start of this phase was decided. The fail timeout counts from then.
    pub first_command_at: Option<Timestamp>,
    /// A start that the API shed was sent again early. That is done only once.
    pub has_resent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StartStep {
    /// No start shows among the deployments yet: it is pending, or has yet to be sent.
    NotListed {
        /// The calls that the cloud has turned down, for its rate limit for instance.
        refusals: Option<Backoff>,
    },
    Booting(Boot),
}

impl Default for StartStep {
    fn default() -> Self {
        Self::NotListed { refusals: None }
    }
}

/// A start that shows among the deployments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Boot {
    #[serde(rename = "own")]
    pub by_reaper: bool,
    /// When the cloud was seen to say that it has succeeded. The app may not answer yet.
    pub deployed_at: Option<Timestamp>,
    /// The app has answered a probe, though not with the 2xx that its ready path needs.
    #[serde(default)]
    pub answers: bool,
}

/// Failures in a row, and when the next try is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Backoff {
    #[serde(rename = "at")]
    pub next_try: Timestamp,
    pub failures: u32,
}
