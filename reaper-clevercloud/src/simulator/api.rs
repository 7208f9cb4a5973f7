//! The simulated API's endpoints and faults.

use std::{collections::HashMap, time::Instant};

use axum::{
    Json, Router,
    extract::{Path, Query, Request, State},
    http::{
        HeaderMap, Method, StatusCode,
        header::{AUTHORIZATION, CONTENT_TYPE},
    },
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::{MethodRouter, get},
};
use serde_json::{Value, json};

use super::{
    APP_SECRET, Fault, ORGANISATION, Quirks, Shared, TOKEN, USER,
    app::{App, Hosted, Verb},
    json, log,
};

type Refusal = (StatusCode, Json<Value>);
type Reply = Result<Json<Value>, Refusal>;
type AppPath = Path<(String, String)>;
type Parameters = Query<HashMap<String, String>>;

pub fn router(platform: Shared) -> Router {
    const APP: &str = "/v2/organisations/{owner}/applications/{app}";
    Router::new()
        .route(
            "/v2/summary",
            get(async |State(platform): State<Shared>| Json(json::summary(&platform.lock()))),
        )
        .route("/v2/organisations/{owner}/applications", get(applications))
        .route(APP, get(application))
        .route(&format!("{APP}/deployments"), get(deployments))
        .route(&format!("{APP}/instances"), get(instances).post(start).delete(stop))
        .route(
            "/v4/accesslogs/organisations/{owner}/applications/{app}/accesslogs",
            get(access_log),
        )
        .route(
            &format!("{APP}/tcpRedirs"),
            list(|app| {
                app.tcp_ports
                    .iter()
                    .map(|port| json!({ "namespace": "default", "port": port }))
                    .collect()
            }),
        )
        .route(
            &format!("{APP}/dependents"),
            list(|app| app.dependents.iter().map(|name| json!({ "name": name })).collect()),
        )
        .route(
            &format!("{APP}/addons/env"),
            list(|app| json!([{ "env": json::variables(&app.addon_variables) }])),
        )
        .route(&format!("{APP}/dependencies/env"), list(|_| json!([])))
        .route("/v4/logs/organisations/{owner}/applications/{app}/logs", get(application_log))
        .route("/v4/addon-providers/{provider}/addons/{addon}", get(managed_addon))
        .route("/v4/billing/price-system", get(prices))
        .layer(middleware::from_fn_with_state(platform.clone(), front_door))
        .with_state(platform)
}

fn error(status: StatusCode, id: i32, message: &str) -> (StatusCode, Json<Value>) {
    (status, Json(json!({ "id": id, "message": message, "type": "error" })))
}

async fn front_door(State(platform): State<Shared>, request: Request, next: Next) -> Response {
    let fault = {
        let mut platform = platform.lock();
        platform.calls += 1;
        platform.fault
    };
    let has_token = request
        .headers()
        .get(AUTHORIZATION)
        .is_some_and(|given| *given == format!("Bearer {TOKEN}"));
    let is_command = request.method() != Method::GET;
    let limited = || {
        error(StatusCode::FORBIDDEN, 403, "You have performed that request too much.")
            .into_response()
    };
    let shed = || error(StatusCode::SERVICE_UNAVAILABLE, -500, "Try again later").into_response();
    let crashed = || (StatusCode::INTERNAL_SERVER_ERROR, "Internal Server Error").into_response();
    match fault {
        Some(Fault::Down) => {
            (StatusCode::BAD_GATEWAY, Html("<html><h1>Bad Gateway</h1></html>")).into_response()
        }
        _ if !has_token || fault == Some(Fault::TokenExpired) => {
            error(StatusCode::UNAUTHORIZED, 2001, "Not connected").into_response()
        }
        Some(Fault::TokenForbidden) => {
            error(StatusCode::FORBIDDEN, 2003, "Not allowed").into_response()
        }
        Some(Fault::Shedding) => shed(),
        Some(Fault::CommandsShed(left @ 1..)) if is_command => {
            platform.lock().fault = Some(Fault::CommandsShed(left - 1));
            shed()
        }
        Some(Fault::Slow(delay)) => {
            tokio::time::sleep(delay).await;
            next.run(request).await
        }
        Some(Fault::RateLimited) => limited(),
        Some(Fault::TooManyRequests) => StatusCode::TOO_MANY_REQUESTS.into_response(),
        Some(Fault::CommandsRateLimited) if is_command => limited(),
        Some(Fault::CommandsLost) if is_command => crashed(),
        Some(Fault::CommandsAnswer500) if is_command => {
            next.run(request).await;
            crashed()
        }
        Some(Fault::CommandsSlow(delay)) if is_command => {
            let response = next.run(request).await;
            tokio::time::sleep(delay).await;
            response
        }
        _ => next.run(request).await,
    }
}

fn check_owner(platform: &Shared, owner: &str) -> Result<(), (StatusCode, Json<Value>)> {
    let has_left = platform.lock().fault == Some(Fault::OrganisationLeft);
    let is_member = owner == USER || (owner == ORGANISATION && !has_left);
    is_member.then_some(()).ok_or_else(|| {
        error(StatusCode::FORBIDDEN, 6201, "You are not a member of this organisation")
    })
}

