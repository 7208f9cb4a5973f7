//! Reading typed values out of JSON as people write it. What cannot be read is refused, never dropped.

use std::{fmt, str::FromStr, time::Duration};

use chrono_tz::Tz;
use serde_json::{Map, Value};

const LONGEST_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);
const LONGEST_QUOTE: usize = 80;

/// A value that cannot be read: where it is, and what is accepted there.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Invalid {
    /// The route's id, if the value is in a route that has one.
    pub route: Option<String>,
    /// The path to the value, such as `reaper.must_be_up_at[0].start`.
    pub field: String,
    /// What is wrong.
    pub problem: String,
}

impl Invalid {
    /// A problem with the value at hand.
    pub fn new(problem: impl Into<String>) -> Self {
        Self { route: None, field: String::new(), problem: problem.into() }
    }

    pub(crate) fn expected(accepted: &str, found: &Value) -> Self {
        Self::new(format!("expected {accepted}, found {}", shortened(&found.to_string())))
    }

    /// The same problem, seen from the table or list that holds the value under `key`.
    #[must_use]
    pub fn within(mut self, key: &str) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        self.field = format!("{}{dot}{}", shortened(key), self.field);
        self
    }

    /// The same problem, in the route with this id.
    #[must_use]
    pub fn in_route(self, id: impl fmt::Display) -> Self {
        Self { route: Some(id.to_string()), ..self }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(route) = &self.route {
            write!(f, "route `{route}`: ")?;
        }
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.problem)
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// An object whose keys must all be asked for. Absent and `null` are the same.
pub(crate) struct Table<'a> {
    entries: &'a Map<String, Value>,
    known: Vec<&'static str>,
}

impl<'a> Table<'a> {
    pub fn new(value: &'a Value) -> Result<Self, Invalid> {
        let entries = value.as_object().ok_or_else(|| Invalid::expected("a table", value))?;
        Ok(Self { entries, known: Vec::with_capacity(16) })
    }

    pub fn get<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&'a Value) -> Result<T, Invalid>,
    ) -> Result<Option<T>, Invalid> {
        self.known.push(key);
        let value = self.entries.get(key).filter(|value| !value.is_null());
        value.map(read).transpose().map_err(|invalid| invalid.within(key))
    }

    pub fn require<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&'a Value) -> Result<T, Invalid>,
    ) -> Result<T, Invalid> {
        self.get(key, read)?.ok_or_else(|| Invalid::new("is required").within(key))
    }

    /// Overwrites `place` if the key is there.
    pub fn set<T>(
        &mut self,
        key: &'static str,
        place: &mut T,
        read: impl FnOnce(&'a Value) -> Result<T, Invalid>,
    ) -> Result<(), Invalid> {
        if let Some(value) = self.get(key, read)? {
            *place = value;
        }
        Ok(())
    }

    /// Like `set` for an optional value, where blank text counts as absent.
    pub fn set_unless_blank<T>(
        &mut self,
        key: &'static str,
        place: &mut Option<T>,
        read: impl FnOnce(&'a Value) -> Result<T, Invalid>,
    ) -> Result<(), Invalid> {
        let given = self.get(key, |value| match value.as_str() {
            Some(text) if text.trim().is_empty() => Ok(None),
            _ => read(value).map(Some),
        })?;
        if let Some(value) = given.flatten() {
            *place = Some(value);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<(), Invalid> {
        match self.entries.keys().find(|key| !self.known.contains(&key.as_str())) {
            Some(key) => {
                let problem = format!("unknown key, expected one of {}", self.known.join(", "));
                Err(Invalid::new(problem).within(key))
            }
            None => Ok(()),
        }
    }
}

pub(crate) fn text(value: &Value) -> Result<&str, Invalid> {
    value.as_str().ok_or_else(|| Invalid::expected("text", value))
}

pub(crate) fn label(value: &Value) -> Result<String, Invalid> {
    let label = text(value)?.trim();
    match label.chars().count() {
        1..=200 if !label.contains(char::is_control) => Ok(label.to_owned()),
        _ => Err(Invalid::expected("a line of 1 to 200 characters", value)),
    }
}

pub(crate) fn parsed<T: FromStr<Err = Invalid>>(value: &Value) -> Result<T, Invalid> {
    text(value)?.parse()
}

pub(crate) fn flag(value: &Value) -> Result<bool, Invalid> {
    value.as_bool().ok_or_else(|| Invalid::expected("true or false, without quotes", value))
}

pub(crate) fn count(value: &Value) -> Result<u32, Invalid> {
    let count = value.as_u64().and_then(|n| u32::try_from(n).ok()).filter(|&n| n > 0);
    count.ok_or_else(|| Invalid::expected("a whole number from 1", value))
}

/// One of `choices`, by its name in any case.
pub(crate) fn choice<T: Copy>(value: &Value, choices: &[(&str, T)]) -> Result<T, Invalid> {
    let word = value.as_str().unwrap_or_default().trim();
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
    found.map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        Invalid::expected(&format!("one of {}", names.join(", ")), value)
    })
}

/// A list. A lone item counts as a list of one.
pub(crate) fn list<T>(
    value: &Value,
    read: impl Fn(&Value) -> Result<T, Invalid>,
) -> Result<Vec<T>, Invalid> {
    let Some(items) = value.as_array() else { return Ok(vec![read(value)?]) };
    let mut list = Vec::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        list.push(read(item).map_err(|invalid| invalid.within(&format!("[{index}]")))?);
    }
    Ok(list)
}

/// Reads a duration: whole seconds, or text such as `"30m"` or `"1h 30m"`, up to a year.
pub fn duration(value: &Value) -> Result<Duration, Invalid> {
    let span = match value {
        Value::Number(seconds) => {
            seconds.as_f64().and_then(|s| Duration::try_from_secs_f64(s).ok())
        }
        Value::String(text) => match text.trim().parse() {
            Ok(seconds) => Some(Duration::from_secs(seconds)),
            // Lowered, or `5M` would be five months.
            Err(_) => humantime::parse_duration(&text.trim().to_lowercase()).ok(),
        },
        _ => None,
    };
    span.filter(|span| span.subsec_nanos() == 0 && *span <= LONGEST_DURATION).ok_or_else(|| {
        Invalid::expected("whole seconds, up to a year, or text such as \"30m\"", value)
    })
}

/// Reads a [`duration`] that cannot be zero.
pub fn period(value: &Value) -> Result<Duration, Invalid> {
    match duration(value)? {
        Duration::ZERO => Err(Invalid::expected("at least 1 second", value)),
        span => Ok(span),
    }
}

/// Reads the name of a time zone, in any case.
pub fn timezone(value: &Value) -> Result<Tz, Invalid> {
    Tz::from_str_insensitive(text(value)?.trim())
        .map_err(|_| Invalid::expected("a time zone such as \"Europe/Paris\"", value))
}
