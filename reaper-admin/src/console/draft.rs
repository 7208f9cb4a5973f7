//! A route's settings as the text in a form's fields.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use reaper_core::{Filters, Invalid, Range, Route, Settings, admin::Detected, span_as_written};
use serde_json::{Value, json};

use super::{
    fields::Fields,
    schema::{Control, SETTINGS},
};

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
const ALL_ROWS: [Rows; 3] = [RANGES, FILTERS, LATE_FILTERS];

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

#[derive(Default)]
pub struct Draft {
    /// By setting. A checkbox that is not ticked has no text.
    texts: BTreeMap<&'static str, String>,
    /// By setting.
    rows: BTreeMap<&'static str, Vec<Row>>,
    /// The [`version`] that the form was drawn from; by default, the current one.
    pub version: Option<String>,
    /// The name of the app that Detect has just found.
    pub detected: Option<String>,
    pub problems: Vec<Invalid>,
}

impl Draft {
    pub fn of(settings: &Settings) -> Self {
        let values = json!(settings);
        let texts = SETTINGS
            .iter()
            .map(|setting| (&*setting.name, as_text(&values[&setting.name], &setting.control)));
        let filter_rows = |filters: &Filters| {
            let row = |filter| {
                FILTERS.columns.map(|column| as_text(&json!(filter)[column], &Control::Text))
            };
            filters.as_slice().iter().map(row).collect()
        };
        let range_row = |range: &Range| {
            [range.days().to_string(), range.start().to_string(), range.end().to_string()]
        };
        let rows = [
            (RANGES.setting, settings.must_be_up_at.iter().map(range_row).collect()),
            (FILTERS.setting, filter_rows(&settings.monitoring_filters)),
            (LATE_FILTERS.setting, filter_rows(&settings.deliver_late)),
        ];
        Self { texts: texts.collect(), rows: rows.into(), ..Self::default() }
    }

    pub fn from_form(fields: &Fields) -> Self {
        let texts =
            SETTINGS.iter().map(|setting| (&*setting.name, fields.one(&setting.name).into()));
        Self {
            texts: texts.collect(),
            rows: ALL_ROWS.map(|kind| (kind.setting, kind.read(fields))).into(),
            version: fields.all("version").next().map(str::to_owned),
            ..Self::default()
        }
    }

    pub fn text(&self, name: &str) -> &str {
        self.texts.get(name).map_or("", String::as_str)
    }

    pub fn rows(&self, kind: Rows) -> &[Row] {
        self.rows.get(kind.setting).map_or(&[], Vec::as_slice)
    }

    /// Whether a setting reads the same in both.
    pub fn agrees_with(&self, other: &Self, name: &str) -> bool {
        self.text(name) == other.text(name) && self.rows.get(name) == other.rows.get(name)
    }

    /// Each setting as a file would give it. A blank field is `null`.
    pub fn values(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let plain = SETTINGS.iter().filter(|setting| setting.control != Control::Rows);
        let plain = plain
            .map(|setting| (&*setting.name, from_text(self.text(&setting.name), &setting.control)));
        let lists = ALL_ROWS.map(|kind| {
            let item = |row: &Row| -> Value {
                let cells = row.iter().map(|cell| from_text(cell, &Control::Text));
                kind.columns.into_iter().zip(cells).collect()
            };
            (kind.setting, self.rows(kind).iter().map(item).collect())
        });
        plain.chain(lists)
    }

    pub fn choose(&mut self, found: &Detected) {
        self.texts.insert("app_id", found.app_id.to_string());
        self.texts.insert(
            "owner_id",
            found.owner_id.as_ref().map(ToString::to_string).unwrap_or_default(),
        );
        self.detected = Some(found.name.clone().unwrap_or_else(|| found.app_id.to_string()));
    }

    /// The first problem with the field at `path`, or with a part of it.
    pub fn problem(&self, path: &str) -> Option<&Invalid> {
        self.problems.iter().find(|invalid| {
            let rest = invalid.field.strip_prefix(path);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        })
    }
}

impl Rows {
    fn read(self, fields: &Fields) -> Vec<Row> {
        let [first, second, third] =
            self.columns.map(|column| fields.all([self.prefix, column].concat()));
        let rows = first.zip(second).zip(third).map(|((a, b), c)| [a, b, c].map(str::to_owned));
        // A source is always selected, so it does not show that a row is meant.
        let is_meant = |row: &Row| {
            let mut cells = self.columns.iter().zip(row);
            cells.any(|(column, cell)| *column != "source" && !cell.trim().is_empty())
        };
        rows.filter(is_meant).collect()
    }
}

fn as_text(value: &Value, control: &Control) -> String {
    match (control, value) {
        (Control::Duration, Value::Number(seconds)) => {
            span_as_written(Duration::from_secs(seconds.as_u64().unwrap_or(0)))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_list_of_tables_has_its_rows_in_the_form() {
        for setting in SETTINGS.iter().filter(|setting| setting.control == Control::Rows) {
            assert!(ALL_ROWS.iter().any(|rows| rows.setting == setting.name), "{}", setting.name);
        }
    }
}
