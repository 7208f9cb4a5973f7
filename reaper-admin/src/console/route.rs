//! A route's page: is it up, why, who woke it, and what has it saved.

use std::time::Duration;

use axum::{http::StatusCode, response::Response};
use futures_util::future::join3;
use maud::{Markup, html};
use reaper_core::{
    RouteId, Status, Transition, Visitor,
    admin::{Access, App, AppSavings, Origin, RouteDetail},
};

use super::{
    advice, charts, form, history,
    layout::{badge, confirmed},
    page::Page,
    words,
};
use crate::{api::Id, error::ApiError};

const CLOUD_CONSOLE: &str = "https://console.clever-cloud.com/goto";
/// Well under the time that the page's script waits for a fresh copy.
const PART_TIMEOUT: Duration = Duration::from_secs(2);
const KEEP_UP_CHOICES: [(&str, &str); 5] =
    [("1h", "1 hour"), ("2h", "2 hours"), ("8h", "8 hours"), ("1d", "1 day"), ("7d", "1 week")];

pub async fn show(page: Page, id: Result<Id<RouteId>, ApiError>) -> Response {
    page.respond(async { render(&page, &id?.0).await }.await)
}

async fn render(page: &Page, id: &RouteId) -> Result<Markup, ApiError> {
    let detail = page.admin.route(id)?;
    let route = &detail.route;
    let view = View {
        page,
        detail: &detail,
        writes: page.admin.caller().may(Access::Write, route),
        url: page.route_url(id),
    };
    let result = page.take_post_result(&view.url);
    let app = route.managed_app().and_then(|(app, _)| page.admin.app(&app).ok());
    let savings = detail.app_id.as_ref().and_then(|app| page.admin.app_savings(app).ok());
    let (history, advice, probe) = join3(
        if_soon(savings.as_ref().map(|savings| page.admin.history(&savings.app_id))),
        if_soon(app.as_ref().map(|app| page.admin.advice(&app.app_id))),
        if_soon(app.as_ref().map(|app| page.admin.ready_path_status(&app.app_id))),
    )
    .await;
    let history = history.unwrap_or_default();
    let action_url = view.writes.then(|| format!("{}/act", view.url));
    let content = html! {
        div #head.heading data-live {
            div {
                a.soft href=(page.home()) { "← Routes" }
                h1 { (route.name) " " @match &app { Some(app) => (badge(app.status)), None => span.badge.unknown { "Reaper off" } } }
            }
            @if let Some(app) = app.as_ref().filter(|_| view.writes) { (view.actions(app)) }
        }
        div #warnings data-live {
            @for warning in page.admin.route_warnings(id)? { p.banner.warning { (warning.message) } }
            @if let Some((path, status)) = probe.flatten().filter(|(_, status)| !status.is_success()) { (not_ready(&path, status)) }
        }
        div #state.columns data-live {
            section.card { (view.state(app.as_ref(), &history)) }
            @if let Some(savings) = savings.as_ref().filter(|savings| savings.enabled) { section.card { (view.savings(savings)) } }
        }
        div #advice data-live { @if let Some(advice) = &advice { section.card { (advice::render(page, advice, action_url.as_deref())) } } }
        div #history data-live { @if !history.is_empty() { section.card { (history::render(page, &history)) } } }
        div #form data-live { (form::render(page, &detail, app.as_ref(), result.draft.as_ref(), view.writes)) }
    };
    Ok(page.frame(&route.name, Some(&view.url), &result, content))
}

/// While the store or the app is slow, the rest of the page is still worth showing.
async fn if_soon<T, E>(part: Option<impl Future<Output = Result<T, E>>>) -> Option<T> {
    tokio::time::timeout(PART_TIMEOUT, part?).await.ok()?.ok()
}

fn not_ready(path: &str, status: StatusCode) -> Markup {
    html! {
        p.banner.warning {
            "The app answers, but its ready path " code { (path) } " gives " (status) ". It counts as ready only on a 2xx."
        }
    }
}

struct View<'a> {
    page: &'a Page,
    detail: &'a RouteDetail,
    writes: bool,
    url: String,
}

