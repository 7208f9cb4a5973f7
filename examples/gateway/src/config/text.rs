//! From a file's bytes to one tree of values, whether it is TOML or JSON.

use std::{collections::HashSet, fmt, path::Path};

use anyhow::{Context, anyhow, bail, ensure};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

pub fn read(path: &Path) -> anyhow::Result<Value> {
    let bytes = std::fs::read(path).context("cannot be read")?;
    let (text, _, garbled) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!garbled, "is not UTF-8 text: save it as UTF-8");
    let extension = path.extension().and_then(|extension| extension.to_str());
    match extension.map(str::to_ascii_lowercase).as_deref() {
        Some("json") => from_json(&text),
        Some("toml") => from_toml(&text),
        _ => bail!("must end in .toml or .json"),
    }
}

pub fn from_json(text: &str) -> anyhow::Result<Value> {
    let tree = serde_json::from_str(text).and_then(|UniqueKeys| serde_json::from_str(text));
    tree.context("is not valid JSON")
}

pub fn from_toml(text: &str) -> anyhow::Result<Value> {
    let text = text.replace("\r\n", "\n");
    text.parse().map(toml::Value::Table).map(to_json).map_err(|error: toml::de::Error| {
        // Its own display quotes the line, which may hold a secret.
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        anyhow!("is not valid TOML: {} at line {line} column {column}", error.message().trim())
    })
}

fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Float(number) if number.is_finite() => number.into(),
        toml::Value::Float(number) => number.to_string().into(),
        // As in `start = 08:30:00`.
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => {
            table.into_iter().map(|(key, value)| (key, to_json(value))).collect()
        }
    }
}

/// Any JSON in which no object has a key twice. Read as it stands, the last would silently win.
struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($kind:ty)?)),+) => {$(
        fn $visit<E>(self $(, _: $kind)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::new();
        while let Some((key, Self)) = entries.next_entry::<String, _>()? {
            if let Some(twice) = keys.replace(key) {
                return Err(de::Error::custom(format!("`{twice}` is given twice")));
            }
        }
        Ok(self)
    }
}
