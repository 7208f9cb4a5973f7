//! How much a request says about whether someone uses the app.

use serde::{Deserialize, Serialize};

/// How much a request says about whether someone uses the app, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum TrafficClass {
    /// A crawler, a scanner or a monitor. It neither wakes the app nor keeps it up.
    Noise,
    /// It may be someone. It wakes the app, and keeps it up for the brief period.
    Unproven,
    /// Someone uses the app. It wakes the app, and keeps it up for the grace period.
    Real,
}

impl TrafficClass {
    /// Its name in the API and in metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Noise => "noise",
            Self::Unproven => "unproven",
            Self::Real => "real",
        }
    }
}
