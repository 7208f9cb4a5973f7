//! The first page: warnings, savings and the table of routes.

use axum::{body::Bytes, extract::RawQuery, response::Response};
use maud::{Markup, html};
use reaper_core::{
    Status,
    admin::{App, Overview, Savings, StaysUp},
};

use super::{
    browse::{RouteOrder, RoutePage, RouteQuery, RouteRow, browse},
    charts,
    draft::Fields,
    layout::{Page, badge, confirmed},
    words,
};
use crate::error::ApiError;

const PAGE_SIZE: usize = 50;
const WARNINGS_SHOWN: usize = 6;
const COLUMNS: [(&str, RouteOrder); 5] = [
    ("name", RouteOrder::Name),
    ("status", RouteOrder::Status),
    ("last_access", RouteOrder::LastAccess),
    ("reap_at", RouteOrder::ReapAt),
    ("saved", RouteOrder::Saved),
];

pub async fn show(page: Page, RawQuery(query): RawQuery) -> Response {
    let fields = Fields::parse(query.unwrap_or_default().as_bytes());
    let query = RouteQuery {
        search: fields.one("q").to_owned(),
        status: Status::ALL.into_iter().find(|status| status.as_str() == fields.one("status")),
        order: COLUMNS
            .iter()
            .find(|(name, _)| *name == fields.one("sort"))
            .map_or(RouteOrder::Name, |column| column.1),
        descending: !fields.one("desc").is_empty(),
        skip: fields.one("skip").parse::<u32>().unwrap_or(0) as usize,
        take: PAGE_SIZE,
    };
    page.respond(render(&page, &query))
}

pub async fn set_kill_switch(page: Page, body: Bytes) -> Response {
    page.go_home_after(
        page.admin.set_kill_switch(Fields::parse(&body).one("enabled") != "false").await,
    )
}

pub async fn wake_all(page: Page) -> Response {
    page.go_home_after(page.admin.wake_all().await)
}

fn sort_name(order: RouteOrder) -> &'static str {
    COLUMNS.iter().find(|column| column.1 == order).map_or("", |column| column.0)
}

fn link(page: &Page, query: &RouteQuery) -> String {
    let skip = query.skip.to_string();
    let pairs = [
        ("q", query.search.as_str()),
        ("status", query.status.map_or("", Status::as_str)),
        ("sort", sort_name(query.order)),
        ("desc", if query.descending { "1" } else { "" }),
        ("skip", if query.skip > 0 { &skip } else { "" }),
    ];
    let mut encoded = form_urlencoded::Serializer::new(String::new());
    format!(
        "{}?{}",
        page.home(),
        encoded.extend_pairs(pairs.iter().filter(|(_, value)| !value.is_empty())).finish()
    )
}

fn render(page: &Page, query: &RouteQuery) -> Result<Markup, ApiError> {
    let overview = page.admin.overview()?;
    let savings = page.admin.savings()?;
    let routes = browse(&page.admin, query)?;
    let content = html! {
        div #head data-live {
            div.heading { h1 { "Routes" } (controls(page)) }
            @for warning in overview.warnings.iter().take(WARNINGS_SHOWN) { p.banner.warning { (warning.message) } }
            @if let Some(more @ 1..) = overview.warnings.len().checked_sub(WARNINGS_SHOWN) {
                p.banner.warning { "And " (more) " more: the API's /overview lists them all." }
            }
        }
        @if savings.enabled { section #savings.card.savings data-live aria-label="Savings" { (savings_panel(page, &savings)) } }
        section.card.flush aria-label="Routes" {
            div.toolbar {
                nav #counts.counts data-live aria-label="Apps by state" { (counts(page, query, &overview)) }
                form.search role="search" action=(page.home()) {
                    input type="search" name="q" value=(query.search) placeholder="Route, domain or app" aria-label="Filter the routes";
                    @if let Some(status) = query.status { input type="hidden" name="status" value=(status); }
                    input type="hidden" name="sort" value=(sort_name(query.order));
                    @if query.descending { input type="hidden" name="desc" value="1"; }
                    button { "Filter" }
                }
            }
            div #routes data-live { (table(page, query, &routes)) }
        }
        p #health.soft.foot data-live {
            @match overview.last_sweep_at { Some(at) => { "Cloud last read " (page.time(at)) }, None => "Cloud not read yet" }
            @if let count @ 2.. = overview.nodes.len() { " · " (count) " nodes" }
            " · " a href={ (page.base) "/api/openapi.json" } { "API" }
        }
    };
    Ok(page.frame("Routes", Some(&link(page, query)), content))
}

fn controls(page: &Page) -> Markup {
    let Ok(switch) = page.admin.kill_switch() else { return html! {} };
    let set_switch = |enabled: bool, label: &str| {
        html! {
            form method="post" action={ (page.base) "/kill-switch" } {
                button #kill-switch name="enabled" value=(enabled) title="While it is on, no app is stopped" { (label) }
            }
        }
    };
    html! {
        div.actions {
            @if let (true, Some(by), Some(at)) = (switch.enabled, &switch.by, switch.at) {
                span.soft { "Turned on by " (by) ", " (page.time(at)) }
            }
            (confirmed("Wake all", "Start every app that the reaper has stopped? They cost money while they run.", html! {
                form method="post" action={ (page.base) "/wake-all" } { button.primary { "Yes, wake them all" } }
            }))
            // The second click of a double-click lands on the next page, and must not undo the first.
            @if switch.enabled {
                (confirmed("Turn the kill switch off", "Let the reaper stop idle apps again?", set_switch(false, "Yes, turn it off")))
            } @else {
                (set_switch(true, "Turn the kill switch on"))
            }
        }
    }
}

