//! All that the reaper remembers of an app. Only the rules change it.

mod bypass;
mod credit;
mod phase;
mod stored;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::stored::StoredRecord;
pub(crate) use self::{
    bypass::{BypassCheck, BypassEvidence, BypassFinding},
    credit::{Credit, LastUse},
    phase::{Backoff, Boot, Closing, Failure, Phase, Running, StartStep, Startup, Trouble},
};
use super::{
    cause::Cause,
    deployment::{Action, Progress},
    id::{DeploymentId, OwnerId},
    options::Options,
    sleep::{AppCost, FinishedSleep, Sleep},
    status::{Status, Transition, Visitor},
    time::Timestamp,
};

/// For an app that the reaper has never started.
const GUESSED_BOOT: Duration = Duration::from_secs(60);

/// The state of one app. It is stored as a whole, by compare-and-swap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredRecord", into = "StoredRecord")]
pub(crate) struct AppRecord {
    pub phase: Phase,
    /// When the phase began.
    pub since: Timestamp,
    /// Why the phase began.
    pub cause: Cause,
    pub management: Management,
    pub cloud: CloudView,
    /// The command whose result is not known yet. It outlives a reset and a time-out, since it
    /// may still take effect.
    pub pending: Option<PendingCommand>,
    /// The reaper asked for a stop, and has not seen the app come up since.
    pub stopped_by_reaper: bool,
    /// Who waits for the app. The end of a boot, good or bad, ends the wait.
    pub wake: Option<WakeRequest>,
    /// The starts that have failed since the app was last up.
    pub failed_starts: Option<Backoff>,
    pub trouble: Option<Trouble>,
    pub bypass: BypassCheck,
    pub credit: Credit,
    /// An admin has forbidden a stop until then.
    pub keep_up_until: Option<Timestamp>,
    /// The sleep that is being counted. It runs from the end of the reaper's stop to any start.
    pub sleep: Option<Sleep>,
    /// The sleep that the app would be in, but for dry-run. Only an app that is up has one.
    pub withheld_sleep: Option<Sleep>,
    /// Rises with each change of phase and each command. A reading or a probe that was asked for
    /// under an earlier epoch is out of date, and is dropped.
    pub epoch: u64,
    pub past: Past,
}

impl AppRecord {
    pub fn status(&self) -> Status {
        self.phase.status()
    }

    /// Whether the reaper looks after the app, be it only to release it.
    pub fn is_managed(&self) -> bool {
        self.management != Management::Forgotten
    }

    pub fn is_missing(&self) -> bool {
        self.phase == Phase::Missing
    }

    /// The cost, if savings are counted and it was read in today's currency.
    pub fn cost_in(&self, options: &Options) -> Option<&AppCost> {
        let cost = self.cloud.cost.as_ref();
        cost.filter(|cost| options.savings && cost.currency == options.currency)
    }

    /// How long a start takes, for a forecast. A guess never exceeds the brief period.
    pub fn likely_boot(&self, brief_period: Duration) -> Duration {
        self.past.usual_boot_ms.map_or(GUESSED_BOOT.min(brief_period), Duration::from_millis)
    }

    /// The pending command, if it does this.
    pub fn pending(&self, action: Action) -> Option<&PendingCommand> {
        self.pending.as_ref().filter(|command| command.action == action)
    }

    /// Whether dry-run makes the reaper leave the app stopped, and let its requests through.
    pub fn is_left_alone(&self, is_dry_run: bool) -> bool {
        let is_ordered = self.wake.as_ref().is_some_and(|wake| wake.source == WakeSource::Admin);
        is_dry_run && !self.stopped_by_reaper && !is_ordered
    }

    /// Whether requests must be kept from the app.
    pub fn holds_requests(&self) -> bool {
        let may_be_stopping = self.pending(Action::Stop).is_some();
        match self.phase {
            Phase::Stopping | Phase::Down | Phase::Starting(_) => true,
            Phase::Unknown { presumed_asleep }
            | Phase::Failed(Failure::Barred { presumed_asleep }) => {
                presumed_asleep || may_be_stopping
            }
            Phase::Failed(Failure::Start { .. } | Failure::NeverDeployed) => true,
            Phase::Up(_) | Phase::Failed(_) => may_be_stopping,
            Phase::Missing => false,
        }
    }
}

