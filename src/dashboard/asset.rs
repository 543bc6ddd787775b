//! The API's asset endpoints. Long histories are decimated to what a chart can show.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::Response;
use runout_fleet::{
    Alert, AttributionRow, HealthRow, JournalAction, JournalEntry, Mechanism, SpectrumRow, WaveformRow,
};
use runout_physics::SignatureSet;
use serde::Deserialize;
use serde_json::json;

use super::response::{ApiError, run_handler};
use super::state::SharedState;

const CHART_POINTS: usize = 1000;
const WATERFALL_ROWS: usize = 60;

#[derive(Deserialize)]
pub struct AssetQuery {
    name: String,
    #[serde(default)]
    alert: String,
}

/// At most `max_count` evenly spaced rows, including the first and the last.
fn decimate_rows<T>(rows: Vec<T>, max_count: usize) -> Vec<T> {
    let (last, stride) = (rows.len().saturating_sub(1), rows.len().div_ceil(max_count - 1).max(1));
    rows.into_iter()
        .enumerate()
        .filter(|(index, _)| index.is_multiple_of(stride) || *index == last)
        .map(|(_, row)| row)
        .collect()
}

fn build_trends(mut rows: Vec<AttributionRow>) -> Vec<serde_json::Value> {
    rows.sort_by_key(|row| row.time);
    let mut series = BTreeMap::<_, Vec<_>>::new();
    for row in rows.into_iter().filter(|row| row.mechanism != Mechanism::Sensor) {
        series.entry((row.component, row.mechanism)).or_default().push((row.time, row.score));
    }
    let scored_series = series.into_iter().filter(|(_, points)| points.iter().any(|(_, score)| score.is_some()));
    let trends = scored_series.map(|((component, mechanism), points)| {
        let (time, score): (Vec<_>, Vec<_>) = decimate_rows(points, CHART_POINTS).into_iter().unzip();
        json!({ "component": component, "mechanism": mechanism, "time": time, "score": score })
    });
    trends.collect()
}

pub async fn get_asset(state: SharedState, Query(AssetQuery { name, .. }): Query<AssetQuery>) -> Response {
    run_handler(state, move |state| {
        let found = state.read_status(|fleet, fleet_status| Some((fleet.get_asset(fleet.find_asset_id(&name)?).machine.clone(), fleet_status.statuses.get(&*name)?.clone())))?;
        let (machine, status) = found.ok_or_else(|| ApiError(StatusCode::NOT_FOUND, format!("there is no asset `{name:.100}`")))?;
        let (output, asset) = (state.open_output()?, Some(&*name));
        // A running job's status is ahead of its last checkpoint.
        let mut health: Vec<HealthRow> = output.read_rows(asset)?;
        health.sort_by_key(|row| row.time);
        health.extend(status.health.clone().filter(|latest| health.last().is_none_or(|last| last.time < latest.time)));
        let mut alerts: Vec<Alert> = output.read_rows(asset)?;
        alerts.extend(status.alerts.iter().filter(|open| alerts.iter().all(|stored| stored.id != open.id)).cloned().collect::<Vec<_>>());
        alerts.sort_by_key(|alert| (alert.time, alert.sequence));
        let applied_events = output.read_rows::<JournalEntry>(asset)?.into_iter().filter_map(|entry| if let JournalAction::Event(event) = entry.what { Some(event) } else { None });
        let recorded = output.read_recorded_events(&Default::default())?.into_iter().map(|(_, event)| event).filter(|event| *event.asset == *name);
        Ok(json!({
            "components": machine.list_components().collect::<Vec<_>>(),
            "lines": SignatureSet::from_machine(&machine).list_markers(health.iter().rev().find_map(|row| row.rpm.filter(|rpm| *rpm > 0.0)).map(f64::from)),
            "events": applied_events.chain(recorded).collect::<BTreeSet<_>>(),
            "trends": build_trends(output.read_rows(asset)?),
            "health": decimate_rows(health, CHART_POINTS),
            "alerts": alerts,
            "status": status,
        }))
    })
    .await
}

pub async fn get_spectra(state: SharedState, Query(AssetQuery { name, .. }): Query<AssetQuery>) -> Response {
    run_handler(state, move |state| {
        let mut rows: Vec<SpectrumRow> = state.open_output()?.read_rows(Some(&name))?;
        rows.sort_by(|a, b| (&a.channel, a.time).cmp(&(&b.channel, b.time)));
        let mut selected_rows = Vec::new();
        for channel in rows.chunk_by(|a, b| a.channel == b.channel) {
            // The last spectrum of commissioning is the baseline, and must survive the decimation.
            let baseline = channel
                .iter()
                .rposition(|row| row.commissioning)
                .filter(|index| index + 1 < channel.len())
                .unwrap_or(0);
            selected_rows.extend(decimate_rows(channel[baseline..].to_vec(), WATERFALL_ROWS));
        }
        selected_rows.sort_by_key(|row| row.time);
        Ok(selected_rows)
    })
    .await
}

pub async fn get_waveform(state: SharedState, Query(AssetQuery { name, alert }): Query<AssetQuery>) -> Response {
    run_handler(state, move |state| {
        let found =
            state.open_output()?.read_rows::<WaveformRow>(Some(&name))?.into_iter().find(|row| *row.alert_id == *alert);
        found.ok_or_else(|| ApiError(StatusCode::NOT_FOUND, "no waveform is kept for this alert".into()))
    })
    .await
}
