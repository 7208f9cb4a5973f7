//! When a start that has failed may be tried again.

use std::time::Duration;

use super::{Evaluation, inputs::Situation};
use crate::model::{AppRecord, Backoff, Failure, Phase, Timestamp, WakeSource};

const LONGEST_PAUSE: Duration = Duration::from_mins(30);
/// So that apps that failed together are not all started together again.
const JITTER: f64 = 0.2;
/// Each try runs the app's hooks and may send an e-mail, so they do not go on by themselves for ever.
const MOST_UNATTENDED_TRIES: u32 = 10;

/// Those who wait must hear of a failure before the next try begins.
const SHORTEST_FAILURE: Duration = Duration::from_secs(1);

/// The earliest time of the app's next start. `None` if it takes a new visitor or an admin.
pub(super) fn next_start_at(record: &AppRecord) -> Option<Timestamp> {
    let after_failure = retry_for_request_at(record).unwrap_or(Timestamp(i64::MIN));
    let Some(failed) = record.failed_starts else { return Some(after_failure) };
    let is_attended = record.wake.as_ref().is_some_and(|wake| wake.source > WakeSource::Poll);
    (is_attended || failed.failures < MOST_UNATTENDED_TRIES)
        .then_some(failed.next_try.max(after_failure))
}

/// From when a request would have an app that failed to start tried again.
pub(crate) fn retry_for_request_at(record: &AppRecord) -> Option<Timestamp> {
    let next_try = record.failed_starts.map_or(record.since, |failed| failed.next_try);
    matches!(record.phase, Phase::Failed(Failure::Start { .. }))
        .then(|| next_try.max(record.since + SHORTEST_FAILURE))
}

impl Evaluation<'_> {
    pub(super) fn count_failed_start(&mut self) {
        let Situation { now, options, .. } = *self.situation;
        let earlier = self.record().failed_starts.map_or(0, |failed| failed.failures);
        let first = options.tuning.retry_after;
        let pause =
            first.saturating_mul(2_u32.saturating_pow(earlier)).min(LONGEST_PAUSE.max(first));
        // Seeded, so that the same inputs give the same decision.
        let seed = self
            .decision
            .app
            .as_str()
            .bytes()
            .fold(now.0 as u64, |seed, byte| seed.rotate_left(5) ^ u64::from(byte));
        let pause = pause.mul_f64(1.0 + JITTER * fastrand::Rng::with_seed(seed).f64());
        let failed = Backoff { next_try: now + pause, failures: earlier.saturating_add(1) };
        self.decision.record.failed_starts = Some(failed);
    }
}
