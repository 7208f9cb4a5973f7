//! The table of routes on the first page, with its filters.

use std::time::Duration;

use maud::{Markup, html};
use reaper_core::{
    Status,
    admin::{App, Savings, StaysUp},
};

use super::{
    browse::{Group, PAGE_SIZE, RouteOrder, RoutePage, RouteQuery, RouteRow},
    layout::badge,
    page::Page,
};

/// Less than this is rounding.
const HALF_A_CENT: f64 = 0.005;

pub fn render(page: &Page, query: &RouteQuery, routes: &RoutePage, savings: &Savings) -> Markup {
    html! {
        section.card.flush aria-label="Routes" {
            div.toolbar {
                nav #counts.counts data-live aria-label="Routes by state" { (counts(page, query, routes)) }
                form.search role="search" action=(page.home()) {
                    input type="search" name="q" value=(query.search) placeholder="Route, address or app" aria-label="Filter the routes";
                    @if query.group != Group::All { input type="hidden" name="status" value=(query.group.name()); }
                    input type="hidden" name="sort" value=(query.order.name());
                    @if query.descending { input type="hidden" name="desc" value="1"; }
                    button { "Filter" }
                }
            }
            div #routes data-live {
                @if routes.rows.is_empty() { (nothing_found(page, query)) } @else { (table(page, query, routes, savings)) }
            }
        }
    }
}

fn counts(page: &Page, query: &RouteQuery, routes: &RoutePage) -> Markup {
    let has_any_off = routes.counts[&Group::ReaperOff] > 0;
    let is_shown = |group, count| match group {
        _ if group == query.group => true,
        Group::All | Group::In(Status::Up | Status::Down) => true,
        Group::ReaperOn | Group::ReaperOff => has_any_off,
        Group::In(_) => count > 0,
    };
    html! {
        @for (&group, &count) in &routes.counts {
            @if is_shown(group, count) {
                a href=(RouteQuery { group, skip: 0, ..query.clone() }.on(page.home())) aria-current=[(group == query.group).then_some("true")] {
                    @match group {
                        Group::All => "All",
                        Group::ReaperOn => "Reaper on",
                        Group::In(status) => (badge(status)),
                        Group::ReaperOff => "Reaper off",
                    }
                    " " (count)
                }
            }
        }
    }
}

fn is_unfiltered(query: &RouteQuery) -> bool {
    query.search.is_empty() && query.group == Group::All
}

fn nothing_found(page: &Page, query: &RouteQuery) -> Markup {
    html! {
        div.empty {
            @if is_unfiltered(query) && query.skip == 0 {
                h2 { "No routes yet" }
                p { "Declare one in the gateway's file or your program, or store one with " code { "PUT /api/routes/{id}" } ". If you expected some, your key may lack the right to read them." }
            } @else {
                h2 { "No route fits" }
                p { a href=(page.home()) { "Show all routes" } }
            }
        }
    }
}

fn table(page: &Page, query: &RouteQuery, routes: &RoutePage, savings: &Savings) -> Markup {
    let sortable = |label: &str, order: RouteOrder| {
        let is_current = query.order == order;
        let direction = if query.descending { "descending" } else { "ascending" };
        let descending = if is_current {
            !query.descending
        } else {
            matches!(order, RouteOrder::Saved | RouteOrder::LastAccess)
        };
        let href = RouteQuery { order, descending, skip: 0, ..query.clone() }.on(page.home());
        html! { th.number[order == RouteOrder::Saved] scope="col" aria-sort=[is_current.then_some(direction)] { a href=(href) { (label) } } }
    };
    let from = |skip| RouteQuery { skip, ..query.clone() }.on(page.home());
    let total = routes.counts[&query.group];
    let shown_until = query.skip + routes.rows.len();
    let saved_elsewhere = savings.total - routes.saved_by_routes;
    html! {
        table.routes {
            thead { tr {
                (sortable("Route", RouteOrder::Name))
                th.wide scope="col" { "App and target" }
                (sortable("State", RouteOrder::Status))
                (sortable("Last access", RouteOrder::LastAccess))
                (sortable("Next", RouteOrder::ReapAt))
                (sortable("Saved", RouteOrder::Saved))
            } }
            tbody { @for route in &routes.rows { (row(page, route)) } }
        }
        @if savings.enabled && is_unfiltered(query) && saved_elsewhere >= HALF_A_CENT {
            p.pager.soft { "Apps that have no route of their own have saved another " (page.money(saved_elsewhere)) "." }
        }
        @if total > PAGE_SIZE {
            nav.pager aria-label="Pages" {
                span.soft { (query.skip + 1) "–" (shown_until) " of " (total) }
                @if query.skip > 0 { a.button href=(from(query.skip.saturating_sub(PAGE_SIZE))) { "Previous" } }
                @if shown_until < total { a.button href=(from(shown_until)) { "Next" } }
            }
        }
    }
}

fn row(page: &Page, row: &RouteRow) -> Markup {
    let route = &row.detail.route;
    let app = row.app.as_ref();
    let app_id = row.detail.app_id.as_ref();
    let savings = app_id.and_then(|app| page.admin.app_savings(app).ok());
    let app_name = app.and_then(|app| app.name.as_deref()).or(app_id.map(|id| id.as_str()));
    html! {
        tr {
            th scope="row" {
                a href=(page.route_url(&route.id)) { (route.name) }
                small { @if let [first, more @ ..] = &route.domains[..] { (first) @if !more.is_empty() { " +" (more.len()) } } }
            }
            td.wide { (app_name.unwrap_or("—")) small { @if let Some(target) = route.targets.first() { (target.authority()) } } }
            td { @match app { Some(app) => (badge(app.status)), None => span.badge.unknown { "Reaper off" } } }
            td data-label="Last access" { @match app.and_then(|app| app.last_access) { Some(at) => (page.time(at)), None => "—" } }
            td.soft { @if let Some(app) = app { (next(page, app)) } }
            td.number {
                @match (savings.filter(|savings| savings.enabled), row.saved) {
                    (Some(savings), Some(saved)) => {
                        (page.money(saved))
                        @if savings.would_have_saved > 0.0 { small { (page.money(savings.would_have_saved)) " in dry-run" } }
                    }
                    (Some(_), None) => small title="Its app's savings are on another route's row" { "shared app" },
                    (None, _) => {}
                }
            }
        }
    }
}

fn next(page: &Page, app: &App) -> Markup {
    html! {
        @match (app.status, app.reap_at, app.stays_up_because) {
            (_, Some(at), _) if at > page.now + Duration::from_secs(1) => { "sleeps " (page.time(at)) }
            (_, Some(_), _) => "about to sleep",
            (_, _, Some(StaysUp::DryRun)) => "stays up: dry-run",
            (_, _, Some(StaysUp::KillSwitch)) => "stays up: kill switch",
            (_, _, Some(StaysUp::Deploying)) => "stays up: deploying",
            (_, _, Some(StaysUp::DeployFailed)) => "stays up: deployment failed",
            (_, _, Some(StaysUp::BypassTraffic)) => "stays up: traffic on another domain",
            (Status::Up, _, Some(reason)) => { "stays up: " (reason) }
            (Status::Up, ..) => "stays up",
            (Status::Down, ..) => "wakes on request",
            _ => (app.cause),
        }
    }
}
