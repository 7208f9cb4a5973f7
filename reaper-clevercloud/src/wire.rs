//! The API's JSON, and its translation into the reaper's words.
//!
//! The schema marks no field as required. An application's reply holds secrets: only what is
//! named here is kept, and nothing here is `Debug`.

use reaper_core::{
    AppId, Domain, OwnerId, Timestamp,
    cloud::{self, Action, Condition, Listing, Price, Profile, Progress, Scale, Size, Survey},
};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Summary {
    /// Required, so that some other JSON does not read as "every app is gone".
    user: Owner,
    organisations: Option<Vec<Owner>>,
}

#[derive(Deserialize)]
struct Owner {
    id: String,
    applications: Option<Vec<Application>>,
    addons: Option<Vec<Addon>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Addon {
    real_id: Option<String>,
}

impl Summary {
    pub fn survey(&self, host: Option<&AppId>) -> Survey {
        let shown = self.owners().filter(|owner| owner.applications.is_some());
        let owners = Some(shown.filter_map(|owner| owner.id.parse().ok()).collect());
        let mut survey = Survey { owners, ..Survey::default() };
        for (owner, app) in self.applications() {
            let Some(listing) = app.listing(&owner, host) else { continue };
            if let Some(tags) = app.customer_tags.as_ref().filter(|tags| !tags.is_empty()) {
                survey.tags.insert(listing.id.clone(), tags.clone());
            }
            survey.apps.push(listing);
        }
        survey
    }

    pub fn applications(&self) -> impl Iterator<Item = (OwnerId, &Application)> {
        self.owners().flat_map(|owner| {
            let id = owner.id.parse::<OwnerId>().ok();
            owner.applications.iter().flatten().filter_map(move |app| Some((id.clone()?, app)))
        })
    }

    /// Such as `keycloak_<uuid>`.
    pub fn addon_ids(&self) -> impl Iterator<Item = &str> {
        let addons = self.owners().flat_map(|owner| owner.addons.iter().flatten());
        addons.filter_map(|addon| addon.real_id.as_deref())
    }

