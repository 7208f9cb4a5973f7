//! A route's settings as the text in a form's fields.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use reaper_core::{Invalid, Range, Route, Settings, admin::Detected};
use serde_json::{Value, json};

use super::schema::{Control, SETTINGS};

pub const RANGES: Rows = Rows {
    setting: "must_be_up_at",
    prefix: "",
    columns: ["days", "start", "end"],
    fresh: ["mon-fri", "08:00", "19:00"],
};
pub const FILTERS: Rows = Rows {
    setting: "monitoring_filters",
    prefix: "",
    columns: ["source", "name", "regex"],
    fresh: [""; 3],
};
pub const LATE_FILTERS: Rows = Rows { setting: "deliver_late", prefix: "late_", ..FILTERS };

/// A list setting that is edited as rows.
#[derive(Clone, Copy)]
pub struct Rows {
    pub setting: &'static str,
    /// What its fields' names begin with, since two lists may have the same columns.
    pub prefix: &'static str,
    pub columns: [&'static str; 3],
    /// What a row holds when it is added.
    pub fresh: [&'static str; 3],
}

pub type Row = [String; 3];

/// Tells whether a route's settings have changed since a form was drawn.
pub fn version(route: &Route) -> String {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(json!(route.reaper)).to_string()
}

/// The fields of a form or a query, where a name may repeat.
#[derive(Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(
            form_urlencoded::parse(encoded)
                .map(|(name, value)| (name.into(), value.replace("\r\n", "\n")))
                .collect(),
        )
    }

    pub fn one(&self, name: &'static str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    fn all(&self, name: impl AsRef<str>) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name.as_ref()).map(|(_, value)| value.as_str())
    }

    fn rows(&self, rows: Rows) -> Vec<Row> {
        let [first, second, third] =
            rows.columns.map(|column| self.all([rows.prefix, column].concat()));
        first.zip(second).zip(third).map(|((a, b), c)| [a, b, c].map(str::to_owned)).collect()
    }
}

#[derive(Default)]
pub struct Draft {
    /// By setting. A checkbox that is not ticked has no text.
    texts: BTreeMap<&'static str, String>,
    /// The [`version`] that the form was drawn from; by default, the current one.
    pub version: Option<String>,
    pub ranges: Vec<Row>,
    pub filters: Vec<Row>,
    pub late_filters: Vec<Row>,
    /// The name of the app that Detect has just found.
    pub detected: Option<String>,
    /// The path of the field that was refused, and why.
    refusal: Option<(String, String)>,
}

impl Draft {
    pub fn of(route: &Route, defaults: &Settings) -> Self {
        let settings = route.reaper.as_ref().map_or(defaults, |slot| &slot.config);
        let values = json!(settings);
        let texts = SETTINGS
            .iter()
            .map(|setting| (&*setting.name, as_text(&values[&setting.name], &setting.control)));
        let filter_row =
            |filter| FILTERS.columns.map(|column| as_text(&json!(filter)[column], &Control::Text));
        let range_row = |range: &Range| {
            [range.days().to_string(), range.start().to_string(), range.end().to_string()]
        };
        Self {
            texts: texts.collect(),
            ranges: settings.must_be_up_at.iter().map(range_row).collect(),
            filters: settings.monitoring_filters.as_slice().iter().map(filter_row).collect(),
            late_filters: settings.deliver_late.as_slice().iter().map(filter_row).collect(),
            ..Self::default()
        }
    }

    pub fn from_form(fields: &Fields) -> Self {
        let is_filled = |cells: &[String]| cells.iter().any(|cell| !cell.trim().is_empty());
        // A source is always selected, so it does not show that a row is meant.
        let filters =
            |kind| fields.rows(kind).into_iter().filter(|row| is_filled(&row[1..])).collect();
        Self {
            texts: SETTINGS
                .iter()
                .map(|setting| (&*setting.name, fields.one(&setting.name).into()))
                .collect(),
            version: fields.all("version").next().map(str::to_owned),
            ranges: fields.rows(RANGES).into_iter().filter(|row| is_filled(row)).collect(),
            filters: filters(FILTERS),
            late_filters: filters(LATE_FILTERS),
            ..Self::default()
        }
    }

    /// Goes through the same reader as a file does. A blank field means the default.
    pub fn settings(&self, defaults: &Settings) -> Result<Settings, Invalid> {
        let mut json = json!({});
        for setting in SETTINGS.iter() {
            json[&setting.name] = from_text(self.text(&setting.name), &setting.control);
        }
        for (kind, rows) in
            [(RANGES, &self.ranges), (FILTERS, &self.filters), (LATE_FILTERS, &self.late_filters)]
        {
            let item = |row: &Row| -> Value {
                kind.columns
                    .into_iter()
                    .zip(row.iter().map(|cell| from_text(cell, &Control::Text)))
                    .collect()
            };
            json[kind.setting] = rows.iter().map(item).collect();
        }
        Settings::from_json(&json, defaults)
    }

    pub fn text(&self, name: &str) -> &str {
        self.texts.get(name).map_or("", String::as_str)
    }

    pub fn choose(&mut self, found: &Detected) {
        self.set("app_id", found.app_id.to_string());
        self.set("owner_id", found.owner_id.as_ref().map(ToString::to_string).unwrap_or_default());
        self.detected = Some(found.name.clone().unwrap_or_else(|| found.app_id.to_string()));
    }

    pub fn blame(&mut self, invalid: &Invalid) {
        self.refusal =
            Some((invalid.field.trim_start_matches("config.").to_owned(), invalid.problem.clone()));
    }

    /// Why the field at `path`, or a part of it, was refused.
    pub fn problem(&self, path: &str) -> Option<&str> {
        self.refusal
            .as_ref()
            .filter(|(field, _)| field.starts_with(path))
            .map(|(_, problem)| problem.as_str())
    }

    fn set(&mut self, name: &'static str, text: String) {
        self.texts.insert(name, text);
    }
}

fn as_text(value: &Value, control: &Control) -> String {
    match (control, value) {
        (Control::Duration, Value::Number(seconds)) => {
            humantime::format_duration(Duration::from_secs(seconds.as_u64().unwrap_or(0)))
                .to_string()
        }
        (Control::Checkbox, Value::Bool(true)) => "on".to_owned(),
        (Control::Words, Value::Array(words)) => {
            words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
        }
        _ => value.as_str().unwrap_or_default().to_owned(),
    }
}

fn from_text(text: &str, control: &Control) -> Value {
    match control {
        Control::Checkbox => (!text.is_empty()).into(),
        Control::Words => text.split([',', ' ', '\n']).filter(|word| !word.is_empty()).collect(),
        _ if text.trim().is_empty() => Value::Null,
        _ => text.into(),
    }
}
