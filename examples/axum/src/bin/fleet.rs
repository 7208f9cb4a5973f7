//! Many routes that change at run time, the console behind the host's own authentication, and
//! the order of layers.
//!
//! It reads `LISTEN`, `ADMIN_LISTEN`, `ACCESS_TOKEN`, `ADMIN_TOKEN` and `CLEVER_CLOUD_API_TOKEN`.
//! `PUT /fleet` on the admin port, with a JSON list of routes, replaces the routes.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json, Router,
    body::Body,
    extract::{Request, State},
    http::{StatusCode, header::HOST, request::Parts, uri::Authority},
    middleware,
    routing::put,
};
use reaper_admin::AdminRouter;
use reaper_clevercloud::CleverCloud;
use reaper_core::{Reaper, Route, Target, admin::Caller};
use reaper_example_axum::{Forwarder, authenticate, bears, variable};
use reaper_store_sqlite::SqliteStore;
use reaper_tower::ReaperLayer;
use tokio::net::TcpListener;
use tower::{ServiceBuilder, limit::GlobalConcurrencyLimitLayer};
use tower_http::timeout::TimeoutLayer;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (reaper, task) =
        Reaper::builder().leader(CleverCloud::from_env()?, SqliteStore::new("reaper.db"));
    tokio::spawn(task);

    // Top to bottom is the way in.
    let layers = ServiceBuilder::new()
        // Before the reaper, so that a refused request is no traffic and wakes nothing.
        .layer(middleware::from_fn_with_state(Arc::from(variable("ACCESS_TOKEN")?), authenticate))
        .layer(middleware::map_request_with_state(reaper.clone(), choose_route))
        .layer(ReaperLayer::by_extension(&reaper).reading_bodies(Body::new))
        // After it, so that the wait for a wake is not timed, and takes no permit.
        .layer(TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, Duration::from_secs(30)))
        .layer(GlobalConcurrencyLimitLayer::new(512));
    let forwarder = Forwarder::new()?;
    let forward = async move |Extension(target): Extension<Target>, request| {
        forwarder.forward(&target, request).await
    };
    let proxy = Router::new().fallback(forward).layer(layers);

    // On a port of its own: the apps' pages must not share an origin with the console.
    let admin_token = variable("ADMIN_TOKEN")?;
    let sign_in = move |head: &Parts| {
        bears(&head.headers, &admin_token).then(|| Caller::super_admin("the operator"))
    };
    let admin = AdminRouter::new(&reaper, sign_in);
    let back_office = admin
        .protect(Router::new().route("/fleet", put(declare)).with_state(reaper))
        .nest_service("/reaper", admin.router());

    tokio::try_join!(
        axum::serve(TcpListener::bind(variable("ADMIN_LISTEN")?).await?, back_office),
        axum::serve(TcpListener::bind(variable("LISTEN")?).await?, proxy),
    )?;
    Ok(())
}

/// Matching domains is the host's job. The reaper's table also has the routes stored through its API.
async fn choose_route(
    State(reaper): State<Reaper>,
    mut request: Request,
) -> Result<Request, StatusCode> {
    let authority =
        request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let authority = authority.ok_or(StatusCode::BAD_REQUEST)?;
    let table = reaper.routes();
    let serves = |route: &&Arc<Route>| {
        route.domains.iter().any(|domain| domain.host().eq_ignore_ascii_case(authority.host()))
    };
    let route = table.iter().map(|live| live.route()).find(serves).ok_or(StatusCode::NOT_FOUND)?;
    request.extensions_mut().insert(route.id.clone());
    request.extensions_mut().insert(route.targets.first().ok_or(StatusCode::BAD_GATEWAY)?.clone());
    Ok(request)
}

/// Answers with the routes that were refused.
async fn declare(
    State(reaper): State<Reaper>,
    Json(routes): Json<Vec<Route>>,
) -> Json<Vec<String>> {
    Json(reaper.declare(routes).iter().map(ToString::to_string).collect())
}
