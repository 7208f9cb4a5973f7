use std::time::Duration;

use http::{HeaderMap, Method, Uri};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{filter::Filters, settings::Settings, *};
use crate::{
    model::{
        Invalid, RequestHead,
        format::{UnknownKeys, duration},
    },
    testing::seeded,
};

const UUID: &str = "0f4c2b0e-1a2b-4c3d-8e9f-0123456789ab";

fn with(reaper: Value) -> Result<Route, Invalid> {
    Route::from_json(&json!({ "id": "shop", "reaper": reaper }), &Settings::default())
}

fn settings(reaper: Value) -> Settings {
    with(reaper).unwrap().reaper.unwrap().config
}

#[test]
fn the_otoroshi_plugins_slot_is_taken_as_it_is() {
    let mut config = json!({
        "app_id": format!("app_{UUID}"),
        "owner_id": "orga_7d2a6c0e-5b1f-4e2d-9a8b-0123456789ab",
        "grace_period": 1800,
        "must_be_up_at": [
            { "days": ["monday", "tuesday", "wednesday", "thursday", "friday"], "start": "08:30", "end": "19:00" }
        ],
        "timezone": "Europe/Paris",
        "allow_waiting_page": true,
        "api_behavior": "hold",
        "fail_timeout": 900,
        "ready_delay": 3,
        "monitoring_filters": [
            { "source": "path", "regex": "^/health$" },
            { "source": "user_agent", "regex": "UptimeRobot|Pingdom" }
        ],
        "waiting_page": null
    });
    let plugin = "cp:otoroshi_plugins.com.cloud.apim.otoroshi.extensions.clevercloudreaper.CleverCloudReaper";
    let read = settings(
        json!({ "plugin": plugin, "enabled": true, "debug": false, "include": [], "config": config }),
    );
    assert_eq!(read, settings(config.clone()));
    config["ready_path"] = Value::Null;
    config["needs"] = json!([]);
    config["bypass_traffic"] = json!("stay_up");
    config["after_failed_deploy"] = json!("stay_up");
    config["dry_run"] = json!(false);
    config["traffic"] = json!("real");
    config["brief_period"] = json!(300);
    config["forget_tabs_after"] = Value::Null;
    config["deliver_late"] = json!(Filters::code_host_webhooks());
    assert_eq!(json!(read), config);
}

#[test]
fn absent_null_and_blank_all_mean_the_default() {
    let nulls: Value = json!(Settings::default())
        .as_object()
        .unwrap()
        .keys()
        .map(|key| (key, Value::Null))
        .collect();
    let blanks = json!({ "app_id": "", "owner_id": " ", "timezone": "", "waiting_page": "", "ready_path": "" });
    for written in [json!({}), nulls, blanks, json!({ "plugin": "x" })] {
        assert_eq!(settings(written), Settings::default());
    }
    let usual = Settings::default();
    assert_eq!(
        [usual.grace_period, usual.fail_timeout, usual.ready_delay].map(|span| span.as_secs()),
        [3600, 900, 3]
    );
}

