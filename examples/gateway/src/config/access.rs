//! The `[admin]` and `[worker]` tables.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use reaper_admin::{HttpLink, Key, Keys};
use reaper_core::{Domain, admin::Right};
use serde::Deserialize;

use super::values::{Hidden, Listen, Secret};

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Admin {
    pub listen: Option<Listen>,
    domain: Option<String>,
    #[serde(default)]
    keys: Vec<KeyEntry>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyEntry {
    id: String,
    secret: Option<Hidden>,
    secret_env: Option<String>,
    #[serde(default)]
    super_admin: bool,
    #[serde(default)]
    worker: bool,
    #[serde(default)]
    rights: Vec<Right>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Worker {
    leaders: Vec<String>,
    id: String,
    secret: Option<Hidden>,
    secret_env: Option<String>,
}

impl Admin {
    pub fn check(&self) -> anyhow::Result<()> {
        self.domain()?;
        ensure!(
            !self.keys.is_empty(),
            "admin.keys: at least one key is needed, since there is no open mode"
        );
        let mut ids = BTreeSet::new();
        for key in &self.keys {
            let unique = ids.insert(&key.id);
            key.check(unique).with_context(|| key.place())?;
        }
        Ok(())
    }

    /// The host under which the main port serves the admin pages.
    pub fn domain(&self) -> anyhow::Result<Option<Domain>> {
        let domain =
            self.domain.as_deref().map(str::parse::<Domain>).transpose().context("admin.domain")?;
        let is_one_host = |domain: &Domain| !domain.is_wildcard() && domain.path().is_empty();
        ensure!(
            domain.as_ref().is_none_or(is_one_host),
            "admin.domain: expected one host, with no `*` and no path"
        );
        Ok(domain)
    }

    pub fn keys(&self) -> anyhow::Result<Keys> {
        let keys = self.keys.iter().map(|key| key.reveal().with_context(|| key.place()));
        Ok(Keys::new(keys.collect::<anyhow::Result<Vec<_>>>()?))
    }
}

impl KeyEntry {
    fn place(&self) -> String {
        format!("admin.keys: key `{}`", self.id)
    }

    fn secret(&self) -> anyhow::Result<Secret> {
        Secret::new(self.secret.clone(), self.secret_env.clone())
    }

    fn check(&self, unique: bool) -> anyhow::Result<()> {
        ensure!(unique, "another key has this id");
        ensure!(
            !self.id.is_empty() && !self.id.contains(':'),
            "an id cannot be empty or have a colon"
        );
        match (self.super_admin, self.worker, self.rights.is_empty()) {
            (true, false, true) | (false, true, true) | (false, false, false) => {
                self.secret().map(drop)
            }
            _ => bail!("needs exactly one of `super_admin = true`, `worker = true` and `rights`"),
        }
    }

    fn reveal(&self) -> anyhow::Result<Key> {
        let secret = self.secret()?.reveal()?;
        Ok(match (self.super_admin, self.worker) {
            (true, _) => Key::super_admin(&self.id, secret),
            (_, true) => Key::worker(&self.id, secret),
            _ => Key::member(&self.id, secret, self.rights.clone()),
        })
    }
}

impl Worker {
    pub fn check(&self) -> anyhow::Result<()> {
        HttpLink::new(&self.leaders, &self.id, "").context("worker.leaders")?;
        self.secret().map(drop)
    }

    pub fn link(&self) -> anyhow::Result<HttpLink> {
        Ok(HttpLink::new(&self.leaders, &self.id, self.secret()?.reveal().context("worker")?)?)
    }

    fn secret(&self) -> anyhow::Result<Secret> {
        Secret::new(self.secret.clone(), self.secret_env.clone()).context("worker")
    }
}
