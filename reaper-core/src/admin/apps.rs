//! Reading apps and their history.

use serde::Serialize;

use super::{Access, Admin, AdminError, Caller, StaysUp};
use crate::{
    AppId, Invalid, OwnerId, RouteId, Status, Timestamp, Transition, Visitor,
    leader::{
        Leader, Mirror,
        keys::{self, HistoryRow},
    },
    record::AppRecord,
    rules::Outlook,
    time::millis,
};

const MAX_PAGE_SIZE: u32 = 500;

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
    /// Until when it is kept up.
    pub keep_up_until: Option<Timestamp>,
    /// How long its starts usually take.
    pub usual_boot_ms: Option<u64>,
    /// Why it is not being stopped, while it is `Up`.
    pub stays_up_because: Option<StaysUp>,
}

impl App {
    pub(crate) fn read(leader: &Leader, mirror: &Mirror, caller: &Caller, id: &AppId) -> Self {
        Self::of(mirror.record(id), leader, mirror, caller, id)
    }

    /// The app as it is with `record`, which may be about to be stored.
    pub(super) fn of(
        record: &AppRecord,
        leader: &Leader,
        mirror: &Mirror,
        caller: &Caller,
        id: &AppId,
    ) -> Self {
        let (now, load) = (leader.now(), mirror.load(id));
        let facts = mirror.facts(id, now, &leader.options);
        let outlook = (record.status == Status::Up).then_some(Outlook { record, facts: &facts });
        let mut routes: Vec<_> = facts.policy.routes.iter().map(|route| route.id.clone()).collect();
        routes.dedup();
        let since = if record.is_managed() || record.transitions > 0 { record.since } else { now };
        let swept_at = mirror.lease.as_ref().and_then(|lease| lease.value.cloud.swept_at);
        let mut app = Self {
            app_id: id.clone(),
            status: record.status,
            owner_id: record.owner.clone(),
            name: record.name.clone(),
            clever_state: record.cloud_state.clone(),
            cause: record.cause.clone(),
            error_cause: (record.status == Status::Error).then(|| record.cause.clone()),
            last_status_update: since,
            last_up_at: record.last_up_at,
            last_down_at: record.last_down_at,
            action_at: record.action_at,
            last_check_at: since.max(swept_at.unwrap_or_default()),
            routes,
            grace_period: millis(facts.policy.grace_period),
            fail_timeout: millis(facts.policy.fail_timeout),
            last_access: mirror.last_access(id),
            reap_at: outlook.as_ref().and_then(Outlook::reap_at),
            in_flight: load.in_flight,
            held: load.held,
            woken_by: record.woken_by.clone(),
            last_visitor: mirror.traffic.get(id).and_then(|traffic| traffic.value.visitor.clone()),
            keep_up_until: record.keep_up_until.filter(|&until| until > now),
            usual_boot_ms: record.usual_boot_ms,
            stays_up_because: outlook.as_ref().and_then(Outlook::stays_up),
        };
        app.keep_to(caller, mirror);
        app
    }

    /// Leaves out what belongs to routes that the caller cannot read.
    pub(crate) fn keep_to(&mut self, caller: &Caller, mirror: &Mirror) {
        self.routes.retain(|route| caller.reads_route_id(mirror, route));
        for visitor in [&mut self.woken_by, &mut self.last_visitor] {
            visitor.take_if(|visitor| !caller.reads_route_id(mirror, &visitor.route));
        }
    }
}

impl Admin {
    /// Every app that the reaper manages, by id.
    pub fn apps(&self) -> Result<Vec<App>, AdminError> {
        let mirror = self.mirror()?;
        let readable =
            mirror.known_apps().into_iter().filter(|app| self.caller.reads_app(&mirror, app));
        Ok(readable.map(|app| App::read(&self.leader, &mirror, &self.caller, app)).collect())
    }

    /// One app.
    pub fn app(&self, id: &AppId) -> Result<App, AdminError> {
        let mirror = self.mirror()?;
        self.caller.require_app(Access::Read, &mirror, id)?;
        Ok(App::read(&self.leader, &mirror, &self.caller, id))
    }

    /// An app's transitions, latest first. Pages count from 1 and hold at most 500.
    pub async fn history(
        &self,
        id: &AppId,
        page: u32,
        page_size: u32,
    ) -> Result<Vec<Transition>, AdminError> {
        self.caller.require_past(&*self.mirror()?, id)?;
        let before =
            page.checked_sub(1).ok_or_else(|| Invalid::new("pages count from 1").within("page"))?;
        if !(1..=MAX_PAGE_SIZE).contains(&page_size) {
            return Err(Invalid::new(format!("expected 1 to {MAX_PAGE_SIZE}"))
                .within("page_size")
                .into());
        }
        let records =
            self.leader.in_time(self.leader.store.scan(&keys::history_prefix(id))).await?;
        let kept = records.iter().rev().take(self.options().tuning.history_size as usize);
        let rows = kept.skip(before.saturating_mul(page_size) as usize).take(page_size as usize);
        rows.filter_map(|record| keys::value::<HistoryRow>(record).transpose())
            .map(|row| Ok(row?.entry.transition))
            .collect()
    }
}
