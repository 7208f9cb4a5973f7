//! The budget that all of a leader's cloud calls share.

use std::time::Duration;

use crate::{
    model::{Timestamp, backoff},
    rules::Urgency,
};

/// A token bucket that holds one second of calls. What someone waits for may run into debt;
/// the rest leave a reserve, so that a visitor's start never queues behind them.
#[derive(Debug)]
pub(super) struct Budget {
    per_second: f64,
    tokens: f64,
    filled_at: Timestamp,
    rate_limits: u32,
    paused_until: Timestamp,
}

impl Budget {
    pub fn new(per_second: u32) -> Self {
        let per_second = f64::from(per_second.max(1));
        Self {
            per_second,
            tokens: per_second,
            filled_at: Timestamp(0),
            rate_limits: 0,
            paused_until: Timestamp(0),
        }
    }

    /// Takes `calls` for an app, or says how long to wait.
    pub fn take(&mut self, calls: u32, urgency: Urgency, now: Timestamp) -> Result<(), Duration> {
        match urgency {
            Urgency::AwaitedStart | Urgency::Awaited => self.take_above(0.0, calls, now),
            // One for the command that may follow, and one to spare.
            _ => self
                .unpaused(now)
                .and_then(|()| self.take_above(f64::from(calls) + 2.0, calls, now)),
        }
    }

    /// Takes one call for all apps at once, such as a sweep. It yields only to those who wait.
    pub fn take_shared(&mut self, now: Timestamp) -> Result<(), Duration> {
        self.unpaused(now)?;
        self.take_above(1.0, 1, now)
    }

    /// A command or a log goes at once: the reading before it has waited its turn.
    pub fn take_unplanned(&mut self) {
        self.tokens -= 1.0;
    }

    pub fn note(&mut self, rate_limited: bool, now: Timestamp) {
        self.rate_limits = if rate_limited { self.rate_limits.saturating_add(1) } else { 0 };
        if rate_limited {
            self.paused_until = now + backoff(self.rate_limits);
        }
    }

    fn unpaused(&self, now: Timestamp) -> Result<(), Duration> {
        if now < self.paused_until { Err(self.paused_until.since(now)) } else { Ok(()) }
    }

    fn take_above(&mut self, level: f64, calls: u32, now: Timestamp) -> Result<(), Duration> {
        let elapsed = now.since(std::mem::replace(&mut self.filled_at, now));
        self.tokens = (self.tokens + elapsed.as_secs_f64() * self.per_second).min(self.per_second);
        let lacking = level.min(self.per_second) - self.tokens;
        if lacking > 0.0 {
            return Err(Duration::from_millis((lacking / self.per_second * 1000.0).ceil() as u64));
        }
        self.tokens -= f64::from(calls);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_keeps_to_the_rate_and_leaves_room_for_a_visitor() {
        let mut budget = Budget::new(5);
        let mut now = Timestamp(1_000_000);
        let mut calls = 0;
        while now < Timestamp(1_100_000) {
            match budget.take(3, Urgency::Start, now) {
                Ok(()) => {
                    budget.take_unplanned();
                    calls += 4;
                    assert!(budget.tokens >= 0.0, "a visitor's start would have to wait");
                }
                Err(wait) => now = now + wait,
            }
        }
        assert!((495..=505).contains(&calls), "{calls}");
    }
}
