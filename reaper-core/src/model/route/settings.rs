//! The reaper's settings on one route. A new setting needs one entry here, and nothing else.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use chrono_tz::Tz;
use http::uri::PathAndQuery;
use serde::Serialize;
use serde_json::Value;

use super::{filter::Filters, range::Range};
use crate::model::{
    AppId, Invalid, OwnerId,
    format::{
        Flag, Format, ListOf, Optional, Parsed, Period, PeriodOrZero, Table, UnknownKeys, ZoneName,
        read_text,
    },
};

const MAX_PAGE_SIZE: usize = 256 * 1024;

choices! {
    /// What a request that cannot take the waiting page gets while its app sleeps.
    pub enum ApiBehavior {
        /// It waits, then goes through.
        Hold = "hold",
        /// A 503 at once.
        Unavailable = "unavailable",
    }
}

choices! {
    /// What to do about requests that reach the app on a domain that the reaper does not watch.
    pub enum BypassTraffic {
        /// They keep the app up.
        StayUp = "stay_up",
        /// The app sleeps all the same, and they fail while it does.
        Ignore = "ignore",
    }
}

choices! {
    /// What to do with an app whose last deployment failed or was cancelled.
    pub enum AfterFailedDeploy {
        /// It stays up until a deployment succeeds.
        StayUp = "stay_up",
        /// It sleeps, and wakes on the commit that was running.
        Sleep = "sleep",
    }
}

choices! {
    /// Which requests wake the app and keep it up.
    pub enum Traffic {
        /// Those that may come from someone who uses it.
        Real = "real",
        /// All that match no filter, crawlers and scanners too.
        All = "all",
    }
}

table! {
    /// The reaper's settings on one route. Durations are whole seconds.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Settings {
        /// The app behind the route. By default, the one whose default domain a target is.
        pub app_id: Option<AppId> as Optional<Parsed<AppId>> = None,
        /// A hint at the app's owner.
        pub owner_id: Option<OwnerId> as Optional<Parsed<OwnerId>> = None,
        /// How long the app may go without traffic.
        pub grace_period: Duration as Period = Duration::from_secs(3600),
        /// When the app is up whatever its traffic.
        pub must_be_up_at: Vec<Range> as ListOf<Range> = Vec::new(),
        /// The zone of those ranges, if not the reaper's.
        pub timezone: Option<Tz> as Optional<ZoneName> = None,
        /// Whether browsers get a waiting page.
        pub allow_waiting_page: bool as Flag = true,
        /// What other requests get.
        pub api_behavior: ApiBehavior as ApiBehavior = ApiBehavior::Hold,
        /// How long a start or a stop may take, and a request may wait.
        pub fail_timeout: Duration as Period = Duration::from_secs(900),
        /// How long held requests still wait once the cloud says that the app is up.
        pub ready_delay: Duration as PeriodOrZero = Duration::from_secs(3),
        /// Which requests are not traffic.
        pub monitoring_filters: Filters as Filters = Filters::default(),
        /// HTML to show instead of the built-in waiting page.
        pub waiting_page: Option<Arc<str>> as Optional<PageHtml> = None,
        /// A path that answers 2xx once the app is ready. It replaces `ready_delay`.
        pub ready_path: Option<String> as Optional<UrlPath> = None,
        /// Other apps that wake and stay awake with this one.
        pub needs: Vec<AppId> as ListOf<Parsed<AppId>> = Vec::new(),
        /// Whether requests on the app's other domains, which the reaper cannot see, keep it up.
        pub bypass_traffic: BypassTraffic as BypassTraffic = BypassTraffic::StayUp,
        /// Whether the app may sleep after a deployment that failed or was cancelled.
        pub after_failed_deploy: AfterFailedDeploy as AfterFailedDeploy = AfterFailedDeploy::StayUp,
        /// Never stop this app, and start it only if the reaper had stopped it.
        pub dry_run: bool as Flag = false,
        /// Whether bots are ignored, or every request counts.
        pub traffic: Traffic as Traffic = Traffic::Real,
        /// How long a request that may not be a real visitor's keeps the app up.
        pub brief_period: Duration as Period = Duration::from_secs(300),
        /// After how long a browser that only repeats requests, or holds a socket, stops counting.
        pub forget_tabs_after: Option<Duration> as Optional<Period> = None,
        /// Which held requests are delivered even if their sender has left.
        pub deliver_late: Filters as Filters = Filters::code_host_webhooks(),
    }
}

openapi_schema!(Settings);

impl Settings {
    /// Reads settings. A field that is absent or `null` keeps its value in `defaults`.
    ///
    /// ```
    /// use reaper_core::Settings;
    ///
    /// let given = serde_json::json!({ "grace_period": "30m" });
    /// let settings = Settings::from_json(&given, &Settings::default())?;
    /// assert_eq!(settings.grace_period.as_secs(), 1800);
    /// # Ok::<(), reaper_core::Invalid>(())
    /// ```
    pub fn from_json(value: &Value, defaults: &Self) -> Result<Self, Invalid> {
        let mut settings = defaults.clone();
        settings.read_table(Table::new(value, UnknownKeys::Refuse)?)?;
        Ok(settings)
    }

    /// Whether a filter needs a [`CallerAddress`](crate::CallerAddress) on each request.
    pub fn need_address(&self) -> bool {
        self.monitoring_filters.need_address() || self.deliver_late.need_address()
    }

    /// How long an unproven request keeps the app up.
    pub(crate) fn brief_period_in_force(&self) -> Duration {
        match self.traffic {
            Traffic::Real => self.brief_period.min(self.grace_period),
            Traffic::All => self.grace_period,
        }
    }

    pub(super) fn read_table(&mut self, mut table: Table<'_>) -> Result<(), Invalid> {
        self.read_fields(&mut table)?;
        table.finish()
    }

    /// The built-in defaults, as they are written.
    pub(super) fn built_in_json() -> &'static Value {
        static DEFAULTS: LazyLock<Value> = LazyLock::new(|| serde_json::json!(Settings::default()));
        &DEFAULTS
    }

    pub(super) fn json_schema() -> &'static Value {
        static SCHEMA: LazyLock<Value> = LazyLock::new(Settings::fields_schema);
        &SCHEMA
    }
}

struct PageHtml;

impl Format for PageHtml {
    type Typed = Arc<str>;

    fn read(value: &Value, _: UnknownKeys) -> Result<Arc<str>, Invalid> {
        let html = read_text(value)?;
        let ends_like_file = [".html", ".htm"].iter().any(|end| html.trim().ends_with(end));
        if ends_like_file && !html.contains('<') {
            Err(Invalid::expected("the page's HTML itself, not the name of a file", value))
        } else if html.len() > MAX_PAGE_SIZE {
            Err(Invalid::new(format!("at most 256 KiB, found {} bytes", html.len())))
        } else {
            Ok(html.into())
        }
    }

    fn write(html: &Arc<str>) -> impl Serialize {
        html
    }
}

struct UrlPath;

impl Format for UrlPath {
    type Typed = String;

    fn read(value: &Value, _: UnknownKeys) -> Result<String, Invalid> {
        let path = read_text(value)?.trim();
        if path.starts_with('/') && path.parse::<PathAndQuery>().is_ok() {
            Ok(path.to_owned())
        } else {
            Err(Invalid::expected("a path such as \"/ready\"", value))
        }
    }

    fn write(path: &String) -> impl Serialize {
        path
    }
}
