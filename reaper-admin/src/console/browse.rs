//! Routes beside their apps, filtered, sorted and paged, for the table of the first page.

use std::{
    borrow::Cow,
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use axum::http::Uri;
use reaper_core::{
    AppId, DomainIndex, Status,
    admin::{Admin, AdminError, App, RouteDetail},
};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::fields::Fields;

pub const PAGE_SIZE: usize = 50;

/// Which routes to show, and in what order.
#[derive(Clone)]
pub struct RouteQuery {
    /// An address that a route serves or leads to. Or text to find, whatever its case and accents,
    /// in a route's id, name, domains or targets, or its app's id or name.
    pub search: String,
    pub group: Group,
    pub order: RouteOrder,
    pub descending: bool,
    pub skip: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    All,
    ReaperOn,
    /// The routes that manage an app in this state.
    In(Status),
    ReaperOff,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RouteOrder {
    Name,
    Status,
    LastAccess,
    ReapAt,
    Saved,
}

pub struct RoutePage {
    /// How many routes of each group fit the search.
    pub counts: BTreeMap<Group, usize>,
    pub rows: Vec<RouteRow>,
    /// What the apps of all the routes have saved, each counted once.
    pub saved_by_routes: f64,
}

pub struct RouteRow {
    pub detail: RouteDetail,
    /// The app that the route manages.
    pub app: Option<App>,
    /// What its app has saved in all. `None` if another row has that, or there is no app.
    pub saved: Option<f64>,
}

impl Group {
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::All, Self::ReaperOn]
            .into_iter()
            .chain(Status::ALL.map(Self::In))
            .chain([Self::ReaperOff])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::All => "",
            Self::ReaperOn => "on",
            Self::In(status) => status.as_str(),
            Self::ReaperOff => "off",
        }
    }

    fn has(self, app: Option<&App>) -> bool {
        match self {
            Self::All => true,
            Self::ReaperOn => app.is_some(),
            Self::In(status) => app.is_some_and(|app| app.status == status),
            Self::ReaperOff => app.is_none(),
        }
    }
}

impl RouteOrder {
    const ALL: [Self; 5] = [Self::Name, Self::Status, Self::LastAccess, Self::ReapAt, Self::Saved];

    pub fn name(self) -> &'static str {
        match self {
            Self::Name => "name",
            Self::Status => "status",
            Self::LastAccess => "last_access",
            Self::ReapAt => "reap_at",
            Self::Saved => "saved",
        }
    }
}

impl RouteQuery {
    pub fn read(fields: &Fields) -> Self {
        Self {
            search: fields.one("q").to_owned(),
            group: Group::all()
                .find(|group| group.name() == fields.one("status"))
                .unwrap_or(Group::All),
            order: RouteOrder::ALL
                .into_iter()
                .find(|order| order.name() == fields.one("sort"))
                .unwrap_or(RouteOrder::Name),
            descending: !fields.one("desc").is_empty(),
            skip: fields.one("skip").parse::<u32>().unwrap_or(0) as usize,
        }
    }

    /// `path` with this query.
    pub fn on(&self, path: &str) -> String {
        let skip = if self.skip > 0 { self.skip.to_string() } else { String::new() };
        let query = Fields::encode([
            ("q", self.search.as_str()),
            ("status", self.group.name()),
            ("sort", self.order.name()),
            ("desc", if self.descending { "1" } else { "" }),
            ("skip", &skip),
        ]);
        format!("{path}?{query}")
    }
}

struct Candidate<'a> {
    detail: RouteDetail,
    app: Option<&'a App>,
    saved: Option<f64>,
    plain_name: String,
}

pub fn browse(admin: &Admin, query: &RouteQuery) -> Result<RoutePage, AdminError> {
    let apps = admin.apps()?;
    let apps: BTreeMap<_, _> = apps.iter().map(|app| (&app.app_id, app)).collect();
    let savings = admin.saved_by_app()?;
    let mut counted = BTreeSet::<AppId>::new();
    let candidate = |detail: RouteDetail| {
        let app = detail.route.managed_app().and_then(|(app, _)| apps.get(&app).copied());
        let first_row_of = detail.app_id.as_ref().filter(|&app| counted.insert(app.clone()));
        let saved = first_row_of.map(|app| savings.get(app).copied().unwrap_or(0.0));
        Candidate { plain_name: plain(&detail.route.name).into_owned(), detail, app, saved }
    };
    let mut found: Vec<_> = admin.routes()?.into_iter().map(candidate).collect();
    let saved_by_routes = found.iter().filter_map(|route| route.saved).sum();
    let search = plain(query.search.trim());
    let address = as_address(&search);
    found.retain(|route| {
        route.mentions(&search) || address.as_ref().is_some_and(|address| route.is_at(address))
    });
    let count = |group: Group| (group, found.iter().filter(|route| group.has(route.app)).count());
    let counts = Group::all().map(count).collect();
    found.retain(|route| query.group.has(route.app));
    found.sort_by(|a, b| a.compare(b, query));
    let row = |Candidate { detail, app, saved, .. }| RouteRow { detail, app: app.cloned(), saved };
    let rows = found.into_iter().skip(query.skip).take(PAGE_SIZE).map(row).collect();
    Ok(RoutePage { counts, rows, saved_by_routes })
}

/// In lower case, and without accents.
fn plain(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return text.into();
    }
    text.nfd().filter(|&letter| !is_combining_mark(letter)).flat_map(char::to_lowercase).collect()
}

fn as_address(search: &str) -> Option<Uri> {
    let rest = search.split_once("://").map_or(search, |(_, rest)| rest);
    format!("http://{rest}").parse().ok().filter(|_| rest.contains('.'))
}

impl Candidate<'_> {
    fn mentions(&self, search: &str) -> bool {
        let route = &self.detail.route;
        let has = |text: &str| plain(text).contains(search);
        self.plain_name.contains(search)
            || has(route.id.as_str())
            || route.domains.iter().any(|domain| has(&domain.to_string()))
            || route.targets.iter().any(|target| has(&target.to_string()))
            || self.detail.app_id.as_ref().is_some_and(|app| has(app.as_str()))
            || self.app.is_some_and(|app| app.name.as_deref().is_some_and(has))
    }

    fn is_at(&self, address: &Uri) -> bool {
        let route = &self.detail.route;
        let domains: DomainIndex<()> =
            route.domains.iter().map(|domain| (domain.clone(), ())).collect();
        domains.find(address.host().unwrap_or_default(), address.path()).is_some()
            || route.targets.iter().any(|target| Some(target.authority()) == address.authority())
    }

    fn rank(&self, order: RouteOrder) -> Option<f64> {
        match order {
            RouteOrder::Name => None,
            RouteOrder::Status => Some(f64::from(self.app?.status as u8)),
            RouteOrder::LastAccess => self.app?.last_access.map(|at| at.0 as f64),
            RouteOrder::ReapAt => self.app?.reap_at.map(|at| at.0 as f64),
            RouteOrder::Saved => self.saved,
        }
    }

    /// A route without a rank goes last, in either direction.
    fn compare(&self, other: &Self, query: &RouteQuery) -> Ordering {
        let directed = |order: Ordering| if query.descending { order.reverse() } else { order };
        let by_name = || self.plain_name.cmp(&other.plain_name);
        match (self.rank(query.order), other.rank(query.order)) {
            (Some(mine), Some(theirs)) => directed(mine.total_cmp(&theirs)).then_with(by_name),
            (None, None) => directed(by_name()),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
        }
    }
}
