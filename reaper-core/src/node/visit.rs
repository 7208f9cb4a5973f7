//! A request that has passed a gate.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering::Relaxed},
};

use http::{HeaderMap, StatusCode};

use super::stripe::{Passage, Stripe, Weight};
use crate::{
    model::{TrafficClass, header},
    ports::cloud::Answer,
    traffic::Claim,
};

/// An open request. Its app is not stopped before this is dropped.
///
/// Keep it for as long as the response body, or the upgraded connection, lives.
#[derive(Debug)]
#[must_use = "the request counts as open only while this lives"]
pub struct Visit(Option<OpenRequest>);

#[derive(Debug)]
struct OpenRequest {
    stripe: Arc<Stripe>,
    /// `None` if the app was in real use anyway, so that nobody looked.
    claim: Option<Claim>,
    /// The status of the app's answer, or 0 before it.
    status: AtomicU16,
}

impl OpenRequest {
    #[inline]
    fn weight(&self) -> Weight {
        let Some(claim) = self.claim else { return Weight::AssumedReal };
        match StatusCode::from_u16(self.status.load(Relaxed)) {
            Ok(status) => claim.class_after(status).into(),
            Err(_) => claim.presumed_class().into(),
        }
    }
}

impl From<TrafficClass> for Weight {
    #[inline]
    fn from(class: TrafficClass) -> Self {
        match class {
            TrafficClass::Noise => Self::Noise,
            TrafficClass::Unproven => Self::Unproven,
            TrafficClass::Real => Self::Real,
        }
    }
}

impl Visit {
    /// For a request that is not traffic, or has no route.
    pub const UNCOUNTED: Self = Self(None);

    /// Counts a request on `stripe`, unless that is closed.
    #[inline]
    pub(super) fn enter(stripe: &Arc<Stripe>, claim: Option<Claim>) -> Option<(Self, Passage)> {
        let request = OpenRequest { stripe: stripe.clone(), claim, status: AtomicU16::new(0) };
        let weight = request.weight();
        match stripe.enter(weight) {
            Passage::Closed => {
                stripe.turn_back(weight);
                None
            }
            passage => Some((Self(Some(request)), passage)),
        }
    }

    /// Whether this keeps an app up, or would if the reaper were turned on for its route.
    #[inline]
    pub fn is_counted(&self) -> bool {
        self.0.is_some()
    }

    /// Shows the reaper the response, which settles the request's class: a stranger's 404 earns
    /// nothing. If the platform gave it in the app's place, the reaper checks whether someone has
    /// stopped the app, and then wakes it.
    #[inline]
    pub fn saw(&self, status: StatusCode, headers: &HeaderMap) {
        let Some(request) = &self.0 else { return };
        let before = request.weight();
        if Answer::of(status, headers) == Answer::Silent {
            if before != Weight::Noise && header::is_platform_refusal(status, headers) {
                request.stripe.note_refusal();
            } else {
                request.stripe.ask_for_recheck();
            }
        } else if request.claim.is_some()
            && request.status.compare_exchange(0, status.as_u16(), Relaxed, Relaxed).is_ok()
        {
            request.stripe.reweigh(before, request.weight());
        }
    }
}

impl Drop for Visit {
    #[inline]
    fn drop(&mut self) {
        if let Some(request) = &self.0 {
            request.stripe.leave(request.weight());
        }
    }
}