/// Whether the app is the reaper's to look after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Management {
    /// It never had a route, or has been released. Its record is kept for its history.
    #[default]
    Forgotten,
    Managed {
        since: Timestamp,
    },
    /// It has lost its last route. It is started if the reaper had stopped it, and then forgotten.
    Releasing {
        since: Timestamp,
    },
}

impl Management {
    /// When the reaper began to manage the app.
    pub fn since(self) -> Option<Timestamp> {
        match self {
            Self::Forgotten => None,
            Self::Managed { since } | Self::Releasing { since, .. } => Some(since),
        }
    }

    pub fn is_releasing(self) -> bool {
        matches!(self, Self::Releasing { .. })
    }
}

/// What the cloud last said of the app.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CloudView {
    pub name: Option<String>,
    pub owner: Option<OwnerId>,
    /// Its state in the cloud's own words. It is only shown.
    pub raw_state: Option<String>,
    pub domains: Vec<String>,
    pub cost: Option<AppCost>,
    /// The serial of the newest deployment that the rules have taken into account.
    pub newest_serial: Option<u64>,
    /// The newest deployment that starts the app, whoever asked for it.
    pub last_start: Option<LastStart>,
    /// A deployment of any kind was under way.
    pub is_deploying: bool,
    /// Since when readings have not found the app. For a while that may be a glitch.
    pub missing_since: Option<Timestamp>,
    /// Since when the list of deployments has lacked `newest_serial`. For a while that may be lag.
    pub list_behind_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LastStart {
    pub serial: u64,
    pub progress: Progress,
    /// When it was seen to end, or else its date.
    pub at: Timestamp,
}

/// A start or a stop. It is stored before it is sent, so that a crash cannot make it be sent twice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PendingCommand {
    pub action: Action,
    /// When it was decided.
    pub at: Timestamp,
    /// The serial of the newest deployment before it.
    #[serde(rename = "after")]
    pub after_serial: u64,
    /// When the call returned or timed out.
    pub answered_at: Option<Timestamp>,
    /// The cloud said yes. Otherwise the call has not returned, or its answer was unclear.
    pub accepted: bool,
    /// The cloud said that it was too busy to take the call.
    #[serde(default)]
    pub was_shed: bool,
    /// What the cloud called it, if it said.
    pub deployment: Option<DeploymentId>,
}

impl PendingCommand {
    /// From when the wait for a sign of it counts.
    pub fn awaited_since(&self) -> Timestamp {
        self.answered_at.unwrap_or(self.at)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WakeRequest {
    pub cause: Cause,
    pub visitor: Option<Visitor>,
    #[serde(default)]
    pub source: WakeSource,
}

/// Who asks for a wake, from the weakest claim to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum WakeSource {
    /// A waiting page that is still open, perhaps with nobody in front of it.
    Poll,
    #[default]
    Request,
    /// An admin named this very app. That skips the pause after a failed start, and dry-run.
    Admin,
}

/// What earlier phases have left behind.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Past {
    /// How many transitions there have been, which numbers the history.
    pub transitions: u64,
    pub last_up_at: Option<Timestamp>,
    pub last_down_at: Option<Timestamp>,
    pub last_command_at: Option<Timestamp>,
    pub woken_by: Option<Visitor>,
    pub usual_boot_ms: Option<u64>,
    /// When the last withheld sleep would have ended in a start.
    pub withheld_start_at: Option<Timestamp>,
    /// Since when the app's activity has been kept.
    pub activity_since: Option<Timestamp>,
    /// A sleep that has ended since the last transition. It is announced with the next.
    pub unannounced_sleep: Option<FinishedSleep>,
}

/// A row of an app's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HistoryEntry {
    pub transition: Transition,
    /// How long the state before it lasted.
    pub lasted_ms: u64,
    /// The sleep that has ended since the entry before.
    pub sleep: Option<FinishedSleep>,
}

/// The beginning or the end of a trouble, for people to be told of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AppAlert {
    pub is_about_bypass: bool,
    pub is_recovery: bool,
    pub cause: String,
}
