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

#[cfg(test)]
mod tests {
    use reaper_core::{Route, Settings};
    use serde_json::{Value, json};
    use utoipa::PartialSchema;

    #[test]
    fn the_schemas_have_the_fields_of_the_real_types() {
        let keys = |value: &Value| value.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
        assert_eq!(
            keys(&json!(Settings::schema())["properties"]),
            keys(&json!(Settings::default()))
        );
        let route = Route::new("r".parse().unwrap());
        assert_eq!(keys(&json!(Route::schema())["properties"]), keys(&json!(route)));
    }
}
