//! The OpenAPI document: what the handlers declare, plus what they all have in common.

use std::sync::Arc;

use axum::{Json, http::request::Parts};
use serde_json::{Value, json};
use utoipa::{OpenApi, openapi};

use crate::{
    auth::{Person, mount_point},
    error::ApiError,
};

const REFUSALS: [(&str, &str); 8] = [
    ("400", "A value cannot be read, or this node is a worker"),
    ("401", "The credentials are missing or wrong"),
    ("403", "The caller lacks the right"),
    ("404", "There is no such thing, as far as the caller may know"),
    ("409", "The current state does not allow it"),
    ("413", "The body is larger than 1 MiB"),
    ("502", "The cloud failed"),
    ("503", "The store failed, or the app that was waited for did"),
];

#[derive(OpenApi)]
#[openapi(info(title = "Reaper admin API"), components(schemas(ApiError)))]
struct Base;

pub fn complete(paths: openapi::OpenApi) -> Value {
    let mut document = json!(Base::openapi().merge_from(paths));
    document["components"]["securitySchemes"] =
        json!({ "key": { "type": "http", "scheme": "basic" } });
    document["security"] = json!([{ "key": [] }]);
    let error =
        json!({ "application/json": { "schema": { "$ref": "#/components/schemas/Error" } } });
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            for (status, description) in REFUSALS {
                operation["responses"][status] =
                    json!({ "description": description, "content": error });
            }
        }
        if path.contains("{id}") {
            item["parameters"] = json!([{ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } }]);
        }
    }
    document
}

pub async fn serve(document: Arc<Value>, _: Person, head: Parts) -> Json<Value> {
    let mut document = Value::clone(&document);
    document["servers"] = json!([{ "url": mount_point(&head) }]);
    Json(document)
}

/// Routes are read by hand, for the sake of their error messages, so their schemas are spelled
/// out here. A test keeps the two in step.
#[allow(dead_code, reason = "only their schemas are used")]
pub mod schema {
    use reaper_core::admin::{EditSummary, Origin};
    use serde::Serialize;
    use utoipa::ToSchema;

    #[derive(Serialize, ToSchema)]
    pub struct Route {
        id: Option<String>,
        name: Option<String>,
        /// Such as `example.com`, `*.example.com` or `example.com/api`.
        domains: Option<Vec<String>>,
        /// `http` or `https` addresses.
        targets: Option<Vec<String>>,
        tenant: Option<String>,
        teams: Option<Vec<String>>,
        preserve_host: Option<bool>,
        reaper: Option<Reaper>,
    }

    #[derive(Serialize, ToSchema)]
    pub struct RouteDetail {
        #[serde(flatten)]
        route: Route,
        origin: Origin,
        app_id: Option<String>,
        edit: Option<EditSummary>,
    }

    /// Settings are taken in a slot or bare, and always given in a slot.
    #[derive(Serialize, ToSchema)]
    pub struct Reaper {
        enabled: Option<bool>,
        config: Option<Settings>,
        #[serde(flatten)]
        bare: Settings,
    }

    #[derive(Serialize, ToSchema)]
    pub struct Settings {
        app_id: Option<String>,
        owner_id: Option<String>,
        grace_period: Option<Duration>,
        must_be_up_at: Option<Vec<Range>>,
        timezone: Option<String>,
        allow_waiting_page: Option<bool>,
        /// `hold` or `unavailable`.
        api_behavior: Option<String>,
        fail_timeout: Option<Duration>,
        ready_delay: Option<Duration>,
        monitoring_filters: Option<Vec<Filter>>,
        waiting_page: Option<String>,
        ready_path: Option<String>,
        needs: Option<Vec<String>>,
    }

    /// Whole seconds, or text such as `30m`.
    #[derive(Serialize, ToSchema)]
    #[serde(untagged)]
    pub enum Duration {
        Seconds(u32),
        Text(String),
    }

    #[derive(Serialize, ToSchema)]
    pub struct Range {
        /// Such as `monday`, `mon` or `mon-fri`.
        days: Option<Vec<String>>,
        start: Option<String>,
        end: Option<String>,
    }

    #[derive(Serialize, ToSchema)]
    pub struct Filter {
        /// `path`, `uri`, `user_agent`, `header` or `query`.
        source: String,
        name: Option<String>,
        regex: String,
    }
}

#[cfg(test)]
mod tests {
    use reaper_core::{Route, Settings};
    use serde_json::{Value, json};
    use utoipa::PartialSchema;

    use super::schema;

    #[test]
    fn the_schemas_have_the_fields_of_the_real_types() {
        let keys = |value: &Value| value.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
        assert_eq!(
            keys(&json!(schema::Settings::schema())["properties"]),
            keys(&json!(Settings::default()))
        );
        assert_eq!(
            keys(&json!(schema::Route::schema())["properties"]),
            keys(&json!(Route::new("r".parse().unwrap())))
        );
    }
}
