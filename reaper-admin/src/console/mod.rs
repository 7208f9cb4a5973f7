//! The console: pages rendered on the server, from the same handle and rights as the API.

mod advice;
mod browse;
mod charts;
mod draft;
mod form;
mod home;
mod layout;
mod route;
mod route_actions;
mod schema;
mod words;

use axum::{
    Router,
    http::{HeaderValue, StatusCode, header},
    middleware,
    response::Response,
    routing::{get, post},
};

use self::layout::Page;
use crate::{AdminRouter, error::ApiError};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(crate) fn router() -> Router<AdminRouter> {
    let asset = |media: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, media)], text))
    };
    Router::new()
        .route("/", get(home::show))
        .route("/kill-switch", post(home::set_kill_switch))
        .route("/wake-all", post(home::wake_all))
        .route("/routes/{id}", get(route::show))
        .route("/routes/{id}/act", post(route_actions::act))
        .route("/routes/{id}/settings", post(route_actions::save))
        .route("/routes/{id}/preview", get(route_actions::preview).post(route_actions::preview))
        .route("/console.css", asset("text/css", include_str!("../../assets/console.css")))
        .route("/console.js", asset("text/javascript", include_str!("../../assets/console.js")))
        .fallback(async |page: Page| {
            page.error(ApiError::new(StatusCode::NOT_FOUND, "there is no such page"))
        })
        .layer(middleware::map_response(async |mut response: Response| {
            response
                .headers_mut()
                .entry(header::CONTENT_SECURITY_POLICY)
                .or_insert(HeaderValue::from_static(POLICY));
            response
        }))
}
