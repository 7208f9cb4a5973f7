//! The one place that sorts requests into real, unproven and noise.

use http::StatusCode;

use super::{
    paths::{is_bot_path, is_front_door},
    senders::Sender,
    signals::Signals,
};
use crate::model::{RequestHead, TrafficClass};

/// What a request's head says about it. The app's answer settles its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    /// A monitor's check. It does not even hold off a stop.
    Monitor,
    /// What a forgotten tab repeats. It does not hold off a stop either.
    Forgotten,
    /// A crawler's or a scanner's.
    Bot,
    /// A browser's navigation to a path for bots. It earns nothing, but can run the waiting page.
    StrayNavigation,
    /// A navigation with nothing to show that a browser made it, until it runs the waiting page.
    Navigation,
    /// It may be someone's, and no answer can prove that.
    Doubtful,
    /// A link followed from the site's own page, unless the `Referer` is forged.
    FollowedLink,
    /// A plain client's read, which is real if it succeeds.
    Read,
    /// A write or a page's own request, which is real unless the app refuses it.
    Use,
    /// Real, whatever the answer.
    Proven,
}

impl Claim {
    pub(super) fn of(head: RequestHead<'_>, signals: Signals) -> Self {
        let path = head.uri.path();
        let is_browser = signals.sender == Sender::Browser;
        let navigates = is_browser && signals.is_navigation;
        let is_stray = is_bot_path(path) && !(is_browser && signals.is_from_own_page);
        let writes = !head.method.is_safe();
        match signals.sender {
            Sender::Monitor if head.is_read() => Self::Monitor,
            _ if signals.has_credentials => Self::Proven,
            _ if is_stray && navigates => Self::StrayNavigation,
            _ if is_stray => Self::Bot,
            // Webhooks often call themselves bots.
            _ if writes => Self::Use,
            // So do the servers that fetch certificates' proofs, keys and app links.
            Sender::Bot if path.starts_with("/.well-known/") => Self::Doubtful,
            Sender::Bot => Self::Bot,
            Sender::Preview => Self::Doubtful,
            _ if navigates && signals.is_from_own_page => Self::FollowedLink,
            _ if navigates => Self::Navigation,
            _ if signals.is_socket || signals.is_from_script => Self::Use,
            _ if is_front_door(path) => Self::Doubtful,
            _ if is_browser && signals.is_from_own_page => Self::Use,
            _ if is_browser => Self::Doubtful,
            _ => Self::Read,
        }
    }

    /// Its class for as long as the app has not answered, and for good if it never does.
    #[inline]
    pub fn presumed_class(self) -> TrafficClass {
        match self {
            Self::Monitor | Self::Forgotten | Self::Bot | Self::StrayNavigation => {
                TrafficClass::Noise
            }
            Self::Navigation | Self::Doubtful | Self::FollowedLink => TrafficClass::Unproven,
            Self::Read | Self::Use | Self::Proven => TrafficClass::Real,
        }
    }

    /// Its class once the app has answered.
    #[inline]
    pub fn class_after(self, status: StatusCode) -> TrafficClass {
        match (self, status.as_u16()) {
            (Self::Proven, _) => TrafficClass::Real,
            (_, 401 | 404) => TrafficClass::Noise,
            (Self::Use, 301 | 308 | 400 | 403 | 405) => TrafficClass::Unproven,
            (Self::Read | Self::FollowedLink, _) if has_succeeded(status) => TrafficClass::Real,
            (Self::Read, _) => TrafficClass::Unproven,
            _ => self.presumed_class(),
        }
    }

    /// Whether it holds off a stop while it is open.
    #[inline]
    pub fn is_counted(self) -> bool {
        !matches!(self, Self::Monitor | Self::Forgotten)
    }
}

/// Whether the app gave a request what it asked for.
#[inline]
pub fn has_succeeded(status: StatusCode) -> bool {
    matches!(status.as_u16(), 101 | 200..=299 | 304)
}
