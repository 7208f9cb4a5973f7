//! What the engine remembers of an app between two looks. None of it has to survive a crash.

use std::time::Duration;

use tokio::sync::oneshot;

use crate::{
    Timestamp,
    admin::AdminError,
    cloud::{Answer, CloudError},
    rules::{Depth, News, Read, Reading, Urgency},
    time::backoff,
};

const PROBE_INTERVAL: Duration = Duration::from_millis(250);
/// Probes overlap, so that one that hangs does not hide an app that has begun to answer.
const MAX_PROBES: u8 = 8;
const WITHHELD_LOG_INTERVAL: Duration = Duration::from_secs(600);

pub(crate) type ReapReply = oneshot::Sender<Result<(), AdminError>>;
/// A place in the queue for the budget.
pub(super) type Place = (Urgency, u64);

#[derive(Default)]
pub(super) struct Slot {
    news: Option<Box<News>>,
    /// The epoch under which the reading and the answer in `news` were asked for.
    news_epoch: u64,
    pub deadline: Option<Timestamp>,
    pub queued: Option<(Place, Depth)>,
    /// The epoch of the reading that is on its way.
    pub reading: Option<u64>,
    last_read: Option<(Timestamp, u64)>,
    pub read_failures: u32,
    probes: u8,
    probed_at: Timestamp,
    pub sending: bool,
    /// Until then this leader looks after the app, even without the lease.
    pub errand_until: Timestamp,
    pub unmanaged_since: Option<Timestamp>,
    withheld_at: Option<Timestamp>,
    pub reap_reply: Option<ReapReply>,
}

impl Slot {
    pub fn news(&mut self) -> &mut News {
        self.news.get_or_insert_default()
    }

    /// The news, less what was asked for before the app last changed.
    pub fn news_for(&mut self, epoch: u64) -> Option<&News> {
        if self.news_epoch != epoch {
            self.forget_readings();
            self.news_epoch = epoch;
        }
        if let Some(news) = &mut self.news {
            // A caller who has given up no longer wants the stop.
            news.reap.take_if(|_| self.reap_reply.as_ref().is_none_or(ReapReply::is_closed));
        }
        self.news.as_deref()
    }

    pub fn forget_readings(&mut self) {
        if let Some(news) = &mut self.news {
            news.answer = None;
            if news.reading.take().is_some() {
                self.last_read = None;
            }
        }
    }

    /// Keeps only what the look has not settled.
    pub fn consume_news(&mut self, doubt: bool) {
        let reap =
            self.news.take().and_then(|news| news.reap).filter(|_| self.reap_reply.is_some());
        if doubt || reap.is_some() {
            self.news = Some(Box::new(News { doubt, reap, ..News::default() }));
        }
    }

    pub fn answer_reap(&mut self, result: Result<(), AdminError>) {
        if let Some(reply) = self.reap_reply.take() {
            _ = reply.send(result);
        }
    }

    pub fn note_reading(
        &mut self,
        epoch: u64,
        result: Result<Reading, CloudError>,
        now: Timestamp,
    ) {
        self.reading.take_if(|asked| *asked == epoch);
        match result {
            Ok(_) if epoch != self.news_epoch => return,
            Ok(reading) => (self.read_failures, self.news().reading) = (0, Some(reading)),
            Err(error) => {
                self.read_failures = self.read_failures.saturating_add(1);
                self.answer_reap(Err(error.into()));
            }
        }
        self.last_read = Some((now, epoch));
    }

    /// When `read` may be made, unless it is on its way.
    pub fn read_due(&self, read: Read, epoch: u64) -> Option<Timestamp> {
        let due = match self.last_read {
            _ if self.reading == Some(epoch) => return None,
            Some((at, asked)) if asked == epoch && self.read_failures > 0 => {
                at + backoff(self.read_failures)
            }
            Some((at, asked)) if asked == epoch => at + read.every,
            _ => Timestamp(0),
        };
        Some(due)
    }

    /// Whether to probe now, and when to ask again.
    pub fn take_probe(&mut self, now: Timestamp) -> (bool, Timestamp) {
        let due = now >= self.probed_at + PROBE_INTERVAL;
        if due {
            self.probed_at = now;
        }
        let go = due && self.probes < MAX_PROBES;
        self.probes += u8::from(go);
        (go, self.probed_at + PROBE_INTERVAL)
    }

    pub fn note_answer(&mut self, epoch: u64, answer: Answer) {
        self.probes = self.probes.saturating_sub(1);
        if epoch == self.news_epoch {
            let best = &mut self.news().answer;
            *best = Some(answer).max(*best);
        }
    }

    pub fn should_log_withheld(&mut self, now: Timestamp) -> bool {
        let due = self.withheld_at.is_none_or(|at| at + WITHHELD_LOG_INTERVAL <= now);
        if due {
            self.withheld_at = Some(now);
        }
        due
    }
}
