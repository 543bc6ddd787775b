//! Who may use the API, and what a browser may do with the pages.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use super::response::ApiError;

const CONTENT_SECURITY_POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'; base-uri 'none'";

/// Every request needs the token: behind a reverse proxy, neither its address nor its headers say who sent it.
pub async fn require_token(State(token): State<Arc<str>>, request: Request, next: Next) -> Result<Response, ApiError> {
    let headers = request.headers();
    let bearer = headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if !bool::from(bearer.unwrap_or_default().ct_eq(token.as_bytes())) {
        Err(ApiError(StatusCode::UNAUTHORIZED, "the access token is missing or wrong".into()))
    } else if request.method() != Method::GET && !headers.contains_key("x-runout") {
        // A proxy may add the token to any request, but a page of another origin cannot send this header.
        Err(ApiError(StatusCode::FORBIDDEN, "add the header X-Runout: 1".into()))
    } else {
        Ok(next.run(request).await)
    }
}

pub async fn add_security_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_SECURITY_POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
