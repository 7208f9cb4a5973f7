//! Cutting a log into its lines and JSON entries, a piece at a time.

use std::io::{self, Read};

use reaper_clevercloud::LogEntry;

/// A longer line counts as several.
const LONGEST_RECORD: usize = 256 << 10;
const PIECE: u64 = 4 << 20;

pub enum Record<'a> {
    Line(&'a [u8]),
    Json(LogEntry),
    /// JSON that is no entry of an access log.
    OtherJson,
}

/// `each` stops the reading with an error.
pub fn read(
    mut source: impl Read,
    mut each: impl FnMut(Record<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = Vec::new();
    loop {
        let is_last = source.by_ref().take(PIECE).read_to_end(&mut buffer)? == 0;
        let kept = if is_last { 0 } else { LONGEST_RECORD };
        let mut done = 0;
        while buffer.len() - done > kept {
            let (record, length) = next(&buffer[done..buffer.len().min(done + LONGEST_RECORD)]);
            each(record)?;
            done += length;
        }
        if is_last {
            return Ok(());
        }
        buffer.drain(..done);
    }
}

/// The first record of `text`, and how many bytes it takes.
fn next(text: &[u8]) -> (Record<'_>, usize) {
    let start = padding(text);
    if text.get(start) == Some(&b'{')
        && let Some((record, length)) = json(&text[start..])
    {
        let end = start + length;
        let end = end + padding(&text[end..]);
        return (record, end + line_break(&text[end..]));
    }
    let end = memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len());
    (Record::Line(&text[start..end]), end + line_break(&text[end..]))
}

fn json(text: &[u8]) -> Option<(Record<'static>, usize)> {
    fn first<T: serde::de::DeserializeOwned>(text: &[u8]) -> Option<(T, usize)> {
        let mut values = serde_json::Deserializer::from_slice(text).into_iter();
        Some((values.next()?.ok()?, values.byte_offset()))
    }
    match first(text) {
        Some((entry, length)) => Some((Record::Json(entry), length)),
        None => first(text).map(|(serde::de::IgnoredAny, length)| (Record::OtherJson, length)),
    }
}

/// Spaces, what a JSON array puts around its entries, and the zeros that truncating a log leaves.
fn padding(text: &[u8]) -> usize {
    text.iter().take_while(|byte| b" \t[],\0".contains(byte)).count()
}

fn line_break(text: &[u8]) -> usize {
    match text {
        [b'\r', b'\n', ..] => 2,
        [b'\r' | b'\n', ..] => 1,
        _ => 0,
    }
}
