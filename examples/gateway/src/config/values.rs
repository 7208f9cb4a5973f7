//! The kinds of value that only the gateway's file has.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use ipnet::IpNet;
use reqwest::Url;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::Value;

use crate::webhooks::{AlertFormat, AlertWebhook};

/// A variable of the environment, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Where to listen: `"0.0.0.0:8080"`, `"localhost:8080"`, or just a port.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Listen {
    ip: Option<IpAddr>,
    port: u16,
}

impl Listen {
    pub fn port(port: u16) -> Self {
        Self { ip: None, port }
    }

    pub fn or_on(self, ip: Ipv4Addr) -> SocketAddr {
        SocketAddr::new(self.ip.unwrap_or(ip.into()), self.port)
    }
}

impl TryFrom<Value> for Listen {
    type Error = anyhow::Error;

    fn try_from(value: Value) -> anyhow::Result<Self> {
        let text = value.as_str().map_or_else(
            || value.to_string(),
            |text| text.trim().replace("localhost", "127.0.0.1"),
        );
        let whole = text
            .parse()
            .map(|address: SocketAddr| Self { ip: Some(address.ip()), port: address.port() });
        let listen = whole.or_else(|_| text.trim_start_matches(':').parse().map(Self::port));
        listen.map_err(|_| anyhow!("expected an address such as \"0.0.0.0:8080\", found {value}"))
    }
}

/// An address, or a network such as `10.0.0.0/8`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Network(pub IpNet);

impl TryFrom<String> for Network {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        let network =
            text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| {
            anyhow!("expected an address or a network such as \"10.0.0.0/8\", found {text:?}")
        })
    }
}

/// Text that no error message and no `Debug` may show.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Hidden(pub String);

impl TryFrom<Value> for Hidden {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map(str::trim).filter(|text| !text.is_empty());
        text.map(|text| Self(text.to_owned())).ok_or("expected text in quotes that is not empty")
    }
}

/// A secret, which `check` can do without.
#[derive(Clone, PartialEq)]
pub enum Secret {
    Given(Hidden),
    InVariable(String),
}

impl Secret {
    pub fn new(secret: Option<Hidden>, secret_env: Option<String>) -> anyhow::Result<Self> {
        match (secret, secret_env) {
            (Some(Hidden(dots)), None) if dots.chars().all(|c| "….".contains(c)) => {
                bail!("secret: is only a placeholder; `reaper-gateway init` makes a real one")
            }
            (Some(secret), None) => Ok(Self::Given(secret)),
            (None, Some(name)) => Ok(Self::InVariable(name)),
            _ => bail!("needs either `secret` or `secret_env`"),
        }
    }

    pub fn reveal(&self) -> anyhow::Result<SecretString> {
        match self {
            Self::Given(Hidden(secret)) => Ok(secret.as_str().into()),
            // Not quoted: it may be the secret itself, put under the wrong key.
            Self::InVariable(name) => Ok(variable(name)
                .context("the variable that `secret_env` names is not set")?
                .into()),
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum StoreAddress {
    Memory,
    Sqlite(PathBuf),
    Postgres(Hidden),
}

impl StoreAddress {
    pub fn parse(text: &str, folder: &Path) -> anyhow::Result<Self> {
        match text.split_once("://") {
            None if text.eq_ignore_ascii_case("memory") => Ok(Self::Memory),
            Some(("sqlite", path))
                if !path.is_empty() && !path.contains('?') && path != ":memory:" =>
            {
                Ok(Self::Sqlite(folder.join(path)))
            }
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(Hidden(text.to_owned()))),
            _ => bail!("expected \"sqlite://PATH\", \"postgres://…\" or \"memory\""),
        }
    }
}

pub fn webhook(given: Option<Hidden>, variable_name: &str) -> anyhow::Result<Option<Url>> {
    let text = given.map(|Hidden(text)| text).or_else(|| variable(variable_name));
    text.as_deref().map(web_url).transpose()
}

pub fn web_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("expected an http or https URL")
}

/// An address, or `{ url, format }`.
pub fn alert_webhook(given: Option<Value>) -> anyhow::Result<Option<AlertWebhook>> {
    #[derive(Default, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Table {
        url: Option<Hidden>,
        format: Option<AlertFormat>,
    }
    let Table { url, format } = match given {
        Some(table @ Value::Object(_)) => serde_path_to_error::deserialize(table)?,
        Some(url) => Table { url: Some(url.try_into().map_err(anyhow::Error::msg)?), format: None },
        None => Table::default(),
    };
    let url = webhook(url, "REAPER_ALERT_WEBHOOK")?;
    ensure!(
        url.is_some() || format.is_none(),
        "needs a `url`, or the variable REAPER_ALERT_WEBHOOK"
    );
    Ok(url.map(|url| AlertWebhook { format: format.unwrap_or_else(|| AlertFormat::of(&url)), url }))
}
