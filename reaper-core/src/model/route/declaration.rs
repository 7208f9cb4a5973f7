//! The routes of one node, as they are sent and stored.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Route, tolerant::ReceivedRoute};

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
    routes: Vec<ReceivedRoute>,
}

impl Declaration {
    pub fn of(routes: Vec<Arc<Route>>) -> Self {
        Self { routes, unreadable: Vec::new() }
    }
}

impl From<Declaration> for Vec<Group> {
    fn from(declaration: Declaration) -> Self {
        let mut by_page = BTreeMap::<_, Vec<_>>::new();
        for mut route in declaration.routes {
            let page = route.waiting_page().cloned();
            if page.is_some() {
                Arc::make_mut(&mut route).set_waiting_page(None);
            }
            by_page.entry(page).or_default().push(ReceivedRoute::Readable(route));
        }
        for value in declaration.unreadable {
            by_page.entry(None).or_default().push(ReceivedRoute::Unreadable(value));
        }
        by_page.into_iter().map(|(waiting_page, routes)| Group { waiting_page, routes }).collect()
    }
}

impl From<Vec<Group>> for Declaration {
    fn from(groups: Vec<Group>) -> Self {
        let mut declaration = Self::default();
        for Group { waiting_page, routes } in groups {
            for received in routes {
                match received {
                    ReceivedRoute::Readable(mut route) => {
                        Arc::make_mut(&mut route).set_waiting_page(waiting_page.clone());
                        declaration.routes.push(route);
                    }
                    ReceivedRoute::Unreadable(value) => declaration.unreadable.push(value),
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
