//! The switch that forbids every stop.

use serde::{Deserialize, Serialize};

use super::time::Timestamp;

/// While it is on, no app is stopped. Wakes go on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct KillSwitch {
    /// Whether it is on.
    pub enabled: bool,
    /// Who last flipped it.
    pub by: Option<String>,
    /// When.
    pub at: Option<Timestamp>,
}
