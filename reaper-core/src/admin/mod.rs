//! Everything that the admin API and the console do, as plain Rust, under a caller's rights.
//!
//! What a caller cannot read is [`NotFound`](AdminError::NotFound) and is left out of lists and
//! totals; what it can read but not write is [`Forbidden`](AdminError::Forbidden).

mod actions;
mod advice;
mod apps;

mod cluster;
mod detect;
mod edits;
mod events;
mod overview;
mod rights;
mod routes;
mod savings;

use std::{fmt, sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLockReadGuard};

pub use self::{
    actions::Readiness,
    advice::AppAdvice,
    detect::{CloudApp, Detected},
    events::Events,
    overview::{NodeSummary, Overview, Warning, WarningKind},
    rights::{Access, Caller, Right},
    routes::{EditSummary, RouteDetail},
    savings::{AppSavings, Cost, CurrentSleep, DaySaved, MonthSaved, MonthlySaving, Savings},
};
use crate::{
    leader::{EngineEvent, Leader, Shutdown, Snapshot, StopRefusal, Transaction},
    model::{AppId, Invalid, Options, Settings, Timestamp},
    node::Node,
    ports::{cloud::CloudError, store::StoreError},
};

pub use crate::{
    model::{App, EndedSleep, KillSwitch, Origin, StaysUp},
    savings::{DayOfUse, HourOfUse},
};

/// A leader, as one caller may see and use it. [`Reaper::admin`](crate::Reaper::admin) gives one.
#[derive(Clone)]
pub struct Admin {
    pub(crate) leader: Arc<Leader>,
    pub(crate) node: Arc<Node>,
    pub(crate) caller: Caller,
    /// What settings start from, as the host has set it.
    pub(crate) defaults: Arc<Mutex<Settings>>,
}

/// Why an admin's call did nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AdminError {
    /// There is no such thing, as far as the caller may know.
    #[error("{0}")]
    NotFound(&'static str),
    /// The caller lacks the right.
    #[error("{0}")]
    Forbidden(String),
    /// A value cannot be read.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The current state does not allow it.
    #[error("{0}")]
    Conflict(String),
    /// This node is a worker.
    #[error("this node is a worker: ask a leader")]
    NotALeader,
    /// The store failed. A write may or may not have happened.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The cloud failed.
    #[error(transparent)]
    Cloud(#[from] CloudError),
}

impl From<StopRefusal> for AdminError {
    fn from(refusal: StopRefusal) -> Self {
        match refusal {
            StopRefusal::Forbidden(reason) => Self::Conflict(reason),
            StopRefusal::Store(error) => error.into(),
            StopRefusal::Cloud(error) => error.into(),
        }
    }
}

const NO_SUCH_APP: AdminError = AdminError::NotFound("the reaper does not manage this app");
const NO_SUCH_ROUTE: AdminError = AdminError::NotFound("there is no such route");

impl Admin {
    /// Who is calling.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The reaper's options.
    pub fn options(&self) -> &Options {
        self.leader.replica.options()
    }

    /// The time by which the leaders go.
    pub fn now(&self) -> Timestamp {
        self.leader.replica.now()
    }

    /// The transitions and alerts from now on.
    pub fn events(&self) -> Result<Events, AdminError> {
        self.caller.require_person()?;
        Ok(Events {
            receiver: self.leader.announcer.subscribe(),
            leader: self.leader.clone(),
            caller: self.caller.clone(),
            ends_at: Shutdown::Draining,
        })
    }

    fn snapshot(&self) -> Result<RwLockReadGuard<'_, Snapshot>, AdminError> {
        self.caller.require_person()?;
        if self.leader.replica.revision().is_none() {
            return Err(StoreError::Unavailable("it has not been read yet".to_owned()).into());
        }
        Ok(self.leader.replica.snapshot())
    }

    /// Has this leader act on a change at once, whether or not it holds the lease.
    fn carry_out_here(&self, apps: impl IntoIterator<Item = AppId>) {
        apps.into_iter().for_each(|app| self.leader.engine.send(EngineEvent::LocalRequest(app)));
    }

    /// Makes a change on the latest state, and returns once this node's gates reflect it.
    async fn change<T>(
        &self,
        plan: impl FnMut(&mut Transaction<'_>) -> Result<T, AdminError>,
    ) -> Result<T, AdminError> {
        self.caller.require_person()?;
        self.leader.replica.sync().await?;
        let (result, revision) = self.leader.replica.transact(plan).await?;
        let applied = self.node.seen.wait_for(|seen| seen >= Some(revision));
        self.leader.replica.clock().within(Duration::from_secs(2), applied).await;
        Ok(result)
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").field("caller", &self.caller).finish_non_exhaustive()
    }
}
