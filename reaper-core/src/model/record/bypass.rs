//! What is known of requests that reach an app without passing through the reaper.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Timestamp;

/// The result of the last look at the app's other domains. The default is that it has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BypassCheck {
    /// A hash of the domains and filters that it was made for. With others, it starts afresh.
    pub made_for: u64,
    /// The access log has been read up to here.
    pub read_until: Timestamp,
    pub finding: Option<BypassFinding>,
}

/// A reason to think that stopping the app would cut someone off.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BypassFinding {
    pub domain: String,
    pub evidence: BypassEvidence,
    /// Since when there has been some finding without a break.
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum BypassEvidence {
    Request { at: Timestamp },
    LogUnreadable { error: String },
}

impl fmt::Display for BypassFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let domain = &self.domain;
        match &self.evidence {
            BypassEvidence::Request { .. } => {
                write!(f, "it gets requests on {domain} that do not pass through the reaper")?;
            }
            BypassEvidence::LogUnreadable { error } => write!(
                f,
                "it is also served on {domain}, and its access log cannot be read ({error})"
            )?,
        }
        f.write_str(
            ". Move that domain to the gateway, remove it from the app, or set \
             `bypass_traffic = \"ignore\"`",
        )
    }
}
