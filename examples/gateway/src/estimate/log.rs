//! Reading an access log in Combined Log Format.

use std::{path::Path, sync::LazyLock};

use anyhow::{Context, ensure};
use chrono::DateTime;
use http::{Method, StatusCode, Uri};
use reaper_core::Timestamp;
use regex::Regex;

/// Anything may come before and after, such as a virtual host or a duration.
static COMBINED: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#""((?:[^"\\]|\\.)*)""#;
    let pattern = format!(
        r"([^ ]+) [^ ]+ ([^ ]+) \[([^\]]+)\] {quoted} ([0-9]{{3}}) [^ ]+ {quoted} {quoted}"
    );
    Regex::new(&pattern).expect("the pattern is fixed")
});

/// One line of a log.
pub enum Line {
    Request(Box<Entry>),
    /// Bytes that were no HTTP request, and so would never have reached the reaper.
    NotHttp(Timestamp),
    Blank,
    Unreadable,
}

pub struct Entry {
    pub at: Timestamp,
    pub address: String,
    pub is_signed_in: bool,
    pub method: Method,
    pub uri: Uri,
    pub status: StatusCode,
    pub referer: Option<Uri>,
    pub user_agent: Option<String>,
}

impl Line {
    pub fn at(&self) -> Option<Timestamp> {
        match self {
            Self::Request(entry) => Some(entry.at),
            Self::NotHttp(at) => Some(*at),
            Self::Blank | Self::Unreadable => None,
        }
    }

    pub fn entry(&self) -> Option<&Entry> {
        let Self::Request(entry) = self else { return None };
        Some(entry)
    }

    fn parse(text: &str) -> Option<Self> {
        if text.trim().is_empty() {
            return Some(Self::Blank);
        }
        let (_, [address, user, time, request, status, referer, user_agent]) =
            COMBINED.captures(text)?.extract();
        let time = DateTime::parse_from_str(time, "%d/%b/%Y:%H:%M:%S %z").ok()?;
        let at = Timestamp(time.timestamp_millis());
        let mut words = request.split(' ');
        let method = words.next().and_then(|word| word.parse().ok());
        let uri = words.next().and_then(|word| word.parse().ok());
        let (Some(method), Some(uri), Ok(status)) = (method, uri, status.parse()) else {
            return Some(Self::NotHttp(at));
        };
        // A server that gives up on a request's head has read no user agent.
        if status == StatusCode::BAD_REQUEST && user_agent == "-" {
            return Some(Self::NotHttp(at));
        }
        Some(Self::Request(Box::new(Entry {
            at,
            address: address.to_owned(),
            is_signed_in: !matches!(user, "-" | "\"\""),
            method,
            uri,
            status,
            referer: referer.parse().ok().filter(|referer: &Uri| referer.scheme().is_some()),
            user_agent: (user_agent != "-").then(|| user_agent.to_owned()),
        })))
    }
}

pub fn read(path: &Path) -> anyhow::Result<Vec<Line>> {
    let bytes = std::fs::read(path).context("cannot be read")?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n");
    let lines: Vec<_> = text
        .split_terminator(['\n', '\r'])
        .map(|line| Line::parse(line).unwrap_or(Line::Unreadable))
        .collect();
    let unreadable = lines.iter().filter(|line| matches!(line, Line::Unreadable)).count();
    let readable = lines.iter().filter_map(Line::at).count();
    // Gaps in a log would pass for sleep.
    ensure!(
        unreadable <= readable,
        "is not in Combined Log Format, with a referer and a user agent on each line; if it is compressed, unpack it first"
    );
    if unreadable > 0 {
        eprintln!(
            "warning: {}: {unreadable} lines are not in Combined Log Format, and were left out",
            path.display()
        );
    }
    Ok(lines)
}
