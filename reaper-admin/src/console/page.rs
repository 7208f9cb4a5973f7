//! A request for a page, and what every answer to one needs.

use std::collections::BTreeMap;

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use reaper_core::{Currency, RouteId, Timestamp, admin::Admin};

use super::{
    fields::Fields,
    layout::{document, home, message},
    post_result::PostResult,
    words,
};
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
        result: &PostResult,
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
                (result.banner())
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
    pub fn redirect(&self, url: &str, result: PostResult) -> Response {
        let (path, joint) = url.split_once('?').map_or((url, '?'), |(path, _)| (path, '&'));
        let name = if result.must_be_seen() { "result" } else { "done" };
        let key = self.site.post_results.leave(self.admin.caller().name(), path, result);
        Redirect::to(&format!("{url}{joint}{name}={key}")).into_response()
    }

    /// Of the post that has led to the page at `path`, if one has.
    pub fn take_post_result(&self, path: &str) -> PostResult {
        let take = |key| self.site.post_results.take(self.admin.caller().name(), path, key);
        match self.query.one("result") {
            "" => take(self.query.one("done")).unwrap_or_default(),
            key => take(key).unwrap_or_else(PostResult::lost),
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
        (error.status, self.frame("Error", None, &PostResult::default(), content)).into_response()
    }

    /// In the reaper's zone.
    pub fn exact_time(&self, at: Timestamp, format: &str) -> String {
        at.local(self.admin.options().timezone).format(format).to_string()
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
