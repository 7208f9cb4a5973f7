//! The file's `[defaults]` and `[[routes]]`.

use std::collections::{HashMap, HashSet};

use anyhow::{bail, ensure};
use http::uri::Scheme;
use reaper_core::{Invalid, Route, Settings, Target};
use serde_json::Value;

/// What a reload changes.
pub struct Routes {
    pub defaults: Settings,
    pub list: Vec<Route>,
}

impl Routes {
    pub(super) fn read(defaults: Option<Value>, routes: Option<Value>) -> anyhow::Result<Self> {
        let defaults = defaults.map_or(Ok(Settings::default()), |given| {
            Settings::from_json(&given, &Settings::default())
        });
        let defaults = defaults.map_err(|invalid| invalid.within("defaults"))?;
        ensure!(
            defaults.app_id.is_none(),
            "defaults.app_id: belongs in a route, or every route would manage this one app"
        );
        let entries = match routes {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(entries)) => entries,
            Some(_) => bail!("routes: expected a list; in TOML, each route begins with [[routes]]"),
        };
        let read = |(index, entry): (usize, Value)| {
            let place = |invalid: Invalid| {
                if invalid.route.is_some() {
                    invalid
                } else {
                    invalid.within(&format!("routes[{index}]"))
                }
            };
            Route::from_json(&entry, &defaults).map_err(place)
        };
        let list = entries.into_iter().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
        check_together(&list)?;
        Ok(Self { defaults, list })
    }
}

fn check_together(routes: &[Route]) -> anyhow::Result<()> {
    let mut ids = HashSet::new();
    let mut domains = HashMap::new();
    for Route { id, domains: own, targets, .. } in routes {
        ensure!(ids.insert(id), "route `{id}`: id: another route has this id");
        ensure!(!own.is_empty(), "route `{id}`: domains: at least one is needed");
        ensure!(!targets.is_empty(), "route `{id}`: targets: at least one is needed");
        for domain in own {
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