#[test]
fn durations_are_read_as_people_type_them() {
    for written in [
        json!(300),
        json!(300.0),
        json!("300"),
        json!(" 5m "),
        json!("5M"),
        json!("5 minutes"),
        json!("4min 60s"),
    ] {
        assert_eq!(duration(&written), Ok(Duration::from_secs(300)), "{written}");
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_its_place_and_cause() {
    let filter = |filter: Value| json!({ "monitoring_filters": [{ "source": "path", "regex": "a" }, filter] });
    let many = vec![json!({ "source": "path", "regex": "a" }); 101];
    for (written, field, cause) in [
        (json!({ "grace": 5 }), "grace", "unknown key, expected one of"),
        (json!({ "grace_period": -5 }), "grace_period", "whole seconds"),
        (json!({ "grace_period": 1.5 }), "grace_period", "whole seconds"),
        (json!({ "grace_period": 1e30 }), "grace_period", "to a year"),
        (json!({ "fail_timeout": 0 }), "fail_timeout", "at least 1 second"),
        (json!({ "timezone": "Paris" }), "timezone", "Europe/Paris"),
        (json!({ "api_behavior": "wait" }), "api_behavior", "hold, unavailable"),
        (json!({ "allow_waiting_page": "false" }), "allow_waiting_page", "without quotes"),
        (json!({ "app_id": format!("app-{UUID}") }), "app_id", "app_<uuid>"),
        (json!({ "needs": ["app_1/../x"] }), "needs[0]", "app_<uuid>"),
        (json!({ "ready_path": "ready" }), "ready_path", "/ready"),
        (json!({ "waiting_page": "x".repeat(262_145) }), "waiting_page", "256 KiB"),
        (
            json!({ "must_be_up_at": [{ "start": "24:00" }] }),
            "must_be_up_at[0].start",
            "only as an end",
        ),
        (json!({ "must_be_up_at": [{ "end": "7pm" }] }), "must_be_up_at[0].end", "24-hour"),
        (
            json!({ "must_be_up_at": [{ "days": ["mon", "lundi"] }] }),
            "must_be_up_at[0].days[1]",
            "mon-fri",
        ),
        (
            filter(json!({ "source": "path", "regex": "(?!a)" })),
            "monitoring_filters[1].regex",
            "look-around",
        ),
        (
            filter(json!({ "source": "path", "regex": "" })),
            "monitoring_filters[1].regex",
            "1 to 1000",
        ),
        (
            filter(json!({ "source": "path", "regex": r"(\w{99}){99}" })),
            "monitoring_filters[1].regex",
            "size limit",
        ),
        (
            filter(json!({ "source": "header", "regex": "a" })),
            "monitoring_filters[1].name",
            "need a name",
        ),
        (
            filter(json!({ "source": "header", "name": "a b", "regex": "a" })),
            "monitoring_filters[1].name",
            "header's name",
        ),
        (json!({ "monitoring_filters": many }), "monitoring_filters", "at most 100"),
        (json!({ "config": {}, "exclude": ["/health"] }), "exclude", "monitoring_filters"),
        (json!({ "config": {}, "grace_period": 5 }), "grace_period", "inside `config`"),
    ] {
        let message = with(written).unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("route `shop`: reaper.{field}: "))
                && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn the_app_is_the_named_one_or_else_that_of_a_default_domain() {
    let app = |target: &str, reaper: Value| {
        let route: Route = serde_json::from_value(
            json!({ "id": "r", "targets": ["http://other.test", target], "reaper": reaper }),
        )
        .unwrap();
        route.managed_app().map(|(app, _)| app.to_string())
    };
    let default_domain = format!("https://App-{UUID}.cleverapps.io:443/");
    assert_eq!(app(&default_domain, json!({})), Some(format!("app_{UUID}")));
    assert_eq!(app(&default_domain, json!({ "app_id": "app_1" })).as_deref(), Some("app_1"));
    assert_eq!(app(&default_domain, json!({ "enabled": false })), None);
    assert_eq!(app(&default_domain, Value::Null), None);
    assert_eq!(app("https://app-shop.cleverapps.io", json!({})), None);
}

#[test]
fn each_source_searches_its_own_part_of_the_request() {
    let uri: Uri = "/a/health?probe=no&probe=up%20time+x".parse().unwrap();
    let lines = [("user-agent", "Mozilla Pingdom/2"), ("x-probe", "no"), ("x-probe", "yes")];
    let headers: HeaderMap = lines
        .into_iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    for (source, name, regex, expected) in [
        ("path", "", "health$", true),
        ("path", "", "probe", false),
        ("URI", "", r"health\?probe", true),
        ("user_agent", "", "(?i)PINGDOM", true),
        ("header", "X-Probe", "^yes$", true),
        ("header", "x-other", ".*", false),
        ("query", "probe", "^up time x$", true),
        ("query", "other", ".*", false),
    ] {
        let filters = Filters::read(
            &json!([{ "source": source, "name": name, "regex": regex }]),
            UnknownKeys::Refuse,
        )
        .unwrap();
        assert_eq!(
            filters.matches(RequestHead::new(&Method::GET, &uri, &headers)),
            expected,
            "{source} {regex}"
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_in_any_field_is_refused_or_survives_being_stored(field in 0..9_usize, text in r"[-:/*.a-z0-9é \[(]{0,12}|\PC{0,8}") {
        let written = [
            json!({ "id": text }),
            json!({ "id": "r", "name": text, "teams": [text] }),
            json!({ "id": "r", "domains": [text] }),
            json!({ "id": "r", "targets": [format!("http://{text}")] }),
            json!({ "id": "r", "reaper": { "grace_period": text } }),
            json!({ "id": "r", "reaper": { "must_be_up_at": [{ "days": text }] } }),
            json!({ "id": "r", "reaper": { "must_be_up_at": [{ "end": text }] } }),
            json!({ "id": "r", "reaper": { "ready_path": text, "waiting_page": text } }),
            json!({ "id": "r", "reaper": { "monitoring_filters": [{ "source": "query", "name": text, "regex": text }] } }),
        ];
        if let Ok(route) = Route::from_json(&written[field], &Settings::default()) {
            prop_assert_eq!(route.checked(), Ok(route));
        }
    }
}

#[test]
fn filters_are_limited_as_a_whole() {
    let read = |regex: &str| {
        let filter =
            |index| json!({ "source": "header", "name": format!("x-{index}"), "regex": regex });
        let filters: Vec<_> = (0..100).map(filter).collect();
        Settings::from_json(&json!({ "monitoring_filters": filters }), &Settings::default())
    };
    let refused = read(r"\w{40}").unwrap_err();
    assert_eq!(refused.field, "monitoring_filters");
    assert!(refused.problem.contains("exceed 8 MiB"), "{refused}");
    assert_eq!(read("[a-z0-9_]{40}").unwrap().monitoring_filters.as_slice().len(), 100);
}
