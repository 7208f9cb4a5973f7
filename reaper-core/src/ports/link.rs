//! The one narrow way from a node to the leaders: report traffic, and follow changes.
//!
//! A leader's own node uses it in memory. A worker carries it over some transport, whose far end
//! calls [`Admin::report`](crate::admin::Admin::report) and
//! [`Admin::follow`](crate::admin::Admin::follow). The messages are opaque and serializable.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::store::Revision;
use crate::model::{
    Activity, AppId, Declaration, NodeId, Overrides, RouteId, Status, Timestamp, Visitor,
    WakeSource,
};

/// How a node reaches the leaders.
#[async_trait]
pub trait Link: Send + Sync + 'static {
    /// Hands over what the node has seen and what it wants.
    async fn report(&self, report: &Report) -> Result<Receipt, LinkError>;

    /// What changed after `since`. It waits up to a second for a change if there is none.
    async fn follow(&self, since: Revision) -> Result<Update, LinkError>;
}

/// No leader could answer. The node keeps what it had to say, and tries again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LinkError(pub String);

/// What a node tells the leaders.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub(crate) node: NodeId,
    #[serde(rename = "presence")]
    pub(crate) node_state: NodeState,
    /// The sequence of the last report that a leader stored. If the store has an earlier one, it
    /// has lost some of what this node said.
    #[serde(default)]
    pub(crate) last_stored: u64,
    /// Sent until a leader has it.
    pub(crate) routes: Option<Declaration>,
    /// The last real request to each app.
    pub(crate) accesses: BTreeMap<AppId, LastRequest>,
    /// The last unproven one, where that came later.
    #[serde(default)]
    pub(crate) unproven: BTreeMap<AppId, LastRequest>,
    #[serde(default)]
    pub(crate) activity: BTreeMap<AppId, Activity>,
    /// On the node's clock, by which `activity` is dated.
    #[serde(default)]
    pub(crate) composed_at: Timestamp,
    pub(crate) wakes: BTreeMap<AppId, Option<Visitor>>,
    /// Who asks for each of those wakes.
    #[serde(default)]
    pub(crate) wake_sources: BTreeMap<AppId, WakeSource>,
    /// Apps that are held to be up, but that the platform has said are not running.
    #[serde(default)]
    pub(crate) refusals: BTreeMap<AppId, Option<Visitor>>,
    /// Apps that are held to be up, but that did not answer a request.
    #[serde(rename = "doubts")]
    pub(crate) rechecks: Vec<AppId>,
    pub(crate) goodbye: bool,
}

/// The part of a report that is stored as it stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NodeState {
    /// Rises with each report, so that one that arrives late overwrites nothing.
    pub sequence: u64,
    pub is_leader: bool,
    pub dry_run: bool,
    /// Until its host has declared its routes, no app is released.
    pub has_declared: bool,
    /// The revision up to which the gates had been set before the traffic was collected.
    /// This is a node's answer to a closing.
    pub seen: Revision,
    /// The apps with requests open or held.
    pub load: BTreeMap<AppId, Load>,
    /// The routes whose app has lately refused a request from its own origin.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_origins: Vec<RouteId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Load {
    pub in_flight: u64,
    pub held: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LastRequest {
    /// An age, not a time: the clocks of nodes may disagree.
    pub age_ms: u64,
    pub visitor: Option<Visitor>,
}

/// A leader's answer to a [`Report`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// The revision that holds the report; none if the leaders lack the node's routes, or the store.
    pub(crate) stored_at: Option<Revision>,
    /// With the store out of reach: the apps that the leader is waking all the same.
    pub(crate) unstored: Option<Update>,
}

/// What a node needs to know of the changes after a revision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Update {
    pub(crate) revision: Revision,
    pub(crate) now: Timestamp,
    /// Present when the update is whole: any app that it does not name is then awake.
    pub(crate) overrides: Option<Arc<Overrides>>,
    /// In a whole update: the apps behind routes that do not manage them.
    #[serde(default)]
    pub(crate) apps_behind: BTreeMap<RouteId, AppId>,
    pub(crate) apps: Vec<(AppId, GateView)>,
    /// The cloud refuses the token, so no app can be started.
    #[serde(default)]
    pub(crate) is_token_refused: bool,
}

/// An app as its gate sees it, with the apps that it needs folded in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct GateView {
    pub status: Status,
    pub asleep: bool,
    pub closing: Option<Timestamp>,
    /// The reaper looks after the app, so every route that leads to it takes its gate.
    pub is_managed: bool,
    /// In dry-run, the reaper would not start it if it were found stopped.
    pub is_left_alone: bool,
    /// Dry-run withholds a sleep, which ends when a node reports a request that would wake the app.
    pub is_sleep_withheld: bool,
    /// The leaders know of a wake this strong, or could do nothing for one. A node reports only a
    /// stronger one.
    pub known_wake: Option<WakeSource>,
    pub failure: Option<WakeFailure>,
    /// From then on a request causes another start, and so is held rather than refused.
    pub retry_at: Option<Timestamp>,
    pub name: Option<String>,
    /// When the current state began.
    pub since: Timestamp,
    pub deployed_at: Option<Timestamp>,
    pub usual_boot_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum WakeFailure {
    TimedOut,
    #[serde(other)]
    Other,
}
