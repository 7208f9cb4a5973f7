//! Finding the monitors in a log that has no user agents, by their steady beat.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::IpAddr,
    ops::Range,
};

use foldhash::HashMap;
use http::Request;
use reaper_core::{
    CallerAddress, Timestamp,
    replay::{Activity, Effect},
};

/// These bound the memory. A poller comes early in a log, so it always finds room.
const MOST_PATHS: usize = 1000;
const MOST_GROUPS: usize = 3000;
/// A shorter log shows no beat.
const LEAST_HOURS: i64 = 12;
/// A poller sends its usual number of requests in this share of the hours.
const STEADY_SHARE: f64 = 0.85;
const MONITORS_WORDS: [&str; 6] = ["ping", "status", "ready", "live", "metrics", "up"];

/// An app's activity, kept apart for each path and address that may be a poller's.
#[derive(Default)]
pub struct Senders {
    /// `None` stands for the addresses that found no room.
    paths: HashMap<String, BTreeMap<Option<IpAddr>, Group>>,
    group_count: usize,
    rest: Activity,
}

#[derive(Default)]
struct Group {
    activity: Activity,
    requests_by_hour: BTreeMap<i64, u32>,
}

/// What filters would silence.
#[derive(Default)]
pub struct Pollers<'a> {
    paths: BTreeSet<&'a str>,
    /// Those that poll a path which people ask for too.
    addresses: BTreeSet<IpAddr>,
    pub other_activity: Activity,
}

impl Senders {
    /// Notes a request that is no poller's.
    pub fn note(&mut self, at: Timestamp, effect: Effect) {
        self.rest.note(at, effect);
    }

    /// Notes a request whose user agent is not known.
    pub fn note_anonymous(&mut self, at: Timestamp, effect: Effect, request: &Request<()>) {
        if !request.method().is_safe() {
            return self.note(at, effect);
        }
        let path = request.uri().path();
        let from = request.extensions().get().map(|&CallerAddress(address)| address);
        if self.paths.len() < MOST_PATHS && !self.paths.contains_key(path) {
            self.paths.insert(path.to_owned(), BTreeMap::new());
        }
        let Some(groups) = self.paths.get_mut(path) else { return self.note(at, effect) };
        let has_room = self.group_count < MOST_GROUPS || groups.contains_key(&from);
        let group = groups.entry(from.filter(|_| has_room)).or_insert_with(|| {
            self.group_count += 1;
            Group::default()
        });
        group.activity.note(at, effect);
        *group.requests_by_hour.entry(hour_of(at)).or_default() += 1;
    }

    pub fn activity(&self) -> Activity {
        self.activity_without(&Pollers::default())
    }

    pub fn pollers(&self, span: &Range<Timestamp>) -> Option<Pollers<'_>> {
        let whole_hours = hour_of(span.start) + 1..hour_of(span.end);
        if whole_hours.end - whole_hours.start < LEAST_HOURS {
            return None;
        }
        let mut pollers = Pollers::default();
        for (path, groups) in &self.paths {
            let steady = groups.iter().filter(|(_, group)| is_steady([*group], &whole_hours));
            let addresses: Vec<_> = steady.filter_map(|(address, _)| *address).collect();
            let is_only_polled = addresses.len() == groups.len() && path != "/";
            // A filter on a path that people use would turn them away while the app sleeps.
            if is_only_polled || (is_for_monitors(path) && is_steady(groups.values(), &whole_hours))
            {
                pollers.paths.insert(path);
            } else {
                pollers.addresses.extend(addresses);
            }
        }
        if pollers.paths.is_empty() && pollers.addresses.is_empty() {
            return None;
        }
        pollers.other_activity = self.activity_without(&pollers);
        Some(pollers)
    }

    fn activity_without(&self, pollers: &Pollers<'_>) -> Activity {
        let mut activity = self.rest.clone();
        let paths = self.paths.iter().filter(|(path, _)| !pollers.paths.contains(path.as_str()));
        for (address, group) in paths.flat_map(|(_, groups)| groups) {
            if !address.is_some_and(|address| pollers.addresses.contains(&address)) {
                activity.merge(&group.activity);
            }
        }
        activity
    }
}

impl Pollers<'_> {
    /// The line of a route's `reaper` table that silences them.
    pub fn setting(&self) -> String {
        let paths = self.paths.iter().map(|path| ("path", path.to_string()));
        let addresses = self.addresses.iter().map(|address| ("address", address.to_string()));
        let filter = |(source, text): (&str, String)| {
            let regex = toml::Value::from(format!("^{}$", regex::escape(&text)));
            format!("{{ source = \"{source}\", regex = {regex} }}")
        };
        let filters: Vec<_> = paths.chain(addresses).map(filter).collect();
        format!("monitoring_filters = [{}]", filters.join(", "))
    }
}

impl fmt::Display for Pollers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = self.paths.iter().map(|path| format!("on {path}"));
        let addresses = self.addresses.iter().map(|address| format!("from {address}"));
        let places: Vec<_> = paths.chain(addresses).collect();
        write!(f, "a steady poller keeps it up, {}", places.join(" and "))
    }
}

fn is_steady<'a>(groups: impl IntoIterator<Item = &'a Group>, hours: &Range<i64>) -> bool {
    let mut by_hour = BTreeMap::<i64, u32>::new();
    for group in groups {
        for (&hour, count) in group.requests_by_hour.range(hours.clone()) {
            *by_hour.entry(hour).or_default() += count;
        }
    }
    let mut counts: Vec<_> = by_hour.into_values().collect();
    counts.sort_unstable();
    let usual = counts.get(counts.len() / 2).copied().unwrap_or_default();
    let usual_hours = counts.iter().filter(|count| count.abs_diff(usual) <= 1 + usual / 4).count();
    usual_hours as f64 >= (hours.end - hours.start) as f64 * STEADY_SHARE
}

fn is_for_monitors(path: &str) -> bool {
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let name = name.trim_start_matches('_').trim_end_matches('z');
    name.starts_with("health") || MONITORS_WORDS.contains(&name)
}

fn hour_of(at: Timestamp) -> i64 {
    at.0.div_euclid(3_600_000)
}
