//! A copy for each thread of something that threads would otherwise fight over.

use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// `N` places, each filled on first use. Beyond `N` threads, some share a place.
pub(crate) struct PerThread<T, const N: usize>([OnceLock<T>; N]);

impl<T, const N: usize> PerThread<T, N> {
    pub fn new() -> Self {
        Self([const { OnceLock::new() }; N])
    }

    #[inline]
    pub fn mine(&self) -> &OnceLock<T> {
        &self.0[thread_number() % N]
    }

    pub fn filled(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(OnceLock::get)
    }
}

#[inline]
fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Relaxed));
    NUMBER.try_with(|number| *number).unwrap_or(0)
}
