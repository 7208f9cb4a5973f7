//! The fields of a line in Common or Combined Log Format. A regex would take most of the time.

use std::sync::LazyLock;

use chrono::{
    DateTime,
    format::{Item, Parsed, StrftimeItems},
};
use http::StatusCode;
use memchr::{memchr, memchr_iter, memchr2};
use reaper_core::Timestamp;

static TIME_FORMAT: LazyLock<Vec<Item<'static>>> =
    LazyLock::new(|| StrftimeItems::new("%d/%b/%Y:%H:%M:%S%.f %z").collect());

pub struct Line<'a> {
    pub address: &'a [u8],
    pub user: &'a [u8],
    pub time: &'a [u8],
    /// The method, the target and perhaps the protocol.
    pub request: &'a [u8],
    /// `None` for a number that is no status.
    pub status: Option<StatusCode>,
    /// Absent in Common Log Format.
    pub referer_and_agent: Option<(&'a [u8], &'a [u8])>,
}

impl<'a> Line<'a> {
    /// Anything may come before and after, such as a virtual host or a duration.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let request_start = memchr_iter(b']', text).find(|&at| text[at..].starts_with(b"] \""))?;
        let (before, rest) = text.split_at(request_start);
        let time_start = memchr::memrchr(b'[', before)?;
        let mut words = before[..time_start].trim_ascii_end().rsplit(|&byte| byte == b' ');
        let user = words.next()?;
        let address = words.nth(1)?;
        let (request, rest) = quoted(&rest[1..])?;
        let (status, rest) = word(rest);
        if status.is_empty() || !status.iter().all(u8::is_ascii_digit) {
            return None;
        }
        let (_size, rest) = word(rest);
        let referer_and_agent =
            quoted(rest).and_then(|(referer, rest)| Some((referer, quoted(rest)?.0)));
        Some(Self {
            address,
            user,
            time: &before[time_start + 1..],
            request,
            status: StatusCode::from_bytes(status).ok(),
            referer_and_agent,
        })
    }
}

pub fn read_time(text: &[u8]) -> Option<Timestamp> {
    let text = str::from_utf8(text).ok()?;
    let mut parsed = Parsed::new();
    let time = match chrono::format::parse(&mut parsed, text, TIME_FORMAT.iter()) {
        Ok(()) => parsed.to_datetime(),
        Err(_) => DateTime::parse_from_rfc3339(text),
    };
    time.ok().map(Timestamp::from)
}

/// Also gives what follows it.
fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_at(memchr(b' ', text).unwrap_or(text.len()))
}

/// Also gives what follows it.
fn quoted(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.trim_ascii_start().strip_prefix(b"\"")?;
    let mut end = 0;
    loop {
        end += memchr2(b'"', b'\\', text.get(end..)?)?;
        if text[end] == b'"' {
            return Some((&text[..end], &text[end + 1..]));
        }
        end += 2;
    }
}
