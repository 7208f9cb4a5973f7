//! What a past request would have done, whether its app was up or asleep.

use http::StatusCode;
use parking_lot::Mutex;

use super::{
    Judgement, RequestKind, WhileAsleep,
    claim::{Claim, has_succeeded},
    repeats::Repeats,
};
use crate::model::{Activity, RequestHead, Settings, Timestamp, TrafficClass};

/// A request as a log has it.
#[derive(Clone, Copy, Debug)]
pub struct PastRequest<'a> {
    /// When it arrived.
    pub at: Timestamp,
    /// Its head.
    pub head: RequestHead<'a>,
    /// What the app answered.
    pub status: StatusCode,
    /// Whether its log records user agents. If not, a request that succeeded counts as real.
    pub has_known_sender: bool,
}

/// What a request does to its app.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effect {
    /// Its class once the app has answered.
    pub(crate) class: TrafficClass,
    pub(crate) class_while_asleep: TrafficClass,
    pub(crate) while_asleep: WhileAsleep,
}

impl Effect {
    /// Stands for any request of this class that does not wake the app.
    pub(crate) const fn passing(class: TrafficClass) -> Self {
        Self { class, class_while_asleep: TrafficClass::Noise, while_asleep: WhileAsleep::Refusal }
    }

    /// Stands for any that does.
    pub(crate) const fn waking(class: TrafficClass) -> Self {
        Self { while_asleep: WhileAsleep::Hold, ..Self::passing(class) }
    }

    /// The effect if its sender runs the waiting page, as a real browser does.
    #[must_use]
    pub fn if_page_is_run(self) -> Self {
        match self.while_asleep {
            WhileAsleep::PageOnly => Self { while_asleep: WhileAsleep::Page, ..self },
            _ => self,
        }
    }
}

/// Sorts one app's past requests by the same rules as live ones.
pub struct Classifier {
    settings: Settings,
    repeats: Mutex<Repeats>,
}

impl Classifier {
    /// For an app with these settings.
    pub fn new(settings: Settings) -> Self {
        Self { settings, repeats: Mutex::default() }
    }

    /// Requests whose senders are known must come in order of time.
    pub fn effect_of(&mut self, request: PastRequest<'_>) -> Effect {
        let PastRequest { at, head, status, has_known_sender } = request;
        let settings = &self.settings;
        let kind = RequestKind::if_set_apart(settings, head).unwrap_or_else(|| {
            let judgement = if !has_known_sender && has_succeeded(status) {
                Judgement::of(Claim::Proven)
            } else {
                Judgement::new(settings, head, &self.repeats, || at)
            };
            RequestKind::of(judgement, settings, head)
        });
        let RequestKind::Traffic(judgement, while_asleep) = kind else {
            return Effect::passing(TrafficClass::Noise);
        };
        Effect {
            class: judgement.claim.class_after(status),
            class_while_asleep: kind.class_while_asleep(),
            while_asleep,
        }
    }
}

impl Activity {
    /// Notes one request.
    pub fn note(&mut self, at: Timestamp, effect: Effect) {
        self.note_class(effect.class, at);
        if effect.while_asleep.wakes() && effect.class != TrafficClass::Real {
            self.waking.note(at);
        }
    }
}
