//! `reaper-gateway check`: what the gateway makes of a file.

use reaper_core::{Route, Settings};
use serde_json::json;

use crate::{
    config::{Config, Source, oddities},
    terminal,
};

pub fn run(source: &Source) -> anyhow::Result<()> {
    let (config, routes) = Config::load(source)?;
    for route in &routes.list {
        let treatment = match route.managed_app() {
            Some((app, settings)) => format!("manages {app} with {}", summary(settings)),
            None => "left alone".to_owned(),
        };
        print(route.id.as_str(), &treatment, route)?;
    }
    for (index, rule) in routes.rules.iter().enumerate() {
        let example = rule.route_for(&"app_id".parse()?, "my-app")?;
        let settings = example.managed_app().map(|(_, settings)| summary(settings));
        let treatment = format!(
            "would serve an app named my-app on {} with {}",
            example.domains.iter().map(ToString::to_string).collect::<String>(),
            settings.as_deref().unwrap_or("the reaper off"),
        );
        print(&format!("discover[{index}]"), &treatment, &example)?;
    }
    let rules = match routes.rules.len() {
        0 => String::new(),
        count => format!(", {count} discovery rules"),
    };
    let is_empty = routes.list.is_empty() && routes.rules.is_empty();
    let mode = if config.options.dry_run {
        ", in dry-run"
    } else if is_empty {
        ""
    } else {
        ", live: idle apps will be stopped"
    };
    terminal::print(format!("ok: {} routes{rules}{mode}", routes.list.len()))
}

fn print(subject: &str, treatment: &str, route: &Route) -> anyhow::Result<()> {
    terminal::print(format!("{subject}: {treatment}"))?;
    oddities(route).iter().try_for_each(|oddity| terminal::print(format!("  warning: {oddity}")))
}

/// The settings that differ from the built-in defaults, as they were understood.
fn summary(settings: &Settings) -> String {
    let mut given = json!(settings);
    let usual = json!(Settings::default());
    given["waiting_page"] =
        settings.waiting_page.as_ref().map(|page| format!("{} bytes", page.len())).into();
    if let Some(fields) = given.as_object_mut() {
        fields.retain(|key, value| key != "app_id" && usual[key] != *value);
    }
    if given == json!({}) { "the default settings".to_owned() } else { given.to_string() }
}
