//! The one word on which admitting a request and closing the gate are ordered.
//!
//! Both are a read-modify-write of that word, so one comes first: either the request sees the
//! gate closed, or whoever closed it sees the request. `tests/gate_race.rs` checks it with loom.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::AtomicU64;

const CLOSED: u64 = 1;
/// The next request is to say who it is.
const WANTS_VISITOR: u64 = 1 << 1;
const NEEDS_RECHECK: u64 = 1 << 2;
const WAS_REFUSED: u64 = 1 << 3;
const ONE_OPEN: u64 = 1 << 8;
/// At the top, so that it wraps without touching the rest.
const ONE_FINISHED: u64 = 1 << 32;

/// One thread's share of an app's count, on a cache line of its own.
#[derive(Debug)]
#[repr(align(64))]
pub struct Stripe(AtomicU64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passage {
    Admitted,
    /// Admitted, and asked who it is.
    Asked,
    Closed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub open: u32,
    /// It wraps; only a difference means anything.
    pub finished: u32,
    pub needs_recheck: bool,
    pub was_refused: bool,
}

impl Tally {
    pub fn sum(tallies: impl Iterator<Item = Self>) -> Self {
        tallies.fold(Self::default(), |sum, tally| Self {
            open: sum.open + tally.open,
            finished: sum.finished.wrapping_add(tally.finished),
            needs_recheck: sum.needs_recheck || tally.needs_recheck,
            was_refused: sum.was_refused || tally.was_refused,
        })
    }
}

impl Stripe {
    pub fn new(closed: bool) -> Self {
        Self(AtomicU64::new(WANTS_VISITOR | u64::from(closed)))
    }

    /// Counts a request as open, whatever the answer: each call needs one `leave`.
    #[inline]
    pub fn enter(&self) -> Passage {
        match self.0.fetch_add(ONE_OPEN, AcqRel) & (CLOSED | WANTS_VISITOR) {
            0 => Passage::Admitted,
            WANTS_VISITOR => {
                self.0.fetch_and(!WANTS_VISITOR, AcqRel);
                Passage::Asked
            }
            _ => Passage::Closed,
        }
    }

    #[inline]
    pub fn leave(&self) {
        self.0.fetch_add(ONE_FINISHED - ONE_OPEN, AcqRel);
    }

    pub fn is_closed(&self) -> bool {
        self.0.load(Acquire) & CLOSED != 0
    }

    pub fn set_closed(&self, closed: bool) {
        if closed {
            self.0.fetch_or(CLOSED, AcqRel);
        } else {
            self.0.fetch_and(!CLOSED, AcqRel);
        }
    }

    pub fn ask_next(&self) {
        self.0.fetch_or(WANTS_VISITOR, AcqRel);
    }

    pub fn ask_for_recheck(&self) {
        self.0.fetch_or(NEEDS_RECHECK, AcqRel);
    }

    pub fn note_refusal(&self) {
        self.0.fetch_or(WAS_REFUSED, AcqRel);
    }

    pub fn tally(&self) -> Tally {
        let word = self.0.fetch_and(!(NEEDS_RECHECK | WAS_REFUSED), AcqRel);
        Tally {
            open: (word % ONE_FINISHED / ONE_OPEN) as u32,
            finished: (word / ONE_FINISHED) as u32,
            needs_recheck: word & NEEDS_RECHECK != 0,
            was_refused: word & WAS_REFUSED != 0,
        }
    }
}
