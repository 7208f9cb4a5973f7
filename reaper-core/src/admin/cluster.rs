//! What concerns all nodes: the kill switch, unreadable records, and what workers call.

use std::collections::BTreeMap;

use super::{Admin, AdminError};
use crate::{
    leader::{Key, Transaction},
    model::{AppId, KillSwitch, Timestamp},
    ports::{
        link::{Link, LinkError, Receipt, Report, Update},
        store::{Revision, StoreError},
    },
};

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
            .snapshot()?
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

    /// Deletes a stored record that cannot be read, by the key that its warning names.
    pub async fn delete_unreadable_record(&self, key: &str) -> Result<(), AdminError> {
        self.caller.require_super_admin()?;
        self.change(|tx| {
            if !tx.delete_unreadable(key) {
                return Err(AdminError::NotFound("no unreadable record has this key"));
            }
            tx.change_roster();
            Ok(())
        })
        .await
    }

    /// Notes last accesses seen elsewhere. A time in the future counts as now; nothing is woken.
    pub async fn note_accesses(
        &self,
        accesses: &BTreeMap<AppId, Timestamp>,
    ) -> Result<(), AdminError> {
        self.caller.require_node()?;
        let note = |tx: &mut Transaction<'_>| {
            let snapshot = tx.snapshot;
            let now = tx.now;
            let known = accesses.iter().filter(|&(app, at)| snapshot.knows(app) && at.0 >= 0);
            tx.note_real_requests(known.map(|(app, &at)| (app, at.min(now))));
            Ok::<_, AdminError>(())
        };
        self.leader.replica.transact(note).await.map(drop)
    }

    /// The far end of a worker's [`Link::report`].
    pub async fn report(&self, report: &Report) -> Result<Receipt, AdminError> {
        self.caller.require_node()?;
        Ok(self.leader.cluster.report(report).await?)
    }

    /// The far end of a worker's [`Link::follow`].
    pub async fn follow(&self, since: Revision) -> Result<Update, AdminError> {
        self.caller.require_node()?;
        Ok(self.leader.cluster.follow(since).await?)
    }
}
