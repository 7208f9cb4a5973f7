use std::sync::Arc;

use chrono_tz::UTC;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    model::EditScope,
    routing::ServedRoute,
    testing::{at, seeded},
};

fn merge(routes: impl IntoIterator<Item = (impl ToString, Value)>) -> Catalogue {
    let route = |(id, reaper): (_, Value)| {
        let id = ToString::to_string(&id);
        let route = json!({ "id": id, "targets": [format!("http://{id}.test")], "reaper": reaper });
        let route = Arc::new(serde_json::from_value(route).unwrap());
        ServedRoute { route, source: Origin::Declared, edited: EditScope::Nothing }
    };
    Catalogue::merge(routes.into_iter().map(route), UTC)
}

#[test]
fn routes_that_share_an_app_merge_and_keep_their_zones() {
    let range = json!([{ "start": "8:00", "end": "9:00" }]);
    let catalogue = merge([
        (
            "b",
            json!({ "app_id": "app_1", "grace_period": 90, "fail_timeout": 5, "ready_path": "/b", "must_be_up_at": range }),
        ),
        (
            "a",
            json!({ "app_id": "app_1", "grace_period": 10, "fail_timeout": 70, "must_be_up_at": range, "timezone": "Asia/Tokyo" }),
        ),
        ("off", json!({ "app_id": "app_1", "grace_period": 999, "enabled": false })),
    ]);
    let policy = &catalogue.policies["app_1"];
    assert_eq!(
        (policy.grace_period.as_secs(), policy.fail_timeout.as_secs(), policy.routes.len()),
        (90, 70, 2)
    );
    let probe = policy.probe().unwrap();
    assert_eq!(
        (probe.target.to_string().as_str(), probe.ready_path.as_deref()),
        ("http://a.test", Some("/b"))
    );
    let open = ["2027-01-04T08:30Z", "2027-01-04T08:30+09", "2027-01-04T12:00Z"]
        .map(|now| policy.schedule.open_until(at(now)).is_some());
    assert_eq!(open, [true, true, false]);
}

#[test]
fn two_versions_of_a_route_merge_like_two_routes() {
    let version = |grace| ("r", json!({ "app_id": "app_1", "grace_period": grace }));
    let catalogue = merge([version(10), version(20), version(10)]);
    assert_eq!(
        (catalogue.policies["app_1"].grace_period.as_secs(), catalogue.routes["r"].others.len()),
        (20, 1)
    );
}

#[test]
fn a_needed_app_without_a_route_takes_after_its_dependents() {
    let catalogue = merge([
        (
            "web",
            json!({ "app_id": "app_web", "grace_period": 50, "needs": ["app_api", "app_off"], "must_be_up_at": [{}] }),
        ),
        ("api", json!({ "app_id": "app_api", "grace_period": 20, "needs": ["app_db", "app_web"] })),
        ("off", json!({ "app_id": "app_off", "enabled": false })),
    ]);
    let graces: Vec<_> = catalogue
        .policies
        .iter()
        .map(|(app, policy)| (app.as_str(), policy.grace_period.as_secs()))
        .collect();
    assert_eq!(graces, [("app_api", 20), ("app_db", 50), ("app_web", 50)]);
    assert!(catalogue.policies["app_db"].schedule.open_until(at("2027-01-04T12:00Z")).is_some());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn merging_ignores_order_and_needs_are_transitive(
        routes in prop::collection::vec((0..5_u8, 1..99_u8, prop::collection::vec(0..7_u8, 0..3)), 0..8),
    ) {
        let route = |(index, (app, grace, needs)): (usize, &(u8, u8, Vec<u8>))| {
            let needs: Vec<_> = needs.iter().map(|app| format!("app_{app}")).collect();
            (index, json!({ "app_id": format!("app_{app}"), "grace_period": grace, "needs": needs }))
        };
        let policies = merge(routes.iter().enumerate().map(route)).policies;
        prop_assert_eq!(&policies, &merge(routes.iter().enumerate().rev().map(route)).policies);
        for (app, policy) in &policies {
            prop_assert!(policy.settings().all(|settings| settings.grace_period <= policy.grace_period));
            for needed in policy.needs.iter().map(|needed| &policies[needed]) {
                prop_assert!(needed.dependents.contains(app) && !needed.grace_period.is_zero());
                prop_assert!(needed.needs.iter().all(|further| further == app || policy.needs.contains(further)));
            }
        }
    }
}
