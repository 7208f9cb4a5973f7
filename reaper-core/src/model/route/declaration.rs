//! The routes of one node, as they are sent and stored.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Route, slot::GivenSettings, tolerant::ExchangedRoute};

/// Written grouped by waiting page: one in a host's defaults can be far larger than a route,
/// and would otherwise be repeated for each.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Group>", into = "Vec<Group>")]
pub(crate) struct Declaration {
    pub routes: Vec<Arc<Route>>,
    /// The routes that only a newer node can read.
    pub unreadable: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
struct Group {
    waiting_page: Option<Arc<str>>,
    /// The settings that these routes give themselves.
    given: Option<Vec<String>>,
    routes: Vec<ExchangedRoute>,
}

impl Declaration {
    pub fn of(routes: Vec<Arc<Route>>) -> Self {
        Self { routes, unreadable: Vec::new() }
    }
}

impl From<Declaration> for Vec<Group> {
    fn from(declaration: Declaration) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for mut route in declaration.routes {
            let page = route.waiting_page().cloned();
            if page.is_some() {
                Arc::make_mut(&mut route).set_waiting_page(None);
            }
            groups
                .entry((page, route.given().0))
                .or_default()
                .push(ExchangedRoute::Readable(route));
        }
        for value in declaration.unreadable {
            groups.entry((None, None)).or_default().push(ExchangedRoute::Unreadable(value));
        }
        let group = |((waiting_page, given), routes)| {
            let given = GivenSettings(given).names();
            Group {
                waiting_page,
                given: given.map(|names| names.into_iter().map(String::from).collect()),
                routes,
            }
        };
        groups.into_iter().map(group).collect()
    }
}

impl From<Vec<Group>> for Declaration {
    fn from(groups: Vec<Group>) -> Self {
        let mut declaration = Self::default();
        for Group { waiting_page, given, routes } in groups {
            let given = given
                .map(|names| GivenSettings::named(|name| names.iter().any(|given| given == name)));
            for received in routes {
                match received {
                    ExchangedRoute::Readable(mut route) => {
                        Arc::make_mut(&mut route).set_waiting_page(waiting_page.clone());
                        Arc::make_mut(&mut route).set_given(given.unwrap_or_default());
                        declaration.routes.push(route);
                    }
                    ExchangedRoute::Unreadable(value) => declaration.unreadable.push(value),
                }
            }
        }
        declaration
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_page_that_routes_share_is_written_once_and_read_back_shared() {
        let routes =
            [("a", None), ("b", Some("<p>Ours")), ("c", Some("<p>Ours"))].map(|(id, page)| {
                serde_json::from_value(json!({ "id": id, "reaper": { "waiting_page": page } }))
                    .unwrap()
            });
        let written = serde_json::to_string(&Declaration::of(routes.to_vec())).unwrap();
        assert_eq!(written.matches("Ours").count(), 1);

        let Declaration { routes: read, .. } = serde_json::from_str(&written).unwrap();
        assert_eq!(read, routes);
        let checked = read[2].checked().unwrap();
        assert!(Arc::ptr_eq(read[1].waiting_page().unwrap(), checked.waiting_page().unwrap()));
    }

    #[test]
    fn a_newer_nodes_routes_are_read_as_far_as_they_can_be_and_passed_on_whole() {
        let newer_key = json!({ "id": "a", "x": 1, "reaper": { "config": { "y": 2 } } });
        let newer_value = json!({ "id": "b", "reaper": { "api_behavior": "teleport" } });
        let sent = json!([{ "waiting_page": null, "z": 3, "routes": [newer_key, newer_value] }]);
        let read: Declaration = serde_json::from_value(sent).unwrap();
        assert_eq!(read.routes[0].reaper, Some(crate::model::Settings::default().into()));
        assert_eq!(json!(read)[0]["routes"][1], newer_value);
    }
}
