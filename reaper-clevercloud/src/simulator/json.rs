//! The bodies of the simulated API.

use serde_json::{Value, json};

use super::{
    APP_SECRET, Fault, ORGANISATION, Platform, Quirks, USER,
    app::{Entry, Hosted},
};

/// Euros a month in `par`. The platform's month is 720 hours.
const FLAVORS: [(&str, f64); 9] = [
    ("pico", 4.5),
    ("nano", 6.0),
    ("XS", 16.0),
    ("S", 32.0),
    ("M", 76.0),
    ("L", 152.0),
    ("XL", 304.0),
    ("2XL", 480.0),
    ("3XL", 640.0),
];

pub fn owner_of(hosted: &Hosted) -> &'static str {
    if hosted.app.personal { USER } else { ORGANISATION }
}

pub fn owned_by<'a>(
    platform: &'a Platform,
    owner: &'a str,
) -> impl Iterator<Item = (&'a String, &'a Hosted)> {
    platform
        .apps
        .iter()
        .filter(move |(_, hosted)| owner_of(hosted) == owner && platform.shows(hosted))
}

pub fn summary(platform: &Platform) -> Value {
    let apps = |owner| -> Vec<_> {
        let entry = |(id, hosted): (&String, &Hosted)| json!({ "id": id, "name": hosted.app.name, "state": hosted.state(&platform.quirks), "archived": false, "customerTags": hosted.app.tags });
        owned_by(platform, owner).map(entry).collect()
    };
    let addons = |owner| -> Vec<_> {
        let entry = |(id, hosted): (&String, &Hosted)| {
            Some(json!({ "realId": format!("{}_{id}", hosted.app.managed_addon?) }))
        };
        owned_by(platform, owner).filter_map(entry).collect()
    };
    let mut organisations = vec![json!({ "id": USER, "name": "Personal space", "role": "ADMIN" })];
    if platform.fault != Some(Fault::OrganisationLeft) {
        organisations.push(json!({ "id": ORGANISATION, "name": "Simulated", "role": "DEVELOPER", "applications": apps(ORGANISATION), "addons": addons(ORGANISATION) }));
    }
    json!({
        "user": { "id": USER, "applications": apps(USER), "addons": addons(USER) },
        "organisations": organisations,
    })
}

pub fn application(id: &str, hosted: &Hosted, quirks: &Quirks) -> Value {
    let app = &hosted.app;
    // As on the platform, this `price` is not what an hour costs.
    let flavor = |name| json!({ "name": name, "price": 0.3436, "price_id": format!("apps.{name}"), "disk": null });
    let default_domain = format!("{}.cleverapps.io", id.replacen('_', "-", 1));
    let vhost = |domain: &String| {
        let slash = if quirks.old_spellings || domain.contains('/') { "" } else { "/" };
        json!({ "fqdn": format!("{domain}{slash}") })
    };
    json!({
        "id": id,
        "ownerId": owner_of(hosted),
        "name": app.name,
        "zone": "par",
        "state": hosted.state(quirks),
        "commitId": app.deployed.then(|| commit_id(hosted.commit)),
        "homogeneous": app.homogeneous,
        "deployment": { "shutdownable": false, "type": "GIT" },
        "instance": {
            "lifetime": if app.task { "TASK" } else { "REGULAR" },
            "minInstances": app.min.0,
            "minFlavor": flavor(app.min.1),
            "maxInstances": app.max.0,
            "maxFlavor": flavor(app.max.1),
        },
        "vhosts": std::iter::once(&default_domain).chain(&app.domains).map(vhost).collect::<Vec<_>>(),
        "env": variables(&app.variables),
        "stickySessions": app.sticky_sessions,
        "webhookSecret": APP_SECRET,
    })
}

pub fn variables(names: &[&str]) -> Value {
    names.iter().map(|name| json!({ "name": name, "value": APP_SECRET })).collect()
}

pub fn deployment_id(number: usize) -> String {
    format!("deployment_00000000-0000-4000-8000-{number:012}")
}

pub fn commit_id(number: usize) -> String {
    format!("{number:040}")
}

pub fn deployment(number: usize, entry: &Entry, quirks: &Quirks) -> Value {
    if quirks.cancel_replaces_entry && entry.state() == "CANCELLED" {
        let uuid = deployment_id(number + 1_000_000);
        return json!({ "id": number, "uuid": uuid, "date": entry.date_ms, "state": "OK", "action": "CANCEL" });
    }
    json!({
        "id": number,
        "uuid": deployment_id(number),
        "date": if quirks.old_spellings { json!(entry.date_ms.to_string()) } else { json!(entry.date_ms) },
        "state": entry.state(),
        "action": if entry.is_start { "DEPLOY" } else { "UNDEPLOY" },
        "commit": entry.is_start.then(|| commit_id(entry.commit)),
        "cause": null,
        "instances": null,
        "author": { "id": null, "name": null },
    })
}

pub fn price_system(zone: &str, currency: &str) -> Option<Value> {
    let factor = match (zone, currency) {
        ("par", "EUR") => 1.0,
        ("par", "USD") => 1.5,
        _ => return None,
    };
    let runtime = FLAVORS.map(|(name, monthly)| {
        let flavor = name.to_lowercase();
        let price = monthly * factor / 720.0;
        json!({ "source": "apps", "slug_id": format!("apps.{flavor}"), "flavor": flavor, "time_unit": "PT1H", "price": price })
    });
    Some(json!({ "zone_id": zone, "currency": currency, "runtime": runtime, "countable": [] }))
}
