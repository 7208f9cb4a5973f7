//! The settings as the form needs to know them, taken from their schema. A new setting therefore
//! appears in the form, and survives a save, with no change here.

use std::sync::LazyLock;

use reaper_core::Settings;
use serde_json::{Value, json};
use utoipa::PartialSchema;

pub struct Setting {
    pub name: String,
    pub description: String,
    pub control: Control,
}

#[derive(PartialEq)]
pub enum Control {
    Text,
    Duration,
    Checkbox,
    Choice(Vec<String>),
    /// A list of words, in one field.
    Words,
    /// A list of tables.
    Rows,
}

pub static SETTINGS: LazyLock<Vec<Setting>> = LazyLock::new(|| {
    let schema = json!(Settings::schema());
    let setting = |(name, property): (&String, &Value)| Setting {
        name: name.clone(),
        description: property["description"].as_str().unwrap_or_default().replace('`', ""),
        control: Control::for_schema(&property["anyOf"][0]),
    };
    schema["properties"].as_object().into_iter().flatten().map(setting).collect()
});

impl Control {
    fn for_schema(schema: &Value) -> Self {
        if let Ok(choices) = serde_json::from_value(schema["enum"].clone()) {
            return Self::Choice(choices);
        }
        match (schema["type"].as_str(), schema["items"]["type"].as_str()) {
            (Some("boolean"), _) => Self::Checkbox,
            (Some("array"), Some("object")) => Self::Rows,
            (Some("array"), _) => Self::Words,
            (Some(_), _) => Self::Text,
            // Seconds or text.
            (None, _) => Self::Duration,
        }
    }
}
