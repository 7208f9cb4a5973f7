//! The states of an app, each with the data that exists only in it.

use serde::{Deserialize, Serialize};

use crate::model::{Status, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The cloud has not said yet whether the app runs.
    Unknown {
        /// It slept when it was reset, so requests still wait.
        presumed_asleep: bool,
    },
    /// The cloud does not show the app. Requests go through.
    Missing,
    Up(Running),
    /// A stop is pending.
    Stopping,
    Down,
    Starting(Startup),
    /// The reaper neither stops nor starts the app.
    Failed {
        /// The cause was the fail timeout.
        timed_out: bool,
    },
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
            Self::Failed { .. } => Status::Error,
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
}

/// Failures in a row, and when the next try is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Backoff {
    #[serde(rename = "at")]
    pub next_try: Timestamp,
    pub failures: u32,
}
