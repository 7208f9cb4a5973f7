use serde_json::{Value, json};

use super::*;
use crate::{
    model::{Discovered, Route, Settings},
    ports::cloud::Listing,
};

const UUID: &str = "0f4c2b0e-1a2b-4c3d-8e9f-0123456789ab";

fn rule(mut json: Value) -> Result<DiscoveryRule, String> {
    json.as_object_mut().unwrap().entry("domain").or_insert("{name}.pr.test".into());
    DiscoveryRule::from_json(&json, &Settings::default()).map_err(|invalid| invalid.to_string())
}

fn app(id: &str, name: &str) -> Listing {
    Listing {
        id: format!("app_{id}").parse().unwrap(),
        owner: "orga_1".parse().unwrap(),
        name: name.to_owned(),
        condition: Condition::Running,
        raw_state: String::new(),
    }
}

/// Every app has the domain `<its id>.cleverapps.io`.
fn sweep(rule: &DiscoveryRule, before: &Findings, apps: &[Listing], routes: Value) -> Findings {
    let routes: Vec<Route> = serde_json::from_value(routes).unwrap();
    let own_domain = |app: &Listing| {
        (app.id.clone(), vec![format!("{}.cleverapps.io", app.id).parse().unwrap()])
    };
    let survey = Survey { apps: apps.to_vec(), ..Survey::default() };
    Candidates::new(std::slice::from_ref(rule), before, &survey, |_| false)
        .settle(&Claims::of(&routes), &apps.iter().map(own_domain).collect())
}

fn routes(findings: &Findings) -> Vec<String> {
    let stored: Discovered = serde_json::from_value(json!(findings)).unwrap();
    assert_eq!(stored.findings, *findings);
    stored
        .routes
        .values()
        .map(|route| format!("{} {}", route.domains[0], route.app().unwrap()))
        .collect()
}

#[test]
fn a_rule_that_cannot_work_is_refused() {
    for (json, expected) in [
        (json!({}), "must choose its apps"),
        (json!({ "match": " " }), "must choose its apps"),
        (json!({ "tag": "a", "domain": "pr.test" }), "domain: expected a domain with {name}"),
        (
            json!({ "tag": "a", "domain": "https://{name}.test" }),
            "domain: expected an ASCII domain",
        ),
        (json!({ "tag": "a", "target": "{name}.cleverapps.io" }), "target: expected an address"),
        (json!({ "tag": "a", "reaper": { "app_id": "app_1" } }), "reaper.app_id"),
        (json!({ "tag": "a", "team": "shop" }), "team: unknown key"),
    ] {
        let refusal = rule(json).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_rule_chooses_by_all_that_it_names() {
    let rule = rule(json!({ "match": "shop-PR-*", "tag": "reaper", "owner": "orga_1" })).unwrap();
    let chooses =
        |name, owner: &str, tag: &str| rule.chooses(name, &owner.parse().unwrap(), &[tag.into()]);
    assert!(chooses("Shop-pr-1", "orga_1", "reaper"));
    assert!(!chooses("my-shop-PR-1", "orga_1", "reaper"));
    assert!(!chooses("shop-PR-1", "orga_2", "reaper"));
    assert!(!chooses("shop-PR-1", "orga_1", "other"));
}

#[test]
fn a_name_becomes_a_dns_label() {
    let label = |name: &str| RouteId::from_name(name).map(|id| id.to_string());
    assert_eq!(label("_Shop.é PR #12 ").unwrap(), "shop-pr-12");
    assert_eq!(label(&("a".repeat(62) + "-b")).unwrap(), "a".repeat(62));
    assert_eq!(label("…"), None);
}

#[test]
fn an_app_that_another_route_leads_to_or_needs_is_skipped() {
    let rule = rule(json!({ "match": "*", "target": "http://{name}.internal" })).unwrap();
    let hosting = Listing { condition: Condition::Barred(String::new()), ..app("6", "gateway") };
    let apps = [
        app("1", "a"),
        app("2", "b"),
        app(UUID, "c"),
        app("4", "d"),
        app("5", "e"),
        hosting,
        app("7", "free"),
    ];
    let others = json!([
        { "id": "off", "reaper": { "enabled": false, "app_id": "app_1", "needs": ["app_2"] } },
        { "id": "plain", "targets": [format!("https://app-{UUID}.cleverapps.io"), "https://app_4.cleverapps.io"] },
        { "id": "same-target", "targets": ["http://e.internal"] },
    ]);
    let found = sweep(&rule, &Findings::default(), &apps, others);
    assert_eq!((routes(&found), found.warnings), (vec!["free.pr.test app_7".to_owned()], vec![]));
}

#[test]
fn an_id_or_a_domain_that_is_taken_stays_with_its_route() {
    let rule = rule(json!({ "match": "*" })).unwrap();
    let first = sweep(&rule, &Findings::default(), &[app("9", "PR 1")], json!([]));
    let apps = [app("1", "pr-1"), app("2", "shop"), app("3", "api"), app("9", "pr_1")];
    let found =
        sweep(&rule, &first, &apps, json!([{ "id": "shop", "domains": ["api.pr.test/v1"] }]));
    assert_eq!(routes(&found), ["pr-1.pr.test app_9"]);
    assert_eq!(
        found.warnings,
        [
            "pr-1 (app_1) gets no route: another route has the id `pr-1`.",
            "shop (app_2) gets no route: another route has the id `shop`.",
            "api (app_3) gets no route: another route has its domain.",
        ]
    );
}

#[test]
fn a_rule_with_apps_of_several_owners_keeps_its_routes_and_adds_none() {
    let wide = rule(json!({ "match": "pr-*" })).unwrap();
    let first = sweep(&wide, &Findings::default(), &[app("1", "pr-1")], json!([]));
    let foreign = Listing { owner: "orga_2".parse().unwrap(), ..app("3", "pr-3") };
    let apps = [app("1", "pr-1"), app("2", "pr-2"), foreign];
    let found = sweep(&wide, &first, &apps, json!([]));
    assert_eq!(routes(&found), ["pr-1.pr.test app_1"]);
    assert!(found.warnings[0].contains("several owners"));
    let narrow = rule(json!({ "match": "pr-*", "owner": "orga_1" })).unwrap();
    assert_eq!(
        routes(&sweep(&narrow, &found, &apps, json!([]))),
        ["pr-1.pr.test app_1", "pr-2.pr.test app_2"]
    );
}
