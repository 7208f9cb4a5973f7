//! Routes and their settings, and the one place where they are read and checked.

mod address;
mod declaration;
mod discovery;
mod filter;
mod range;
mod schedule;
mod settings;
mod slot;
mod tolerant;

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use self::slot::{GivenSettings, SlotOverDefaults};
pub use self::{
    address::{Domain, Target},
    discovery::DiscoveryRule,
    filter::{Filter, Filters, Source},
    range::Range,
    settings::{AfterFailedDeploy, ApiBehavior, BypassTraffic, Settings, Traffic},
    slot::Slot,
};
pub(crate) use self::{
    declaration::Declaration,
    discovery::{Discovered, Findings, FoundApp},
    schedule::Schedule,
    tolerant::{ExchangedRoute, Tolerant},
};
use super::{
    format::{Flag, Format, Label, ListOf, Optional, Parsed, Table, UnknownKeys, read_text},
    id::{AppId, RouteId},
    invalid::Invalid,
};

const DEFAULT_GROUP: &str = "default";

table! {
    /// A way into an app, through the host program.
    ///
    /// ```
    /// use reaper_core::{Route, Settings};
    ///
    /// let target = "https://app-0f4c2b0e-1a2b-4c3d-8e9f-0123456789ab.cleverapps.io".parse()?;
    /// let route = Route::new("shop".parse()?).to(target).managed(Settings::default());
    /// assert_eq!(route.app(), Some("app_0f4c2b0e-1a2b-4c3d-8e9f-0123456789ab".parse()?));
    /// # Ok::<(), reaper_core::Invalid>(())
    /// ```
    #[derive(Clone, Debug, PartialEq)]
    #[non_exhaustive]
    pub struct Route {
        /// What the host calls the route.
        pub id: RouteId as Parsed<RouteId>,
        /// Its name, for people.
        pub name: String as NameOrId,
        /// Where it listens, such as `example.com`, `*.example.com` or `example.com/api`.
        pub domains: Vec<Domain> as ListOf<Parsed<Domain>>,
        /// Where it leads. The first target is probed while the app boots.
        pub targets: Vec<Target> as ListOf<Parsed<Target>>,
        /// The tenant whose keys may see it.
        pub tenant: String as Label,
        /// The teams whose keys may see it.
        pub teams: Vec<String> as ListOf<Label>,
        /// Whether the app gets the caller's `Host` rather than the target's.
        pub preserve_host: bool as Flag,
        /// Whether an `Origin` or `Referer` on the route's own origin is changed to the target's.
        pub rewrite_origin: bool as Flag,
        /// The reaper's settings. Without them the route is left alone.
        pub reaper: Option<Slot> as SlotOverDefaults,
    }
}

openapi_schema!(Route);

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
            rewrite_origin: false,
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
        Self::read(value, defaults, UnknownKeys::Refuse)
    }

    pub(crate) fn read(
        value: &Value,
        defaults: &Settings,
        unknown: UnknownKeys,
    ) -> Result<Self, Invalid> {
        let mut table = Table::new(value, unknown)?;
        let mut route = Self::new(table.require("id", |id| read_text(id)?.parse())?);
        if !value["reaper"].is_null() {
            route = route.managed(defaults.clone());
        }
        let filled = route.read_fields(&mut table).and_then(|()| table.finish());
        filled.map_err(|invalid| invalid.in_route(&route.id))?;
        if route.teams.is_empty() {
            route.teams.push(DEFAULT_GROUP.to_owned());
        }
        Ok(route)
    }

    /// Holds a route that was built in Rust to the same limits as one that was read.
    pub(crate) fn checked(&self) -> Result<Self, Invalid> {
        let mut checked = Self::from_json(&serde_json::json!(self), &Settings::default())?;
        // Routes that share a page go on sharing it.
        checked.set_waiting_page(checked.waiting_page().and(self.waiting_page()).cloned());
        checked.set_given(self.given());
        Ok(checked)
    }

    pub(crate) fn given(&self) -> GivenSettings {
        self.reaper.as_ref().map(|slot| slot.given).unwrap_or_default()
    }

    fn set_given(&mut self, given: GivenSettings) {
        if let Some(slot) = &mut self.reaper {
            slot.given = given;
        }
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

    /// For a host that finds routes by their domains. Without a domain or a target no request could
    /// reach the app, which would then sleep for good.
    pub fn check_reachable(&self) -> Result<(), Invalid> {
        let missing =
            |field| Invalid::new("at least one is needed").within(field).in_route(&self.id);
        if self.domains.is_empty() {
            Err(missing("domains"))
        } else if self.targets.is_empty() {
            Err(missing("targets"))
        } else {
            Ok(())
        }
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

/// A name that stays the route's id if it is blank.
struct NameOrId;

impl Format for NameOrId {
    type Typed = String;

    fn read(value: &Value, unknown: UnknownKeys) -> Result<String, Invalid> {
        Label::read(value, unknown)
    }

    fn read_over(name: &mut String, value: &Value, unknown: UnknownKeys) -> Result<(), Invalid> {
        if let Some(given) = Optional::<Label>::read(value, unknown)? {
            *name = given;
        }
        Ok(())
    }

    fn write(name: &String) -> impl Serialize {
        name
    }
}

/// The tenant and teams of a route that may no longer exist.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Audience {
    pub tenant: String,
    pub teams: Vec<String>,
}

impl Audience {
    pub fn of(route: &Route) -> Self {
        Self { tenant: route.tenant.clone(), teams: route.teams.clone() }
    }
}

#[cfg(test)]
mod tests;
