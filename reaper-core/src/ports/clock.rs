//! The port to time.

use std::time::Duration;

use async_trait::async_trait;

use crate::model::Timestamp;

/// The port through which the reaper reads and waits for time.
#[async_trait]
pub trait Clock: Send + Sync + 'static {
    /// The current time. The clocks of different nodes may disagree.
    fn now(&self) -> Timestamp;

    /// A time that never jumps, for measuring waits. It need not agree with [`now`](Clock::now).
    fn steady(&self) -> Timestamp {
        self.now()
    }

    /// Resolves once `span` has passed.
    async fn sleep(&self, span: Duration);
}

impl dyn Clock {
    /// The result of `work`, or `None` if it takes longer than `limit`.
    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        tokio::select! {
            biased;
            result = work => Some(result),
            () = self.sleep(limit) => None,
        }
    }
}
