//! Routes beside their apps, filtered, sorted and paged, for the table of the first page.

use std::{cmp::Ordering, collections::BTreeMap};

use reaper_core::{
    Status,
    admin::{Admin, AdminError, App, RouteDetail},
};

/// Which routes to show, and in what order.
#[derive(Clone)]
pub struct RouteQuery {
    /// Text to find, in any case, in a route's id, name, domains or targets, or its app's id or name.
    pub search: String,
    /// Only routes that manage an app in this state.
    pub status: Option<Status>,
    pub order: RouteOrder,
    pub descending: bool,
    pub skip: usize,
    pub take: usize,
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
    /// How many routes fit the query in all.
    pub total: usize,
    pub rows: Vec<RouteRow>,
}

pub struct RouteRow {
    pub detail: RouteDetail,
    /// The app that the route manages.
    pub app: Option<App>,
    /// What that app has saved in all.
    pub saved: f64,
}

struct Candidate<'a> {
    detail: RouteDetail,
    app: Option<&'a App>,
    saved: f64,
    lowercase_name: String,
}

pub fn browse(admin: &Admin, query: &RouteQuery) -> Result<RoutePage, AdminError> {
    let apps = admin.apps()?;
    let apps: BTreeMap<_, _> = apps.iter().map(|app| (&app.app_id, app)).collect();
    let savings = admin.saved_by_app()?;
    let candidate = |detail: RouteDetail| {
        let app = detail.route.managed_app().and_then(|(app, _)| apps.get(&app).copied());
        let saved = app.and_then(|app| savings.get(&app.app_id)).copied().unwrap_or(0.0);
        Candidate { lowercase_name: detail.route.name.to_lowercase(), detail, app, saved }
    };
    let search = query.search.trim().to_lowercase();
    let mut found: Vec<_> = admin.routes()?.into_iter().map(candidate).collect();
    found.retain(|route| route.has_status(query.status) && route.mentions(&search));
    found.sort_by(|a, b| a.compare(b, query));
    let total = found.len();
    let row = |Candidate { detail, app, saved, .. }| RouteRow { detail, app: app.cloned(), saved };
    Ok(RoutePage {
        total,
        rows: found.into_iter().skip(query.skip).take(query.take).map(row).collect(),
    })
}

impl Candidate<'_> {
    fn has_status(&self, status: Option<Status>) -> bool {
        status.is_none() || self.app.map(|app| app.status) == status
    }

    fn mentions(&self, search: &str) -> bool {
        let route = &self.detail.route;
        let has = |text: &str| text.to_lowercase().contains(search);
        self.lowercase_name.contains(search)
            || has(route.id.as_str())
            || route.domains.iter().any(|domain| has(&domain.to_string()))
            || route.targets.iter().any(|target| has(target.authority().as_str()))
            || self
                .app
                .is_some_and(|app| has(app.app_id.as_str()) || app.name.as_deref().is_some_and(has))
    }

    fn rank(&self, order: RouteOrder) -> Option<f64> {
        let app = self.app?;
        match order {
            RouteOrder::Name => None,
            RouteOrder::Status => Some(f64::from(app.status as u8)),
            RouteOrder::LastAccess => app.last_access.map(|at| at.0 as f64),
            RouteOrder::ReapAt => app.reap_at.map(|at| at.0 as f64),
            RouteOrder::Saved => Some(self.saved),
        }
    }

    /// A route without a rank goes last, in either direction.
    fn compare(&self, other: &Self, query: &RouteQuery) -> Ordering {
        let directed = |order: Ordering| if query.descending { order.reverse() } else { order };
        let by_name = || self.lowercase_name.cmp(&other.lowercase_name);
        match (self.rank(query.order), other.rank(query.order)) {
            (Some(mine), Some(theirs)) => directed(mine.total_cmp(&theirs)).then_with(by_name),
            (None, None) => directed(by_name()),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
        }
    }
}
