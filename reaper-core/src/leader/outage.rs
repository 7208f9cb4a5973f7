//! Calls that fail, and when to raise the alarm about them.

use std::time::Duration;

use crate::model::Timestamp;

const ALERT_AFTER: Duration = Duration::from_secs(300);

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

    /// The last moment at which calls are known to have failed.
    pub fn lasted_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.error().map(|_| now).or(self.ended_at)
    }

    /// Notes how a call went, and logs the beginning and the end of an outage of `what`.
    pub fn note(&mut self, what: &str, error: Option<String>, now: Timestamp) {
        match (error, self.current.take()) {
            (Some(error), Some((since, _))) => {
                self.current = Some((since, error));
                self.failed_at = now;
            }
            (Some(error), None) => {
                tracing::error!(%error, "{what} fail; awake apps are served, and none is stopped");
                self.current = Some((now, error));
            }
            (None, Some(_)) => {
                tracing::info!("{what} work again");
                self.alerted = false;
                self.ended_at = Some(now);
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
