//! Reading a JSON object key by key.

use serde_json::{Map, Value};

use super::{Format, UnknownKeys};
use crate::model::Invalid;

/// An object whose keys must all be asked for. Absent and `null` are the same.
pub(crate) struct Table<'a> {
    entries: &'a Map<String, Value>,
    known: Vec<&'static str>,
    unknown: UnknownKeys,
}

impl<'a> Table<'a> {
    pub fn new(value: &'a Value, unknown: UnknownKeys) -> Result<Self, Invalid> {
        let entries = value.as_object().ok_or_else(|| Invalid::expected("a table", value))?;
        Ok(Self { entries, known: Vec::with_capacity(24), unknown })
    }

    pub fn get<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&'a Value) -> Result<T, Invalid>,
    ) -> Result<Option<T>, Invalid> {
        if !self.known.contains(&key) {
            self.known.push(key);
        }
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
    pub fn read_over<F: Format>(
        &mut self,
        key: &'static str,
        place: &mut F::Typed,
    ) -> Result<(), Invalid> {
        let unknown = self.unknown;
        self.get(key, |value| F::read_over(place, value, unknown)).map(drop)
    }

    /// Deals with the keys that nobody has asked for.
    pub fn finish(self) -> Result<(), Invalid> {
        match self.entries.keys().find(|key| !self.known.contains(&key.as_str())) {
            Some(key) if self.unknown == UnknownKeys::Refuse => {
                let problem = format!("unknown key, expected one of {}", self.known.join(", "));
                Err(Invalid::new(problem).within(key))
            }
            _ => Ok(()),
        }
    }
}
