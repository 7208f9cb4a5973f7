//! What concerns all nodes: the kill switch, and what workers call.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Admin, AdminError};
use crate::{
    AppId, Timestamp,
    leader::{Transaction, keys::Key},
    link::{Link, LinkError, Receipt, Report, Update},
    store::{Revision, StoreError},
};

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

impl From<LinkError> for AdminError {
    fn from(LinkError(error): LinkError) -> Self {
        StoreError::Unavailable(error).into()
    }
}

impl Admin {
    /// The kill switch.
    pub fn kill_switch(&self) -> Result<KillSwitch, AdminError> {
        self.caller.require_super_admin()?;
        Ok(self
            .mirror()?
            .kill_switch
            .as_ref()
            .map(|switch| switch.value.clone())
            .unwrap_or_default())
    }

    /// Flips the kill switch, on every node.
    pub async fn set_kill_switch(&self, enabled: bool) -> Result<KillSwitch, AdminError> {
        self.caller.require_super_admin()?;
        let flip = |tx: &mut Transaction<'_>| {
            let switch =
                KillSwitch { enabled, by: Some(self.caller.name().to_owned()), at: Some(tx.now) };
            tx.put(Key::KillSwitch, &switch);
            Ok(switch)
        };
        let switch = self.change(flip).await?;
        tracing::warn!(enabled, by = self.caller.name(), "the kill switch was set");
        Ok(switch)
    }

    /// Notes last accesses seen elsewhere. A time in the future counts as now; nothing is woken.
    pub async fn note_accesses(
        &self,
        accesses: &BTreeMap<AppId, Timestamp>,
    ) -> Result<(), AdminError> {
        self.caller.require_node()?;
        let note = |tx: &mut Transaction<'_>| {
            let (mirror, now) = (tx.mirror, tx.now);
            let known = accesses.iter().filter(|&(app, at)| mirror.knows(app) && at.0 >= 0);
            tx.note_accesses(known.map(|(app, &at)| (app, at.min(now), None)));
            Ok::<_, AdminError>(())
        };
        self.leader.transact(note).await.map(drop)
    }

    /// The far end of a worker's [`Link::report`].
    pub async fn report(&self, report: &Report) -> Result<Receipt, AdminError> {
        self.caller.require_node()?;
        Ok(self.leader.report(report).await?)
    }

    /// The far end of a worker's [`Link::follow`].
    pub async fn follow(&self, since: Revision) -> Result<Update, AdminError> {
        self.caller.require_node()?;
        Ok(self.leader.follow(since).await?)
    }
}
