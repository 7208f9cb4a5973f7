//! Routes and their settings, and the one place where they are read and checked.

mod address;
mod declaration;
mod filter;
mod range;
pub(crate) mod read;
mod settings;

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use self::read::Table;
pub use self::{
    address::{Domain, Target},
    filter::{Filter, Filters, Source},
    range::Range,
    read::Invalid,
    settings::{ApiBehavior, Settings, Slot},
};
pub(crate) use self::{declaration::Declaration, range::Schedule};
use crate::{AppId, RouteId};

const DEFAULT_GROUP: &str = "default";

/// A way into an app, through the host program.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Route {
    /// What the host calls the route.
    pub id: RouteId,
    /// Its name, for people.
    pub name: String,
    /// Where it listens. Matching requests to domains is the host's job.
    pub domains: Vec<Domain>,
    /// Where it leads. The first target is probed while the app boots.
    pub targets: Vec<Target>,
    /// The tenant whose keys may see it.
    pub tenant: String,
    /// The teams whose keys may see it.
    pub teams: Vec<String>,
    /// Whether the app gets the caller's `Host` rather than the target's.
    pub preserve_host: bool,
    /// The reaper's settings. Without them the route is left alone.
    pub reaper: Option<Slot>,
}

impl Route {
    /// A route with no domain or target, in the default tenant and team, that is left alone.
    pub fn new(id: RouteId) -> Self {
        Self {
            name: id.to_string(),
            id,
            domains: Vec::new(),
            targets: Vec::new(),
            tenant: DEFAULT_GROUP.to_owned(),
            teams: vec![DEFAULT_GROUP.to_owned()],
            preserve_host: false,
            reaper: None,
        }
    }

    /// This route with one more target.
    #[must_use]
    pub fn to(mut self, target: Target) -> Self {
        self.targets.push(target);
        self
    }

    /// This route with the reaper on.
    #[must_use]
    pub fn managed(self, settings: Settings) -> Self {
        Self { reaper: Some(settings.into()), ..self }
    }

    /// Reads a route. Its settings start from `defaults`, field by field.
    pub fn from_json(value: &Value, defaults: &Settings) -> Result<Self, Invalid> {
        let mut table = Table::new(value)?;
        let mut route = Self::new(table.require("id", read::parsed)?);
        route.fill(table, defaults).map_err(|invalid| invalid.in_route(&route.id))?;
        Ok(route)
    }

    fn fill(&mut self, mut table: Table<'_>, defaults: &Settings) -> Result<(), Invalid> {
        let mut name = None;
        table.set_unless_blank("name", &mut name, read::label)?;
        self.name = name.unwrap_or_else(|| self.id.to_string());
        table.set("domains", &mut self.domains, |v| read::list(v, read::parsed))?;
        table.set("targets", &mut self.targets, |v| read::list(v, read::parsed))?;
        table.set("tenant", &mut self.tenant, read::label)?;
        if let Some(teams) =
            table.get("teams", |v| read::list(v, read::label))?.filter(|t| !t.is_empty())
        {
            self.teams = teams;
        }
        table.set("preserve_host", &mut self.preserve_host, read::flag)?;
        self.reaper = table.get("reaper", |slot| Slot::from_json(slot, defaults))?;
        table.finish()
    }

    /// Holds a route that was built in Rust to the same limits as one that was read.
    pub(crate) fn checked(&self) -> Result<Self, Invalid> {
        let mut checked = Self::from_json(&serde_json::json!(self), &Settings::default())?;
        // Routes that share a page go on sharing it.
        checked.set_waiting_page(checked.waiting_page().and(self.waiting_page()).cloned());
        Ok(checked)
    }

    pub(crate) fn waiting_page(&self) -> Option<&Arc<str>> {
        self.reaper.as_ref()?.config.waiting_page.as_ref()
    }

    fn set_waiting_page(&mut self, page: Option<Arc<str>>) {
        if let Some(slot) = &mut self.reaper {
            slot.config.waiting_page = page;
        }
    }

    /// The app that the route names or leads to, whether or not the reaper is on.
    pub fn app(&self) -> Option<AppId> {
        let named = self.reaper.as_ref().and_then(|slot| slot.config.app_id.clone());
        named.or_else(|| self.targets.iter().find_map(Target::default_app))
    }

    /// The app that the reaper manages through this route, and how.
    pub fn managed_app(&self) -> Option<(AppId, &Settings)> {
        let slot = self.reaper.as_ref().filter(|slot| slot.enabled)?;
        Some((self.app()?, &slot.config))
    }
}

impl<'de> Deserialize<'de> for Route {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(source)?, &Settings::default())
            .map_err(D::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Slot {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(source)?, &Settings::default())
            .map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests;
