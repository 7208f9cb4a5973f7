//! A request that has passed a gate.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};

use super::stripe::Stripe;
use crate::{model::header, ports::cloud::Answer};

/// An open request. Its app is not stopped until a grace period after this is dropped.
///
/// Keep it for as long as the response body, or the upgraded connection, lives.
#[derive(Debug)]
#[must_use = "the request counts as open only while this lives"]
pub struct Visit(Option<Arc<Stripe>>);

impl Visit {
    /// For a request that is not traffic, or has no route.
    pub const UNCOUNTED: Self = Self(None);

    /// For a request that has entered `stripe`.
    #[inline]
    pub(super) fn on(stripe: &Arc<Stripe>) -> Self {
        Self(Some(stripe.clone()))
    }

    /// Whether this keeps an app up, or would if the reaper were turned on for its route.
    #[inline]
    pub fn is_counted(&self) -> bool {
        self.0.is_some()
    }

    /// Shows the reaper the response. If the platform gave it in the app's place, the reaper
    /// checks whether someone has stopped the app, and then wakes it.
    #[inline]
    pub fn saw(&self, status: StatusCode, headers: &HeaderMap) {
        let Some(stripe) = &self.0 else { return };
        if header::is_platform_refusal(status, headers) {
            stripe.note_refusal();
        } else if Answer::of(status, headers) == Answer::Silent {
            stripe.ask_for_recheck();
        }
    }
}

impl Drop for Visit {
    #[inline]
    fn drop(&mut self) {
        if let Some(stripe) = &self.0 {
            stripe.leave();
        }
    }
}
