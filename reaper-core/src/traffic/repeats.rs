//! Requests that a timer sends: a forgotten tab's, and a monitor's writes.

use std::{
    hash::{BuildHasher, Hash},
    time::Duration,
};

use foldhash::fast::FixedState;
use http::header::CONTENT_LENGTH;

use super::signals::user_agent;
use crate::model::{RequestHead, Timestamp};

const CAPACITY: usize = 128;
/// Epoch seconds from 2023 to 2049.
const TIME_STAMPS: std::ops::Range<u64> = 1_700_000_000..2_500_000_000;

/// When a repeated request stops counting.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    pub repeats_for: Duration,
    /// A longer pause before then shows that no timer sends it, and it counts afresh.
    pub longest_pause: Duration,
    /// The same, for a request that has already stopped counting.
    pub longest_pause_once_stale: Duration,
}

/// The hashes of one app's latest requests.
#[derive(Default)]
pub(crate) struct Repeats {
    /// The least recently seen comes first.
    seen: Vec<Seen>,
    /// When a browser with a socket last did something new.
    sockets_fresh_at: Timestamp,
}

struct Seen {
    agent: u64,
    request: u64,
    is_socket: bool,
    /// When its user agent last did something new.
    fresh_at: Timestamp,
    last_at: Timestamp,
}

impl Repeats {
    pub fn sockets_fresh_at(&self) -> Timestamp {
        self.sockets_fresh_at
    }

    /// Someone is at this browser, so all that it repeats counts again.
    pub(super) fn note_activity(&mut self, head: RequestHead<'_>, now: Timestamp) {
        let agent = hash(user_agent(head.headers));
        for seen in self.seen.iter_mut().filter(|seen| seen.agent == agent) {
            seen.fresh_at = now;
            if seen.is_socket {
                self.sockets_fresh_at = now;
            }
        }
    }

    /// Remembers a request, and says whether its sender has only repeated itself for too long.
    pub(super) fn is_stale(
        &mut self,
        head: RequestHead<'_>,
        is_socket: bool,
        patience: Patience,
        now: Timestamp,
    ) -> bool {
        let agent = hash(user_agent(head.headers));
        let request = fingerprint(head);
        let position =
            self.seen.iter().position(|seen| seen.agent == agent && seen.request == request);
        let repeated = position.map(|position| self.seen.remove(position)).filter(|seen| {
            let was_stale = seen.fresh_at + patience.repeats_for <= seen.last_at;
            let longest =
                if was_stale { patience.longest_pause_once_stale } else { patience.longest_pause };
            is_socket || now <= seen.last_at + longest
        });
        if self.seen.len() == CAPACITY {
            // An open socket is not seen again until it breaks, so sockets may keep half the room.
            let older_half = &self.seen[..CAPACITY / 2];
            self.seen.remove(older_half.iter().position(|seen| !seen.is_socket).unwrap_or(0));
        }
        let fresh_at = repeated.as_ref().map_or(now, |seen| seen.fresh_at);
        self.seen.push(Seen { agent, request, is_socket, fresh_at, last_at: now });
        if repeated.is_none() {
            self.note_activity(head, now);
        }
        fresh_at + patience.repeats_for <= now
    }
}

/// A time stamp that defeats caches is left out. The length tells apart most writes that share a path, as GraphQL's do.
fn fingerprint(head: RequestHead<'_>) -> u64 {
    let is_time_stamp = |parameter: &&str| {
        let mut numbers = parameter.split(|character: char| !character.is_ascii_digit());
        numbers.any(|digits| {
            digits.parse().is_ok_and(|number: u64| {
                TIME_STAMPS.contains(&number) || TIME_STAMPS.contains(&(number / 1000))
            })
        })
    };
    let parameters = head.uri.query().unwrap_or_default().split('&');
    let query = parameters
        .filter(|parameter| !is_time_stamp(parameter))
        .fold(0, |before, parameter| hash((before, parameter)));
    hash((head.method, head.uri.path(), query, head.headers.get(CONTENT_LENGTH)))
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}
