//! Why an app changes state. People read these in its history.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::{id::AppId, time::span_as_written};

/// Why an app entered its state. `Display` gives the sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Cause {
    #[error("the reaper began to manage the app")]
    Managed,
    #[error("reset by {0}")]
    ResetBy(String),
    #[error("the cloud does not show this app: it was deleted, or is out of the token's reach")]
    NotShown,
    #[error("the app was found stopped")]
    FoundStopped,
    #[error("a stop is still pending")]
    StopPending,
    #[error("a start is still pending")]
    StartPending,

    #[error("a request needs the app")]
    Request,
    #[error("{0} needs the app")]
    NeededBy(AppId),
    #[error("woken by {0}")]
    WokenBy(String),
    #[error("the app is kept up")]
    KeptUp,
    #[error("a must-be-up range is open")]
    RangeOpen,
    #[error("no route manages the app any more")]
    Released,
    #[error("an app that needs it is in use")]
    DependentInUse,
    #[error("the platform answered a request in the app's place")]
    PlatformRefused,
    #[error("the reaper did not stop the app, and may not start it")]
    NotOursToStart,
    #[error("the app is starting")]
    Starting,
    #[error("someone else started the app")]
    StartedOutside,

    #[error("the app is up")]
    Ready,
    #[error("the app answers, while the cloud cannot be read")]
    AnswersInOutage,
    #[error("the app still answers, while the cloud cannot be read")]
    OutlivedStop,
    #[error("a deployment has succeeded")]
    Deployed,

    #[error("no traffic for {}", span_as_written(*.0))]
    Idle(Duration),
    #[error("put to sleep by {0}")]
    StoppedBy(String),
    #[error("the app is stopped")]
    Stopped,
    #[error("someone else stopped the app")]
    StoppedOutside,
    #[error("the stop was refused: {0}")]
    StopRefused(String),
    #[error("the stop was cancelled")]
    StopCancelled,
    #[error("the stop left no trace")]
    StopLost,
    #[error("the stop has come to an end")]
    StopEnded,

    #[error("it is time to look at the app again")]
    LookAgain,
    #[error("the cloud no longer bars the app")]
    NoLongerBarred,
    #[error("the cloud shows the app again")]
    ShownAgain,

    #[error("the stop failed")]
    StopFailed,
    #[error("its deployment failed")]
    DeploymentFailed,
    #[error("its deployment was cancelled")]
    DeploymentCancelled,
    #[error("its deployment did not succeed, and the app does not run")]
    DownAfterDeployment,
    #[error("the app did not {what} within {}", span_as_written(*.limit))]
    TimedOut { what: Awaited, limit: Duration },
    /// The cloud refused a start, or bars the app, in its own words.
    #[error("{0}")]
    CloudSays(String),

    /// Any of the others, read back from the store, which keeps only the sentence.
    #[error("{0}")]
    Stored(String),
}

/// What the reaper can wait for in vain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Awaited {
    #[error("start")]
    Start,
    #[error("answer its ready path with a 2xx")]
    ReadyPath,
    #[error("stop")]
    Stop,
    #[error("show as running or stopped")]
    ClearState,
}

impl Default for Cause {
    fn default() -> Self {
        Self::Stored(String::new())
    }
}

serialize_as_text!(Cause);

impl<'de> Deserialize<'de> for Cause {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        String::deserialize(source).map(Self::Stored)
    }
}
