//! `reaper-gateway doctor`: trying a file against the real platform.

mod apps;
mod cycle;
mod reply;
mod report;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use reaper_clevercloud::InventoryEntry;
use reaper_core::{DiscoveryPreview, Route, cloud::Survey};
use reaper_store_postgres::PostgresStore;

use self::{apps::AppChecks, report::Report};
use crate::{
    config::{Config, Routes, Source, StoreAddress},
    run,
    selection::paced_cloud,
    terminal,
};

const STORE_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[command(
    after_help = "It reads Clever Cloud with CLEVER_CLOUD_API_TOKEN. The report holds no secret."
)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Also send a test alert to the file's alert_webhook
    #[arg(long)]
    alert: bool,
    /// Also stop this app and start it again, and report how the platform behaved. NAME is an app's name or id, or a route's id
    #[arg(long, value_name = "NAME")]
    cycle: Option<String>,
    /// Do not ask before --cycle stops the app
    #[arg(long, requires = "cycle")]
    yes: bool,
}

pub async fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let (config, routes) = Config::load(&arguments.source)?;
    ensure!(config.worker.is_none(), "a worker has no token and no store: give a leader's file");
    let mut report = Report::default();
    terminal::print(concat!("reaper-gateway ", env!("CARGO_PKG_VERSION")))?;
    report.heading("Set-up");
    match describe_store(&config).await {
        Ok(state) => report.ok(format_args!("store: {state}")),
        Err(error) => report.fail(format_args!("store: {error:#}")),
    }
    check_alerts(&mut report, &config, arguments.alert).await;
    let listed = async {
        let cloud = paced_cloud()?;
        let apps = cloud.inventory().await?;
        anyhow::Ok((cloud, apps))
    };
    let (cloud, apps) = match listed.await {
        Ok(listed) => listed,
        Err(error) => {
            report.fail(format_args!("token: {error:#}"));
            return report.conclude();
        }
    };
    report.ok(format_args!("token: it works; apps in sight: {}", apps.len()));
    let routes = with_discovered(routes, &apps, &mut report);
    let cycled = arguments.cycle.as_deref().map(|name| find(name, &routes, &apps)).transpose()?;

    let mut checks = AppChecks::new(&cloud, &config.options, &apps, &routes);
    for route in routes.iter().filter(|route| cycled.is_none_or(|(only, _)| only.id == route.id)) {
        checks.check(route, &mut report).await;
    }
    if let Some((route, app)) = cycled {
        let subject = cycle::Subject::new(&cloud, route, &app.profile.app, &config.options.tuning)?;
        subject.cycle(arguments.yes, &mut report).await;
    } else {
        checks.check_needed_apps(&mut report).await;
    }
    report.conclude()
}

async fn describe_store(config: &Config) -> anyhow::Result<String> {
    let (kind, schema) = match config.store()? {
        StoreAddress::Memory => {
            return Ok("in memory, so a restart forgets which apps were stopped".to_owned());
        }
        StoreAddress::Sqlite(path) => ("SQLite", run::sqlite(path)?.schema().await?),
        StoreAddress::Postgres(url) => {
            let store = PostgresStore::new(&url.0)?;
            let schema = tokio::time::timeout(STORE_TIMEOUT, store.schema()).await;
            ("PostgreSQL", schema.context("PostgreSQL does not answer")??)
        }
    };
    Ok(match schema {
        Some(schema) => format!("{kind}, at schema {schema}"),
        None => format!("{kind}, not used yet; `run` sets it up"),
    })
}

async fn check_alerts(report: &mut Report, config: &Config, sends_test: bool) {
    match (&config.alert_webhook, sends_test) {
        (None, false) => {
            report.warn("alerts: there is no alert_webhook, so they only go to the log")
        }
        (None, true) => report.fail("alerts: there is no alert_webhook to send a test to"),
        (Some(_), false) => report.ok("alerts: a webhook is set; --alert sends it a test"),
        (Some(webhook), true) => match webhook.send_test().await {
            Ok(()) => report.ok("alerts: the webhook has accepted a test"),
            Err(error) => report.fail(format_args!("alerts: {error:#}")),
        },
    }
}

/// The file's routes, and one for each other app that a rule chooses.
fn with_discovered(
    Routes { mut list, rules, .. }: Routes,
    apps: &[InventoryEntry],
    report: &mut Report,
) -> Vec<Route> {
    if rules.is_empty() {
        return list;
    }
    let id = |entry: &InventoryEntry| entry.profile.app.id.clone();
    let survey = Survey {
        apps: apps.iter().map(|entry| entry.profile.app.clone()).collect(),
        tags: apps.iter().map(|entry| (id(entry), entry.tags.clone())).collect(),
        owners: None,
    };
    let domains = apps.iter().map(|entry| (id(entry), entry.profile.domains.clone())).collect();
    let discovered = DiscoveryPreview::new(&rules, &list, &survey, &domains);
    report.ok(format_args!("discover: apps that get a route: {}", discovered.routes.len()));
    discovered.warnings.iter().for_each(|warning| report.warn(warning));
    list.extend(discovered.routes);
    list
}

/// Only an app that the file lets the reaper stop can be cycled.
fn find<'a>(
    name: &str,
    routes: &'a [Route],
    apps: &'a [InventoryEntry],
) -> anyhow::Result<(&'a Route, &'a InventoryEntry)> {
    let mut named = routes.iter().filter_map(|route| {
        let (id, _) = route.managed_app()?;
        let entry = apps.iter().find(|entry| entry.profile.app.id == id)?;
        [route.id.as_str(), id.as_str(), &entry.profile.app.name]
            .contains(&name)
            .then_some((route, entry))
    });
    let Some((route, entry)) = named.next() else {
        bail!("--cycle: `{name}` is no app that the file manages and the token can see");
    };
    ensure!(
        named.all(|(_, other)| other.profile.app.id == entry.profile.app.id),
        "--cycle: several apps go by `{name}`: use one's id"
    );
    Ok((route, entry))
}
