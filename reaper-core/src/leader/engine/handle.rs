//! How the rest of a leader talks to its engine.

use std::{sync::Arc, time::Duration};

use tokio::sync::{mpsc, oneshot};

use crate::{
    leader::AffectedApps,
    model::{AppId, BypassCheck, DiscoveryRule, Visitor},
    ports::{
        Clock,
        cloud::{Answer, CloudError, Listing},
        store::StoreError,
    },
    rules::{AppDetails, CloudReading, CommandResult},
    sync::Signal,
};

const FINISH_PATIENCE: Duration = Duration::from_secs(3);

/// A reason to decide on an app again.
pub(crate) enum EngineEvent {
    /// The host has given these rules.
    Discover(Vec<DiscoveryRule>),
    StoreChanged(AffectedApps),
    /// This leader has stored a wake or an admin's order, and carries it out even without the lease.
    LocalRequest(AppId),
    /// An app that is held to be up has not answered.
    Recheck(AppId),
    /// The platform has refused a request, saying that the app is not running.
    Refused(AppId, Option<Visitor>),
    StopByHand {
        app: AppId,
        admin: String,
        reply: StopReply,
    },
    Swept(Vec<Listing>),
    Details(AppId, Box<AppDetails>),
    /// A reading has returned. It was asked for under this epoch of the app's record.
    Read {
        app: AppId,
        epoch: u64,
        result: Box<Result<CloudReading, CloudError>>,
        /// The app's own, or that of an app which needs it and was found to be in use.
        bypass_check: Option<(AppId, Box<BypassCheck>)>,
    },

    Probed {
        app: AppId,
        epoch: u64,
        answer: Answer,
    },
    Sent(AppId, CommandResult),
    /// Begin nothing more, and answer once no command is on its way.
    Finish(oneshot::Sender<()>),
}

pub(crate) type StopReply = oneshot::Sender<Result<(), StopRefusal>>;

/// Why a stop by hand was not sent.
#[derive(Debug)]
pub(crate) enum StopRefusal {
    Forbidden(String),
    Store(StoreError),
    Cloud(CloudError),
}

#[derive(Clone)]
pub(crate) struct EngineHandle {
    events: mpsc::UnboundedSender<EngineEvent>,
    /// Only the holder of the lease runs sweeps and deadlines.
    holds_lease: Arc<Signal<bool>>,
}

impl EngineHandle {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<EngineEvent>) {
        let (events, inbox) = mpsc::unbounded_channel();
        (Self { events, holds_lease: Arc::default() }, inbox)
    }

    pub fn send(&self, event: EngineEvent) {
        _ = self.events.send(event);
    }

    pub fn holds_lease(&self) -> bool {
        self.holds_lease.get()
    }

    pub(super) async fn lease_held(&self) {
        self.holds_lease.wait_for(|holds| holds).await;
    }

    pub fn set_holds_lease(&self, holds: bool) {
        self.holds_lease.set(holds);
        self.send(EngineEvent::StoreChanged(AffectedApps::All));
    }

    /// Lets the commands that are recorded be sent, so that none is left to the slow recovery.
    pub async fn finish_commands(&self, clock: &dyn Clock) {
        let (finish, finished) = oneshot::channel();
        self.send(EngineEvent::Finish(finish));
        clock.within(FINISH_PATIENCE, finished).await;
    }
}
