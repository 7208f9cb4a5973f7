//! The time that all leaders keep: the store's, followed on this machine's steady clock.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::{
    model::{Timestamp, millis},
    ports::Clock,
};

/// A change of the store's clock beyond this is a jump, and not drift.
const LARGEST_DRIFT: Duration = Duration::from_secs(2);
/// A jump is put off for so long at the most.
const LONGEST_DELAY: Duration = Duration::from_mins(15);

#[derive(Default)]
pub(super) struct StoreClock {
    /// The leader's time less the steady clock's, in milliseconds.
    offset: i64,
    /// How far the offset may be from the truth. `None` until the store has answered.
    uncertainty: Option<i64>,
    jump_noticed_at: Option<Timestamp>,
    /// The leader's time just after it last followed a jump.
    pub jumped_at: Option<Timestamp>,
}

impl StoreClock {
    pub fn time_at(&self, steady: Timestamp) -> Timestamp {
        Timestamp(steady.0.saturating_add(self.offset))
    }

    /// Takes in that the store read `store_time` at some moment of `call`, on the steady clock.
    ///
    /// A jump would make every wait end at once, or last far longer. So it is put off while
    /// `is_waiting`. Returns how far the store's clock is ahead of the leader's meanwhile.
    pub fn follow(
        &mut self,
        store_time: Timestamp,
        call: std::ops::Range<Timestamp>,
        is_waiting: impl FnOnce() -> bool,
    ) -> i64 {
        let most = store_time.0 - call.start.0;
        let least = store_time.0 - call.end.0;
        // Moving no further than the answer requires keeps a slow one from shifting the time.
        let change = self.offset.min(most).max(least) - self.offset;
        let drift = millis(LARGEST_DRIFT) as i64;
        let is_jump =
            self.uncertainty.is_some_and(|uncertainty| change.abs() > uncertainty + drift);
        if is_jump
            && call.end < *self.jump_noticed_at.get_or_insert(call.end) + LONGEST_DELAY
            && is_waiting()
        {
            return change;
        }
        self.offset += change;
        self.jump_noticed_at = None;
        self.uncertainty =
            Some(self.uncertainty.filter(|_| !is_jump).unwrap_or(i64::MAX).min(most - least));
        if is_jump {
            tracing::warn!(milliseconds = change, "the store's clock has jumped");
            self.jumped_at = Some(self.time_at(call.end));
        }
        0
    }
}

/// The leader's time, for a store that has no clock of its own.
pub(super) struct SharedClock {
    pub clock: Arc<dyn Clock>,
    pub offset: i64,
}

#[async_trait]
impl Clock for SharedClock {
    fn now(&self) -> Timestamp {
        Timestamp(self.clock.steady().0.saturating_add(self.offset))
    }

    async fn sleep(&self, span: Duration) {
        self.clock.sleep(span).await;
    }
}
