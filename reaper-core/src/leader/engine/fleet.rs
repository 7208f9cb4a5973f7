//! Following, from sweep to sweep, which apps have been created and which deleted.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;

use crate::{
    leader::{CloudCaller, Replica, Transaction},
    model::{AppId, DiscoveryRule, Domain, Findings, Timestamp},
    ports::{
        cloud::{CloudError, Survey},
        store::StoreError,
    },
    routing::Candidates,
};

/// How long the first sweep waits for the hosts to declare their routes.
const ROUTES_PATIENCE: Duration = Duration::from_secs(2);
const FIRST_CLEANING_AFTER: Duration = Duration::from_mins(10);
const CLEANING_INTERVAL: Duration = Duration::from_hours(24);

/// The host's rules. Until it has given any, the stored ones go on.
pub(super) type Rules = Arc<Mutex<Option<Vec<DiscoveryRule>>>>;

pub(super) struct Fleet {
    replica: Arc<Replica>,
    cloud: Arc<CloudCaller>,
    rules: Rules,
    /// The apps that are not listed although their owner is in sight.
    missing_since: BTreeMap<AppId, Timestamp>,
    /// Of the apps that the rules choose, to see whether another route's target leads to one.
    domains: BTreeMap<AppId, Vec<Domain>>,
    next_cleaning: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
enum DiscoveryError {
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Fleet {
    pub fn new(replica: Arc<Replica>, cloud: Arc<CloudCaller>, rules: Rules) -> Self {
        Self {
            replica,
            cloud,
            rules,
            missing_since: BTreeMap::new(),
            domains: BTreeMap::new(),
            next_cleaning: None,
        }
    }

    /// Brings the discovered routes up to date.
    pub async fn take_in(&mut self, survey: &Survey) {
        self.note_absences(survey);
        if let Err(error) = self.discover(survey).await {
            tracing::warn!(%error, "the discovered routes stay as they are until the next sweep");
        }
    }

    /// Drops what is stored for apps that are long gone.
    pub async fn clean_store(&mut self) -> Result<(), StoreError> {
        self.replica.drop_old_apps(self.deleted().keys()).await?;
        let now = self.replica.now();
        if *self.next_cleaning.get_or_insert(now + FIRST_CLEANING_AFTER) <= now {
            self.next_cleaning = Some(now + CLEANING_INTERVAL);
            self.replica.forget_old_deletions().await?;
        }
        Ok(())
    }

    /// Has them read again when they are next needed.
    pub fn forget_domains(&mut self) {
        self.domains.clear();
    }

    fn note_absences(&mut self, survey: &Survey) {
        let now = self.replica.now();
        let snapshot = self.replica.snapshot();
        let listed: HashSet<_> = survey.apps.iter().map(|app| &app.id).collect();
        let found = &snapshot.overrides.discovered.findings.apps;
        let before = std::mem::take(&mut self.missing_since);
        let mut owners_out_of_sight = BTreeSet::new();
        for app in snapshot.apps.keys().chain(found.keys()).filter(|app| !listed.contains(app)) {
            let owner =
                found.get(app).map(|app| &app.owner).or(snapshot.record(app).cloud.owner.as_ref());
            match (owner, &survey.owners) {
                (Some(owner), Some(in_sight)) if !in_sight.contains(owner) => {
                    owners_out_of_sight.extend(snapshot.knows(app).then(|| owner.clone()));
                }
                _ => _ = self.missing_since.insert(app.clone(), *before.get(app).unwrap_or(&now)),
            }
        }
        self.cloud.note_owners_out_of_sight(owners_out_of_sight);
    }

    /// The cloud can lose sight of an app for a moment.
    fn deleted(&self) -> BTreeMap<AppId, Timestamp> {
        let latest = self.replica.now() - self.replica.options().tuning.resend_after;
        let gone = self.missing_since.iter().filter(|(_, since)| **since <= latest);
        gone.map(|(app, since)| (app.clone(), *since)).collect()
    }

    async fn discover(&mut self, survey: &Survey) -> Result<(), DiscoveryError> {
        let replica = self.replica.clone();
        let before = replica.snapshot().overrides.discovered.clone();
        let rules = self.rules.lock().clone().unwrap_or_else(|| before.findings.rules.clone());
        if rules.is_empty() && before.findings == Findings::default() {
            return Ok(());
        }
        let has_all_routes = async {
            loop {
                let revision = replica.revision();
                if replica.snapshot().has_all_routes(replica.node()) {
                    return;
                }
                replica.moved_from(revision).await;
            }
        };
        replica.clock().within(ROUTES_PATIENCE, has_all_routes).await;
        let deleted = self.deleted();
        let is_deleted = |app: &AppId| deleted.contains_key(app);
        if replica.snapshot().claims().need_domains() {
            self.read_domains(&Candidates::new(&rules, &before.findings, survey, is_deleted))
                .await?;
        }
        let store = |tx: &mut Transaction<'_>| {
            let snapshot = tx.snapshot;
            let stored = &snapshot.overrides.discovered.findings;
            // A route that is yet to be declared may lead to one of these apps.
            if snapshot.has_all_routes(tx.node) {
                let candidates = Candidates::new(&rules, stored, survey, is_deleted);
                let findings = candidates.settle(&snapshot.claims(), &self.domains);
                if findings != *stored {
                    tx.set_discovered(findings, &deleted);
                }
            }
            Ok::<_, StoreError>(())
        };
        replica.transact(store).await?;
        log_changes(&before.findings, &replica.snapshot().overrides.discovered.findings);
        Ok(())
    }

    async fn read_domains(&mut self, candidates: &Candidates<'_>) -> Result<(), CloudError> {
        self.domains.retain(|id, _| candidates.apps.contains_key(id));
        let unread = candidates.apps.iter().filter(|(id, _)| !self.domains.contains_key(*id));
        let owners: BTreeSet<_> = unread.map(|(_, app)| &app.owner).collect();
        for owner in owners {
            let profiles = self.cloud.profiles(owner).await?.into_iter();
            let mut domains: BTreeMap<_, _> =
                profiles.map(|profile| (profile.app.id, profile.domains)).collect();
            for (id, _) in candidates.apps.iter().filter(|(_, app)| app.owner == *owner) {
                self.domains.insert(id.clone(), domains.remove(id).unwrap_or_default());
            }
        }
        Ok(())
    }
}

fn log_changes(before: &Findings, after: &Findings) {
    let only_in = |one: &Findings, other: &Findings| {
        one.apps.keys().filter(|app| !other.apps.contains_key(*app)).count()
    };
    let (added, removed) = (only_in(after, before), only_in(before, after));
    if added + removed > 0 {
        tracing::info!(added, removed, "the discovered routes have changed");
    }
    for warning in after.warnings.iter().filter(|warning| !before.warnings.contains(warning)) {
        tracing::warn!("{warning}");
    }
}
