//! The open requests of a route that is left alone. The reaper may be turned on under them, and
//! must not stop their app then.

use std::sync::Arc;

use super::{gate::STRIPES, stripe::Stripe, visit::Visit};
use crate::sync::PerThread;

pub(super) struct UnmanagedRequests(PerThread<Arc<Stripe>, STRIPES>);

impl UnmanagedRequests {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(PerThread::new()))
    }

    pub fn enter(&self) -> Visit {
        let stripe = self.0.mine().get_or_init(|| Arc::new(Stripe::new(false)));
        Visit::enter(stripe, None).map_or(Visit::UNCOUNTED, |(visit, _)| visit)
    }

    pub fn stripes(&self) -> impl Iterator<Item = &Arc<Stripe>> {
        self.0.filled()
    }

    /// Whether no request is open, and no old table of routes could still let one in.
    pub fn are_gone(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) == 1 && self.stripes().all(|stripe| stripe.is_empty())
    }
}
