//! Routes as nodes write them for each other. One node may be newer than another, so unknown keys
//! are ignored, and a later setting is written only where it is used.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

use super::{Route, settings::Settings, slot::Slot};
use crate::model::format::UnknownKeys;

/// The settings of schema 1 are the first so many. They are always written.
const FIRST_SETTINGS: usize = 13;

/// A value in the form that nodes exchange and store.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tolerant<T>(pub T);

fn drop_unused_later_settings(slot: &mut Value) {
    if let Some(settings) = slot.get_mut("config").and_then(Value::as_object_mut) {
        for name in &Settings::FIELD_NAMES[FIRST_SETTINGS..] {
            if settings.get(*name) == Settings::built_in_json().get(name) {
                settings.remove(*name);
            }
        }
    }
}

impl Serialize for Tolerant<Slot> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut slot = serde_json::json!(self.0);
        drop_unused_later_settings(&mut slot);
        slot.serialize(serializer)
    }
}

impl Serialize for ExchangedRoute {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Readable(route) => {
                let mut json = serde_json::json!(route);
                drop_unused_later_settings(&mut json["reaper"]);
                if let Some(fields) = json.as_object_mut().filter(|_| !route.rewrite_origin) {
                    fields.remove("rewrite_origin");
                }
                json.serialize(serializer)
            }
            Self::Unreadable(value) => value.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Tolerant<Slot> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(source)?;
        Slot::read(&value, Settings::default(), UnknownKeys::Ignore)
            .map(Self)
            .map_err(D::Error::custom)
    }
}

/// A route among others, which must stay usable even if this one cannot be read.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub(crate) enum ExchangedRoute {
    Readable(Arc<Route>),
    /// It is passed on as it came, for the nodes that can read it.
    Unreadable(Value),
}

impl From<Value> for ExchangedRoute {
    fn from(value: Value) -> Self {
        match Route::read(&value, &Settings::default(), UnknownKeys::Ignore) {
            Ok(route) => Self::Readable(Arc::new(route)),
            Err(_) => Self::Unreadable(value),
        }
    }
}
