use axum::{
    Json,
    extract::Query,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use reaper_core::{
    Invalid, Transition,
    admin::{App, AppAdvice, AppSavings, Readiness},
    read,
};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::{Answer, NamedApp};
use crate::{auth::Person, error::ApiError};

const MAX_PAGE_SIZE: u32 = 500;

/// Every app that the reaper manages
#[utoipa::path(get, path = "/apps", operation_id = "list_apps", responses((status = OK, body = Vec<App>)))]
pub async fn list(Person(admin): Person) -> Answer<Vec<App>> {
    Ok(Json(admin.apps()?))
}

/// One app
#[utoipa::path(get, path = "/apps/{id}", operation_id = "get_app", responses((status = OK, body = App)))]
pub async fn one(Person(admin): Person, NamedApp(id): NamedApp) -> Answer<App> {
    Ok(Json(admin.app(&id)?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    #[param(minimum = 1, default = 1)]
    page: Option<u32>,
    #[param(minimum = 1, maximum = 500, default = 20)]
    page_size: Option<u32>,
}

/// An app's transitions, latest first
#[utoipa::path(get, path = "/apps/{id}/history", params(Paging), responses((status = OK, body = Vec<Transition>)))]
pub async fn history(
    Person(admin): Person,
    NamedApp(id): NamedApp,
    Query(paging): Query<Paging>,
) -> Answer<Vec<Transition>> {
    let history = admin.history(&id).await?;
    let pages_before = paging.page.unwrap_or(1).checked_sub(1);
    let pages_before =
        pages_before.ok_or_else(|| Invalid::new("pages count from 1").within("page"))?;
    let size = paging.page_size.unwrap_or(20);
    if !(1..=MAX_PAGE_SIZE).contains(&size) {
        return Err(Invalid::new(format!("expected 1 to {MAX_PAGE_SIZE}"))
            .within("page_size")
            .into());
    }
    let page = history.into_iter().skip(pages_before.saturating_mul(size) as usize);
    Ok(Json(page.take(size as usize).collect()))
}

/// An app's cost and savings
#[utoipa::path(get, path = "/apps/{id}/savings", operation_id = "app_savings", responses((status = OK, body = AppSavings)))]
pub async fn savings(Person(admin): Person, NamedApp(id): NamedApp) -> Answer<AppSavings> {
    Ok(Json(admin.app_savings(&id)?))
}

/// An app's settings beside a few others, replayed on its own traffic
#[utoipa::path(get, path = "/apps/{id}/advice", responses((status = OK, body = AppAdvice)))]
pub async fn advice(Person(admin): Person, NamedApp(id): NamedApp) -> Answer<AppAdvice> {
    Ok(Json(admin.advice(&id).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Waking {
    /// Also forbids a stop for this long: seconds, or text such as `2h`. `0` ends that.
    #[serde(rename = "for")]
    keep_up: Option<String>,
    /// Answers only once the app is up, in error, or late.
    wait: Option<bool>,
}

#[derive(Serialize)]
struct NotUp {
    error: &'static str,
    #[serde(flatten)]
    app: App,
}

/// Wake an app, and those that it needs
#[utoipa::path(post, path = "/apps/{id}/_wake", params(Waking), responses(
    (status = OK, body = App),
    (status = GATEWAY_TIMEOUT, body = ApiError, description = "With `wait`: the fail timeout or `max_hold` has passed"),
))]
pub async fn wake(
    Person(admin): Person,
    NamedApp(id): NamedApp,
    Query(waking): Query<Waking>,
) -> Result<Response, ApiError> {
    let app = match waking.keep_up {
        Some(span) => {
            admin
                .keep_up(&id, read::duration(&span.into()).map_err(|bad| bad.within("for"))?)
                .await?
        }
        None => admin.wake(&id).await?,
    };
    if waking.wait != Some(true) {
        return Ok(Json(app).into_response());
    }
    let readiness = admin.readiness(&id).await?;
    let app = admin.app(&id)?;
    let (status, error) = match readiness {
        Readiness::Up => return Ok(Json(app).into_response()),
        Readiness::Late => (StatusCode::GATEWAY_TIMEOUT, "the application did not wake up in time"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the application could not be started"),
    };
    Ok((status, Json(NotUp { error, app })).into_response())
}

/// Stop an app now, whatever its traffic
#[utoipa::path(post, path = "/apps/{id}/_reap", responses((status = OK, body = App)))]
pub async fn reap(Person(admin): Person, NamedApp(id): NamedApp) -> Answer<App> {
    Ok(Json(admin.reap(&id).await?))
}

/// Read an app's state from the cloud again
#[utoipa::path(post, path = "/apps/{id}/_reset", responses((status = OK, body = App)))]
pub async fn reset(Person(admin): Person, NamedApp(id): NamedApp) -> Answer<App> {
    Ok(Json(admin.reset(&id).await?))
}

/// Wake every app that sleeps (super admin)
#[utoipa::path(post, path = "/_wake_all", responses((status = OK, body = Vec<App>)))]
pub async fn wake_all(Person(admin): Person) -> Answer<Vec<App>> {
    Ok(Json(admin.wake_all().await?))
}
