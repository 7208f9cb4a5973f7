//! The first page: warnings, savings and the table of routes.

use axum::{body::Bytes, response::Response};
use maud::{Markup, html};
use reaper_core::admin::{AdminError, Savings};

use super::{
    browse::{RouteQuery, browse},
    charts,
    fields::Fields,
    layout::confirmed,
    page::Page,
    post_result::PostResult,
    table, words,
};
use crate::error::ApiError;

const WARNINGS_SHOWN: usize = 6;

pub async fn show(page: Page) -> Response {
    page.respond(render(&page))
}

pub async fn set_kill_switch(page: Page, body: Bytes) -> Response {
    let enabled = Fields::parse(&body).one("enabled") != "false";
    let message =
        if enabled { "No app is stopped from now on." } else { "Idle apps are stopped again." };
    conclude(&page, page.admin.set_kill_switch(enabled).await.map(|_| message))
}

pub async fn wake_all(page: Page) -> Response {
    let result = page.admin.wake_all().await;
    conclude(&page, result.map(|_| "Every app that the reaper had stopped is asked to wake."))
}

/// Goes back to the table as it was filtered and sorted.
fn conclude(page: &Page, result: Result<&'static str, AdminError>) -> Response {
    if let Err(error @ AdminError::Forbidden(_)) = result {
        return page.error(error.into());
    }
    let url = RouteQuery::read(&page.query).on(page.home());
    page.redirect(&url, result.map_or_else(PostResult::failed, PostResult::done))
}

fn render(page: &Page) -> Result<Markup, ApiError> {
    let query = RouteQuery::read(&page.query);
    let overview = page.admin.overview()?;
    let savings = page.admin.savings()?;
    let routes = browse(&page.admin, &query)?;
    let content = html! {
        div #head data-live {
            div.heading { h1 { "Routes" } (controls(page, &query)) }
            @for warning in overview.warnings.iter().take(WARNINGS_SHOWN) { p.banner.warning { (warning.message) } }
            @if let Some(more @ 1..) = overview.warnings.len().checked_sub(WARNINGS_SHOWN) {
                p.banner.warning { "And " (more) " more: the API's /overview lists them all." }
            }
        }
        @if savings.enabled { section #savings.card.savings data-live aria-label="Savings" { (savings_panel(page, &savings)) } }
        (table::render(page, &query, &routes, &savings))
        p #health.soft.foot data-live {
            @match overview.last_sweep_at { Some(at) => { "Cloud last read " (page.time(at)) }, None => "Cloud not read yet" }
            @if let count @ 2.. = overview.nodes.len() { " · " (count) " nodes" }
            " · " a href={ (page.base) "/api/openapi.json" } { "API" }
        }
    };
    Ok(page.frame(
        "Routes",
        Some(&query.on(page.home())),
        &page.take_post_result(page.home()),
        content,
    ))
}

fn controls(page: &Page, query: &RouteQuery) -> Markup {
    let Ok(switch) = page.admin.kill_switch() else { return html! {} };
    let action = |name| query.on(&format!("{}/{name}", page.base));
    let set_switch = |enabled: bool, label: &str| {
        html! {
            form method="post" action=(action("kill-switch")) {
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
                form method="post" action=(action("wake-all")) { button.primary { "Yes, wake them all" } }
            }))
            // The second click of a double-click lands on the next page, and must not undo the first.
            @if switch.enabled {
                (confirmed("Turn the kill switch off", "Let the reaper stop idle apps again?", set_switch(false, "Yes, turn it off")))
            } @else {
                (set_switch(true, "Pause all stops (kill switch)"))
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
            (page.amounts_apart(savings.would_have_saved, &savings.other_currencies))
            p.soft {
                (savings.asleep) @if savings.asleep == 1 { " app" } @else { " apps" } " put to sleep, saving " (words::hourly(savings.saving_per_hour, &savings.currency))
                " · " a href={ (page.base) "/api/savings.csv" } { "CSV" }
            }
        }
        (charts::bars(page, "Last 30 days", savings.last_30_days.iter().map(|day| (day.date.as_str(), day.saved))))
        (charts::bars(page, "Last 12 months", savings.last_12_months.iter().map(|month| (month.month.as_str(), month.saved))))
    }
}
