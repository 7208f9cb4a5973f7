//! An app as admins and events show it.

use serde::Serialize;

use super::{
    class::TrafficClass,
    id::{AppId, OwnerId, RouteId},
    status::{Status, StaysUp, Visitor},
    time::Timestamp,
};

/// An app that the reaper manages. Times are epoch milliseconds, and durations milliseconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct App {
    /// Its id.
    pub app_id: AppId,
    /// Its state.
    pub status: Status,
    /// Its owner, as the cloud reports it.
    pub owner_id: Option<OwnerId>,
    /// Its name in the cloud.
    pub name: Option<String>,
    /// The state in the cloud's own words, at the last check.
    pub clever_state: Option<String>,
    /// Why it is in its state.
    pub cause: String,
    /// The same, when that state is `Error`.
    pub error_cause: Option<String>,
    /// When its state last changed.
    pub last_status_update: Timestamp,
    /// When it last became `Up`.
    pub last_up_at: Option<Timestamp>,
    /// When it last became `Down`.
    pub last_down_at: Option<Timestamp>,
    /// Since when it has been `Down`, while it is.
    pub asleep_since: Option<Timestamp>,
    /// When the reaper last asked for a start or a stop.
    pub action_at: Option<Timestamp>,
    /// When the reaper last looked at it.
    pub last_check_at: Timestamp,
    /// The routes that manage it, of those that the caller can read.
    pub routes: Vec<RouteId>,
    /// The longest grace period of its routes.
    pub grace_period: u64,
    /// The longest fail timeout of its routes.
    pub fail_timeout: u64,
    /// Its last access, from any route and any node.
    pub last_access: Option<Timestamp>,
    /// When it will be put to sleep if nothing happens.
    pub reap_at: Option<Timestamp>,
    /// Its open requests, at the nodes' last reports.
    pub in_flight: u64,
    /// The requests that wait for it, at the nodes' last reports.
    pub held: u64,
    /// The request that last woke it.
    pub woken_by: Option<Visitor>,
    /// A recent request that counted as traffic.
    pub last_visitor: Option<Visitor>,
    /// The class of traffic that keeps it up, while traffic does.
    pub kept_up_by: Option<TrafficClass>,
    /// Until when it is kept up.
    pub keep_up_until: Option<Timestamp>,
    /// How long its starts usually take.
    pub usual_boot_ms: Option<u64>,
    /// After a failed start, the earliest time of the next try.
    pub retry_at: Option<Timestamp>,
    /// Why it is not being stopped, while it is `Up`.
    pub stays_up_because: Option<StaysUp>,
}
