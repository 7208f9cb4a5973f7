use serde_json::json;

use super::*;

fn read<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn history(entries: &[(&str, &str)]) -> Vec<cloud::Deployment> {
    let entry = |(age, (action, state)): (usize, &(&str, &str))| {
        read(
            json!({ "id": 99 - age, "uuid": "deployment_1", "action": action, "state": state, "date": "17" }),
        )
    };
    deployments(entries.iter().enumerate().map(entry).collect())
}

#[test]
fn health_follows_state_deployment_and_instances() {
    use Condition::{Running, Starting, Stopped, Unclear};
    let cancelled = &[("CANCEL", "OK"), ("DEPLOY", "WIP")][..];
    for (state, entries, homogeneous, instance, expected) in [
        ("SHOULD_BE_DOWN", &[("DEPLOY", "WIP")][..], false, "UP", Stopped),
        ("WANTS_TO_BE_UP", &[("DEPLOY", "WIP")], false, "BOOTING", Starting),
        ("WANTS_TO_BE_UP", &[("DEPLOY", "FAIL")], false, "DELETED", Stopped),
        ("WANTS_TO_BE_UP", cancelled, false, "DELETED", Stopped),
        ("WANTS_TO_BE_UP", &[("DEPLOY", "OK")], false, "UP", Unclear),
        ("SHOULD_BE_UP", &[("DEPLOY", "WIP")], true, "UP", Starting),
        ("SHOULD_BE_UP", &[("DEPLOY", "WIP")], false, "UP", Running),
        ("SHOULD_BE_UP", &[("DEPLOY", "FAIL")], false, "UP", Running),
        ("SHOULD_BE_UP", &[], false, "UP", Running),
        ("SHOULD_BE_UP", &[("DEPLOY", "OK")], false, "READY", Unclear),
    ] {
        let app: Application =
            read(json!({ "id": "app_1", "state": state, "homogeneous": homogeneous }));
        let intent = app.listing(&"orga_1".parse().unwrap(), None).unwrap().condition;
        let health = app.health(intent, &history(entries), &[read(json!({ "state": instance }))]);
        assert_eq!(health, expected, "{state} {entries:?} {instance}");
    }
}

#[test]
fn apps_that_must_be_left_alone_are_barred() {
    let host = "app_host".parse().unwrap();
    for app in [
        json!({ "id": "app_1", "state": "MODERATED" }),
        json!({ "id": "app_1", "state": "DEFAULT_OF_PAYMENT" }),
        json!({ "id": "app_1", "state": "SOMETHING_NEW" }),
        json!({ "id": "app_1", "state": "SHOULD_BE_DOWN", "instance": { "lifetime": "TASK" } }),
        json!({ "id": "app_1", "state": "SHOULD_BE_DOWN", "env": [{ "name": "CC_TASK", "value": "true" }] }),
        json!({ "id": "app_host", "state": "SHOULD_BE_UP" }),
    ] {
        let listing = read::<Application>(app.clone())
            .listing(&"orga_1".parse().unwrap(), Some(&host))
            .unwrap();
        assert!(matches!(listing.condition, Condition::Barred(_)), "{app}");
    }
}

#[test]
fn only_the_newest_entry_can_be_under_way() {
    let entries = history(&[("UNDEPLOY", "QUEUED"), ("DEPLOY", "WIP")]);
    let read: Vec<_> =
        entries.iter().map(|entry| (entry.action, entry.progress, entry.at.0)).collect();
    assert_eq!(
        read,
        [(Action::Stop, Progress::UnderWay, 17), (Action::Start, Progress::Failed, 17)]
    );
}

#[test]
fn the_personal_space_counts_once_and_odd_entries_spoil_nothing() {
    let summary: Summary = read(json!({
        "user": { "id": "user_1", "applications": [{ "id": "app_1", "name": null }, { "name": "no id" }] },
        "organisations": [{ "id": "user_1" }, { "id": "orga_1", "applications": [{ "id": "app_2" }] }],
    }));
    let found: Vec<_> =
        summary.survey(None).apps.iter().map(|app| format!("{} {}", app.owner, app.id)).collect();
    assert_eq!(found, ["orga_1 app_2", "user_1 app_1"]);
    assert!(serde_json::from_str::<Summary>(r#"{"message":"maintenance"}"#).is_err());
}

#[test]
fn prices_are_hourly_in_the_currency_asked_for() {
    let list = r#"{"currency":"USD","runtime":[
        {"slug_id":"apps.XS","time_unit":"PT1H","price":0.03333333333333330000},
        {"slug_id":"free","time_unit":"PT1H","price":0E-20},
        {"slug_id":"monthly","time_unit":"P1M","price":5}]}"#;
    let prices = |currency| serde_json::from_str::<PriceSystem>(list).unwrap().hourly(currency);
    let price = |id: &str, hourly| Price { id: id.to_owned(), hourly };
    assert_eq!(prices("USD"), [price("apps.xs", 0.0333333333333333), price("free", 0.0)]);
    assert_eq!(prices("EUR"), []);
}
