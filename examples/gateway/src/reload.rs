//! Taking the file's routes again when it changes.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use reaper_core::Reaper;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::config::{Config, Routes, oddity};

/// Polling sees through every way of replacing a file: a rename, a new symlink, a bind mount.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

type Stamp = Option<(SystemTime, u64)>;

pub struct Reloader {
    path: PathBuf,
    loaded: Stamp,
    hangup: Signal,
}

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

impl Reloader {
    /// Call it before the first load, so that no change is missed.
    pub fn watch(path: &Path) -> std::io::Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            loaded: stamp(path),
            hangup: signal(SignalKind::hangup())?,
        })
    }

    pub async fn run(mut self, reaper: &Reaper, running: &Config) {
        loop {
            self.next_change().await;
            self.loaded = stamp(&self.path);
            match tokio::task::block_in_place(|| Config::load(&self.path)) {
                Ok((config, routes)) => {
                    if config != *running {
                        tracing::warn!(
                            "only routes and defaults are reloaded: the other changes, dry_run included, need a restart"
                        );
                    }
                    let count = routes.list.len();
                    declare(reaper, routes);
                    tracing::info!(routes = count, "reloaded");
                }
                Err(error) => tracing::error!("the routes stay as they were: {error:#}"),
            }
        }
    }

    /// An editor may empty a file before it writes it, so a change counts once it has settled.
    async fn next_change(&mut self) {
        let mut previous = self.loaded;
        while tokio::time::timeout(POLL_INTERVAL, self.hangup.recv()).await.is_err() {
            let current = stamp(&self.path);
            let is_blank = current.is_none_or(|(_, length)| length == 0);
            if std::mem::replace(&mut previous, current) == current
                && current != self.loaded
                && !is_blank
            {
                return;
            }
        }
    }
}

pub fn declare(reaper: &Reaper, routes: Routes) {
    for route in &routes.list {
        if let Some(oddity) = oddity(route) {
            tracing::warn!("route `{}`: {oddity}", route.id);
        }
    }
    reaper.set_defaults(routes.defaults);
    for refused in reaper.declare(routes.list) {
        tracing::error!("{refused}");
    }
}
