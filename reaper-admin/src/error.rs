//! Errors as `{"error": "…"}`, under the status that fits.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use reaper_core::{Invalid, admin::AdminError};
use serde::Serialize;
use tower_http::csrf::ProtectionError;
use utoipa::ToSchema;

/// Why a call did nothing.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Error)]
pub struct ApiError {
    #[serde(skip)]
    pub status: StatusCode,
    /// The reason, for people.
    pub error: String,
}

impl ApiError {
    pub fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self { status, error: error.into() }
    }
}

impl From<AdminError> for ApiError {
    fn from(error: AdminError) -> Self {
        let status = match error {
            AdminError::NotFound(_) => StatusCode::NOT_FOUND,
            AdminError::Forbidden(_) => StatusCode::FORBIDDEN,
            AdminError::Invalid(_) | AdminError::NotALeader => StatusCode::BAD_REQUEST,
            AdminError::Conflict(_) => StatusCode::CONFLICT,
            AdminError::Cloud(_) => StatusCode::BAD_GATEWAY,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}

impl From<Invalid> for ApiError {
    fn from(invalid: Invalid) -> Self {
        AdminError::from(invalid).into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(&self)).into_response()
    }
}

/// Gives the refusals of axum and its layers the same shape as ours.
pub(crate) async fn ensure_json(response: Response) -> Response {
    let json = HeaderValue::from_static("application/json");
    if !response.status().is_client_error()
        || response.headers().get(header::CONTENT_TYPE) == Some(&json)
    {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let text = axum::body::to_bytes(body, 4096).await.unwrap_or_default();
    let error = match head.status {
        _ if head.extensions.get::<ProtectionError>().is_some() => {
            "a page on another site cannot call this".into()
        }
        StatusCode::PAYLOAD_TOO_LARGE => "the body is larger than 1 MiB".into(),
        status if text.is_empty() => {
            status.canonical_reason().unwrap_or_default().to_lowercase().into()
        }
        _ => String::from_utf8_lossy(&text),
    };
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.insert(header::CONTENT_TYPE, json);
    Response::from_parts(
        head.clone(),
        ApiError::new(head.status, error).into_response().into_body(),
    )
}
