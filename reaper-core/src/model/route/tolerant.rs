//! Reading routes that a node wrote. That node may be newer, so unknown keys are ignored.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use super::{Route, settings::Settings, slot::Slot};
use crate::model::format::UnknownKeys;

/// A value that is read with [`UnknownKeys::Ignore`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Tolerant<T>(pub T);

impl<'de> Deserialize<'de> for Tolerant<Slot> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(source)?;
        Slot::read(&value, Settings::default(), UnknownKeys::Ignore)
            .map(Self)
            .map_err(D::Error::custom)
    }
}

/// A route among others, which must stay usable even if this one cannot be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, from = "Value")]
pub(crate) enum ReceivedRoute {
    Readable(Arc<Route>),
    /// It is passed on as it came, for the nodes that can read it.
    Unreadable(Value),
}

impl From<Value> for ReceivedRoute {
    fn from(value: Value) -> Self {
        match Route::read(&value, &Settings::default(), UnknownKeys::Ignore) {
            Ok(route) => Self::Readable(Arc::new(route)),
            Err(_) => Self::Unreadable(value),
        }
    }
}
