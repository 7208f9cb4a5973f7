//! The reaper's settings on one route.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use chrono_tz::Tz;
use http::uri::PathAndQuery;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::read::{self, Invalid, Table};
use crate::{AppId, Filters, OwnerId, Range};

const MAX_PAGE_SIZE: usize = 256 * 1024;

/// What a request that cannot take the waiting page gets while its app sleeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ApiBehavior {
    /// It waits, then goes through.
    Hold,
    /// A 503 at once.
    Unavailable,
}

/// The reaper's settings on one route. Durations are whole seconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Settings {
    /// The app behind the route. By default, the one whose default domain a target is.
    pub app_id: Option<AppId>,
    /// A hint at the app's owner.
    pub owner_id: Option<OwnerId>,
    /// How long the app may go without traffic.
    #[serde(serialize_with = "seconds")]
    pub grace_period: Duration,
    /// When the app is up whatever its traffic.
    pub must_be_up_at: Vec<Range>,
    /// The zone of those ranges, if not the reaper's.
    #[serde(serialize_with = "zone_name")]
    pub timezone: Option<Tz>,
    /// Whether browsers get a waiting page.
    pub allow_waiting_page: bool,
    /// What other requests get.
    pub api_behavior: ApiBehavior,
    /// How long a start or a stop may take, and a request may wait.
    #[serde(serialize_with = "seconds")]
    pub fail_timeout: Duration,
    /// How long held requests still wait once the cloud says that the app is up.
    #[serde(serialize_with = "seconds")]
    pub ready_delay: Duration,
    /// Which requests are not traffic.
    pub monitoring_filters: Filters,
    /// HTML to show instead of the built-in waiting page.
    pub waiting_page: Option<Arc<str>>,
    /// A path that answers 2xx once the app is ready. It replaces `ready_delay`.
    pub ready_path: Option<String>,
    /// Other apps that wake and stay awake with this one.
    pub needs: Vec<AppId>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            app_id: None,
            owner_id: None,
            grace_period: Duration::from_secs(3600),
            must_be_up_at: Vec::new(),
            timezone: None,
            allow_waiting_page: true,
            api_behavior: ApiBehavior::Hold,
            fail_timeout: Duration::from_secs(900),
            ready_delay: Duration::from_secs(3),
            monitoring_filters: Filters::default(),
            waiting_page: None,
            ready_path: None,
            needs: Vec::new(),
        }
    }
}

impl Settings {
    /// Reads settings. A field that is absent or `null` keeps its value in `defaults`.
    pub fn from_json(value: &Value, defaults: &Self) -> Result<Self, Invalid> {
        Self::read(Table::new(value)?, defaults)
    }

    fn read(mut table: Table<'_>, defaults: &Self) -> Result<Self, Invalid> {
        let behaviors = [("hold", ApiBehavior::Hold), ("unavailable", ApiBehavior::Unavailable)];
        let mut this = defaults.clone();
        table.set_unless_blank("app_id", &mut this.app_id, read::parsed)?;
        table.set_unless_blank("owner_id", &mut this.owner_id, read::parsed)?;
        table.set("grace_period", &mut this.grace_period, read::period)?;
        table.set("must_be_up_at", &mut this.must_be_up_at, |v| read::list(v, Range::read))?;
        table.set_unless_blank("timezone", &mut this.timezone, read::timezone)?;
        table.set("allow_waiting_page", &mut this.allow_waiting_page, read::flag)?;
        table.set("api_behavior", &mut this.api_behavior, |v| read::choice(v, &behaviors))?;
        table.set("fail_timeout", &mut this.fail_timeout, read::period)?;
        table.set("ready_delay", &mut this.ready_delay, read::duration)?;
        table.set("monitoring_filters", &mut this.monitoring_filters, Filters::read)?;
        table.set_unless_blank("waiting_page", &mut this.waiting_page, page)?;
        table.set_unless_blank("ready_path", &mut this.ready_path, path)?;
        table.set("needs", &mut this.needs, |v| read::list(v, read::parsed))?;
        table.finish()?;
        Ok(this)
    }
}

fn page(value: &Value) -> Result<Arc<str>, Invalid> {
    let is_file_name =
        |text: &str| !text.contains('<') && [".html", ".htm"].iter().any(|end| text.ends_with(end));
    match read::text(value)? {
        text if is_file_name(text.trim()) => {
            Err(Invalid::expected("the page's HTML itself, not the name of a file", value))
        }
        html if html.len() <= MAX_PAGE_SIZE => Ok(html.into()),
        html => Err(Invalid::new(format!("at most 256 KiB, found {} bytes", html.len()))),
    }
}

fn path(value: &Value) -> Result<String, Invalid> {
    match read::text(value)?.trim() {
        path if path.starts_with('/') && path.parse::<PathAndQuery>().is_ok() => {
            Ok(path.to_owned())
        }
        _ => Err(Invalid::expected("a path such as \"/ready\"", value)),
    }
}

fn seconds<S: Serializer>(span: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    match span.subsec_nanos() {
        0 => serializer.serialize_u64(span.as_secs()),
        // Kept as it is, so that reading it back refuses it.
        _ => serializer.serialize_f64(span.as_secs_f64()),
    }
}

fn zone_name<S: Serializer>(zone: &Option<Tz>, serializer: S) -> Result<S::Ok, S::Error> {
    zone.map(Tz::name).serialize(serializer)
}

/// The reaper on one route: its switch, and the settings that it keeps while off.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Slot {
    /// Whether the reaper manages the route's app.
    pub enabled: bool,
    /// The settings.
    pub config: Settings,
}

impl Slot {
    /// Reads settings given bare, or as a plugin slot: `{"plugin", "enabled", "config"}`.
    pub fn from_json(value: &Value, defaults: &Settings) -> Result<Self, Invalid> {
        let mut table = Table::new(value)?;
        let enabled = table.get("enabled", read::flag)?.unwrap_or(true);
        if value.get("config").is_none() && value.get("plugin").is_none() {
            return Ok(Self { enabled, config: Settings::read(table, defaults)? });
        }
        for key in ["include", "exclude"] {
            table.get(key, |paths| match paths.as_array() {
                Some(paths) if paths.is_empty() => Ok(()),
                _ => {
                    Err(Invalid::new("must be empty: use monitoring_filters to leave requests out"))
                }
            })?;
        }
        static SETTINGS: LazyLock<Value> = LazyLock::new(|| serde_json::json!(Settings::default()));
        let mut keys = value.as_object().into_iter().flat_map(|slot| slot.keys());
        if let Some(key) = keys.find(|key| SETTINGS.get(key).is_some()) {
            return Err(Invalid::new("belongs inside `config`").within(key));
        }
        let config = table.get("config", |config| Settings::from_json(config, defaults))?;
        Ok(Self { enabled, config: config.unwrap_or_else(|| defaults.clone()) })
    }
}

impl From<Settings> for Slot {
    fn from(config: Settings) -> Self {
        Self { enabled: true, config }
    }
}
