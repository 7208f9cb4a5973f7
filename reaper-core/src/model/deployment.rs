//! What the cloud does to an app.

use serde::{Deserialize, Serialize};

/// What a deployment does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Starts or redeploys the app.
    Start,
    /// Stops it.
    Stop,
    /// Anything else, such as scaling.
    Other,
}

/// How far a deployment is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    /// Queued or running.
    UnderWay,
    /// Finished well.
    Succeeded,
    /// Finished badly.
    Failed,
    /// Called off.
    Cancelled,
}

impl Progress {
    /// Whether it has ended without doing its job.
    pub(crate) fn came_to_nothing(self) -> bool {
        matches!(self, Self::Failed | Self::Cancelled)
    }
}
