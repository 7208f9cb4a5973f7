//! Reading what there is to know of apps before the reaper is given any. It changes nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    pin::pin,
    time::Duration,
};

use futures_util::StreamExt;
use reaper_core::{
    AppId, Timestamp,
    cloud::{CloudError, Listing, Profile},
};
use serde::{Deserialize, de::IgnoredAny};
use sse_stream::SseByteStream;

use crate::{
    Caution, CleverCloud,
    access_log::as_parameter,
    client::app_path,
    wire::{Application, Variable},
};

/// The add-ons that run on an ordinary app.
const MANAGED_ADDONS: [&str; 4] = ["keycloak", "matomo", "metabase", "otoroshi"];
/// What the application log shows for each run of a cron.
const CRON_RUN: &str = "(bas) CMD";
const SEARCH_TIMEOUT: Duration = Duration::from_secs(20);

/// An app that the token can see.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InventoryEntry {
    /// Its name, state, domains and size.
    pub profile: Profile,
    /// The tags that its owner gave it.
    pub tags: Vec<String>,
    /// The signs that take no call of its own to find. [`CleverCloud::cautions`] adds the rest.
    pub cautions: BTreeSet<Caution>,
}

#[derive(Deserialize)]
struct ManagedAddon {
    resources: Resources,
}

#[derive(Deserialize)]
struct Resources {
    entrypoint: AppId,
}

/// An add-on or a linked app, with the variables that it hands on.
#[derive(Deserialize)]
struct Provider {
    env: Option<Vec<Variable>>,
}

#[derive(Deserialize)]
struct Dependent {
    name: Option<String>,
}

impl CleverCloud {
    /// Every app in reach, with a call for each owner and each managed add-on.
    pub async fn inventory(&self) -> Result<Vec<InventoryEntry>, CloudError> {
        let summary = self.summary().await?;
        let host = self.host_app.as_ref();
        let mut entries = BTreeMap::new();
        for (owner, app) in summary.applications() {
            let Some(profile) = app.profile(&owner, host) else { continue };
            let tags = app.customer_tags.clone().unwrap_or_default();
            let cautions = BTreeSet::from([Caution::Unchecked("its size and settings")]);
            entries.insert(profile.app.id.clone(), InventoryEntry { profile, tags, cautions });
        }
        let owners: BTreeSet<_> = summary.applications().map(|(owner, _)| owner).collect();
        for owner in owners {
            for app in self.applications(&owner).await.unwrap_or_default() {
                let Some(profile) = app.profile(&owner, host) else { continue };
                if let Some(entry) = entries.get_mut(&profile.app.id) {
                    entry.profile = profile;
                    entry.cautions = cautions_in(&app);
                }
            }
        }
        for id in summary.addon_ids().collect::<BTreeSet<_>>() {
            if let Some((name, app)) = self.app_of_addon(id).await
                && let Some(entry) = entries.get_mut(&app)
            {
                entry.cautions.insert(Caution::ManagedAddon(name));
            }
        }
        Ok(entries.into_values().collect())
    }

    /// All the signs that an app may be unfit to sleep, in five calls. Crons are sought in `span`.
    pub async fn cautions(
        &self,
        entry: &InventoryEntry,
        span: Range<Timestamp>,
    ) -> BTreeSet<Caution> {
        let app = &entry.profile.app;
        let path = app_path(&app.owner, &app.id);
        let checks = [
            ("its TCP redirections", self.check_tcp(&path).await),
            ("its linked apps", self.check_dependents(&path).await),
            ("its add-ons' variables", self.check_variables(&format!("{path}/addons/env")).await),
            (
                "its linked apps' variables",
                self.check_variables(&format!("{path}/dependencies/env")).await,
            ),
            ("its application log", self.check_crons(app, span).await),
        ];
        let mut cautions = entry.cautions.clone();
        for (what, found) in checks {
            match found {
                Ok(found) => cautions.extend(found),
                Err(CloudError::NotFound) => {}
                Err(_) => _ = cautions.insert(Caution::Unchecked(what)),
            }
        }
        cautions
    }

    async fn app_of_addon(&self, id: &str) -> Option<(&'static str, AppId)> {
        let name = MANAGED_ADDONS.into_iter().find(|name| id.starts_with(name))?;
        let path = format!("/v4/addon-providers/addon-{name}/addons/{id}");
        let addon: ManagedAddon = self.api.get(&path, &[]).await.ok()?;
        Some((name, addon.resources.entrypoint))
    }

    async fn check_tcp(&self, app_path: &str) -> Result<Vec<Caution>, CloudError> {
        let redirections: Vec<IgnoredAny> =
            self.api.get(&format!("{app_path}/tcpRedirs"), &[]).await?;
        Ok(redirections.iter().map(|_| Caution::Tcp).collect())
    }

    async fn check_dependents(&self, app_path: &str) -> Result<Vec<Caution>, CloudError> {
        let apps: Vec<Dependent> = self.api.get(&format!("{app_path}/dependents"), &[]).await?;
        let names: Vec<_> = apps.into_iter().map(|app| app.name.unwrap_or_default()).collect();
        Ok(Vec::from_iter((!names.is_empty()).then_some(Caution::CalledBy(names))))
    }

    async fn check_variables(&self, path: &str) -> Result<Vec<Caution>, CloudError> {
        let providers: Vec<Provider> = self.api.get(path, &[]).await?;
        let variables = providers.iter().flat_map(|provider| provider.env.iter().flatten());
        Ok(variables.filter_map(Caution::from_variable).collect())
    }

    /// Crons are declared in the repository, so only their runs can be seen.
    async fn check_crons(
        &self,
        app: &Listing,
        span: Range<Timestamp>,
    ) -> Result<Vec<Caution>, CloudError> {
        let path = format!("/v4/logs/organisations/{}/applications/{}/logs", app.owner, app.id);
        let [since, until] = [span.start, span.end].map(as_parameter);
        let query = [
            ("since", &*since),
            ("until", &until),
            ("filter", CRON_RUN),
            ("service", "all"),
            ("limit", "1"),
        ];
        let response = self.api.stream(&path, &query, None).await?;
        let search = async {
            let mut events = pin!(SseByteStream::new(response.bytes_stream()));
            while let Some(Ok(event)) = events.next().await {
                match event.event.as_deref() {
                    Some("APPLICATION_LOG") => return Some(vec![Caution::Crons]),
                    Some("END_OF_STREAM") => return Some(Vec::new()),
                    _ => {}
                }
            }
            None
        };
        let found = tokio::time::timeout(SEARCH_TIMEOUT, search).await.ok().flatten();
        found.ok_or_else(|| CloudError::Unknown("the log's stream broke off".to_owned()))
    }
}

fn cautions_in(app: &Application) -> BTreeSet<Caution> {
    let sticky = app.needs_sticky_sessions().then_some(Caution::StickySessions);
    app.env.iter().flatten().filter_map(Caution::from_variable).chain(sticky).collect()
}
