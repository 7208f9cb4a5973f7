//! The admin API. Each handler translates; the rules and the rights are the core's.

mod apps;
mod cluster;
mod install;
mod openapi;
mod routes;

use std::{str::FromStr, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, FromRequestParts, Path},
    http::{StatusCode, request::Parts},
    routing::{get, post},
};
use reaper_core::{AppId, Invalid};
use serde::de::DeserializeOwned;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{AdminRouter, auth::Person, error::ApiError};

/// A worker's report carries all its routes.
const MAX_REPORT_SIZE: usize = 256 << 20;

type Answer<T> = Result<Json<T>, ApiError>;

pub(crate) fn router() -> Router<AdminRouter> {
    let (router, paths) = OpenApiRouter::new()
        .routes(routes!(apps::list))
        .routes(routes!(apps::one))
        .routes(routes!(apps::history))
        .routes(routes!(apps::savings))
        .routes(routes!(apps::advice))
        .routes(routes!(apps::wake))
        .routes(routes!(apps::reap))
        .routes(routes!(apps::reset))
        .routes(routes!(apps::wake_all))
        .routes(routes!(routes::list))
        .routes(routes!(routes::one, routes::put, routes::delete))
        .routes(routes!(routes::edit, routes::revert))
        .routes(routes!(routes::detect))
        .routes(routes!(routes::cloud_apps))
        .routes(routes!(install::savings))
        .routes(routes!(install::savings_csv))
        .routes(routes!(install::overview))
        .routes(routes!(install::kill_switch, install::set_kill_switch))
        .routes(routes!(install::delete_unreadable_record))
        .routes(routes!(install::events))
        .routes(routes!(cluster::access))
        .split_for_parts();
    let document = Arc::new(openapi::complete(paths));
    router
        .route("/openapi.json", get(move |person, head| openapi::serve(document, person, head)))
        .route(
            "/cluster/report",
            post(cluster::report).layer(DefaultBodyLimit::max(MAX_REPORT_SIZE)),
        )
        .route("/cluster/changes", get(cluster::changes))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such endpoint"))
}

/// The id in the path. One that nothing could have is not found, like any other.
pub(crate) struct Id<T>(pub T);

impl<T: FromStr<Err = Invalid>, S: Send + Sync> FromRequestParts<S> for Id<T> {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let id = last_parameter(head, state).await;
        id.parse()
            .map(Self)
            .map_err(|invalid: Invalid| ApiError::new(StatusCode::NOT_FOUND, invalid.to_string()))
    }
}

/// The app that the path names: by its id, its name or a route's id.
struct NamedApp(AppId);

impl FromRequestParts<AdminRouter> for NamedApp {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, site: &AdminRouter) -> Result<Self, ApiError> {
        let Person(admin) = Person::from_request_parts(head, site).await?;
        Ok(Self(admin.find_app(&last_parameter(head, site).await)?))
    }
}

/// The host's prefix may have parameters of its own.
async fn last_parameter(head: &mut Parts, state: &(impl Send + Sync)) -> String {
    let parameters = Path::<Vec<(String, String)>>::from_request_parts(head, state).await;
    let (_, value) = parameters.ok().and_then(|Path(mut all)| all.pop()).unwrap_or_default();
    value
}

/// Reads a JSON body whatever its `Content-Type`, since `curl -d` sets the wrong one.
fn parse<T: DeserializeOwned>(body: &Bytes) -> Result<T, Invalid> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(body)
        .map_err(|error| Invalid::new(format!("the body cannot be read: {error}")))
}
