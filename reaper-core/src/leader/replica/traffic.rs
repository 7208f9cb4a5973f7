//! Storing an app's traffic: its last access, and its activity.
//!
//! Activity rides in the record of the last access, which is written anyway. Once an hour it moves
//! from there to the archive, which no leader keeps in memory.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    Replica,
    keys::{Key, activity_prefix},
    snapshot::Snapshot,
    transaction::Transaction,
};
use crate::{
    model::{Activity, AppId, LastUse, Timestamp, Visitor},
    ports::store::StoreError,
};

/// How far back activity is read.
pub(crate) const ACTIVITY_KEPT: Duration = Duration::from_hours(28 * 24);
const ARCHIVE_INTERVAL: Duration = Duration::from_hours(1);
/// A row is overwritten after this many hours, so none has to be deleted.
const RING_HOURS: i64 = 28 * 24 + 2;

/// An app's last access, from any node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastAccess {
    /// Zero if it has had only noise.
    at: Timestamp,
    /// Present if the last access was not real: when the last real one was, or else zero.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    real_at: Option<Timestamp>,
    pub visitor: Option<Visitor>,
    /// What has not been archived yet.
    #[serde(default)]
    activity: Activity,
    #[serde(default)]
    archived_at: Option<Timestamp>,
}

impl LastAccess {
    pub fn last_use(&self) -> LastUse {
        let any = Some(self.at).filter(|&at| at > Timestamp(0));
        LastUse { real: self.real_at.or(any), any }
    }

    fn set_last_use(&mut self, last_use: LastUse) {
        self.at = last_use.any.unwrap_or_default();
        self.real_at = (last_use.real != last_use.any).then(|| last_use.real.unwrap_or_default());
    }
}

/// Traffic that is yet to be stored, by app. What an app has counts on the apps that it needs too,
/// which must remember it even if the node that declared the need goes away.
pub(crate) struct NewTraffic<'a> {
    snapshot: &'a Snapshot,
    apps: BTreeMap<AppId, LastAccess>,
}

impl<'a> NewTraffic<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, apps: BTreeMap::new() }
    }

    pub fn note_access(&mut self, app: &AppId, last_use: LastUse, visitor: Option<&Visitor>) {
        for each in self.snapshot.catalogue.with_needs(app) {
            let access = self.of(each);
            let latest = access.last_use().and(last_use);
            if latest == access.last_use() {
                continue;
            }
            access.set_last_use(latest);
            if visitor.is_some() {
                access.visitor = visitor.cloned();
            }
            // Also a request that no node has seen, such as one from `/cluster/access`.
            last_use.real.into_iter().for_each(|at| access.activity.real.note(at));
        }
    }

    /// `activity` is dated by a clock that showed `their_now` at `now`.
    pub fn note_activity(
        &mut self,
        app: &AppId,
        activity: &Activity,
        their_now: Timestamp,
        now: Timestamp,
    ) {
        let snapshot = self.snapshot;
        for each in snapshot.catalogue.with_needs(app).filter(|each| snapshot.knows(each)) {
            self.of(each).activity.merge_shifted(activity, their_now, now);
        }
    }

    fn of(&mut self, app: &AppId) -> &mut LastAccess {
        self.apps.entry(app.clone()).or_insert_with(|| self.snapshot.last_access(app).clone())
    }
}

impl Snapshot {
    pub(super) fn last_access(&self, app: &AppId) -> &LastAccess {
        static NONE: LazyLock<LastAccess> = LazyLock::new(LastAccess::default);
        self.traffic.get(app).map_or(&NONE, |stored| &stored.value)
    }
}

impl Transaction<'_> {
    pub fn store_traffic(&mut self, traffic: NewTraffic<'_>) {
        for (app, mut access) in traffic.apps {
            if access == *self.snapshot.last_access(&app) {
                continue;
            }
            if *access.archived_at.get_or_insert(self.now) + ARCHIVE_INTERVAL <= self.now {
                let place = (self.now.0 / 3_600_000).rem_euclid(RING_HOURS);
                self.put(Key::Activity(&app, place), &std::mem::take(&mut access.activity));
                access.archived_at = Some(self.now);
            }
            self.expect(Key::Traffic(&app));
            self.put(Key::Traffic(&app), &access);
        }
    }

    /// Counts one real request on each of `apps`.
    pub fn note_real_requests<'r>(
        &mut self,
        apps: impl IntoIterator<Item = (&'r AppId, Timestamp)>,
    ) {
        let mut traffic = NewTraffic::new(self.snapshot);
        for (app, at) in apps {
            traffic.note_access(app, LastUse::real(at), None);
        }
        self.store_traffic(traffic);
    }
}

impl Replica {
    /// It may reach further back than [`ACTIVITY_KEPT`]. A row that cannot be read is left out.
    pub async fn activity(&self, app: &AppId) -> Result<Activity, StoreError> {
        // In this order, so that what is archived meanwhile is not missed.
        let mut activity = self.snapshot().last_access(app).activity.clone();
        for row in self.archived::<Activity>(&activity_prefix(app)).await? {
            activity.merge(&row);
        }
        Ok(activity)
    }
}
