//! The file's `[defaults]` and `[[routes]]`.

use std::collections::{HashMap, HashSet};

use anyhow::{bail, ensure};
use reaper_core::{Invalid, Route, Settings};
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
    let (mut ids, mut domains) = (HashSet::new(), HashMap::new());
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

/// For a route whose settings ask for the reaper in vain.
pub fn why_left_alone(route: &Route) -> Option<&'static str> {
    let in_vain = route.reaper.as_ref().is_some_and(|slot| slot.enabled) && route.app().is_none();
    in_vain.then_some(", because it has no `app_id` and no target on app-<uuid>.cleverapps.io")
}
