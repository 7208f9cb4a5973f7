//! The frame around every page, and the pieces that pages share.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use maud::{DOCTYPE, Markup, html};
use reaper_core::{RouteId, Status, Timestamp, admin::Admin};

use super::words;
use crate::{
    AdminRouter,
    auth::{Person, mount_point},
    error::ApiError,
};

/// A request for a page: who asks, and where the console is mounted.
pub struct Page {
    pub admin: Admin,
    pub base: String,
    pub now: Timestamp,
    notice: Option<Arc<str>>,
}

impl FromRequestParts<AdminRouter> for Page {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, site: &AdminRouter) -> Result<Self, ApiError> {
        let Person(admin) = Person::from_request_parts(head, site).await?;
        Ok(Self { now: admin.now(), admin, base: mount_point(head), notice: site.notice.clone() })
    }
}

impl Page {
    pub fn home(&self) -> &str {
        if self.base.is_empty() { "/" } else { &self.base }
    }

    pub fn route_url(&self, id: &RouteId) -> String {
        format!("{}/routes/{id}", self.base)
    }

    /// `live` is the address from which the parts marked `data-live` are refreshed.
    pub fn frame(&self, title: &str, live: Option<&str>, content: Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta name="color-scheme" content="light dark";
                    title { (title) " · Reaper" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href={ (self.base) "/console.css" };
                    script defer src={ (self.base) "/console.js" } {}
                }
                body data-base=(self.base) data-refresh=[live] {
                    a.skip href="#main" { "Skip to the content" }
                    header.bar {
                        a.brand href=(self.home()) {
                            svg width="20" height="20" viewBox="0 0 24 24" aria-hidden="true" {
                                path d="M20.5 14.6A9 9 0 0 1 9.4 3.5a9 9 0 1 0 11.1 11.1z" {}
                            }
                            "Reaper"
                        }
                        span #offline.offline role="status" hidden { "Connection lost: this may be out of date" }
                        span.soft { (self.admin.caller().name()) }
                    }
                    main #main {
                        @if let Some(notice) = &self.notice { p.banner.note { (notice) } }
                        (content)
                    }
                }
            }
        }
    }

    pub fn respond(&self, page: Result<Markup, ApiError>) -> Response {
        page.map_or_else(|error| self.error(error), IntoResponse::into_response)
    }

    /// After an action, so that a reload does not repeat it.
    pub fn go_home_after<T>(&self, result: Result<T, impl Into<ApiError>>) -> Response {
        result.map_or_else(
            |error| self.error(error.into()),
            |_| Redirect::to(self.home()).into_response(),
        )
    }

    pub fn error(&self, error: ApiError) -> Response {
        let advice = match error.status {
            StatusCode::NOT_FOUND => {
                "It may have been removed, or belong to a team that your key cannot see."
            }
            StatusCode::FORBIDDEN => "Sign in with a key that has more rights.",
            _ => "Awake apps are served as usual. Try again in a moment.",
        };
        let content = html! {
            section.card.empty {
                h1 { (words::sentence(&error.error)) }
                p { (advice) }
                p { a href=(self.home()) { "Back to the routes" } }
            }
        };
        (error.status, self.frame("Error", None, content)).into_response()
    }

    /// "3 min ago" or "in 12 min", with the exact time behind it.
    pub fn time(&self, at: Timestamp) -> Markup {
        let exact = at
            .utc()
            .with_timezone(&self.admin.options().timezone)
            .format("%a %-d %b %Y, %H:%M:%S %Z");
        html! { time datetime=(at.utc().to_rfc3339()) title=(exact) { (words::relative(at, self.now)) } }
    }

    pub fn money(&self, amount: f64) -> String {
        self.admin.options().currency.show(amount)
    }

    pub fn figure(&self, label: &str, amount: f64) -> Markup {
        html! { div { dt { (label) } dd { (self.money(amount)) } } }
    }

    pub fn would_have_saved(&self, amount: f64) -> Markup {
        html! {
            @if amount > 0.0 { p.withheld { "Dry-run would have saved " strong { (self.money(amount)) } ". That is in no other figure." } }
        }
    }
}

/// A state in words and with a shape of its own, so never by colour alone.
pub fn badge(status: Status) -> Markup {
    let (class, shape) = match status {
        Status::Up => ("up", "M6 1a5 5 0 1 0 0 10A5 5 0 0 0 6 1z"),
        Status::Down => ("down", "M11 7.5A5.2 5.2 0 0 1 4.5 1 5.2 5.2 0 1 0 11 7.5z"),
        Status::WaitingForUp => ("moving", "M6 1.5 11 10H1z"),
        Status::WaitingForShutdown => ("moving", "M6 10.5 1 2h10z"),
        Status::WaitingForInit => ("unknown", "M1 5h10v2H1z"),
        Status::Error => {
            ("bad", "M2.5 1 6 4.5 9.5 1 11 2.5 7.5 6 11 9.5 9.5 11 6 7.5 2.5 11 1 9.5 4.5 6 1 2.5z")
        }
    };
    html! {
        span.badge.(class) title=(status) {
            svg width="10" height="10" viewBox="0 0 12 12" aria-hidden="true" { path d=(shape) {} }
            (status.in_words())
        }
    }
}

/// A button that asks first. It needs no script.
pub fn confirmed(label: &str, question: &str, form: Markup) -> Markup {
    html! { details.confirm { summary.button { (label) } div.card { p { (question) } (form) } } }
}
