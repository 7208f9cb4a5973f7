//! Dropping what is stored for apps that are long gone, so that the store does not grow for ever.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Replica,
    keys::{Key, activity_prefix, history_prefix},
    snapshot::Snapshot,
    transaction::Transaction,
};
use crate::{
    model::{AppId, Audience, Timestamp},
    ports::store::{Shelf, StoreError},
    savings::Ledger,
};

const KEPT_FOR: Duration = Duration::from_hours(90 * 24);
const APPS_PER_COMMIT: usize = 200;
/// A leader that has not read the store for a few seconds reads all of it again, so this is ample.
const DELETIONS_KEPT_FOR: Duration = Duration::from_hours(24);

impl Snapshot {
    fn has_outlived_retention(&self, app: &AppId, now: Timestamp) -> bool {
        self.apps.get(app).is_some_and(|record| record.written_at + KEPT_FOR <= now)
            && !self.knows(app)
            && self.catalogue.governing(app).next().is_none()
    }
}

impl Replica {
    /// Drops those of the `deleted` apps whose time has come.
    pub async fn drop_old_apps(
        &self,
        deleted: impl Iterator<Item = &AppId>,
    ) -> Result<(), StoreError> {
        let now = self.now();
        let due: Vec<_> = {
            let snapshot = self.snapshot();
            deleted.filter(|app| snapshot.has_outlived_retention(app, now)).collect()
        };
        for apps in due.chunks(APPS_PER_COMMIT) {
            let mut archived = BTreeMap::<_, Vec<_>>::new();
            for &app in apps {
                for prefix in [history_prefix(app), activity_prefix(app)] {
                    let rows = self.in_time(self.store.scan(&prefix)).await?;
                    archived.entry(app).or_default().extend(rows.into_iter().map(|row| row.key));
                }
            }
            let drop_apps = |tx: &mut Transaction<'_>| {
                tx.drop_apps(&archived);
                Ok::<_, StoreError>(())
            };
            self.transact(drop_apps).await?;
        }
        Ok(())
    }

    pub async fn forget_old_deletions(&self) -> Result<(), StoreError> {
        self.in_time(self.store.forget_deletions(self.now() - DELETIONS_KEPT_FOR)).await
    }
}

impl Transaction<'_> {
    /// Each app comes with the keys of its archived rows.
    fn drop_apps(&mut self, apps: &BTreeMap<&AppId, Vec<String>>) {
        let Transaction { snapshot, now, .. } = *self;
        let mut ledgers = Vec::new();
        for (&app, rows) in apps.iter().filter(|(app, _)| snapshot.has_outlived_retention(app, now))
        {
            self.expect(Key::App(app));
            for key in [Key::App(app), Key::Ledger(app), Key::Traffic(app), Key::Alerts(app)] {
                self.delete(key);
            }
            for key in rows {
                self.write(key.clone(), Shelf::Archive, None);
            }
            ledgers.extend(snapshot.ledgers.get(app));
        }
        self.fold(ledgers);
        // It also guards the sums.
        self.change_roster();
    }

    /// Adds each ledger to the sum for its teams.
    fn fold(&mut self, ledgers: Vec<&Ledger>) {
        let stored = self.snapshot.ledgers.iter().filter(|(id, _)| id.stands_for_deleted_apps());
        let mut sums: BTreeMap<Vec<Audience>, _> =
            stored.map(|(id, sum)| (sum.audience.clone(), (id.clone(), sum.clone()))).collect();
        let is_free = |id: &AppId| !self.snapshot.ledgers.contains_key(id);
        let mut free_ids = (1..).map(AppId::of_deleted_apps).filter(is_free);
        for ledger in ledgers {
            let mut audience = ledger.audience.clone();
            audience.iter_mut().for_each(|audience| audience.teams.sort());
            audience.sort();
            audience.dedup();
            let (_, sum) = sums.entry(audience.clone()).or_insert_with(|| {
                let id = free_ids.next().expect("the numbers do not end");
                (id, Ledger { audience, ..Ledger::default() })
            });
            sum.absorb(ledger);
        }
        for (id, sum) in sums.into_values() {
            if self.snapshot.ledgers.get(&id) != Some(&sum) {
                self.put(Key::Ledger(&id), &sum);
            }
        }
    }
}
