//! Reading the body of a held request, and delivering a webhook after its sender has left.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::OwnedMutexGuard;

use super::Hold;
use crate::{
    node::{Reply, Visit},
    ports::Clock,
};

/// A server notices that a caller has left only once it has read the whole body.
const ORDINARY_BODY_SIZE: usize = 64 << 10;
const LATE_BODY_SIZE: usize = 1 << 20;
/// For all the bodies of each of those two kinds on one node.
const TOTAL_SIZE: usize = 32 << 20;
/// How long a delivery that the app does not answer keeps the next one waiting.
const TURN_TIME: Duration = Duration::from_secs(10);

/// The memory that a held request's body may take. Dropping it gives that back.
#[derive(Debug)]
pub struct BodyRoom {
    used_on_node: Arc<AtomicUsize>,
    used: usize,
    limit: usize,
}

impl BodyRoom {
    /// The size of the largest body that may be read.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Counts bytes that have been read, and says whether more may be.
    pub fn take(&mut self, bytes: usize) -> bool {
        self.used += bytes;
        let used_on_node = self.used_on_node.fetch_add(bytes, Relaxed) + bytes;
        self.used <= self.limit && used_on_node <= TOTAL_SIZE
    }
}

impl Drop for BodyRoom {
    fn drop(&mut self) {
        self.used_on_node.fetch_sub(self.used, Relaxed);
    }
}

/// A request's turn among those that are delivered late to one app.
pub struct DeliveryTurn {
    turn: OwnedMutexGuard<()>,
    clock: Arc<dyn Clock>,
}

impl DeliveryTurn {
    /// Runs `delivery`. The next one begins when it has ended, or after ten seconds.
    pub async fn run<T>(self, delivery: impl Future<Output = T>) -> T {
        let mut delivery = std::pin::pin!(delivery);
        if let Some(response) = self.clock.within(TURN_TIME, &mut delivery).await {
            return response;
        }
        drop(self.turn);
        delivery.await
    }
}

impl fmt::Debug for DeliveryTurn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeliveryTurn").finish_non_exhaustive()
    }
}

impl Hold {
    /// Whether it matches `deliver_late`, and should reach the app even if its sender leaves.
    pub fn is_delivered_late(&self) -> bool {
        self.is_delivered_late
    }

    /// How much of its body may be read while it waits.
    pub fn body_room(&self) -> BodyRoom {
        let shared = &self.gate.shared;
        let (used_on_node, limit) = if self.is_delivered_late {
            (&shared.late_body_bytes, LATE_BODY_SIZE)
        } else {
            (&shared.ordinary_body_bytes, ORDINARY_BODY_SIZE)
        };
        BodyRoom { used_on_node: used_on_node.clone(), used: 0, limit }
    }

    /// [`wait`](Self::wait), for a request that is delivered late. These pass one at a time, in the
    /// order of the calls. Once its sender has left, it waits up to the fail timeout.
    pub async fn wait_in_turn(
        self: Box<Self>,
        has_sender_left: impl Fn() -> bool,
    ) -> Result<(Visit, DeliveryTurn), Box<Reply>> {
        let gate = self.gate.clone();
        let turn = async {
            let turn = gate.delivery_turn.clone().lock_owned().await;
            Ok(DeliveryTurn { turn, clock: gate.shared.clock.clone() })
        };
        let admitted = tokio::try_join!(biased; self.wait_for_gate(has_sender_left), turn);
        admitted.inspect_err(|reply| {
            let cause = reply.kind;
            tracing::warn!(route = %reply.route.id, ?cause, "a request that was to be delivered late is dropped");
        })
    }
}
