//! The frame around every page, and the pieces that pages share.

use std::collections::BTreeMap;

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use maud::{DOCTYPE, Markup, html};
use reaper_core::{Currency, RouteId, Status, Timestamp, admin::Admin};

use super::{fields::Fields, outcome::Outcome, words};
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
    pub query: Fields,
    site: AdminRouter,
}

impl FromRequestParts<AdminRouter> for Page {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, site: &AdminRouter) -> Result<Self, ApiError> {
        let Person(admin) = Person::from_request_parts(head, site).await?;
        let query = Fields::parse(head.uri.query().unwrap_or_default().as_bytes());
        Ok(Self { now: admin.now(), admin, base: mount_point(head), query, site: site.clone() })
    }
}

pub fn home(base: &str) -> &str {
    if base.is_empty() { "/" } else { base }
}

/// The whole document. `live` is the address from which the parts marked `data-live` are refreshed.
pub fn document(
    base: &str,
    title: &str,
    live: Option<&str>,
    account: Markup,
    content: Markup,
) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · Reaper" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href={ (base) "/console.css" };
                script defer src={ (base) "/console.js" } {}
            }
            body data-base=(base) data-refresh=[live] {
                a.skip href="#main" { "Skip to the content" }
                header.bar {
                    a.brand href=(home(base)) {
                        svg width="20" height="20" viewBox="0 0 24 24" aria-hidden="true" {
                            path d="M20.5 14.6A9 9 0 0 1 9.4 3.5a9 9 0 1 0 11.1 11.1z" {}
                        }
                        "Reaper"
                    }
                    (account)
                }
                main #main { (content) }
            }
        }
    }
}

/// A page that has only one thing to say.
pub fn message(heading: &str, advice: &str, link: Markup) -> Markup {
    html! { section.card.empty { h1 { (heading) } p { (advice) } p { (link) } } }
}

impl Page {
    pub fn home(&self) -> &str {
        home(&self.base)
    }

    pub fn route_url(&self, id: &RouteId) -> String {
        format!("{}/routes/{id}", self.base)
    }

    pub fn frame(
        &self,
        title: &str,
        live: Option<&str>,
        outcome: &Outcome,
        content: Markup,
    ) -> Markup {
        let name = self.admin.caller().name();
        let can_sign_out = self.site.authenticator.challenge().is_some();
        let account = html! {
            span.soft.account {
                (name)
                @if can_sign_out {
                    " · " a #sign-out href={ (self.base) "/sign-out?" (Fields::encode([("as", name)])) } { "Sign out" }
                }
            }
        };
        let content = html! {
            div.messages {
                p #offline.banner.warning role="status" hidden {}
                (outcome.banner())
            }
            @if let Some(notice) = &self.site.notice { p.banner.note { (notice) } }
            (content)
            @if live.is_some() { p #as-of.soft.foot data-live { "As of " (self.exact_time(self.now, "%H:%M:%S %Z")) } }
        };
        document(&self.base, title, live, account, content)
    }

    pub fn respond(&self, page: Result<Markup, ApiError>) -> Response {
        page.map_or_else(|error| self.error(error), IntoResponse::into_response)
    }

    /// Ends a post. `url` may have a query.
    pub fn redirect(&self, url: &str, outcome: Outcome) -> Response {
        let (path, joint) = url.split_once('?').map_or((url, '?'), |(path, _)| (path, '&'));
        let name = if outcome.has_failed() { "failed" } else { "done" };
        let key = self.site.outcomes.leave(self.admin.caller().name(), path, outcome);
        Redirect::to(&format!("{url}{joint}{name}={key}")).into_response()
    }

    /// Of the post that has led to the page at `path`, if one has.
    pub fn take_outcome(&self, path: &str) -> Outcome {
        let take = |key| self.site.outcomes.take(self.admin.caller().name(), path, key);
        match self.query.one("failed") {
            "" => take(self.query.one("done")).unwrap_or_default(),
            key => take(key).unwrap_or_else(Outcome::lost),
        }
    }

    pub fn error(&self, error: ApiError) -> Response {
        let advice = match error.status {
            StatusCode::NOT_FOUND => {
                "It may have been removed, or belong to a team that your key cannot see."
            }
            StatusCode::FORBIDDEN => "Sign out, and sign in with a key that has more rights.",
            _ => "Awake apps are served as usual. Try again in a moment.",
        };
        let back = html! { a href=(self.home()) { "Back to the routes" } };
        let content = message(&words::sentence(&error.error), advice, back);
        (error.status, self.frame("Error", None, &Outcome::default(), content)).into_response()
    }

    /// In the reaper's zone.
    pub fn exact_time(&self, at: Timestamp, format: &str) -> String {
        at.utc().with_timezone(&self.admin.options().timezone).format(format).to_string()
    }

    /// "3 min ago" or "in 12 min", with the exact time behind it.
    pub fn time(&self, at: Timestamp) -> Markup {
        let exact = self.exact_time(at, "%a %-d %b %Y, %H:%M:%S %Z");
        html! { time datetime=(at.utc().to_rfc3339()) title=(exact) { (words::relative(at, self.now)) } }
    }

    pub fn money(&self, amount: f64) -> String {
        self.admin.options().currency.show(amount)
    }

    pub fn figure(&self, label: &str, amount: f64) -> Markup {
        html! { div { dt { (label) } dd { (self.money(amount)) } } }
    }

    /// The amounts that are in no other figure.
    pub fn amounts_apart(
        &self,
        would_have_saved: f64,
        other_currencies: &BTreeMap<Currency, f64>,
    ) -> Markup {
        html! {
            @if would_have_saved > 0.0 {
                p.apart { "Dry-run would have saved " strong { (self.money(would_have_saved)) } ". That is in no other figure." }
            }
            @for (currency, &amount) in other_currencies {
                p.apart { "Another " strong { (currency.show(amount)) } " was saved while prices were read in " (currency) "." }
            }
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
