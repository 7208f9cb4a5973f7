//! The file's `[defaults]`, `[[routes]]` and `[[discover]]`.

use std::collections::{HashMap, HashSet};

use anyhow::{bail, ensure};
use http::uri::Scheme;
use reaper_core::{DiscoveryRule, Filters, Invalid, Route, Settings, Target};
use serde_json::Value;

/// What a reload changes.
pub struct Routes {
    pub defaults: Settings,
    pub list: Vec<Route>,
    pub rules: Vec<DiscoveryRule>,
}

impl Routes {
    pub(super) fn read(
        defaults: Option<Value>,
        routes: Option<Value>,
        rules: Option<Value>,
    ) -> anyhow::Result<Self> {
        let defaults = defaults.map_or(Ok(Settings::default()), |given| {
            Settings::from_json(&given, &Settings::default())
        });
        let defaults = defaults.map_err(|invalid| invalid.within("defaults"))?;
        ensure!(
            defaults.app_id.is_none(),
            "defaults.app_id: belongs in a route, or every route would manage this one app"
        );
        let list = read_each("routes", routes, |route| Route::from_json(route, &defaults))?;
        check_together(&list)?;
        let rules = read_each("discover", rules, |rule| DiscoveryRule::from_json(rule, &defaults))?;
        Ok(Self { defaults, list, rules })
    }
}

fn read_each<T>(
    key: &str,
    list: Option<Value>,
    read: impl Fn(&Value) -> Result<T, Invalid>,
) -> anyhow::Result<Vec<T>> {
    let entries = match list {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(entries)) => entries,
        Some(_) => bail!("{key}: expected a list; in TOML, each entry begins with [[{key}]]"),
    };
    let read = |(index, entry): (usize, Value)| {
        read(&entry).map_err(|invalid| match invalid.route {
            Some(_) => invalid,
            None => invalid.within(&format!("{key}[{index}]")),
        })
    };
    Ok(entries.into_iter().enumerate().map(read).collect::<Result<_, _>>()?)
}

fn check_together(routes: &[Route]) -> anyhow::Result<()> {
    let mut ids = HashSet::new();
    let mut domains = HashMap::new();
    for route in routes {
        let id = &route.id;
        ensure!(ids.insert(id), "route `{id}`: id: another route has this id");
        route.check_reachable()?;
        for domain in &route.domains {
            if let Some(other) = domains.insert(domain, id).filter(|&other| other != id) {
                bail!("route `{id}`: domains: route `{other}` also has {domain}");
            }
        }
    }
    Ok(())
}

/// What is valid in a route, but hardly what its author meant.
pub fn oddities(route: &Route) -> Vec<String> {
    let mut oddities = Vec::from_iter(doubt_about_app(route));
    for target in route.targets.iter().filter(|target| target.is_on_platform()) {
        if *target.scheme() == Scheme::HTTP {
            oddities.push(format!(
                "{target} is not encrypted, and an app that forces HTTPS redirects it for ever: use https://"
            ));
        }
        if route.preserve_host {
            oddities.push(format!(
                "Clever Cloud routes by Host, so with preserve_host requests to {target} go to the app that has the public domain: use rewrite_origin"
            ));
        }
    }
    if route.preserve_host && route.rewrite_origin {
        oddities.push("rewrite_origin does nothing beside preserve_host".to_owned());
    }
    let filters = route.reaper.iter().map(|slot| &slot.config.monitoring_filters);
    for (_, filter) in filters.flat_map(Filters::matching_every_visitor) {
        oddities.push(format!(
            "the filter `{}` matches every visitor, so none wakes the app",
            filter.regex
        ));
    }
    for range in route.reaper.iter().flat_map(|slot| &slot.config.must_be_up_at) {
        let start = range.start().to_string();
        if start == range.end().to_string() {
            oddities.push(format!(
                "the range from {start} to {start} lasts 24 hours here, but never opens in the Otoroshi plugin"
            ));
        }
    }
    oddities
}

fn doubt_about_app(route: &Route) -> Option<String> {
    route.reaper.as_ref().filter(|slot| slot.enabled)?;
    let Some(app) = route.app() else {
        return Some("it is left alone, because it has no `app_id` and no target on app-<uuid>.cleverapps.io".to_owned());
    };
    let led_to: Vec<_> = route.targets.iter().filter_map(Target::default_app).collect();
    let other = led_to.first().filter(|_| !led_to.contains(&app))?;
    Some(format!("it stops and starts {app}, but its target is {other}"))
}