fn with_app<T>(
    platform: &Shared,
    Path((owner, id)): AppPath,
    act: impl FnOnce(&str, &mut Hosted, &Quirks) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    check_owner(platform, &owner)?;
    let platform = &mut *platform.lock();
    let hosted = platform
        .apps
        .get_mut(&id)
        .filter(|hosted| json::owner_of(hosted) == owner && !hosted.app.deleted);
    act(
        &id,
        hosted.ok_or_else(|| error(StatusCode::NOT_FOUND, 4004, "Application not found"))?,
        &platform.quirks,
    )
}

async fn applications(State(platform): State<Shared>, Path(owner): Path<String>) -> Reply {
    check_owner(&platform, &owner)?;
    let platform = platform.lock();
    Ok(Json(
        json::owned_by(&platform, &owner)
            .map(|(id, app)| json::application(id, app, &platform.quirks))
            .collect(),
    ))
}

async fn application(State(platform): State<Shared>, path: AppPath) -> Reply {
    with_app(&platform, path, |id, hosted, quirks| Ok(Json(json::application(id, hosted, quirks))))
}

/// An endpoint that only describes the app.
fn list(describe: fn(&App) -> Value) -> MethodRouter<Shared> {
    get(async move |State(platform): State<Shared>, path: AppPath| {
        with_app(&platform, path, |_, hosted, _| Ok(Json(describe(&hosted.app))))
    })
}

async fn managed_addon(Path((_, addon)): Path<(String, String)>) -> Json<Value> {
    let app = addon.split_once('_').map(|(_, app)| app);
    Json(json!({ "resources": { "entrypoint": app }, "initialPassword": APP_SECRET }))
}

async fn application_log(
    State(platform): State<Shared>,
    path: AppPath,
    Query(query): Parameters,
) -> Result<Response, Refusal> {
    with_app(&platform, path, |_, hosted, _| {
        let filter = query.get("filter").map_or("", String::as_str);
        let events = log::application_events(hosted.app.runs_crons, filter);
        Ok(([(CONTENT_TYPE, "text/event-stream")], events).into_response())
    })
}

async fn deployments(
    State(platform): State<Shared>,
    path: AppPath,
    Query(query): Parameters,
) -> Reply {
    let limit = query.get("limit").and_then(|limit| limit.parse().ok()).unwrap_or(10);
    with_app(&platform, path, |_, hosted, quirks| {
        Ok(Json(
            hosted
                .listed()
                .map(|(number, entry)| json::deployment(number, entry, quirks))
                .filter(|entry| query.get("action").is_none_or(|action| entry["action"] == *action))
                .take(limit)
                .collect(),
        ))
    })
}

async fn instances(State(platform): State<Shared>, path: AppPath) -> Reply {
    with_app(&platform, path, |id, hosted, _| {
        let up = hosted.is_up().then(|| json!({ "appId": id, "state": "UP", "commit": null }));
        let booting =
            hosted.listed().next().filter(|(_, entry)| entry.is_start && entry.state() == "WIP");
        Ok(Json(
            up.into_iter()
                .chain(booting.map(|_| json!({ "appId": id, "state": "READY" })))
                .collect(),
        ))
    })
}

async fn start(State(platform): State<Shared>, path: AppPath, Query(query): Parameters) -> Reply {
    with_app(&platform, path, |_, hosted, quirks| {
        if !hosted.app.deployed {
            return Err(error(StatusCode::BAD_REQUEST, 4014, "There is no commit to deploy"));
        }
        hosted.commands.starts.push(Instant::now());
        let commit = query.get("commit");
        hosted.commands.commits.push(commit.cloned());
        let verb =
            commit.and_then(|commit| commit.parse().ok()).map_or(Verb::Start, Verb::StartCommit);
        let deployment = json::deployment_id(hosted.queue(verb, quirks));
        Ok(Json(
            json!({ "id": 200, "message": "Queued", "type": "success", "deploymentId": deployment }),
        ))
    })
}

async fn stop(State(platform): State<Shared>, path: AppPath) -> Reply {
    with_app(&platform, path, |_, hosted, quirks| {
        hosted.commands.stops.push(Instant::now());
        hosted.queue(Verb::Stop, quirks);
        Ok(Json(json!({ "id": 200, "message": "Queued", "type": "success" })))
    })
}

async fn access_log(
    State(platform): State<Shared>,
    path: AppPath,
    Query(query): Parameters,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let fault = platform.lock().fault;
    let span = log::span(&query)
        .ok_or_else(|| error(StatusCode::BAD_REQUEST, 400, "Expected since and until"))?;
    let last_id = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let break_after = match fault {
        Some(Fault::LogsDown) => {
            return Err(error(StatusCode::INTERNAL_SERVER_ERROR, 500, "Logs are unavailable"));
        }
        Some(Fault::LogsBreakAfter(count)) => Some(count),
        _ => None,
    };
    with_app(&platform, path, |_, hosted, _| {
        let entries: Vec<_> = hosted.log.iter().filter(|entry| span.contains(&entry.at)).collect();
        let events = log::events(&entries, last_id, break_after);
        hosted.commands.log_reads.push(span);
        Ok(([(CONTENT_TYPE, "text/event-stream")], events).into_response())
    })
}

async fn prices(Query(query): Parameters) -> Reply {
    let list = query
        .get("zone_id")
        .zip(query.get("currency"))
        .and_then(|(zone, currency)| json::price_system(zone, currency));
    let unknown = json!({ "code": "clever.core.bad-request", "error": "Unknown zone or currency" });
    list.map(Json).ok_or((StatusCode::BAD_REQUEST, Json(unknown)))
}
