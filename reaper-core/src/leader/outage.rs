//! Calls that fail, and when to raise the alarm about them.

use std::time::Duration;

use crate::model::{Alert, Timestamp};

const ALERT_AFTER: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub(crate) struct Outage {
    current: Option<(Timestamp, String)>,
    failed_at: Timestamp,
    alerted: bool,
    /// An outage that was alerted has ended, and nobody has been told yet.
    has_recovered: bool,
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

    /// Notes how a call that `began` then went, and logs the beginning and the end of an outage of `what`.
    pub fn note(&mut self, what: &str, error: Option<String>, began: Timestamp, now: Timestamp) {
        match (error, self.current.take()) {
            (Some(error), Some((since, _))) => {
                self.current = Some((since, error));
                self.failed_at = now;
            }
            (Some(error), None) => {
                tracing::error!(%error, "{what} fail; awake apps are served, and none is stopped");
                self.current = Some((began, error));
                self.failed_at = now;
            }
            (None, Some(_)) => {
                tracing::info!("{what} work again");
                self.has_recovered |= std::mem::take(&mut self.alerted);
                self.ended_at = Some(now);
            }
            (None, None) => {}
        }
    }

    /// Whether an alert was raised, and its end has not been told.
    pub fn is_alerted(&self) -> bool {
        self.alerted || self.has_recovered
    }

    /// Whether calls have done nothing but fail for `span`.
    pub fn has_lasted(&self, span: Duration) -> bool {
        self.current.as_ref().is_some_and(|(since, _)| *since + span <= self.failed_at)
    }

    /// One alert once calls have failed for five minutes, and one when they work again.
    pub fn take_alert(&mut self, alert: fn(String) -> Alert) -> Option<Alert> {
        if std::mem::take(&mut self.has_recovered) {
            return Some(Alert::Recovered(Box::new(alert(String::new()))));
        }
        let is_due = self.has_lasted(ALERT_AFTER) && !std::mem::replace(&mut self.alerted, true);
        self.error().filter(|_| is_due).map(|error| alert(error.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_raises_one_alert_after_five_minutes_of_failures_and_one_at_its_end() {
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
            outage.note(
                "calls",
                fails.then(String::new),
                Timestamp(second * 1000),
                Timestamp(second * 1000),
            );
            outage.take_alert(Alert::CloudUnreachable).map_or("", |alert| alert.kind())
        });
        assert_eq!(alerts, ["", "", "cloud_unreachable", "", "recovered", "", "cloud_unreachable"]);
    }
}
