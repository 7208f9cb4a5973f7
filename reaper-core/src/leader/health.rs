//! Whether the store and the cloud are in reach, and when to raise the alarm.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

const ALERT_AFTER: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub(crate) struct Health {
    pub store_reads: Outage,
    /// Apart from reads, which go on working when a disk is full.
    pub store_writes: Outage,
    /// When the whole store was last read again, in case it had been restored.
    pub reread_at: Option<Timestamp>,
    pub cloud_calls: Outage,
    pub cloud: CloudHealth,
}

impl Health {
    pub fn store_error(&self) -> Option<&str> {
        self.store_reads.error().or(self.store_writes.error())
    }

    /// The last moment at which the store is known to have been out of reach.
    pub fn store_lost_until(&self, now: Timestamp) -> Option<Timestamp> {
        let ended_at =
            self.store_reads.ended_at.max(self.store_writes.ended_at).max(self.reread_at);
        self.store_error().map(|_| now).or(ended_at)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CloudHealth {
    pub swept_at: Option<Timestamp>,
    pub sweep_error: Option<String>,
    pub token_refused: bool,
    pub priced_at: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub(crate) struct Outage {
    current: Option<(Timestamp, String)>,
    failed_at: Timestamp,
    alerted: bool,
    ended_at: Option<Timestamp>,
}

impl Outage {
    pub fn error(&self) -> Option<&str> {
        self.current.as_ref().map(|(_, error)| error.as_str())
    }

    /// Notes how a call went, and logs the beginning and the end of an outage of `what`.
    pub fn note(&mut self, what: &str, error: Option<String>, now: Timestamp) {
        match (error, self.current.take()) {
            (Some(error), Some((since, _))) => {
                (self.current, self.failed_at) = (Some((since, error)), now)
            }
            (Some(error), None) => {
                tracing::error!(%error, "{what} fail; awake apps are served, and none is stopped");
                self.current = Some((now, error));
            }
            (None, Some(_)) => {
                tracing::info!("{what} work again");
                (self.alerted, self.ended_at) = (false, Some(now));
            }
            (None, None) => {}
        }
    }

    /// The error, once for each outage in which calls have failed for five minutes.
    pub fn take_alert(&mut self) -> Option<String> {
        let (since, error) = self.current.as_ref()?;
        (*since + ALERT_AFTER <= self.failed_at && !std::mem::replace(&mut self.alerted, true))
            .then(|| error.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_raises_one_alert_after_five_minutes_of_failures() {
        let mut outage = Outage::default();
        let calls = [
            (0, true),
            (299, true),
            (300, true),
            (900, true),
            (901, false),
            (902, true),
            (1202, true),
        ];
        let alerts = calls.map(|(second, fails)| {
            outage.note("calls", fails.then(String::new), Timestamp(second * 1000));
            outage.take_alert().is_some()
        });
        assert_eq!(alerts, [false, false, true, false, false, false, true]);
    }
}
