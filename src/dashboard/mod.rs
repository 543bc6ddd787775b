//! The dashboard's server: its pages, a JSON API, metrics and health checks.

mod asset;
mod fleet;
mod guard;
mod pages;
mod response;
mod state;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Router, middleware};
use runout_fleet::Fleet;
use runout_topologies::JobHandle;

use crate::options::{read_secret_variable, usage_error};
use state::{DashboardState, SharedState};

const MAX_BODY_BYTES: usize = 16 << 10;

async fn get_readiness(State(state): SharedState) -> impl IntoResponse {
    match state.running_job.as_ref().is_none_or(|(handle, _)| handle.is_ready()) {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "starting, stopping or disconnected from Kafka\n"),
    }
}

async fn get_metrics(State(state): SharedState) -> impl IntoResponse {
    let text = state.running_job.as_ref().map_or_else(|| "# EOF\n".to_owned(), |(handle, _)| handle.encode_metrics());
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

/// Serves on its own thread until the process ends. Returns its URL, which carries the token if that was generated.
pub fn start_dashboard(
    address: SocketAddr,
    output_location: &str,
    running_job: Option<(Arc<JobHandle>, Arc<Fleet>)>,
) -> Result<String> {
    let configured_token = read_secret_variable("RUNOUT_TOKEN")?;
    let token = configured_token.clone().unwrap_or_else(|| format!("{:032x}", rand::random::<u128>()));
    let api = Router::new()
        .route("/fleet", get(fleet::get_fleet))
        .route("/views", get(fleet::get_views))
        .route("/asset", get(asset::get_asset))
        .route("/spectra", get(asset::get_spectra))
        .route("/waveform", get(asset::get_waveform))
        .route("/events", post(fleet::post_event))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(Arc::from(&*token), guard::require_token));
    let routes = Router::new()
        .nest("/api", api)
        .route("/", get(pages::get_index))
        .route("/assets/{name}", get(pages::get_file))
        .route("/healthz", get(async || "alive\n"))
        .route("/readyz", get(get_readiness))
        .route("/metrics", get(get_metrics))
        .layer(middleware::map_response(guard::add_security_headers))
        .with_state(Arc::new(DashboardState {
            output_location: output_location.to_owned(),
            running_job,
            cached_checkpoint: Mutex::default(),
        }));

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind(address));
    let listener = listener
        .map_err(|error| usage_error(format!("cannot listen on {address}: {error}; choose another with --listen")))?;
    // A browser sends no fragment to the server, so the token reaches no access log.
    let fragment = if configured_token.is_some() { String::new() } else { format!("#token={token}") };
    let url = format!("http://{}/{fragment}", listener.local_addr()?);
    std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, routes).await }));
    Ok(url)
}
