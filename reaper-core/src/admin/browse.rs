//! Routes beside their apps, filtered, sorted and paged, for a table.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{Admin, AdminError, App, RouteDetail, savings::amount};
use crate::{AppId, Status, Timestamp, catalogue::Versions, leader::Mirror, rules::Outlook};

/// Which routes to show, and in what order.
#[derive(Clone, Debug, Default)]
pub struct RouteQuery {
    /// Text to find, in any case, in a route's id, name, domains or targets, or its app's id or name.
    pub search: String,
    /// Only routes that manage an app in this state.
    pub status: Option<Status>,
    /// What to sort by.
    pub order: RouteOrder,
    /// Largest first.
    pub descending: bool,
    /// How many to leave out at the start.
    pub skip: usize,
    /// How many to give at most.
    pub take: usize,
}

/// The columns that routes can be sorted by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouteOrder {
    /// The route's name.
    #[default]
    Name,
    /// Its app's state.
    Status,
    /// Its app's last access.
    LastAccess,
    /// When its app will sleep.
    ReapAt,
    /// What its app has saved.
    Saved,
}

/// One page of the routes that fit a [`RouteQuery`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RoutePage {
    /// How many fit in all.
    pub total: usize,
    /// The page.
    pub rows: Vec<RouteRow>,
}

/// A route beside its app.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RouteRow {
    /// The route.
    pub detail: RouteDetail,
    /// The app that it manages.
    pub app: Option<App>,
    /// What that app has saved in all.
    pub saved: f64,
}

struct Candidate<'a> {
    route: &'a Versions,
    app: Option<AppId>,
    name: String,
    /// `None` sorts last, in either direction.
    rank: Option<f64>,
}

impl Admin {
    /// A page of routes.
    pub fn browse(&self, query: &RouteQuery) -> Result<RoutePage, AdminError> {
        let (mirror, now, search) =
            (self.mirror()?, self.now(), query.search.trim().to_lowercase());
        let candidate = |route: &'_ Versions| {
            let app = route.newest.managed_app().map(|(app, _)| app);
            let has_status =
                |status| app.as_ref().is_some_and(|app| mirror.record(app).status == status);
            let fits = query.status.is_none_or(has_status)
                && mentions(&mirror, route, app.as_ref(), &search);
            fits.then(|| {
                (app.as_ref().and_then(|app| self.rank(&mirror, app, query.order, now)), app)
            })
        };
        let mut found: Vec<_> = self
            .readable_routes(&mirror)
            .filter_map(|route| {
                let (rank, app) = candidate(route)?;
                Some(Candidate { route, app, name: route.newest.name.to_lowercase(), rank })
            })
            .collect();
        let directed = |order: Ordering| if query.descending { order.reverse() } else { order };
        found.sort_by(|a, b| match (a.rank, b.rank) {
            (Some(x), Some(y)) => directed(x.total_cmp(&y)).then_with(|| a.name.cmp(&b.name)),
            (None, None) => directed(a.name.cmp(&b.name)),
            (x, y) => y.is_some().cmp(&x.is_some()),
        });
        let row = |found: &Candidate<'_>| RouteRow {
            detail: RouteDetail::of(found.route, &mirror),
            app: found.app.as_ref().map(|app| App::read(&self.leader, &mirror, &self.caller, app)),
            saved: found.app.as_ref().map_or(0.0, |app| amount(self.saved(&mirror, app, now))),
        };
        Ok(RoutePage {
            total: found.len(),
            rows: found.iter().skip(query.skip).take(query.take).map(row).collect(),
        })
    }

    fn rank(&self, mirror: &Mirror, app: &AppId, order: RouteOrder, now: Timestamp) -> Option<f64> {
        match order {
            RouteOrder::Name => None,
            RouteOrder::Status => Some(f64::from(mirror.record(app).status as u8)),
            RouteOrder::LastAccess => mirror.last_access(app).map(|at| at.0 as f64),
            RouteOrder::ReapAt => {
                let record =
                    Some(mirror.record(app)).filter(|record| record.status == Status::Up)?;
                Outlook { record, facts: &mirror.facts(app, now, self.options()) }
                    .reap_at()
                    .map(|at| at.0 as f64)
            }
            RouteOrder::Saved => Some(self.saved(mirror, app, now)),
        }
    }

    fn saved(&self, mirror: &Mirror, app: &AppId, now: Timestamp) -> f64 {
        let currency = &self.options().currency;
        let running =
            mirror.record(app).sleep.as_ref().and_then(|sleep| sleep.saved(now, currency));
        mirror.ledgers.get(app).map_or(0.0, |ledger| ledger.total(currency))
            + running.unwrap_or(0.0)
    }
}

fn mentions(mirror: &Mirror, versions: &Versions, app: Option<&AppId>, search: &str) -> bool {
    let route = &versions.newest;
    let has = |text: &str| text.to_lowercase().contains(search);
    search.is_empty()
        || has(route.id.as_str())
        || has(&route.name)
        || route.domains.iter().any(|domain| has(&domain.to_string()))
        || route.targets.iter().any(|target| has(target.authority().as_str()))
        || app.is_some_and(|app| {
            has(app.as_str()) || mirror.record(app).name.as_deref().is_some_and(has)
        })
}
