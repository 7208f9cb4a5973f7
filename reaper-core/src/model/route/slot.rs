//! A route's `reaper` value: the switch, and the settings.

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Value, json};

use super::settings::Settings;
use crate::model::{
    Invalid,
    format::{Flag, Format, Table, UnknownKeys},
};

/// The reaper on one route: its switch, and the settings that it keeps while off.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Slot {
    /// Whether the reaper manages the route's app.
    pub enabled: bool,
    /// The settings.
    pub config: Settings,
    #[serde(skip)]
    pub(crate) given: GivenSettings,
}

/// Which settings a route's own table names. The others came from the host's defaults.
/// A slot that was built in Rust has no such table.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct GivenSettings(pub Option<u64>);

impl GivenSettings {
    fn of(table: &Value) -> Self {
        Self::named(|name| !table[name].is_null())
    }

    pub fn named(is_given: impl Fn(&str) -> bool) -> Self {
        let names = Settings::FIELD_NAMES.iter().enumerate();
        Self(Some(names.map(|(index, name)| u64::from(is_given(name)) << index).sum()))
    }

    pub fn names(self) -> Option<Vec<&'static str>> {
        let bits = self.0?;
        let names = Settings::FIELD_NAMES.iter().enumerate();
        Some(names.filter(|(index, _)| bits >> index & 1 == 1).map(|(_, name)| *name).collect())
    }
}

/// Slots that say the same are equal, however they were written.
impl PartialEq for GivenSettings {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Slot {
    /// Reads settings given bare, or as a plugin slot: `{"plugin", "enabled", "config"}`.
    pub fn from_json(value: &Value, defaults: &Settings) -> Result<Self, Invalid> {
        Self::read(value, defaults.clone(), UnknownKeys::Refuse)
    }

    pub(crate) fn read(
        value: &Value,
        mut config: Settings,
        unknown: UnknownKeys,
    ) -> Result<Self, Invalid> {
        let mut table = Table::new(value, unknown)?;
        let mut enabled = true;
        table.read_over::<Flag>("enabled", &mut enabled)?;
        if value.get("config").is_none() && value.get("plugin").is_none() {
            config.read_table(table)?;
            return Ok(Self { enabled, config, given: GivenSettings::of(value) });
        }
        // The plugin's slot may have keys of its own. Only those that would mislead are refused.
        for key in ["include", "exclude"] {
            table.get(key, |paths| match paths.as_array() {
                Some(paths) if paths.is_empty() => Ok(()),
                _ => {
                    Err(Invalid::new("must be empty: use monitoring_filters to leave requests out"))
                }
            })?;
        }
        let settings = &Settings::json_schema()["properties"];
        let mut keys = value.as_object().into_iter().flat_map(|slot| slot.keys());
        if let Some(key) = keys.find(|key| settings.get(key).is_some()) {
            return Err(Invalid::new("belongs inside `config`").within(key));
        }
        table.get("config", |given| config.read_table(Table::new(given, unknown)?))?;
        Ok(Self { enabled, config, given: GivenSettings::of(&value["config"]) })
    }

    /// The settings that the route itself gives, without what it inherits.
    pub(crate) fn own_settings(&self) -> Value {
        let given = self.given.names();
        let mut settings = json!(self.config);
        if let Some(settings) = settings.as_object_mut() {
            settings.retain(|name, value| match &given {
                Some(given) => given.contains(&name.as_str()),
                None => *value != Settings::built_in_json()[name],
            });
        }
        settings
    }
}

impl From<Settings> for Slot {
    fn from(config: Settings) -> Self {
        Self { enabled: true, config, given: GivenSettings::default() }
    }
}

impl<'de> Deserialize<'de> for Slot {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(source)?, &Settings::default())
            .map_err(D::Error::custom)
    }
}

/// A slot whose settings start from those that are in its place.
pub(super) struct SlotOverDefaults;

impl Format for SlotOverDefaults {
    type Typed = Option<Slot>;

    fn read(value: &Value, unknown: UnknownKeys) -> Result<Option<Slot>, Invalid> {
        Slot::read(value, Settings::default(), unknown).map(Some)
    }

    fn read_over(
        place: &mut Option<Slot>,
        value: &Value,
        unknown: UnknownKeys,
    ) -> Result<(), Invalid> {
        let defaults = place.take().map(|slot| slot.config).unwrap_or_default();
        *place = Some(Slot::read(value, defaults, unknown)?);
        Ok(())
    }

    fn write(slot: &Option<Slot>) -> impl Serialize {
        slot
    }

    fn schema() -> Value {
        let mut bare = Settings::json_schema().clone();
        bare["properties"]["enabled"] = Flag::schema();
        bare["properties"]["config"] =
            json!({ "anyOf": [Settings::json_schema(), { "type": "null" }] });
        bare
    }
}
