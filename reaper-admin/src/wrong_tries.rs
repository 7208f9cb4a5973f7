//! Counting sign-ins with wrong credentials, for each caller.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    time::{Duration, Instant},
};

use axum::{extract::ConnectInfo, http::request::Parts};
use parking_lot::Mutex;
use reaper_core::CallerAddress;

const ALLOWED_TRIES: u64 = 20;
pub const PERIOD: Duration = Duration::from_secs(60);
/// Callers beyond these share one count, with those whose address is not known.
const MAX_CALLERS: usize = 10_000;

#[derive(Default)]
pub struct WrongTries(Mutex<HashMap<Option<IpAddr>, Tally>>);

struct Tally {
    since: Instant,
    count: u64,
}

impl WrongTries {
    /// Counts one, and says whether its caller is past the limit.
    pub fn note(&self, head: &Parts) -> bool {
        let told = head.extensions.get().map(|CallerAddress(address)| *address);
        let peer = head.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip());
        let address = told.or(peer);
        let count = self.count(address, Instant::now());
        if count == ALLOWED_TRIES + 1 || count == 10_u64.pow(count.ilog10()) {
            let caller = address.map(tracing::field::display);
            tracing::warn!(caller, in_this_minute = count, "wrong admin credentials");
        }
        count > ALLOWED_TRIES
    }

    fn count(&self, address: Option<IpAddr>, now: Instant) -> u64 {
        let mut tallies = self.0.lock();
        let is_current = |tally: &Tally| now < tally.since + PERIOD;
        if !tallies.get(&address).is_some_and(is_current) {
            tallies.retain(|_, tally| is_current(tally));
        }
        let caller =
            address.filter(|_| tallies.len() < MAX_CALLERS || tallies.contains_key(&address));
        let tally = tallies.entry(caller).or_insert(Tally { since: now, count: 0 });
        tally.count += 1;
        tally.count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_caller_has_its_own_count_which_ends_after_a_minute() {
        let tries = WrongTries::default();
        let start = Instant::now();
        let count = |last, seconds| {
            tries.count(Some([192, 0, 2, last].into()), start + Duration::from_secs(seconds))
        };
        assert_eq!([count(1, 0), count(1, 59), count(2, 59), count(1, 60)], [1, 2, 1, 1]);
    }
}
