//! The routes of one node, as they are sent and stored.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::Route;

/// Written grouped by waiting page: one in a host's defaults can be far larger than a route,
/// and would otherwise be repeated for each.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<Group>", into = "Vec<Group>")]
pub(crate) struct Declaration(pub Vec<Arc<Route>>);

#[derive(Serialize, Deserialize)]
struct Group {
    waiting_page: Option<Arc<str>>,
    routes: Vec<Arc<Route>>,
}

impl From<Declaration> for Vec<Group> {
    fn from(Declaration(routes): Declaration) -> Self {
        let mut by_page = BTreeMap::<_, Vec<_>>::new();
        for mut route in routes {
            let page = route.waiting_page().cloned();
            if page.is_some() {
                Arc::make_mut(&mut route).set_waiting_page(None);
            }
            by_page.entry(page).or_default().push(route);
        }
        by_page.into_iter().map(|(waiting_page, routes)| Group { waiting_page, routes }).collect()
    }
}

impl From<Vec<Group>> for Declaration {
    fn from(groups: Vec<Group>) -> Self {
        let unpack = |Group { waiting_page, routes }| {
            routes.into_iter().map(move |mut route| {
                Arc::make_mut(&mut route).set_waiting_page(waiting_page.clone());
                route
            })
        };
        Self(groups.into_iter().flat_map(unpack).collect())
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
        let written = serde_json::to_string(&Declaration(routes.to_vec())).unwrap();
        assert_eq!(written.matches("Ours").count(), 1);

        let Declaration(read) = serde_json::from_str(&written).unwrap();
        assert_eq!(read, routes);
        let checked = read[2].checked().unwrap();
        assert!(Arc::ptr_eq(read[1].waiting_page().unwrap(), checked.waiting_page().unwrap()));
    }
}
