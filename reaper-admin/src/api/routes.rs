use axum::{Json, body::Bytes, extract::Path};
use reaper_core::{
    Route, RouteId, Settings, Slot,
    admin::{CloudApp, Detected, RouteDetail},
};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{Answer, Id, parse};
use crate::auth::Person;

/// Every route
#[utoipa::path(get, path = "/routes", operation_id = "list_routes", responses((status = OK, body = Vec<RouteDetail>)))]
pub async fn list(Person(admin): Person) -> Answer<Vec<RouteDetail>> {
    Ok(Json(admin.routes()?))
}

/// One route
#[utoipa::path(get, path = "/routes/{id}", operation_id = "get_route", responses((status = OK, body = RouteDetail)))]
pub async fn one(Person(admin): Person, Id(id): Id<RouteId>) -> Answer<RouteDetail> {
    Ok(Json(admin.route(&id)?))
}

/// Create or replace a stored route (super admin)
#[utoipa::path(put, path = "/routes/{id}", operation_id = "put_route", request_body = Route,
    responses((status = OK, body = RouteDetail)))]
pub async fn put(
    Person(admin): Person,
    Path(mut path): Path<Vec<(String, String)>>,
    body: Bytes,
) -> Answer<RouteDetail> {
    admin.caller().require_super_admin()?;
    let id = path
        .pop()
        .unwrap_or_default()
        .1
        .parse()
        .map_err(|bad: reaper_core::Invalid| bad.within("id"))?;
    Ok(Json(admin.put_route(&admin.read_route(&id, parse(&body)?)?).await?))
}

/// Delete a stored route, and release its app (super admin)
#[utoipa::path(delete, path = "/routes/{id}", operation_id = "delete_route", responses((status = OK, body = RouteDetail)))]
pub async fn delete(Person(admin): Person, Id(id): Id<RouteId>) -> Answer<RouteDetail> {
    Ok(Json(admin.delete_route(&id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[allow(dead_code, reason = "it gives the schema, and refuses other keys")]
struct Edit {
    /// By default, true.
    enabled: Option<bool>,
    /// Replaces all the settings. Without it they are kept.
    #[schema(value_type = Option<Settings>)]
    config: Option<Value>,
}

/// Turn the reaper on or off on a route, or change its settings
#[utoipa::path(put, path = "/routes/{id}/reaper", request_body = Edit, responses((status = OK, body = RouteDetail)))]
pub async fn edit(Person(admin): Person, Id(id): Id<RouteId>, body: Bytes) -> Answer<RouteDetail> {
    let given: Value = parse(&body)?;
    // A plugin slot may carry other keys. Anywhere else they are mistakes.
    if given.is_object() && given.get("plugin").is_none() && given["config"].is_null() {
        parse::<Edit>(&body)?;
    }
    let slot = Slot::from_json(&given, &admin.defaults()).map_err(|bad| bad.in_route(&id))?;
    Ok(Json(
        admin.edit(&id, slot.enabled, given["config"].is_object().then_some(slot.config)).await?,
    ))
}

/// Drop a route's edit
#[utoipa::path(delete, path = "/routes/{id}/reaper", responses((status = OK, body = RouteDetail)))]
pub async fn revert(Person(admin): Person, Id(id): Id<RouteId>) -> Answer<RouteDetail> {
    Ok(Json(admin.revert(&id).await?))
}

/// Find the app behind a route
#[utoipa::path(post, path = "/routes/{id}/_detect", responses((status = OK, body = Detected)))]
pub async fn detect(Person(admin): Person, Id(id): Id<RouteId>) -> Answer<Detected> {
    Ok(Json(admin.detect(&id).await?))
}

/// Every app that the token sees (super admin)
#[utoipa::path(get, path = "/cloud/apps", responses((status = OK, body = Vec<CloudApp>)))]
pub async fn cloud_apps(Person(admin): Person) -> Answer<Vec<CloudApp>> {
    Ok(Json(admin.cloud_apps().await?))
}
