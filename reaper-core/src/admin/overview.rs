//! The install at a glance: counts, nodes and warnings.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Admin, AdminError, rights::Access};
use crate::{
    leader::{ENDED_EDIT_SHOWN, Snapshot},
    model::{AppId, EditScope, NodeId, Phase, Route, RouteId, Status, Timestamp},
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
    /// The last sweep failed, or another call found the cloud out of reach.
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
    /// An app stays up because it may be in use on a domain that the reaper does not watch.
    BypassTraffic,
    /// An edit has ended, because its route's own declaration changed.
    EditEnded,
    /// An app refuses requests from its own origin, which `rewrite_origin` may mend.
    OriginRefused,
    /// A discovery rule has chosen an app, but cannot give it a route.
    Discovery,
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
        let of_discovery = snapshot.overrides.discovered.findings.warnings.iter();
        for message in of_discovery.filter(|_| self.caller.reads_everything()) {
            warnings.push(Warning { kind: WarningKind::Discovery, message: message.clone() });
        }
        for app in
            snapshot.known_apps().into_iter().filter(|app| self.caller.reads_app(&snapshot, app))
        {
            *counts.entry(snapshot.record(app).status()).or_default() += 1;
            warnings.extend(app_warning(&snapshot, app));
        }
        warnings.extend(
            snapshot.overrides.edits.keys().filter_map(|route| self.edit_warning(&snapshot, route)),
        );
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

    /// What someone who looks at this route should know.
    pub fn route_warnings(&self, id: &RouteId) -> Result<Vec<Warning>, AdminError> {
        let snapshot = self.snapshot()?;
        let route = &self.require_route(Access::Read, &snapshot, id)?.newest;
        let warnings = [
            route.managed_app().and_then(|(app, _)| app_warning(&snapshot, &app)),
            self.edit_warning(&snapshot, id),
            origin_warning(&snapshot, route),
        ];
        let of_install =
            self.warnings(&snapshot).into_iter().filter(|_| route.managed_app().is_some());
        Ok(of_install.chain(warnings.into_iter().flatten()).collect())
    }

    fn edit_warning(&self, snapshot: &Snapshot, route: &RouteId) -> Option<Warning> {
        let edit = snapshot.overrides.edits.get(route)?;
        self.require_route(Access::Read, snapshot, route).ok()?;
        edit.ended_at.filter(|&at| self.now() < at + ENDED_EDIT_SHOWN)?;
        let rest = if edit.scope == EditScope::Switch { " The route stays disabled." } else { "" };
        let message = format!(
            "The edit of route `{route}` has ended, because the route's own declaration changed.{rest}"
        );
        Some(Warning { kind: WarningKind::EditEnded, message })
    }

    fn warnings(&self, snapshot: &Snapshot) -> Vec<Warning> {
        let cloud = self.leader.cluster.cloud_health(snapshot);
        let tuning = self.options().tuning;
        let patience = (tuning.report_interval * 2).min(tuning.node_timeout * 2 / 3);
        let silent =
            snapshot.nodes.values().filter(|node| node.written_at + patience < self.now()).count();
        let when = |applies: bool, message: &str| applies.then(|| message.to_owned());
        let store_error = self.leader.replica.error();
        let sweep_error = cloud.call_error.or(cloud.sweep_error).filter(|_| !cloud.token_refused);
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
                    .map(|error| format!("The cloud is out of reach ({error}). Starts and stops wait until it answers.")),
            ),
            (
                WarningKind::StoreUnreachable,
                store_error.map(|error| {
                    format!("No app is stopped while {error}. Requests still wake apps.")
                }),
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

fn origin_warning(snapshot: &Snapshot, route: &Route) -> Option<Warning> {
    let is_refused =
        snapshot.nodes.values().any(|node| node.value.refused_origins.contains(&route.id));
    let message = "The app has answered 403 to a form or a WebSocket from its own site. If it \
        compares Origin with Host, as Django and Streamlit do, set rewrite_origin = true on this route.";
    (is_refused && !route.rewrite_origin && !route.preserve_host)
        .then(|| Warning { kind: WarningKind::OriginRefused, message: message.to_owned() })
}

fn app_warning(snapshot: &Snapshot, app: &AppId) -> Option<Warning> {
    let record = snapshot.record(app);
    let policy = snapshot.catalogue.policy(app);
    let name = record.cloud.name.as_deref().unwrap_or(app.as_str());
    let has_failed_deploy =
        record.cloud.last_start.is_some_and(|start| start.progress.came_to_nothing());
    let (kind, message) = match (record.phase, &record.bypass.finding) {
        (Phase::Missing, _) => (
            WarningKind::AppMissing,
            format!("The cloud does not show {app}. Check its id, and what the token may see."),
        ),
        (Phase::Up(_), _) if has_failed_deploy && !policy.sleeps_after_failed_deploy => (
            WarningKind::DeployFailed,
            format!("The last deployment of {name} did not succeed. It stays up until one does."),
        ),
        (Phase::Up(_), Some(finding)) => {
            (WarningKind::BypassTraffic, format!("{name} is not stopped: {finding}."))
        }
        _ => return None,
    };
    Some(Warning { kind, message })
}