fn savings_panel(page: &Page, savings: &Savings) -> Markup {
    html! {
        div {
            dl.figures {
                (page.figure("Saved this month", savings.this_month))
                (page.figure("Today", savings.today))
                (page.figure("This year", savings.this_year))
                (page.figure("In all", savings.total))
            }
            (page.would_have_saved(savings.would_have_saved))
            p.soft {
                (savings.asleep) " asleep, saving " (words::hourly(savings.saving_per_hour, &savings.currency))
                " · " a href={ (page.base) "/api/savings.csv" } { "CSV" }
            }
        }
        (charts::bars(page, "Last 30 days", savings.last_30_days.iter().map(|day| (day.date.as_str(), day.saved))))
        (charts::bars(page, "Last 12 months", savings.last_12_months.iter().map(|month| (month.month.as_str(), month.saved))))
    }
}

fn counts(page: &Page, query: &RouteQuery, overview: &Overview) -> Markup {
    let only = |status| link(page, &RouteQuery { status, skip: 0, ..query.clone() });
    let current = |status| (query.status == status).then_some("true");
    html! {
        a href=(only(None)) aria-current=[current(None)] { "All" }
        @for (&status, count) in &overview.counts {
            @if *count > 0 || matches!(status, Status::Up | Status::Down) || query.status == Some(status) {
                a href=(only(Some(status))) aria-current=[current(Some(status))] { (badge(status)) " " (count) }
            }
        }
    }
}

fn table(page: &Page, query: &RouteQuery, routes: &RoutePage) -> Markup {
    let sortable = |label: &str, order: RouteOrder| {
        let direction = (query.order == order).then_some(if query.descending {
            "descending"
        } else {
            "ascending"
        });
        let descending = direction
            .map_or(matches!(order, RouteOrder::Saved | RouteOrder::LastAccess), |_| {
                !query.descending
            });
        let href = link(page, &RouteQuery { order, descending, skip: 0, ..query.clone() });
        html! { th.number[order == RouteOrder::Saved] scope="col" aria-sort=[direction] { a href=(href) { (label) } } }
    };
    let from = |skip| link(page, &RouteQuery { skip, ..query.clone() });
    let shown_until = query.skip + routes.rows.len();
    html! {
        @if routes.rows.is_empty() {
            div.empty {
                @if query.search.is_empty() && query.status.is_none() && query.skip == 0 {
                    h2 { "No routes yet" }
                    p { "Declare one in the gateway's file or your program, or store one with " code { "PUT /api/routes/{id}" } ". If you expected some, your key may lack the right to read them." }
                } @else {
                    h2 { "No route fits" }
                    p { a href=(page.home()) { "Show all routes" } }
                }
            }
        } @else {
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
            @if routes.total > PAGE_SIZE {
                nav.pager aria-label="Pages" {
                    span.soft { (query.skip + 1) "–" (shown_until) " of " (routes.total) }
                    @if query.skip > 0 { a.button href=(from(query.skip.saturating_sub(PAGE_SIZE))) { "Previous" } }
                    @if shown_until < routes.total { a.button href=(from(shown_until)) { "Next" } }
                }
            }
        }
    }
}

fn row(page: &Page, row: &RouteRow) -> Markup {
    let route = &row.detail.route;
    let app = row.app.as_ref();
    let savings = app.and_then(|app| page.admin.app_savings(&app.app_id).ok());
    let app_name = app.and_then(|app| app.name.as_deref()).or(row
        .detail
        .app_id
        .as_ref()
        .map(|id| id.as_str()));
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
                @if let Some(savings) = savings.filter(|savings| savings.enabled) {
                    (page.money(row.saved))
                    @if savings.would_have_saved > 0.0 { small { (page.money(savings.would_have_saved)) " in dry-run" } }
                }
            }
        }
    }
}

fn next(page: &Page, app: &App) -> Markup {
    html! {
        @match (app.status, app.reap_at, app.stays_up_because) {
            (_, Some(at), _) if at > page.now + std::time::Duration::from_secs(1) => { "sleeps " (page.time(at)) }
            (_, Some(_), _) => "about to sleep",
            (_, _, Some(StaysUp::DryRun)) => "stays up: dry-run",
            (_, _, Some(StaysUp::KillSwitch)) => "stays up: kill switch",
            (_, _, Some(StaysUp::Deploying)) => "stays up: deploying",
            (_, _, Some(StaysUp::DeployFailed)) => "stays up: deployment failed",
            (_, _, Some(StaysUp::BypassTraffic)) => "stays up: traffic on another domain",
            (Status::Up, ..) => "stays up",
            (Status::Down, ..) => "wakes on request",
            _ => (app.cause),
        }
    }
}
