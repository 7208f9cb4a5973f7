//! How settings are written down. Each setting names its [`Format`] once, in `table!`, and its
//! reader, its writer and its schema follow from that.
//!
//! Serde's derive would not do: a table starts from the host's defaults, and is read strictly
//! when a person wrote it but tolerantly when another node did.

#[macro_use]
mod macros;

mod table;
mod values;

use serde::Serialize;
use serde_json::{Map, Value, json};

pub use self::values::{duration, period, timezone};
pub(crate) use self::{
    table::Table,
    values::{
        Count, Flag, Label, ListOf, Optional, Parsed, Period, PeriodOrZero, ZoneName, read_choice,
        read_list, read_text,
    },
};
use super::invalid::Invalid;

/// One way to write a value as JSON.
pub(crate) trait Format {
    type Typed;

    fn read(value: &Value, unknown: UnknownKeys) -> Result<Self::Typed, Invalid>;

    /// Reads `value` in place of what was inherited.
    fn read_over(
        place: &mut Self::Typed,
        value: &Value,
        unknown: UnknownKeys,
    ) -> Result<(), Invalid> {
        *place = Self::read(value, unknown)?;
        Ok(())
    }

    fn write(typed: &Self::Typed) -> impl Serialize;

    /// The JSON Schema of what `read` takes.
    fn schema() -> Value {
        json!({ "type": "string" })
    }
}

/// What to do with a key that this version does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnknownKeys {
    /// A person wrote it, and it is a mistake.
    Refuse,
    /// A node wrote it, and may be newer.
    Ignore,
}

/// The schema of a table, from each field's name, doc comment and schema. Any may be `null`.
pub(crate) fn table_schema(fields: &[(&str, &str, Value)]) -> Value {
    let property = |(name, doc, schema): &(&str, &str, Value)| {
        let property = json!({ "description": doc.trim(), "anyOf": [schema, { "type": "null" }] });
        ((*name).to_owned(), property)
    };
    json!({ "type": "object", "properties": fields.iter().map(property).collect::<Map<_, _>>() })
}
