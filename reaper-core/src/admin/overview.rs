//! The install at a glance: counts, nodes and warnings.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Admin, AdminError};
use crate::{
    leader::Snapshot,
    model::{NodeId, Progress, Status, Timestamp},
};

/// The install at a glance.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Overview {
    /// How many of the caller's apps are in each state.
    pub counts: BTreeMap<Status, u64>,
    /// The live nodes. Only a super admin sees any.
    pub nodes: Vec<NodeSummary>,
    /// When all apps were last read from the cloud.
    pub last_sweep_at: Option<Timestamp>,
    /// What someone should know.
    pub warnings: Vec<Warning>,
}

/// A node of the cluster.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct NodeSummary {
    /// Its name, new at each start.
    pub id: NodeId,
    /// Whether it is a leader rather than a worker.
    pub leader: bool,
    /// Whether it is the leader that runs sweeps and deadlines.
    pub holds_lease: bool,
    /// Whether it is the node that answers.
    pub this_node: bool,
    /// When it last reported.
    pub last_report_at: Timestamp,
}

/// Something that keeps the reaper from doing all of its job.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Warning {
    /// For programs.
    pub kind: WarningKind,
    /// For people: what is wrong, and what to do.
    pub message: String,
}

/// The kinds of [`Warning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// The cloud refuses the token.
    TokenRefused,
    /// The last sweep failed.
    SweepFailed,
    /// The store is out of reach.
    StoreUnreachable,
    /// A leader is in dry-run.
    DryRun,
    /// The kill switch is on.
    KillSwitch,
    /// A node is late with its report.
    SilentNode,
    /// An app stays up because its last deployment did not succeed.
    DeployFailed,
    /// The cloud does not show an app.
    AppMissing,
    /// A stored record cannot be read, or has a field that this version does not know.
    UnreadableRecord,
}

impl Admin {
    /// Counts, nodes and warnings.
    pub fn overview(&self) -> Result<Overview, AdminError> {
        let snapshot = self.snapshot()?;
        let mut counts = BTreeMap::from(Status::ALL.map(|status| (status, 0)));
        let mut warnings = self.warnings(&snapshot);
        // A record's key and text may belong to any team.
        for (key, flaw) in snapshot.flaws.iter().filter(|_| self.caller.reads_everything()) {
            warnings.push(Warning {
                kind: WarningKind::UnreadableRecord,
                message: flaw.value.describe(key),
            });
        }
        for app in
            snapshot.known_apps().into_iter().filter(|app| self.caller.reads_app(&snapshot, app))
        {
            let record = snapshot.record(app);
            *counts.entry(record.status()).or_default() += 1;
            if record.is_missing() {
                let message = format!(
                    "The cloud does not show {app}. Check its id, and what the token may see."
                );
                warnings.push(Warning { kind: WarningKind::AppMissing, message });
            }
            let progress = record.cloud.last_start.map(|deploy| deploy.progress);
            if record.status() == Status::Up
                && matches!(progress, Some(Progress::Failed | Progress::Cancelled))
            {
                let name = record.cloud.name.as_deref().unwrap_or(app.as_str());
                let message = format!(
                    "The last deployment of {name} did not succeed. It stays up until one does."
                );
                warnings.push(Warning { kind: WarningKind::DeployFailed, message });
            }
        }
        let nodes =
            snapshot.nodes.iter().filter(|_| self.caller.is_super_admin()).map(|(id, node)| {
                NodeSummary {
                    id: id.clone(),
                    leader: node.value.is_leader,
                    holds_lease: snapshot.lease_holder() == Some(id),
                    this_node: *id == *self.leader.replica.node(),
                    last_report_at: node.written_at,
                }
            });
        Ok(Overview {
            counts,
            nodes: nodes.collect(),
            last_sweep_at: self.leader.cluster.cloud_health(&snapshot).swept_at,
            warnings,
        })
    }

    fn warnings(&self, snapshot: &Snapshot) -> Vec<Warning> {
        let cloud = self.leader.cluster.cloud_health(snapshot);
        let tuning = self.options().tuning;
        let patience = (tuning.report_interval * 2).min(tuning.node_timeout * 2 / 3);
        let silent =
            snapshot.nodes.values().filter(|node| node.written_at + patience < self.now()).count();
        let when = |applies: bool, message: &str| applies.then(|| message.to_owned());
        let store_error = self.leader.replica.error();
        let sweep_error = cloud.sweep_error.filter(|_| !cloud.token_refused);
        let messages = [
            (
                WarningKind::TokenRefused,
                when(
                    cloud.token_refused,
                    "The cloud refuses the token, so no app can be woken. Give the leaders a new one.",
                ),
            ),
            (
                WarningKind::SweepFailed,
                sweep_error
                    .map(|error| format!("The last sweep failed ({error}). It is tried again.")),
            ),
            (
                WarningKind::StoreUnreachable,
                store_error.map(|error| format!("No app is stopped or woken while {error}.")),
            ),
            (
                WarningKind::DryRun,
                when(
                    snapshot.is_dry_run(self.options()),
                    "Dry-run: no app is stopped. Turn it off on every leader to begin saving.",
                ),
            ),
            (
                WarningKind::KillSwitch,
                when(snapshot.kill_switch_is_on(), "The kill switch is on: no app is stopped."),
            ),
            (
                WarningKind::SilentNode,
                when(
                    silent > 0,
                    "A node has fallen silent. No app is stopped until it reports or times out.",
                ),
            ),
        ];
        messages
            .into_iter()
            .filter_map(|(kind, message)| Some(Warning { kind, message: message? }))
            .collect()
    }
}
