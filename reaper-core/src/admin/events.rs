//! The stream of events, under a caller's rights.

use std::{fmt, sync::Arc};

use tokio::sync::broadcast::{self, error::RecvError};

use super::rights::Caller;
use crate::{
    leader::{Leader, Shutdown},
    model::Event,
};

/// The events that a caller may see. A slow reader misses some; it never holds the engine up.
pub struct Events {
    pub(crate) receiver: broadcast::Receiver<Arc<Event>>,
    pub(crate) leader: Arc<Leader>,
    pub(crate) caller: Caller,
    pub(crate) ends_at: Shutdown,
}

impl Events {
    /// Goes on while open requests finish, and ends only with [`shutdown`](crate::Reaper::shutdown). A stream
    /// that a client holds open must not do that, since the shutdown would wait for it.
    #[must_use]
    pub fn until_shutdown(self) -> Self {
        Self { ends_at: Shutdown::Finished, ..self }
    }

    /// The next event, or `None` once the reaper drains.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            let received = tokio::select! {
                biased;
                received = self.receiver.recv() => received,
                () = self.leader.announcer.reached(self.ends_at) => return None,
            };
            let mut event = match received {
                Ok(event) => Arc::unwrap_or_clone(event),
                Err(RecvError::Lagged(missed)) => return Some(Event::Missed(missed)),
                Err(RecvError::Closed) => return None,
            };
            let snapshot = self.leader.replica.snapshot();
            let app = match &mut event {
                Event::Transition(change) => {
                    self.caller.hide_foreign_routes(&mut change.app, &snapshot);
                    self.caller.hide_foreign_visitor(&mut change.transition.woken_by, &snapshot);
                    Some(&change.app.app_id)
                }
                Event::Alert(alert) => {
                    alert.retain_routes(|route| self.caller.reads_route_id(&snapshot, route));
                    alert.app()
                }
                Event::Missed(_) => None,
            };
            if app.map_or(self.caller.is_super_admin(), |app| self.caller.reads_app(&snapshot, app))
            {
                return Some(event);
            }
        }
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