    fn owners(&self) -> impl Iterator<Item = &Owner> {
        self.organisations.iter().flatten().chain([&self.user])
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    id: Option<String>,
    owner_id: Option<String>,
    name: Option<String>,
    state: Option<String>,
    zone: Option<String>,
    /// True means that a deployment takes the app down first.
    homogeneous: Option<bool>,
    instance: Option<Box<Sizing>>,
    vhosts: Option<Vec<Vhost>>,
    pub env: Option<Vec<Variable>>,
    sticky_sessions: Option<bool>,
    pub customer_tags: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sizing {
    lifetime: Option<String>,
    min_instances: Option<u32>,
    max_instances: Option<u32>,
    min_flavor: Option<Flavor>,
    max_flavor: Option<Flavor>,
}

/// Its `price` is not the hourly price, and is left out on purpose.
#[derive(Deserialize)]
struct Flavor {
    name: Option<String>,
    price_id: Option<String>,
}

#[derive(Deserialize)]
struct Vhost {
    fqdn: Option<String>,
}

#[derive(Deserialize)]
pub struct Variable {
    name: Option<String>,
    value: Option<Value>,
}

impl Variable {
    /// Its name, unless its value is empty or `false`.
    pub fn name_if_set(&self) -> Option<&str> {
        let value = self.value.as_ref()?.as_str()?.trim();
        self.name.as_deref().filter(|_| !value.is_empty() && !value.eq_ignore_ascii_case("false"))
    }
}

impl Application {
    /// The app by its `state` alone, which is an intent and not its health.
    pub fn listing(&self, owner: &OwnerId, host: Option<&AppId>) -> Option<Listing> {
        let id: AppId = self.id.as_deref()?.parse().ok()?;
        let barred = |reason: &str| Condition::Barred(reason.to_owned());
        let condition = match self.state.as_deref() {
            _ if host == Some(&id) => barred("the app hosts this reaper"),
            _ if self.is_task() => barred("the app is a task: starting it would run its command"),
            Some("SHOULD_BE_UP") => Condition::Running,
            Some("WANTS_TO_BE_UP") => Condition::Starting,
            Some("SHOULD_BE_DOWN") => Condition::Stopped,
            Some("MODERATED") => barred("the app is moderated by Clever Cloud"),
            Some("DEFAULT_OF_PAYMENT") => barred("the app's owner is in default of payment"),
            Some(other) => Condition::Barred(format!(
                "the app is in a state that the reaper does not know: {other}"
            )),
            None => Condition::Unclear,
        };
        Some(Listing {
            owner: self
                .owner_id
                .as_deref()
                .and_then(|owner| owner.parse().ok())
                .unwrap_or_else(|| owner.clone()),
            name: self.name.clone().unwrap_or_else(|| id.to_string()),
            raw_state: self.state.clone().unwrap_or_default(),
            condition,
            id,
        })
    }

    /// With one instance, sticky sessions change nothing.
    pub fn needs_sticky_sessions(&self) -> bool {
        let most = self.instance.as_ref().and_then(|sizing| sizing.max_instances);
        self.sticky_sessions == Some(true) && most > Some(1)
    }

    fn is_task(&self) -> bool {
        let runs_once = |variable: &Variable| {
            let value = variable.value.as_ref().and_then(Value::as_str);
            variable.name.as_deref() == Some("CC_TASK")
                && value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
        };
        self.instance.as_ref().is_some_and(|sizing| sizing.lifetime.as_deref() == Some("TASK"))
            || self.env.iter().flatten().any(runs_once)
    }

    /// What the intent comes to, given the deployments and the instances.
    pub fn health(
        &self,
        intent: Condition,
        deployments: &[cloud::Deployment],
        instances: &[Instance],
    ) -> Condition {
        let start = deployments
            .first()
            .filter(|newest| newest.action != Action::Stop)
            .map(|newest| newest.progress);
        // A cancellation is an entry of its own, above the start that it ended.
        let last_start = deployments.iter().find(|deployment| deployment.action != Action::Other);
        let gave_up = last_start
            .is_some_and(|start| matches!(start.progress, Progress::Failed | Progress::Cancelled));
        let serves = instances.iter().any(|instance| instance.state.as_deref() == Some("UP"));
        match (intent, start) {
            (Condition::Starting, Some(Progress::UnderWay)) => Condition::Starting,
            (Condition::Starting, _) if gave_up => Condition::Stopped,
            (Condition::Running, Some(Progress::UnderWay)) if self.homogeneous == Some(true) => {
                Condition::Starting
            }
            (Condition::Running, _) if serves => Condition::Running,
            (Condition::Starting | Condition::Running, _) => Condition::Unclear,
            (settled, _) => settled,
        }
    }

    pub fn profile(&self, owner: &OwnerId, host: Option<&AppId>) -> Option<Profile> {
        Some(Profile {
            app: self.listing(owner, host)?,
            domains: self.domains(),
            size: self.size(),
        })
    }

    pub fn domains(&self) -> Vec<Domain> {
        self.vhosts
            .iter()
            .flatten()
            .filter_map(|vhost| vhost.fqdn.as_deref()?.parse().ok())
            .collect()
    }

    fn size(&self) -> Option<Size> {
        let sizing = self.instance.as_ref()?;
        let scale = |flavor: Option<&Flavor>, instances| {
            let Flavor { name, price_id } = flavor?;
            let price_id = price_id.as_deref().unwrap_or_default().to_ascii_lowercase();
            Some(Scale { flavor: name.clone()?, price_id, instances: instances? })
        };
        Some(Size {
            zone: self.zone.clone()?,
            min: scale(sizing.min_flavor.as_ref(), sizing.min_instances)?,
            max: scale(sizing.max_flavor.as_ref(), sizing.max_instances)?,
        })
    }
}

#[derive(Deserialize)]
pub struct Instance {
    state: Option<String>,
}

#[derive(Deserialize)]
pub struct Deployment {
    id: u64,
    uuid: reaper_core::DeploymentId,
    /// Epoch milliseconds, as a number or as text.
    date: Option<Value>,
    state: Option<String>,
    action: Option<String>,
    commit: Option<String>,
}

pub const DEPLOY: &str = "DEPLOY";

impl Deployment {
    fn is_cancellation(&self) -> bool {
        self.action.as_deref() == Some("CANCEL")
    }

    fn translate(&self, newer: Option<&Self>, older: Option<&Self>) -> cloud::Deployment {
        let progress = match (self.state.as_deref(), newer) {
            (Some("OK"), _) => Progress::Succeeded,
            (Some("FAIL"), _) => Progress::Failed,
            (Some("CANCELLED"), _) => Progress::Cancelled,
            // Only the newest entry can be trusted to be still at work.
            (_, None) => Progress::UnderWay,
            (_, Some(newer)) if newer.is_cancellation() => Progress::Cancelled,
            (_, Some(_)) => Progress::Failed,
        };
        // A cancellation either lies above the entry that it ended, or has taken its place.
        let has_ended_by_itself =
            |older: &Self| matches!(older.state.as_deref(), Some("OK" | "FAIL"));
        let stands_for_start = self.is_cancellation() && older.is_none_or(has_ended_by_itself);
        let (action, progress) = match self.action.as_deref() {
            _ if stands_for_start => (Action::Start, Progress::Cancelled),
            Some(DEPLOY) => (Action::Start, progress),
            Some("UNDEPLOY") => (Action::Stop, progress),
            _ => (Action::Other, progress),
        };
        let date = self
            .date
            .as_ref()
            .and_then(|date| date.as_i64().or_else(|| date.as_str()?.parse().ok()));
        // With no date it counts as just now, which keeps the app up the longest.
        let at = Timestamp(date.unwrap_or(i64::MAX));
        cloud::Deployment { id: self.uuid.clone(), serial: self.id, action, progress, at }
    }

    pub fn is_deploy(&self) -> bool {
        self.action.as_deref() == Some(DEPLOY)
    }
}

pub fn last_working_commit(entries: Vec<Deployment>) -> Option<String> {
    let working = entries
        .into_iter()
        .filter(|entry| entry.is_deploy() && entry.state.as_deref() == Some("OK"));
    working.max_by_key(|entry| entry.id)?.commit
}

pub fn deployments(mut entries: Vec<Deployment>) -> Vec<cloud::Deployment> {
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.id));
    let translate = |(index, entry): (usize, &Deployment)| {
        let newer = index.checked_sub(1).and_then(|newer| entries.get(newer));
        entry.translate(newer, entries.get(index + 1))
    };
    entries.iter().enumerate().map(translate).collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Started {
    pub deployment_id: Option<reaper_core::DeploymentId>,
}

#[derive(Deserialize)]
pub struct PriceSystem {
    currency: Option<String>,
    runtime: Vec<Runtime>,
}

#[derive(Deserialize)]
struct Runtime {
    slug_id: Option<String>,
    time_unit: Option<String>,
    price: Option<f64>,
}

impl PriceSystem {
    /// A price in another currency or by another unit is no price.
    pub fn hourly(self, currency: &str) -> Vec<Price> {
        let fits = self.currency.is_none_or(|given| given.eq_ignore_ascii_case(currency));
        let hourly = self
            .runtime
            .into_iter()
            .filter(|entry| fits && entry.time_unit.as_deref() == Some("PT1H"));
        hourly
            .filter_map(|entry| {
                Some(Price { id: entry.slug_id?.to_ascii_lowercase(), hourly: entry.price? })
            })
            .collect()
    }
}

#[cfg(test)]
mod tests;
