//! The plain kinds of value: text, flags, numbers, durations and lists.

use std::{marker::PhantomData, str::FromStr, time::Duration};

use chrono_tz::Tz;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Format, UnknownKeys};
use crate::model::Invalid;

const LONGEST_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);

pub(crate) fn read_text(value: &Value) -> Result<&str, Invalid> {
    value.as_str().ok_or_else(|| Invalid::expected("text", value))
}

/// One of `choices`, by its name in any case.
pub(crate) fn read_choice<T: Copy>(value: &Value, choices: &[(&str, T)]) -> Result<T, Invalid> {
    let word = value.as_str().unwrap_or_default().trim();
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
    found.map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        Invalid::expected(&format!("one of {}", names.join(", ")), value)
    })
}

/// A list. A lone item counts as a list of one.
pub(crate) fn read_list<T>(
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
    Tz::from_str_insensitive(read_text(value)?.trim())
        .map_err(|_| Invalid::expected("a time zone such as \"Europe/Paris\"", value))
}

/// One line of text.
pub(crate) struct Label;

impl Format for Label {
    type Typed = String;

    fn read(value: &Value, _: UnknownKeys) -> Result<String, Invalid> {
        let label = read_text(value)?.trim();
        match label.chars().count() {
            1..=200 if !label.contains(char::is_control) => Ok(label.to_owned()),
            _ => Err(Invalid::expected("a line of 1 to 200 characters", value)),
        }
    }

    fn write(label: &String) -> impl Serialize {
        label
    }
}

/// Text that its type can parse and print.
pub(crate) struct Parsed<T>(PhantomData<T>);

impl<T: FromStr<Err = Invalid> + Serialize> Format for Parsed<T> {
    type Typed = T;

    fn read(value: &Value, _: UnknownKeys) -> Result<T, Invalid> {
        read_text(value)?.parse()
    }

    fn write(parsed: &T) -> impl Serialize {
        parsed
    }
}

pub(crate) struct Flag;

impl Format for Flag {
    type Typed = bool;

    fn read(value: &Value, _: UnknownKeys) -> Result<bool, Invalid> {
        value.as_bool().ok_or_else(|| Invalid::expected("true or false, without quotes", value))
    }

    fn write(flag: &bool) -> impl Serialize {
        flag
    }

    fn schema() -> Value {
        json!({ "type": "boolean" })
    }
}

/// A whole number from 1.
pub(crate) struct Count<T>(PhantomData<T>);

impl<T: TryFrom<u32> + Serialize> Format for Count<T> {
    type Typed = T;

    fn read(value: &Value, _: UnknownKeys) -> Result<T, Invalid> {
        let count = value.as_u64().and_then(|n| u32::try_from(n).ok()).filter(|&n| n > 0);
        let count = count.and_then(|count| count.try_into().ok());
        count.ok_or_else(|| Invalid::expected("a whole number from 1", value))
    }

    fn write(count: &T) -> impl Serialize {
        count
    }

    fn schema() -> Value {
        json!({ "type": "integer", "minimum": 1 })
    }
}

/// A duration in whole seconds.
pub(crate) struct Seconds<const MAY_BE_ZERO: bool>;

pub(crate) type Period = Seconds<false>;
pub(crate) type PeriodOrZero = Seconds<true>;

impl<const MAY_BE_ZERO: bool> Format for Seconds<MAY_BE_ZERO> {
    type Typed = Duration;

    fn read(value: &Value, _: UnknownKeys) -> Result<Duration, Invalid> {
        if MAY_BE_ZERO { duration(value) } else { period(value) }
    }

    fn write(span: &Duration) -> impl Serialize {
        match span.subsec_nanos() {
            0 => json!(span.as_secs()),
            // Kept as it is, so that reading it back refuses it.
            _ => json!(span.as_secs_f64()),
        }
    }

    fn schema() -> Value {
        let seconds = json!({ "type": "integer", "minimum": u8::from(!MAY_BE_ZERO) });
        json!({ "anyOf": [seconds, { "type": "string", "examples": ["1h 30m"] }] })
    }
}

pub(crate) struct ZoneName;

impl Format for ZoneName {
    type Typed = Tz;

    fn read(value: &Value, _: UnknownKeys) -> Result<Tz, Invalid> {
        timezone(value)
    }

    fn write(zone: &Tz) -> impl Serialize {
        zone.name()
    }
}

/// A value that may be left out. Blank text counts as left out.
pub(crate) struct Optional<F>(PhantomData<F>);

impl<F: Format> Format for Optional<F> {
    type Typed = Option<F::Typed>;

    fn read(value: &Value, unknown: UnknownKeys) -> Result<Self::Typed, Invalid> {
        let is_blank = value.as_str().is_some_and(|text| text.trim().is_empty());
        (!is_blank).then(|| F::read(value, unknown)).transpose()
    }

    fn read_over(
        place: &mut Self::Typed,
        value: &Value,
        unknown: UnknownKeys,
    ) -> Result<(), Invalid> {
        if let Some(given) = Self::read(value, unknown)? {
            *place = Some(given);
        }
        Ok(())
    }

    fn write(optional: &Self::Typed) -> impl Serialize {
        optional.as_ref().map(F::write)
    }

    fn schema() -> Value {
        F::schema()
    }
}

pub(crate) struct ListOf<F>(PhantomData<F>);

impl<F: Format> Format for ListOf<F> {
    type Typed = Vec<F::Typed>;

    fn read(value: &Value, unknown: UnknownKeys) -> Result<Self::Typed, Invalid> {
        read_list(value, |item| F::read(item, unknown))
    }

    fn write(items: &Self::Typed) -> impl Serialize {
        items.iter().map(F::write).collect::<Vec<_>>()
    }

    fn schema() -> Value {
        json!({ "type": "array", "items": F::schema() })
    }
}
