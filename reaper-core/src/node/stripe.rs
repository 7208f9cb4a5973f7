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
/// A request has shown itself real since the last tally.
const SAW_REAL: u64 = 1 << 4;
/// One has ended that was taken for real without a look. Unlike `SAW_REAL`, this spares no other
/// request its look, so overlapping bots cannot keep each other real.
const SAW_ASSUMED: u64 = 1 << 5;
const SAW_UNPROVEN: u64 = 1 << 6;
const SAW_NOISE: u64 = 1 << 7;
/// One has come that would have woken the app.
const SAW_WAKING: u64 = 1 << 8;
const SAW_ANY: u64 = SAW_REAL | SAW_ASSUMED | SAW_UNPROVEN | SAW_NOISE | SAW_WAKING;
const CLEARED_BY_TALLY: u64 = NEEDS_RECHECK | WAS_REFUSED | SAW_ANY;
const ONE_REAL_OPEN: u64 = 1 << 9;
const ONE_OTHER_OPEN: u64 = 1 << 36;

/// What a request counts as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    Noise,
    Unproven,
    AssumedReal,
    Real,
}

impl Weight {
    fn flag(self) -> u64 {
        match self {
            Self::Noise => SAW_NOISE,
            Self::Unproven => SAW_UNPROVEN,
            Self::AssumedReal => SAW_ASSUMED,
            Self::Real => SAW_REAL,
        }
    }

    fn one_open(self) -> u64 {
        match self {
            Self::Noise | Self::Unproven => ONE_OTHER_OPEN,
            Self::AssumedReal | Self::Real => ONE_REAL_OPEN,
        }
    }
}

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
    /// A real request is open, or has ended since the last tally.
    pub has_real: bool,
    /// An unproven one has ended since.
    pub has_unproven: bool,
    pub has_noise: bool,
    /// A request has come that would have woken the app. A real one may not say so.
    pub has_waking: bool,
    pub needs_recheck: bool,
    pub was_refused: bool,
}

impl Tally {
    pub fn sum(tallies: impl Iterator<Item = Self>) -> Self {
        tallies.fold(Self::default(), |sum, tally| Self {
            open: sum.open + tally.open,
            has_real: sum.has_real || tally.has_real,
            has_unproven: sum.has_unproven || tally.has_unproven,
            has_noise: sum.has_noise || tally.has_noise,
            has_waking: sum.has_waking || tally.has_waking,
            needs_recheck: sum.needs_recheck || tally.needs_recheck,
            was_refused: sum.was_refused || tally.was_refused,
        })
    }
}

impl Stripe {
    pub fn new(closed: bool) -> Self {
        Self(AtomicU64::new(WANTS_VISITOR | u64::from(closed)))
    }

    /// Counts a request as open, whatever the answer: each call needs one `leave` or `turn_back`.
    #[inline]
    pub fn enter(&self, weight: Weight) -> Passage {
        match self.0.fetch_add(weight.one_open(), AcqRel) & (CLOSED | WANTS_VISITOR) {
            0 => Passage::Admitted,
            WANTS_VISITOR => {
                self.0.fetch_and(!WANTS_VISITOR, AcqRel);
                Passage::Asked
            }
            _ => Passage::Closed,
        }
    }

    #[inline]
    pub fn leave(&self, weight: Weight) {
        // In this order, so that a tally sees the request either open or ended.
        self.raise(weight.flag());
        self.turn_back(weight);
    }

    /// Takes a request off the count, and notes nothing.
    #[inline]
    pub fn turn_back(&self, entered_as: Weight) {
        self.0.fetch_sub(entered_as.one_open(), AcqRel);
    }

    /// Notes noise that is not counted as open.
    pub fn note_noise(&self) {
        self.raise(SAW_NOISE);
    }

    pub fn note_waking(&self) {
        self.raise(SAW_WAKING);
    }

    /// Reading is cheaper than writing, and the flag is mostly up already.
    #[inline]
    fn raise(&self, flag: u64) {
        if self.0.load(Acquire) & flag == 0 {
            self.0.fetch_or(flag, AcqRel);
        }
    }

    /// Another stripe has seen a real request this second, and has noted a visitor.
    pub fn share_real_use(&self) {
        self.0.fetch_or(SAW_REAL, AcqRel);
        self.0.fetch_and(!WANTS_VISITOR, AcqRel);
    }

    /// Counts an open request as something else from now on.
    #[inline]
    pub fn reweigh(&self, from: Weight, to: Weight) {
        if from.one_open() != to.one_open() {
            self.0.fetch_add(to.one_open().wrapping_sub(from.one_open()), AcqRel);
        }
    }

    /// Whether the gate is open and the app in real use, so that a request's class changes nothing.
    #[inline]
    pub fn is_in_real_use(&self) -> bool {
        self.0.load(Acquire) & (SAW_REAL | CLOSED | WANTS_VISITOR) == SAW_REAL
    }

    pub fn is_empty(&self) -> bool {
        self.0.load(Acquire) < ONE_REAL_OPEN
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
        let word = self.0.fetch_and(!CLEARED_BY_TALLY, AcqRel);
        let real_open = word % ONE_OTHER_OPEN / ONE_REAL_OPEN;
        Tally {
            open: (real_open + word / ONE_OTHER_OPEN) as u32,
            has_real: real_open > 0 || word & (SAW_REAL | SAW_ASSUMED) != 0,
            has_unproven: word & SAW_UNPROVEN != 0,
            has_noise: word & SAW_NOISE != 0,
            has_waking: word & SAW_WAKING != 0,
            needs_recheck: word & NEEDS_RECHECK != 0,
            was_refused: word & WAS_REFUSED != 0,
        }
    }
}
