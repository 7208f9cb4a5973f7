//! The clocks that come with the crate.

#![allow(clippy::disallowed_methods, reason = "here the real time comes in")]

use std::{sync::LazyLock, time::Duration};

use async_trait::async_trait;

use super::clock::Clock;
use crate::model::Timestamp;

/// The machine's clock, with tokio's timers.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp(0) + std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    fn steady(&self) -> Timestamp {
        static ORIGIN: LazyLock<(Timestamp, std::time::Instant)> =
            LazyLock::new(|| (SystemClock.now(), std::time::Instant::now()));
        let (time, instant) = *ORIGIN;
        time + instant.elapsed()
    }

    async fn sleep(&self, span: Duration) {
        tokio::time::sleep(span).await;
    }
}

/// A clock that follows tokio's own, so that a paused runtime crosses weeks in moments.
#[derive(Clone, Copy, Debug)]
pub struct VirtualClock {
    origin: Timestamp,
    started: tokio::time::Instant,
}

impl VirtualClock {
    /// A clock that reads `origin` now.
    pub fn starting_at(origin: Timestamp) -> Self {
        Self { origin, started: tokio::time::Instant::now() }
    }
}

#[async_trait]
impl Clock for VirtualClock {
    fn now(&self) -> Timestamp {
        self.origin + self.started.elapsed()
    }

    async fn sleep(&self, span: Duration) {
        tokio::time::sleep(span).await;
    }
}
