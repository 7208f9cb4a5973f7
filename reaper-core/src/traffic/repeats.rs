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
/// A number this long in a query is a time stamp that defeats caches.
const TIME_STAMP_DIGITS: usize = 10;

/// When a repeated request stops counting.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    pub repeats_for: Duration,
    /// A longer pause before then shows that no timer sends it, and it counts afresh.
    pub longest_pause: Duration,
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
            let is_timers = seen.fresh_at + patience.repeats_for <= seen.last_at;
            is_socket || is_timers || now <= seen.last_at + patience.longest_pause
        });
        if self.seen.len() == CAPACITY {
            // An open socket is not seen again until it breaks, so it goes last.
            self.seen.remove(self.seen.iter().position(|seen| !seen.is_socket).unwrap_or(0));
        }
        let fresh_at = repeated.as_ref().map_or(now, |seen| seen.fresh_at);
        self.seen.push(Seen { agent, request, is_socket, fresh_at, last_at: now });
        if repeated.is_none() {
            self.note_activity(head, now);
        }
        fresh_at + patience.repeats_for <= now
    }
}

/// The length tells apart most writes that share a path, as GraphQL's do.
fn fingerprint(head: RequestHead<'_>) -> u64 {
    let is_time_stamp = |parameter: &&str| {
        let mut numbers = parameter.split(|character: char| !character.is_ascii_digit());
        numbers.any(|number| number.len() >= TIME_STAMP_DIGITS)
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
