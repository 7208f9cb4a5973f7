//! The file's `[defaults]` and `[[routes]]`.

use std::collections::{HashMap, HashSet};

use anyhow::{bail, ensure};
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
pub fn oddity(route: &Route) -> Option<String> {
    route.reaper.as_ref().filter(|slot| slot.enabled)?;
    let Some(app) = route.app() else {
        return Some("it is left alone, because it has no `app_id` and no target on app-<uuid>.cleverapps.io".to_owned());
    };
    let led_to: Vec<_> = route.targets.iter().filter_map(Target::default_app).collect();
    let other = led_to.first().filter(|_| !led_to.contains(&app))?;
    Some(format!("it stops and starts {app}, but its target is {other}"))
}
