//! A value that can be waited on.

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Like a `watch` channel, but it wakes its waiters in a fixed order, so that a simulation replays.
#[derive(Debug, Default)]
pub(crate) struct Signal<T> {
    value: Mutex<T>,
    changed: Notify,
}

impl<T: Copy + PartialEq> Signal<T> {
    pub fn get(&self) -> T {
        *self.value.lock()
    }

    pub fn set(&self, value: T) {
        if std::mem::replace(&mut *self.value.lock(), value) != value {
            self.changed.notify_waiters();
        }
    }

    pub async fn wait_for(&self, wanted: impl Fn(T) -> bool) -> T {
        loop {
            // Made before the check, so that a change in between is not missed.
            let changed = self.changed.notified();
            let value = self.get();
            if wanted(value) {
                return value;
            }
            changed.await;
        }
    }
}
