//! The simulated access logs.

use std::{collections::HashMap, time::Duration};

use chrono::{DateTime, SecondsFormat};
use reaper_core::{Clock, SystemClock, Timestamp};
use serde_json::json;

const END: &str = "event: END_OF_STREAM\ndata: {\"endedBy\":\"UNTIL_REACHED\"}\n\n";

/// A request in an app's access log.
#[derive(Clone, Debug)]
pub struct Logged {
    /// When it arrived.
    pub at: Timestamp,
    /// Who sent it.
    pub address: String,
    /// Its method.
    pub method: String,
    /// The domain that it named.
    pub host: String,
    /// Its path.
    pub path: String,
    /// The status of its response.
    pub status: u16,
}

impl Logged {
    /// A `GET` that succeeded so long ago.
    pub fn get(host: &str, path: &str, ago: Duration) -> Self {
        Self {
            at: SystemClock.now() - ago,
            address: "192.0.2.1".to_owned(),
            method: "GET".to_owned(),
            host: host.to_owned(),
            path: path.to_owned(),
            status: 200,
        }
    }
}

/// The stretch that a query asks for.
pub(super) fn span(query: &HashMap<String, String>) -> Option<std::ops::Range<Timestamp>> {
    let time = |name| DateTime::parse_from_rfc3339(query.get(name)?).ok().map(Timestamp::from);
    Some(time("since")?..time("until")?)
}

/// The entries after the one with `last_id`, as events. With `break_after`, it breaks off there.
pub(super) fn events(
    entries: &[&Logged],
    last_id: Option<usize>,
    break_after: Option<usize>,
) -> String {
    let mut stream = String::from("event: HEARTBEAT\ndata:\n\n");
    let unsent = entries.iter().enumerate().skip(last_id.map_or(0, |id| id + 1));
    for (count, (id, entry)) in unsent.enumerate() {
        if Some(count) == break_after {
            return stream;
        }
        let entry = json!({
            "date": entry.at.utc().to_rfc3339_opts(SecondsFormat::Millis, true),
            "source": { "ip": entry.address, "port": 50000, "city": null },
            "http": {
                "request": { "method": entry.method, "path": entry.path, "host": entry.host, "scheme": "https" },
                "response": { "statusCode": entry.status, "serviceTime": null, "time": 12 },
            },
            "tls": null,
        });
        stream += &format!("event: ACCESS_LOG\nid: {id}\ndata: {entry}\n\n");
    }
    stream + END
}

/// The lines of the application's own log that contain `filter`.
pub(super) fn application_events(runs_crons: bool, filter: &str) -> String {
    let lines = ["Application start successful"]
        .into_iter()
        .chain(runs_crons.then_some("(bas) CMD (./report.sh)"));
    let event = |line| format!("event: APPLICATION_LOG\ndata: {}\n\n", json!({ "message": line }));
    lines.filter(|line| line.contains(filter)).map(event).collect::<String>() + END
}
