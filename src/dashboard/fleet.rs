//! The API's fleet endpoints.

use axum::body::Bytes;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::Response;
use runout_fleet::{AssetStatus, Origin, StringEnum};
use runout_kafka::messages::decode_event;
use serde::Deserialize;
use serde_json::{Value, json};

use super::response::{ApiError, run_handler};
use super::state::SharedState;

const MAX_PAGE_SIZE: usize = 1000;

#[derive(Deserialize)]
pub struct PageQuery {
    #[serde(default)]
    search: String,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

fn normalize_search_text(text: &str) -> String {
    text.to_lowercase().replace(['_', '-'], " ")
}

fn get_category(status: &AssetStatus) -> &'static str {
    match (status.alerts.iter().map(|alert| alert.severity).max(), &status.health) {
        (Some(severity), _) => severity.as_str(),
        (None, None) => "no_data",
        (None, Some(health)) if health.commissioning => "commissioning",
        (None, Some(_)) => "healthy",
    }
}

pub async fn get_fleet(state: SharedState, Query(page): Query<PageQuery>) -> Response {
    run_handler(state, move |state| {
        let (search, is_live) = (
            normalize_search_text(page.search.trim()),
            state.running_job.is_some() || state.open_output()?.is_stream_output()?,
        );
        let matches = |status: &&AssetStatus| {
            let names = [&status.asset, &status.machine].into_iter().chain(&status.site).map(|name| &**name);
            search.is_empty()
                || names
                    .chain(status.alerts.iter().map(|alert| alert.mechanism.as_str()))
                    .any(|text| normalize_search_text(text).contains(&search))
        };
        Ok(state.read_status(|_, fleet_status| {
            let count_assets = |category: &str| {
                (
                    category.to_owned(),
                    json!(
                        fleet_status
                            .statuses
                            .values()
                            .filter(|status| category == "assets" || get_category(status) == category)
                            .count()
                    ),
                )
            };
            let counts: serde_json::Map<_, _> =
                ["assets", "critical", "warning", "advisory", "healthy", "commissioning", "no_data"]
                    .map(count_assets)
                    .into_iter()
                    .collect();
            let mut matched: Vec<_> = fleet_status.statuses.values().filter(matches).collect();
            matched.sort_by(|a, b| a.compare_urgency(b));
            let page_assets: Vec<_> =
                matched.iter().skip(page.offset).take(page.limit.unwrap_or(100).min(MAX_PAGE_SIZE)).collect();
            json!({ "live": is_live, "counts": counts, "matched": matched.len(), "assets": page_assets })
        })?)
    })
    .await
}

pub async fn get_views(state: SharedState) -> Response {
    run_handler(state, |state| {
        let row = |view, key, value: &str| json!({ "view": view, "key": key, "value": serde_json::from_str::<Value>(value).unwrap_or_default() });
        let views = state.read_status(|_, fleet_status| fleet_status.views.clone())?;
        Ok(views.iter().flat_map(|(view, keys)| keys.iter().map(move |(key, value)| row(view, key, value))).collect::<Vec<_>>())
    })
    .await
}

pub async fn post_event(state: SharedState, body: Bytes) -> Response {
    run_handler(state, move |state| {
        let event = state.read_status(|fleet, _| decode_event(fleet, Origin::default(), &body))?;
        state
            .open_output()?
            .record_event(&event.map_err(|reject| ApiError(StatusCode::BAD_REQUEST, reject.reason))?)?;
        let when = if state.running_job.is_some() {
            "from the asset's next frame"
        } else {
            "once a stream runs on this output"
        };
        Ok(json!({ "message": format!("Recorded. It takes effect {when}.") }))
    })
    .await
}
