//! A route's settings as the text in a form's fields.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use reaper_core::{ApiBehavior, Invalid, Route, Settings, admin::Detected};
use serde_json::{Map, Value, json};

const SINGLE_FIELDS: [&str; 9] = [
    "app_id",
    "owner_id",
    "grace_period",
    "timezone",
    "api_behavior",
    "fail_timeout",
    "ready_delay",
    "ready_path",
    "waiting_page",
];
pub const RANGES: Rows = Rows {
    setting: "must_be_up_at",
    columns: ["days", "start", "end"],
    fresh: ["mon-fri", "08:00", "19:00"],
};
pub const FILTERS: Rows =
    Rows { setting: "monitoring_filters", columns: ["source", "name", "regex"], fresh: [""; 3] };

/// A list setting that is edited as rows.
#[derive(Clone, Copy)]
pub struct Rows {
    pub setting: &'static str,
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

    fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn rows(&self, rows: Rows) -> Vec<Row> {
        let [first, second, third] = rows.columns.map(|column| self.all(column));
        first.zip(second).zip(third).map(|((a, b), c)| [a, b, c].map(str::to_owned)).collect()
    }
}

#[derive(Default)]
pub struct Draft {
    texts: Map<String, Value>,
    /// The [`version`] that the form was drawn from; by default, the current one.
    pub version: Option<String>,
    pub allow_waiting_page: bool,
    pub ranges: Vec<Row>,
    pub filters: Vec<Row>,
    /// The name of the app that Detect has just found.
    pub detected: Option<String>,
    /// The path of the field that was refused, and why.
    refusal: Option<(String, String)>,
}

impl Draft {
    pub fn of(route: &Route, defaults: &Settings) -> Self {
        let settings = route.reaper.as_ref().map_or(defaults, |slot| &slot.config);
        let mut draft = Self { allow_waiting_page: settings.allow_waiting_page, ..Self::default() };
        let Value::Object(texts) = json!(settings) else { return draft };
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let filters = settings.monitoring_filters.as_slice().iter().map(|filter| json!(filter));
        draft.filters =
            filters.map(|filter| FILTERS.columns.map(|column| text(&filter[column]))).collect();
        let ranges = settings.must_be_up_at.iter();
        draft.ranges = ranges
            .map(|r| [r.days().to_string(), r.start().to_string(), r.end().to_string()])
            .collect();
        draft.texts = texts;
        let spans: [(_, Duration); 3] = [
            ("grace_period", settings.grace_period),
            ("fail_timeout", settings.fail_timeout),
            ("ready_delay", settings.ready_delay),
        ];
        for (name, span) in spans {
            draft.set(name, humantime::format_duration(span).to_string());
        }
        draft.set(
            "needs",
            settings.needs.iter().map(|app| app.as_str()).collect::<Vec<_>>().join(", "),
        );
        draft
    }

    pub fn from_form(fields: &Fields) -> Self {
        let is_filled = |cells: &[String]| cells.iter().any(|cell| !cell.trim().is_empty());
        Self {
            texts: SINGLE_FIELDS
                .into_iter()
                .chain(["needs"])
                .map(|name| (name.into(), fields.one(name).into()))
                .collect(),
            version: fields.all("version").next().map(str::to_owned),
            allow_waiting_page: !fields.one("allow_waiting_page").is_empty(),
            ranges: fields.rows(RANGES).into_iter().filter(|row| is_filled(row)).collect(),
            // A source is always selected, so it does not show that a row is meant.
            filters: fields.rows(FILTERS).into_iter().filter(|row| is_filled(&row[1..])).collect(),
            ..Self::default()
        }
    }

    /// Goes through the same reader as a file does. A blank field means the default.
    pub fn settings(&self, defaults: &Settings) -> Result<Settings, Invalid> {
        let object = |pairs: &mut dyn Iterator<Item = (&str, &str)>| -> Value {
            pairs.filter(|(_, text)| !text.trim().is_empty()).collect()
        };
        let mut json = object(&mut SINGLE_FIELDS.into_iter().map(|name| (name, self.text(name))));
        json["allow_waiting_page"] = self.allow_waiting_page.into();
        json["needs"] =
            self.text("needs").split([',', ' ', '\n']).filter(|app| !app.is_empty()).collect();
        for (kind, rows) in [(RANGES, &self.ranges), (FILTERS, &self.filters)] {
            let item = |row: &Row| {
                object(&mut kind.columns.into_iter().zip(row.iter().map(String::as_str)))
            };
            json[kind.setting] = rows.iter().map(item).collect();
        }
        Settings::from_json(&json, defaults)
    }

    pub fn text(&self, name: &str) -> &str {
        self.texts.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn holds(&self) -> bool {
        self.text("api_behavior") != json!(ApiBehavior::Unavailable)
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

    fn set(&mut self, name: &str, text: String) {
        self.texts.insert(name.to_owned(), text.into());
    }
}
