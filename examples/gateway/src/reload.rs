//! Taking the file's routes again when it changes.

use std::{os::unix::fs::MetadataExt, time::Duration};

use reaper_core::Reaper;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::config::{Config, Routes, Source, oddities};

/// Polling sees through every way of replacing a file: a rename, a new symlink, a bind mount.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Tools that build images give every file one date, so date and length alone may not change.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    device_and_inode: (u64, u64),
    changed_at: (i64, i64),
    length: u64,
}

pub struct Reloader {
    source: Source,
    loaded: Option<Stamp>,
    hangup: Signal,
}

fn stamp(source: &Source) -> Option<Stamp> {
    let metadata = source.file.as_ref()?.metadata().ok()?;
    Some(Stamp {
        device_and_inode: (metadata.dev(), metadata.ino()),
        changed_at: (metadata.ctime(), metadata.ctime_nsec()),
        length: metadata.len(),
    })
}

impl Reloader {
    /// Call it before the first load, so that no change is missed.
    pub fn watch(source: &Source) -> std::io::Result<Self> {
        Ok(Self {
            source: source.clone(),
            loaded: stamp(source),
            hangup: signal(SignalKind::hangup())?,
        })
    }

    pub async fn run(mut self, reaper: &Reaper, running: &Config) {
        loop {
            self.next_change().await;
            self.loaded = stamp(&self.source);
            match tokio::task::block_in_place(|| Config::load(&self.source)) {
                Ok((config, routes)) => {
                    if config != *running {
                        tracing::warn!(
                            "only routes, discovery rules and defaults are reloaded: the other changes, dry_run included, need a restart"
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
            let current = stamp(&self.source);
            let is_blank = current.is_none_or(|stamp| stamp.length == 0);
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
        for oddity in oddities(route) {
            tracing::warn!("route `{}`: {oddity}", route.id);
        }
    }
    reaper.set_defaults(routes.defaults);
    // Only a worker refuses, and its file has no rules.
    _ = reaper.discover(routes.rules);
    for refused in reaper.declare(routes.list) {
        tracing::error!("{refused}");
    }
}
