//! What a request is to the reaper, and what it gets while its app sleeps.

mod claim;
mod effect;
mod paths;
mod repeats;
mod senders;
mod signals;

use std::time::Duration;

use http::{HeaderMap, HeaderName};
use parking_lot::Mutex;

pub(crate) use self::{
    claim::Claim,
    paths::{is_bot_path, is_front_door},
    repeats::Repeats,
};
pub use self::{
    claim::has_succeeded,
    effect::{Classifier, Effect, PastRequest},
};
use self::{
    repeats::Patience,
    senders::Sender,
    signals::{Signals, is_asset_of, is_navigation},
};
use crate::model::{
    ApiBehavior, RequestHead, Settings, Timestamp, Traffic, TrafficClass, Visitor, header,
};

#[cfg(test)]
mod tests;

/// A write with a monitor's name may be its alert. But the same one, on and on, is its check.
const MONITORS_WRITES: Patience = Patience {
    repeats_for: Duration::from_secs(3600),
    longest_pause: Duration::from_secs(600),
    longest_pause_once_stale: Duration::from_secs(600),
};
/// A forgotten tab that has been silent for this long is someone who has come back.
const TAB_MEMORY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RequestKind {
    /// It asks the reaper for the app's state.
    Status,
    /// It wakes the app, and goes through once that is up.
    Poll,
    /// The waiting page asks whether the app is ready. The reaper always answers it.
    PagePoll,
    /// A browser has just shown the waiting page.
    PageShown,
    Traffic(Judgement, WhileAsleep),
}

/// What a request gets while its app sleeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WhileAsleep {
    /// A monitor is told that all is well.
    Reassurance,
    /// A 503, and no wake.
    Refusal,
    /// The waiting page, which wakes the app if it is run.
    PageOnly,
    Page,
    Unavailable,
    Hold,
}

impl WhileAsleep {
    fn of(claim: Claim, settings: &Settings, head: RequestHead<'_>) -> Self {
        let gets_page = settings.allow_waiting_page && is_navigation(head);
        let custom_page = settings.waiting_page.as_deref().filter(|_| settings.allow_waiting_page);
        match claim {
            Claim::Monitor => Self::Reassurance,
            Claim::Bot | Claim::Forgotten => Self::Refusal,
            Claim::Navigation | Claim::StrayNavigation if gets_page => Self::PageOnly,
            _ if gets_page => Self::Page,
            // The page would stay blank for as long as this was held.
            _ if custom_page.is_some_and(|page| is_asset_of(page, head)) => Self::Unavailable,
            _ if settings.api_behavior == ApiBehavior::Unavailable => Self::Unavailable,
            _ => Self::Hold,
        }
    }

    pub fn wakes(self) -> bool {
        matches!(self, Self::Page | Self::Unavailable | Self::Hold)
    }
}

impl RequestKind {
    const MONITOR: Self = Self::Traffic(Judgement::of(Claim::Monitor), WhileAsleep::Reassurance);

    /// The kind of a request that a mark or a filter sets apart from the app's traffic.
    #[inline]
    pub fn if_set_apart(settings: &Settings, head: RequestHead<'_>) -> Option<Self> {
        static REAPER: HeaderName = HeaderName::from_static(header::REAPER);
        static MONITORING: HeaderName = HeaderName::from_static(header::MONITORING);
        // Comparing a request's few names, mostly by their length, is cheaper than hashing two.
        let is_marked = head.headers.keys().any(|name| name == REAPER || name == MONITORING);
        if is_marked && let Some(kind) = Self::from_marks(head.headers) {
            Some(kind)
        } else if head.uri.query() == Some(header::WAKE_QUERY) {
            Some(Self::PageShown)
        } else {
            settings.monitoring_filters.matches(head).then_some(Self::MONITOR)
        }
    }

    #[cold]
    pub fn from_marks(headers: &HeaderMap) -> Option<Self> {
        let asks = |word: &[u8]| {
            headers.get_all(header::REAPER).iter().any(|v| v.as_bytes().eq_ignore_ascii_case(word))
        };
        if asks(b"status") {
            Some(Self::Status)
        } else if asks(b"poll") {
            Some(Self::Poll)
        } else if asks(b"wait") {
            Some(Self::PagePoll)
        } else {
            headers.contains_key(header::MONITORING).then_some(Self::MONITOR)
        }
    }

    /// The kind of a request that nothing sets apart.
    pub fn of(judgement: Judgement, settings: &Settings, head: RequestHead<'_>) -> Self {
        Self::Traffic(judgement, WhileAsleep::of(judgement.claim, settings, head))
    }

    /// Its class if it finds its app asleep.
    pub fn class_while_asleep(self) -> TrafficClass {
        match self {
            Self::Status => TrafficClass::Noise,
            Self::Poll | Self::PagePoll | Self::PageShown => TrafficClass::Unproven,
            Self::Traffic(judgement, answer) if answer.wakes() => {
                judgement.claim.presumed_class().max(TrafficClass::Unproven)
            }
            Self::Traffic(..) => TrafficClass::Noise,
        }
    }
}

impl Visitor {
    /// Whether its user agent may be a person's browser, which many people would share.
    pub fn may_be_browser(&self) -> bool {
        self.user_agent
            .as_ref()
            .is_some_and(|agent| Sender::of(agent.as_bytes()) == Sender::Browser)
    }
}

/// What the reaper makes of a request that nothing sets apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Judgement {
    pub claim: Claim,
    /// For a browser's socket: how long it counts after its browser last did something new.
    pub forget_after: Option<Duration>,
}

impl Judgement {
    pub const fn of(claim: Claim) -> Self {
        Self { claim, forget_after: None }
    }

    /// The clock and the app's `repeats` are used only for a request that a timer may have sent.
    pub fn new(
        settings: &Settings,
        head: RequestHead<'_>,
        repeats: &Mutex<Repeats>,
        now: impl FnOnce() -> Timestamp,
    ) -> Self {
        let signals = Signals::of(head);
        let claim = match settings.traffic {
            Traffic::Real => Claim::of(head, signals),
            Traffic::All => Claim::Proven,
        };
        match (signals.sender, settings.forget_tabs_after) {
            (Sender::Browser, Some(_)) if signals.is_navigation => {
                repeats.lock().note_activity(head, now());
                Self::of(claim)
            }
            (Sender::Browser, Some(after))
                if claim != Claim::Bot && !signals.is_from_other_site =>
            {
                let patience = Patience {
                    repeats_for: after,
                    longest_pause: after,
                    longest_pause_once_stale: TAB_MEMORY,
                };
                if repeats.lock().is_stale(head, signals.is_socket, patience, now()) {
                    Self::of(Claim::Forgotten)
                } else {
                    Self { claim, forget_after: signals.is_socket.then_some(after) }
                }
            }
            (Sender::Monitor, _) if claim == Claim::Use && !head.is_read() => {
                let is_check = repeats.lock().is_stale(head, false, MONITORS_WRITES, now());
                Self::of(if is_check { Claim::Bot } else { claim })
            }
            _ => Self::of(claim),
        }
    }
}
