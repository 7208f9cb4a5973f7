//! The gateway's file and environment. A file is taken or refused as a whole.

mod access;
mod routes;
mod source;
mod text;
mod values;

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use ipnet::IpNet;
use reaper_core::{Currency, Domain, Options, Tuning, read};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value};

use self::{
    access::{Admin, Worker},
    values::{Hidden, Listen, Network, alert_webhook, webhook},
};
pub use self::{
    routes::{Routes, oddities},
    source::Source,
    values::{StoreAddress, variable, web_url},
};
use crate::webhooks::AlertWebhook;

/// Under the 180 s after which Clever Cloud's balancer gives up on the gateway.
const HOSTED_MAX_HOLD: Duration = Duration::from_secs(170);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    listen: Option<Listen>,
    store: Option<Hidden>,
    health_path: Option<String>,
    access_log: Option<PathBuf>,
    timezone: Option<Value>,
    savings: Option<bool>,
    currency: Option<Currency>,
    dry_run: Option<bool>,
    trusted_proxies: Option<Vec<Network>>,
    alert_webhook: Option<Value>,
    event_webhook: Option<Hidden>,
    tuning: Option<Map<String, Value>>,
    admin: Option<Admin>,
    worker: Option<Worker>,
    defaults: Option<Value>,
    routes: Option<Value>,
    discover: Option<Value>,
}

/// What takes a restart to change.
#[derive(Clone, PartialEq)]
pub struct Config {
    pub listen: SocketAddr,
    /// `None` on Clever Cloud when nothing names a store.
    store: Option<StoreAddress>,
    pub health_path: String,
    /// `-` is standard output.
    pub access_log: Option<PathBuf>,
    pub options: Options,
    /// How long a client may refuse to read, or pause in sending a body.
    pub stall_timeout: Duration,
    pub trusted_proxies: Vec<IpNet>,
    pub alert_webhook: Option<AlertWebhook>,
    pub event_webhook: Option<Url>,
    pub admin: Option<Admin>,
    pub admin_listen: Option<SocketAddr>,
    pub admin_domain: Option<Domain>,
    pub worker: Option<Worker>,
}

impl Config {
    pub fn load(source: &Source) -> anyhow::Result<(Self, Routes)> {
        Self::read(source).with_context(|| source.to_string())
    }

    fn read(source: &Source) -> anyhow::Result<(Self, Routes)> {
        let tree = source.read()?;
        ensure!(tree.is_object(), "expected a table of settings");
        let mut file: File = serde_path_to_error::deserialize(tree)?;
        let routes = Routes::read(file.defaults.take(), file.routes.take(), file.discover.take())?;
        let config = Self::resolve(file, source.folder())?;
        ensure!(
            config.worker.is_none() || routes.rules.is_empty(),
            "discover: a worker gets its discovered routes from the leaders"
        );
        if let Some(domain) = &config.admin_domain
            && let Some(route) = routes
                .list
                .iter()
                .find(|route| route.domains.iter().any(|d| d.host() == domain.host()))
        {
            bail!("route `{}`: domains: {domain} is the admin's domain", route.id);
        }
        Ok((config, routes))
    }

    fn resolve(file: File, folder: &Path) -> anyhow::Result<Self> {
        let is_hosted = variable("CC_DEPLOYMENT_ID").is_some();
        let mut tuning = file.tuning.unwrap_or_default();
        let stall_timeout = tuning.remove("stall_timeout").filter(|value| !value.is_null());
        let stall_timeout = stall_timeout
            .as_ref()
            .map_or(Ok(STALL_TIMEOUT), read::period)
            .context("tuning.stall_timeout")?;
        let mut tuning =
            Tuning::from_json(&tuning.into()).map_err(|invalid| invalid.within("tuning"))?;
        tuning.max_hold = tuning.max_hold.or(is_hosted.then_some(HOSTED_MAX_HOLD));
        let usual = Options::default();
        let timezone = file.timezone.as_ref().filter(|zone| *zone != "");
        let options = Options {
            timezone: timezone.map_or(Ok(usual.timezone), read::timezone).context("timezone")?,
            savings: file.savings.unwrap_or(usual.savings),
            currency: file.currency.unwrap_or_default(),
            dry_run: file.dry_run.unwrap_or(usual.dry_run),
            tuning,
            ..usual
        };

        if let Some(worker) = &file.worker {
            worker.check()?;
            ensure!(file.store.is_none(), "store: a worker has no store");
            ensure!(!options.dry_run, "dry_run: only a leader can be in dry-run");
        }
        let fallback = || {
            if is_hosted {
                variable("POSTGRESQL_ADDON_URI")
            } else {
                Some("sqlite://reaper.db".to_owned())
            }
        };
        let store = file
            .store
            .map(|Hidden(text)| text)
            .or_else(|| variable("REAPER_STORE"))
            .or_else(fallback);
        let port =
            || variable("PORT").map_or(Ok(8080), |port| port.parse()).context("the variable PORT");
        let listen = file.listen.map_or_else(|| port().map(Listen::port), Ok)?;
        let health_path = file.health_path.unwrap_or_else(|| "/_reaper/health".to_owned());
        ensure!(
            health_path.starts_with('/'),
            "health_path: expected a path such as \"/_reaper/health\""
        );
        file.admin.iter().try_for_each(Admin::check)?;
        let admin_domain = file.admin.as_ref().map(Admin::domain).transpose()?.flatten();
        let usual_admin_port = admin_domain.is_none().then_some(Listen::port(8081));
        let admin_listen = file.admin.as_ref().and_then(|admin| admin.listen.or(usual_admin_port));
        Ok(Self {
            listen: listen.or_on(Ipv4Addr::UNSPECIFIED),
            store: store
                .map(|text| StoreAddress::parse(&text, folder))
                .transpose()
                .context("store")?,
            health_path,
            access_log: file
                .access_log
                .map(|path| if path == Path::new("-") { path } else { folder.join(path) }),
            options,
            stall_timeout,
            trusted_proxies: file
                .trusted_proxies
                .map_or_else(usual_proxies, Ok)?
                .iter()
                .map(|net| net.0)
                .collect(),
            alert_webhook: alert_webhook(file.alert_webhook).context("alert_webhook")?,
            event_webhook: webhook(file.event_webhook, "REAPER_EVENT_WEBHOOK")
                .context("event_webhook")?,
            admin_listen: admin_listen.map(|listen| listen.or_on(Ipv4Addr::LOCALHOST)),
            admin_domain,
            admin: file.admin,
            worker: file.worker,
        })
    }

    pub fn store(&self) -> anyhow::Result<&StoreAddress> {
        self.store.as_ref().context(
            "on Clever Cloud the disk does not outlive a deployment: link a PostgreSQL add-on \
             (POSTGRESQL_ADDON_URI), or set `store`",
        )
    }
}

fn usual_proxies() -> anyhow::Result<Vec<Network>> {
    let balancers = variable("CC_REVERSE_PROXY_IPS").unwrap_or_default();
    let all = ["127.0.0.0/8", "::1"]
        .into_iter()
        .chain(balancers.split(',').filter(|ip| !ip.trim().is_empty()));
    all.map(|ip| ip.to_owned().try_into())
        .collect::<anyhow::Result<_>>()
        .context("the variable CC_REVERSE_PROXY_IPS")
}
