//! Reading a form's settings, with every problem rather than only the first.

use reaper_core::{Filter, Invalid, Settings};
use serde_json::{Value, json};

use super::draft::{Draft, FILTERS};

/// As many as a list of filters may have.
const MAX_ROWS_CHECKED: usize = 100;

/// Goes through the same reader as a file does. A setting that has a problem keeps its default.
pub fn read(draft: &Draft, defaults: &Settings) -> (Settings, Vec<Invalid>) {
    let mut settings = without_optional(defaults);
    let mut problems = Vec::new();
    for (name, value) in draft.values() {
        match Settings::from_json(&json!({ name: value }), &settings) {
            Ok(with_it) => settings = with_it,
            Err(first) => problems.extend(problems_of_list(name, &value, first)),
        }
    }
    (settings, problems)
}

/// A blank field takes the default. But a setting that can be absent is then absent, or one that
/// the defaults give could never be taken away.
fn without_optional(defaults: &Settings) -> Settings {
    let built_in = Settings::default();
    let always_present = json!(built_in);
    let mut values = json!(defaults);
    if let Some(values) = values.as_object_mut() {
        values.retain(|name, _| !always_present[name].is_null());
    }
    Settings::from_json(&values, &built_in).unwrap_or(built_in)
}

/// The reader stops at a list's `first` problem, so each row is also read alone.
fn problems_of_list(name: &str, value: &Value, first: Invalid) -> Vec<Invalid> {
    let rows = value.as_array().into_iter().flatten().take(MAX_ROWS_CHECKED);
    let of_row = |(index, row)| {
        let mut invalid =
            Settings::from_json(&json!({ name: [row] }), &Settings::default()).err()?;
        invalid.field = invalid.field.replacen("[0]", &format!("[{index}]"), 1);
        (invalid.field != first.field).then_some(invalid)
    };
    let mut problems: Vec<_> = rows.enumerate().filter_map(of_row).collect();
    problems.push(first);
    problems
}

/// The filters that are new since `before`, and would make every visitor a monitor.
pub fn filters_for_every_visitor(settings: &Settings, before: &Settings) -> Vec<Invalid> {
    let is_new =
        |(_, filter): &(usize, &Filter)| !before.monitoring_filters.as_slice().contains(filter);
    let refusal = |(index, _)| {
        Invalid::new("this matches every visitor, so none would wake the app")
            .within(&format!("{}[{index}].regex", FILTERS.setting))
    };
    settings.monitoring_filters.matching_every_visitor().filter(is_new).map(refusal).collect()
}
