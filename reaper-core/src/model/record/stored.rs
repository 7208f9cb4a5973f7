//! An app's record as stores keep it. A field may be added with a default, but never renamed.

use serde::{Deserialize, Serialize};

use super::{
    AppRecord, CloudView, LastStart, Management, Past, PendingCommand, WakeRequest,
    bypass::BypassCheck,
    credit::Credit,
    phase::{Backoff, Boot, Closing, Failure, Phase, Running, StartStep, Startup, Trouble},
};
use crate::model::{AppCost, Cause, FinishedSleep, OwnerId, Sleep, Status, Timestamp, Visitor};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredRecord {
    status: Status,
    cause: Cause,
    since: Timestamp,
    transitions: u64,
    epoch: u64,
    managed_since: Option<Timestamp>,
    release: Option<StoredRelease>,
    name: Option<String>,
    owner: Option<OwnerId>,
    cloud_state: Option<String>,
    domains: Vec<String>,
    missing: bool,
    seen: Option<u64>,
    last_deploy: Option<LastStart>,
    deploying: bool,
    intent: Option<PendingCommand>,
    action_at: Option<Timestamp>,
    closing: Option<Timestamp>,
    tried_at: Option<Timestamp>,
    presumed_asleep: bool,
    boot: Option<Boot>,
    retry: Option<Backoff>,
    owes_start: bool,
    wake: Option<WakeRequest>,
    woken_by: Option<Visitor>,
    keep_up_until: Option<Timestamp>,
    last_up_at: Option<Timestamp>,
    last_down_at: Option<Timestamp>,
    deployed_at: Option<Timestamp>,
    usual_boot_ms: Option<u64>,
    cost: Option<AppCost>,
    sleep: Option<Sleep>,
    untold_sleep: Option<FinishedSleep>,
    #[serde(skip_serializing_if = "is_default")]
    failure: Option<Failure>,
    #[serde(skip_serializing_if = "is_default")]
    failed_starts: Option<Backoff>,
    #[serde(skip_serializing_if = "is_default")]
    trouble: Option<Trouble>,
    #[serde(skip_serializing_if = "is_default")]
    has_resent: bool,
    #[serde(skip_serializing_if = "is_default")]
    bypass: BypassCheck,
    #[serde(skip_serializing_if = "is_default")]
    credit: Credit,
    #[serde(skip_serializing_if = "is_default")]
    missing_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    list_behind_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    withheld_sleep: Option<Sleep>,
    #[serde(skip_serializing_if = "is_default")]
    withheld_start_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    activity_since: Option<Timestamp>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum StoredRelease {
    #[serde(alias = "Tried")]
    Due,
}

impl StoredRecord {
    fn phase(&self) -> Phase {
        match self.status {
            Status::WaitingForInit if self.missing => Phase::Missing,
            Status::WaitingForInit => Phase::Unknown { presumed_asleep: self.presumed_asleep },
            Status::Up => {
                let closing = match (self.closing, self.retry) {
                    (Some(at), _) => Closing::Asked { at },
                    (None, Some(retry)) => Closing::Unanswered { ask_again_at: retry.next_try },
                    (None, None) => Closing::NotAsked,
                };
                Phase::Up(Running { closing, ready_delay_from: self.deployed_at })
            }
            Status::WaitingForShutdown => Phase::Stopping,
            Status::Down => Phase::Down,
            Status::WaitingForUp => {
                let not_listed = StartStep::NotListed { refusals: self.retry };
                let step = self.boot.map_or(not_listed, StartStep::Booting);
                Phase::Starting(Startup {
                    step,
                    first_command_at: self.tried_at,
                    has_resent: self.has_resent,
                })
            }
            // Version 0.1 did not say which failure. This one has the app read again.
            Status::Error => Phase::Failed(self.failure.unwrap_or(Failure::NotReady)),
        }
    }

    fn set_phase(&mut self, phase: Phase) {
        self.status = phase.status();
        match phase {
            Phase::Unknown { presumed_asleep } => self.presumed_asleep = presumed_asleep,
            Phase::Missing => self.missing = true,
            Phase::Up(running) => {
                self.deployed_at = running.ready_delay_from;
                self.closing = phase.closing_since();
                if let Closing::Unanswered { ask_again_at } = running.closing {
                    self.retry = Some(Backoff { next_try: ask_again_at, failures: 0 });
                }
            }
            Phase::Stopping | Phase::Down => {}
            Phase::Starting(startup) => {
                self.tried_at = startup.first_command_at;
                self.has_resent = startup.has_resent;
                match startup.step {
                    StartStep::NotListed { refusals } => self.retry = refusals,
                    StartStep::Booting(boot) => self.boot = Some(boot),
                }
            }
            Phase::Failed(failure) => self.failure = Some(failure),
        }
    }

    fn management(&self) -> Management {
        match (self.managed_since, self.release) {
            (None, _) => Management::Forgotten,
            (Some(since), None) => Management::Managed { since },
            (Some(since), Some(StoredRelease::Due)) => Management::Releasing { since },
        }
    }
}

impl From<StoredRecord> for AppRecord {
    fn from(stored: StoredRecord) -> Self {
        Self {
            phase: stored.phase(),
            management: stored.management(),
            since: stored.since,
            cause: stored.cause,
            cloud: CloudView {
                name: stored.name,
                owner: stored.owner,
                raw_state: stored.cloud_state,
                domains: stored.domains,
                cost: stored.cost,
                newest_serial: stored.seen,
                last_start: stored.last_deploy,
                is_deploying: stored.deploying,
                missing_since: stored.missing_since,
                list_behind_since: stored.list_behind_since,
            },
            pending: stored.intent,
            stopped_by_reaper: stored.owes_start,
            wake: stored.wake,
            failed_starts: stored.failed_starts,
            trouble: stored.trouble,
            bypass: stored.bypass,
            credit: stored.credit,
            keep_up_until: stored.keep_up_until,
            sleep: stored.sleep,
            withheld_sleep: stored.withheld_sleep,
            epoch: stored.epoch,
            past: Past {
                transitions: stored.transitions,
                last_up_at: stored.last_up_at,
                last_down_at: stored.last_down_at,
                last_command_at: stored.action_at,
                woken_by: stored.woken_by,
                usual_boot_ms: stored.usual_boot_ms,
                withheld_start_at: stored.withheld_start_at,
                activity_since: stored.activity_since,
                unannounced_sleep: stored.untold_sleep,
            },
        }
    }
}

impl From<AppRecord> for StoredRecord {
    fn from(record: AppRecord) -> Self {
        let AppRecord { cloud, past, .. } = record;
        let mut stored = Self {
            cause: record.cause,
            since: record.since,
            transitions: past.transitions,
            epoch: record.epoch,
            managed_since: record.management.since(),
            release: record.management.is_releasing().then_some(StoredRelease::Due),
            name: cloud.name,
            owner: cloud.owner,
            cloud_state: cloud.raw_state,
            domains: cloud.domains,
            seen: cloud.newest_serial,
            last_deploy: cloud.last_start,
            deploying: cloud.is_deploying,
            intent: record.pending,
            action_at: past.last_command_at,
            owes_start: record.stopped_by_reaper,
            wake: record.wake,
            woken_by: past.woken_by,
            keep_up_until: record.keep_up_until,
            last_up_at: past.last_up_at,
            last_down_at: past.last_down_at,
            usual_boot_ms: past.usual_boot_ms,
            cost: cloud.cost,
            sleep: record.sleep,
            untold_sleep: past.unannounced_sleep,
            failed_starts: record.failed_starts,
            trouble: record.trouble,
            bypass: record.bypass,
            credit: record.credit,
            withheld_sleep: record.withheld_sleep,
            withheld_start_at: past.withheld_start_at,
            activity_since: past.activity_since,
            missing_since: cloud.missing_since,
            list_behind_since: cloud.list_behind_since,
            ..Self::default()
        };
        stored.set_phase(record.phase);
        stored
    }
}