impl View<'_> {
    fn action(&self, name: &str, controls: Markup) -> Markup {
        html! { form.inline method="post" action={ (self.url) "/act" } { input type="hidden" name="do" value=(name); (controls) } }
    }

    fn actions(&self, app: &App) -> Markup {
        let keep_up = self.action(
            "keep_up",
            html! {
                button #keep-up { "Keep up for" }
                select #keep-up-for name="for" aria-label="How long to keep it up" {
                    @for (value, label) in KEEP_UP_CHOICES { option value=(value) { (label) } }
                }
            },
        );
        html! {
            div.actions {
                @if app.retry_at.is_some() || matches!(app.status, Status::Down | Status::WaitingForShutdown) {
                    (self.action("wake", html! { button #wake.primary { "Wake up" } }))
                }
                @match app.keep_up_until {
                    _ if app.status == Status::Error => {}
                    Some(until) => {
                        @let question = format!("It is already kept up, and that ends {}. Replace that?", words::relative(until, self.page.now));
                        (confirmed("Keep up", &question, keep_up))
                    }
                    None => (keep_up),
                }
                @if app.status == Status::Up {
                    (confirmed("Put to sleep now", "Stop the app now? Requests that are open will be cut.",
                        self.action("reap", html! { button #reap.danger { "Yes, stop it" } })))
                }
                (self.action("reset", html! {
                    button #reset.primary[app.status == Status::Error] title="Read its state from the cloud again" { "Reset" }
                }))
            }
        }
    }

    fn state(&self, app: Option<&App>, history: &[Transition]) -> Markup {
        let page = self.page;
        let route = &self.detail.route;
        html! {
            @match app {
                Some(app) => (self.headline(app, history)),
                None => {
                    h2 { "The reaper leaves this route alone" }
                    p.soft { @if self.writes { "Enable it below, and its app sleeps when nobody uses it." } @else { "Someone who may write this route can enable it." } }
                }
            }
            dl.facts {
                @if let Some(app) = app { (self.app_facts(app)) }
                @if !route.domains.is_empty() { dt { "Domains" } dd { @for domain in &route.domains { div { (domain) } } } }
                @if !route.targets.is_empty() { dt { "Targets" } dd { @for target in &route.targets { div { (target) } } } }
                dt { "Teams" } dd { (route.teams.join(", ")) span.soft { " in tenant " (route.tenant) } }
                @match (self.detail.origin, &self.detail.edit) {
                    (Origin::Stored, None) => { dt { "Settings" } dd { "Stored through the API" } }
                    (Origin::Discovered, None) => { dt { "Settings" } dd { "From a discovery rule" } }
                    (_, Some(edit)) => {
                        dt { "Settings" }
                        dd {
                            "An edit by " (edit.by) ", " (page.time(edit.at)) ", overrides the route's own. "
                            @if self.writes {
                                (confirmed("Revert", "Drop this edit, and go back to the route's own settings?",
                                    self.action("revert", html! { button #revert.danger { "Yes, revert" } })))
                             }
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    fn headline(&self, app: &App, history: &[Transition]) -> Markup {
        let page = self.page;
        // Why an app sleeps was said when its stop began.
        let cause = match history {
            [_, stop, ..]
                if (stop.to, app.status) == (Status::WaitingForShutdown, Status::Down) =>
            {
                &stop.cause
            }
            _ => &app.cause,
        };
        let lasted =
            words::span(page.now.since(app.asleep_since.unwrap_or(app.last_status_update)));
        html! {
            h2 {
                @if app.status == Status::Error { "In error" } @else { (app.status.in_words()) } " for " (lasted)
                @if let Some(at) = app.reap_at.filter(|&at| at > page.now + Duration::from_secs(1)) { ", sleeps " (page.time(at)) }
            }
            p.soft {
                @match app.stays_up_because {
                    Some(reason) => { "It stays up because " (reason) "." }
                    None => (words::sentence(cause)),
                }
                @match app.retry_at {
                    Some(at) if at > page.now => { " While it is needed, the next try is " (page.time(at)) "." }
                    Some(_) => " The next request tries again.",
                    None => {}
                }
            }
        }
    }

    fn app_facts(&self, app: &App) -> Markup {
        let page = self.page;
        let others: Vec<_> = app.routes.iter().filter(|&id| *id != self.detail.route.id).collect();
        let needs = self.detail.route.reaper.iter().flat_map(|slot| &slot.config.needs);
        let needed: Vec<_> = needs.filter_map(|id| page.admin.app(id).ok()).collect();
        let bypassing = page.admin.bypassing_domains(&app.app_id).unwrap_or_default();
        html! {
            @if let Some(since) = app.asleep_since { dt { "Asleep since" } dd { (page.exact_time(since, "%a %-d %b, %H:%M %Z")) } }
            dt { "Sleeps after" }
            dd {
                (words::exact_span(Duration::from_millis(app.grace_period))) " without traffic"
                @if !others.is_empty() { span.soft { " · the longest of its routes" } }
            }
            @if let Some(until) = app.keep_up_until {
                dt { "Kept up" }
                dd { "ends " (page.time(until)) " " @if self.writes { (self.action("end_keep_up", html! { button.link { "End now" } })) } }
            }
            @if let Some(visitor) = &app.woken_by { dt { "Woken by" } dd { (self.visitor(visitor)) } }
            @if let Some(class) = app.kept_up_by { dt { "Kept up by" } dd { (class.as_str()) " traffic" } }
            dt { "Last access" }
            dd {
                @match app.last_access { Some(at) => (page.time(at)), None => "none yet" }
                @if app.in_flight + app.held > 0 { span.soft { " · " (app.in_flight) " open, " (app.held) " held" } }
                @if let Some(visitor) = app.last_visitor.as_ref().filter(|&visitor| Some(visitor) != app.woken_by.as_ref()) {
                    div { (self.visitor(visitor)) }
                }
            }
            dt { "App" }
            dd {
                @if let Some(name) = &app.name { (name) }
                @if let Some(ms) = app.usual_boot_ms { span.soft { " · starts in about " (words::span(Duration::from_millis(ms))) } }
                div { code { (app.app_id) } }
            }
            dt { "Clever Cloud" }
            dd {
                @if let Some(state) = &app.clever_state { code { (state) } " · " }
                a href={ (CLOUD_CONSOLE) "/" (app.app_id) } rel="noreferrer" { "Open the app there" }
            }
            @if !needed.is_empty() {
                dt { "Needs" }
                dd { @for app in needed { div { (app.name.as_deref().unwrap_or(app.app_id.as_str())) " " (badge(app.status)) } } }
            }
            @if !others.is_empty() { dt { "Shared with" } dd { @for id in others { div { a href=(page.route_url(id)) { (id) } } } } }
            @if !bypassing.is_empty() {
                dt { "Also served on" }
                dd { @for domain in bypassing { div { (domain) } } span.soft { "Requests that go straight to these cannot wake the app." } }
            }
        }
    }

    fn visitor(&self, visitor: &Visitor) -> Markup {
        let may_be_filtered =
            self.writes && visitor.route == self.detail.route.id && !visitor.may_be_browser();
        let agent =
            visitor.user_agent.as_deref().filter(|agent| may_be_filtered && !agent.is_empty());
        html! {
            (history::visitor(visitor)) " "
            @if let Some(agent) = agent {
                @let question = format!("Add a filter for {agent}? It then cannot wake the app, and gets the reaper's own 200 while the app sleeps.");
                (confirmed("Treat as monitoring", &question, self.action("ignore", html! {
                    button #ignore.primary name="user_agent" value=(agent) { "Yes, add the filter" }
                })))
            }
        }
    }

    fn savings(&self, savings: &AppSavings) -> Markup {
        let page = self.page;
        let hourly = |amount| words::hourly(amount, &savings.currency);
        html! {
            dl.figures {
                (page.figure("Saved in all", savings.total))
                (page.figure("Today", savings.today))
                (page.figure("This month", savings.this_month))
                div { dt { "Slept" } dd { (format!("{:.1}", savings.slept_hours)) " h" } }
            }
            (page.amounts_apart(savings.would_have_saved, &savings.other_currencies))
            p.soft {
                @match &savings.cost {
                    Some(cost) => {
                        (cost.min_instances) " × " (cost.min_flavor) " in " (cost.zone) " costs " (hourly(cost.hourly_min))
                        @if let Some(most) = cost.hourly_max.filter(|&most| most > cost.hourly_min) {
                            ", and up to " (hourly(most)) " as " (cost.max_instances) " × " (cost.max_flavor)
                        }
                        "."
                    }
                    None => "Its price is not known, so only its hours of sleep are counted.",
                }
            }
            (charts::bars(page, "Last 30 days", savings.last_30_days.iter().map(|day| (day.date.as_str(), day.saved))))
        }
    }
}
