//! Sharing out the process's file descriptors, so that a crowd cannot take those that a wake needs.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

const MIN_RESERVE: usize = 64;
/// Each has buffers of some tens of kilobytes.
const MAX_IDLE_TO_TARGETS: usize = 2048;
/// How often, while no seat is free, the connections are asked to leave.
const ASKING_INTERVAL: Duration = Duration::from_millis(50);

/// How many connections of each kind the process can afford.
pub struct FileBudget {
    /// Each may need a second connection, to its target.
    pub clients: usize,
    pub admin_clients: usize,
    pub idle_to_targets: usize,
}

impl FileBudget {
    /// What is left of the reserve is for the cloud's API, the store and the runtimes.
    pub fn of(max_open_files: u64) -> Self {
        let all = usize::try_from(max_open_files).unwrap_or(usize::MAX);
        let reserve = (all / 8).max(MIN_RESERVE);
        Self {
            clients: (all.saturating_sub(reserve) / 2).max(1),
            admin_clients: reserve / 4,
            idle_to_targets: (reserve / 4).min(MAX_IDLE_TO_TARGETS),
        }
    }
}

/// A connection's place, which is free again once every clone is dropped.
#[derive(Clone)]
pub struct Seat(#[expect(dead_code, reason = "it is only held")] Arc<OwnedSemaphorePermit>);

/// The places of one port.
pub struct Seats {
    free: Arc<Semaphore>,
    closing: CancellationToken,
    /// Cancelled and replaced each time that the seated connections are asked to leave.
    present: Mutex<CancellationToken>,
}

impl Seats {
    pub fn new(count: usize, closing: &CancellationToken) -> Self {
        Self {
            free: Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS))),
            closing: closing.clone(),
            present: Mutex::new(closing.child_token()),
        }
    }

    /// While none is free, idle connections are closed, and busy ones after their request.
    pub async fn take(&self) -> Seat {
        loop {
            let taken = tokio::time::timeout(ASKING_INTERVAL, self.free.clone().acquire_owned());
            if let Ok(Ok(permit)) = taken.await {
                return Seat(Arc::new(permit));
            }
            std::mem::replace(&mut *self.present.lock(), self.closing.child_token()).cancel();
        }
    }

    /// Waits until a connection should end: at a shutdown, or in a crowd once it has had its turn.
    pub async fn asked_to_leave(&self, has_had_turn: impl Fn() -> bool) {
        loop {
            let asked = self.present.lock().clone();
            asked.cancelled().await;
            if has_had_turn() || self.closing.is_cancelled() {
                return;
            }
        }
    }
}
