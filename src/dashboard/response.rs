//! The API's JSON responses and errors.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::state::{DashboardState, SharedState};

pub struct ApiError(pub StatusCode, pub String);

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<runout_fleet::Error> for ApiError {
    fn from(error: runout_fleet::Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

/// Reading an output blocks, so `handler` runs off the server's thread.
pub async fn run_handler<T: serde::Serialize>(
    State(state): SharedState,
    handler: impl FnOnce(&DashboardState) -> Result<T, ApiError> + Send + 'static,
) -> Response {
    let (sender, response) = tokio::sync::oneshot::channel();
    // A plain thread, because the object store runs a runtime of its own.
    std::thread::spawn(move || sender.send(handler(&state).map(Json).into_response()));
    response
        .await
        .unwrap_or_else(|_| ApiError(StatusCode::INTERNAL_SERVER_ERROR, "the request failed".into()).into_response())
}
