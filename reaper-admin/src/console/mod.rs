//! The console: pages rendered on the server, from the same handle and rights as the API.

mod advice;
mod browse;
mod charts;
mod draft;
mod fields;
mod form;
mod history;
mod home;
mod layout;
mod page;
mod post_result;
mod route;
mod route_actions;
mod schema;
mod sign_in;
mod table;
mod validation;
mod words;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderValue, StatusCode, header},
    middleware,
    response::{Redirect, Response},
    routing::{get, post},
};
use reaper_core::RouteId;

use self::page::Page;
pub(crate) use self::post_result::PostResults;
use crate::{AdminRouter, api::Id, error::ApiError};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
/// Far more than a valid form, so that a page that is too large is refused beside its field.
const MAX_FORM_SIZE: usize = 4 << 20;

pub(crate) fn router(site: &AdminRouter) -> Router {
    let to_home = async |page: Page| Redirect::to(page.home());
    let to_route = async |page: Page, Id(id): Id<RouteId>| Redirect::to(&page.route_url(&id));
    let settings =
        post(route_actions::save).get(to_route).layer(DefaultBodyLimit::max(MAX_FORM_SIZE));
    let pages = Router::new()
        .route("/", get(home::show))
        .route("/kill-switch", post(home::set_kill_switch).get(to_home))
        .route("/wake-all", post(home::wake_all).get(to_home))
        .route("/routes/{id}", get(route::show))
        .route("/routes/{id}/act", post(route_actions::act).get(to_route))
        .route("/routes/{id}/settings", settings)
        .route("/routes/{id}/preview", get(route_actions::preview).post(route_actions::preview))
        .route("/sign-out", get(sign_in::sign_out))
        .fallback(async |page: Page| {
            page.error(ApiError::new(StatusCode::NOT_FOUND, "there is no such page"))
        });
    // The page that says that a key is wrong needs these too.
    let asset = |media: &'static str, text: &'static str| {
        get(async move || {
            ([(header::CONTENT_TYPE, media), (header::CACHE_CONTROL, "no-cache")], text)
        })
    };
    site.protect(pages.with_state(site.clone()))
        .route("/console.css", asset("text/css", include_str!("../../assets/console.css")))
        .route("/console.js", asset("text/javascript", include_str!("../../assets/console.js")))
        .layer(middleware::from_fn(sign_in::explain_refusal))
        .layer(middleware::map_response(async |mut response: Response| {
            let policy = response.headers_mut().entry(header::CONTENT_SECURITY_POLICY);
            policy.or_insert(HeaderValue::from_static(POLICY));
            response
        }))
}
