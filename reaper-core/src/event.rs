//! What a leader tells the outside: events, alerts, logs and gauges.

use std::{fmt, sync::Arc};

use serde::Serialize;
use tokio::sync::broadcast::{self, error::RecvError};

use crate::{
    AppId, Status, Transition,
    admin::{App, Caller, EndedSleep},
    leader::{Leader, Mirror, keys::HistoryRow},
};

/// Something that happened.
#[derive(Clone, Debug)]
pub enum Event {
    /// An app changed state. Every leader tells of every change.
    Transition(Box<Change>),
    /// Someone should act. An app's alert comes from one leader only.
    Alert(Alert),
    /// The reader was too slow, and missed this many events.
    Missed(u64),
}

/// A transition, with the app as it was just after.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Change {
    /// What changed.
    pub transition: Transition,
    /// The app.
    pub app: App,
    /// The sleep that has ended since the transition before.
    pub sleep: Option<EndedSleep>,
    /// This leader made the change. Act only on these to act once in a cluster.
    #[serde(skip)]
    pub is_local: bool,
}

/// Something that a person should look into. `Display` gives a sentence for them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Alert {
    /// An app is in `Error`, or was lost from sight while the reaper had it stopped.
    App {
        /// The app.
        id: AppId,
        /// Its name in the cloud.
        name: Option<String>,
        /// What went wrong.
        cause: String,
    },
    /// The cloud refuses the token.
    TokenRefused,
    /// The cloud has failed for five minutes, most recently like this.
    CloudUnreachable(String),
    /// The store has failed for five minutes, most recently like this.
    StoreUnreachable(String),
}

impl Alert {
    /// A word for programs: `app_error`, `token_refused`, `cloud_unreachable` or `store_unreachable`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::App { .. } => "app_error",
            Self::TokenRefused => "token_refused",
            Self::CloudUnreachable(_) => "cloud_unreachable",
            Self::StoreUnreachable(_) => "store_unreachable",
        }
    }

    /// The app that it is about.
    pub fn app(&self) -> Option<&AppId> {
        if let Self::App { id, .. } = self { Some(id) } else { None }
    }
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::App { id, name: Some(name), cause } => {
                write!(f, "{name} ({id}) needs attention: {cause}")
            }
            Self::App { id, name: None, cause } => write!(f, "{id} needs attention: {cause}"),
            Self::TokenRefused => f.write_str(
                "The cloud refuses the token, which may have expired: no app can be woken",
            ),
            Self::CloudUnreachable(error) => {
                write!(f, "The cloud has been out of reach for five minutes ({error})")
            }
            Self::StoreUnreachable(error) => {
                write!(f, "The store has been out of reach for five minutes ({error})")
            }
        }
    }
}

/// `{"text", "kind", "app_id"}`, which chat webhooks take as it is.
impl Serialize for Alert {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({ "text": self.to_string(), "kind": self.kind(), "app_id": self.app() })
            .serialize(serializer)
    }
}

/// The events that a caller may see. A slow reader misses some; it never holds the engine up.
pub struct Events {
    pub(crate) receiver: broadcast::Receiver<Arc<Event>>,
    pub(crate) leader: Arc<Leader>,
    pub(crate) caller: Caller,
}

impl Events {
    /// The next event, or `None` once the reaper has shut down.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            let received = tokio::select! {
                biased;
                received = self.receiver.recv() => received,
                _ = self.leader.closed.wait_for(|closed| closed) => return None,
            };
            let mut event = match received {
                Ok(event) => Arc::unwrap_or_clone(event),
                Err(RecvError::Lagged(missed)) => return Some(Event::Missed(missed)),
                Err(RecvError::Closed) => return None,
            };
            let mirror = self.leader.mirror.read();
            let app = match &mut event {
                Event::Transition(change) => {
                    change.app.keep_to(&self.caller, &mirror);
                    Some(&change.app.app_id)
                }
                Event::Alert(alert) => alert.app(),
                Event::Missed(_) => None,
            };
            if app.map_or(self.caller.is_super_admin(), |app| self.caller.reads_app(&mirror, app)) {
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

impl Leader {
    pub(crate) fn alert(&self, alert: Alert) {
        tracing::error!(kind = alert.kind(), "{alert}");
        _ = self.events.send(Arc::new(Event::Alert(alert)));
    }

    /// Tells of transitions as they come back from the store, so only of those that took place.
    pub(crate) fn announce(&self, mirror: &Mirror, history: Vec<HistoryRow>) {
        for HistoryRow { entry, by } in history {
            let (is_local, transition) = (by == self.id, entry.transition);
            let (app, record) = (&transition.app_id, mirror.record(&transition.app_id));
            let Transition { from, to, cause, .. } = &transition;
            let alert =
                || Alert::App { id: app.clone(), name: record.name.clone(), cause: cause.clone() };
            let alert = (is_local && entry.alert).then(alert);
            if is_local {
                tracing::info!(%app, %from, %to, %cause, "transition");
                metrics::counter!("reaper_transitions_total", "to" => to.as_str()).increment(1);
                if (*from, *to) == (Status::WaitingForUp, Status::Up) {
                    metrics::histogram!("reaper_wake_duration_seconds")
                        .record(entry.lasted_ms as f64 / 1000.0);
                }
            }
            if self.events.receiver_count() > 0 {
                let app = App::read(self, mirror, &Caller::host(), app);
                let sleep = entry.sleep.map(|sleep| EndedSleep::of(&sleep, &self.options.currency));
                _ = self.events.send(Arc::new(Event::Transition(Box::new(Change {
                    transition,
                    app,
                    sleep,
                    is_local,
                }))));
            }
            alert.into_iter().for_each(|alert| self.alert(alert));
        }
    }

    pub(crate) fn record_gauges(&self) {
        let (mirror, now, currency) = (self.mirror.read(), self.now(), &self.options.currency);
        let (mut counts, mut saved) = ([0_u32; Status::ALL.len()], 0.0);
        for record in
            mirror.apps.values().map(|stored| &stored.value).filter(|record| record.is_managed())
        {
            counts[record.status as usize] += 1;
            saved +=
                record.sleep.as_ref().and_then(|sleep| sleep.saved(now, currency)).unwrap_or(0.0);
        }
        saved += mirror.ledgers.values().map(|ledger| ledger.total(currency)).sum::<f64>();
        for (status, count) in Status::ALL.into_iter().zip(counts) {
            metrics::gauge!("reaper_apps", "status" => status.as_str()).set(count);
        }
        metrics::gauge!("reaper_saved", "currency" => currency.to_string()).set(saved);
    }
}
