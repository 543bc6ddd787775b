//! The dashboard's server.

use reqwest::blocking::RequestBuilder;
use runout_fleet::{Alert, JournalEntry};
use serde_json::{Value, json};

use crate::harness::*;

fn fetch_json(url: &str) -> Value {
    let response = CLIENT.get(url).bearer_auth(TOKEN).send().unwrap();
    serde_json::from_slice(&response.error_for_status().unwrap().bytes().unwrap()).unwrap()
}

fn send_request(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

#[test]
fn api_returns_most_urgent_asset_with_evidence() {
    let directory = TestDirectory::new();
    directory.replay_rows(&PLANT.rows, "out", "");
    let mut server = directory.start_process("serve out --listen 127.0.0.1:0");
    let url = server.wait_for_url();
    let fleet = fetch_json(&format!("{url}api/fleet"));
    let (name, alert) = (fleet["assets"][0]["asset"].as_str().unwrap(), &fleet["assets"][0]["alerts"][0]);
    assert_eq!(alert["severity"], json!(EXPECTED.alerts.iter().map(|alert| alert.severity).max()));
    assert_eq!(fetch_json(&format!("{url}api/fleet?search={name}"))["matched"], 1);

    let asset = fetch_json(&format!("{url}api/asset?name={name}"));
    assert_eq!(asset["health"].as_array().unwrap().len(), CAPTURE_COUNT);
    assert!(asset["lines"].as_array().unwrap().iter().any(|line| line["label"] == "BPFO"));
    assert_eq!(fetch_json(&format!("{url}api/spectra?name={name}"))[0]["commissioning"], true);
    let alert_id = asset["alerts"][0]["id"].as_str().unwrap();
    let waveform = fetch_json(&format!("{url}api/waveform?name={name}&alert={alert_id}"));
    assert!(waveform["samples"].as_array().unwrap().len() > 1000);
    let views = fetch_json(&format!("{url}api/views"));
    assert!(views.as_array().unwrap().iter().any(|row| row["view"] == "risk" && row["value"]["rank"] == 1));
    assert!(CLIENT.get(format!("{url}assets/plotly.js")).send().unwrap().text().unwrap().len() > 1_000_000);
}

#[test]
fn api_requires_configured_or_generated_token() {
    let directory = TestDirectory::with_fleet(MINIMAL_FLEET);
    directory.replay_rows(&create_readings(0..3), "out", "");
    let create_command = || directory.create_command("serve out --listen 127.0.0.1:0");
    assert!(run_failing_command(create_command().env("RUNOUT_TOKEN", "tökén"), 2).contains("RUNOUT_TOKEN"));

    let mut generated_server = Process::start(create_command().env_remove("RUNOUT_TOKEN"));
    let mut configured_server = Process::start(&mut create_command());
    let (generated_link, configured_url) = (generated_server.wait_for_url(), configured_server.wait_for_url());
    let (generated_url, generated_token) = generated_link.split_once("#token=").unwrap();
    assert!(generated_token.len() >= 32 && !configured_server.get_log().contains(TOKEN));

    let event = json!({ "asset": "pump", "time": to_time(1), "event": "serviced" }).to_string();
    for (url, token) in [(generated_url, generated_token), (configured_url.as_str(), TOKEN)] {
        // A reverse proxy on the same host sends requests that look local.
        let create_get = || CLIENT.get(format!("{url}api/fleet")).header("X-Forwarded-Host", "plant.example");
        let create_post = || CLIENT.post(format!("{url}api/events")).body(event.clone());
        assert_eq!(send_request(create_get()), 401);
        assert_eq!(send_request(create_get().bearer_auth("wrong")), 401);
        assert_eq!(send_request(create_get().bearer_auth(token).header("Host", "plant.example")), 200);
        assert_eq!(send_request(create_post().header("X-Runout", "1")), 401);
        assert_eq!(send_request(create_post().bearer_auth(token)), 403);
        assert_eq!(send_request(create_post().bearer_auth(token).header("X-Runout", "1")), 200);
    }
    assert_eq!(fetch_json(&format!("{configured_url}api/asset?name=pump"))["events"].as_array().unwrap().len(), 1);
}

#[test]
fn posted_event_reaches_running_stream() {
    let (directory, (_broker, brokers)) = (TestDirectory::new(), start_broker(32));
    let history = directory.replay_rows(&select_rows(0..58), "out", "");
    let mut stream = directory.start_process(&format!("stream --out out {brokers} {FAST_STREAM} --listen 127.0.0.1:0"));
    let (url, asset) = (stream.wait_for_url(), &history.alerts[0].asset);
    stream.wait_for_readiness();
    let event = json!({ "asset": asset, "time": to_time(50), "event": "replaced" }).to_string();
    let request = CLIENT.post(format!("{url}api/events")).bearer_auth(TOKEN).header("X-Runout", "1").body(event);
    assert_eq!(send_request(request), 200);
    stream.wait_until("the journal entry", |_| !directory.read_rows::<JournalEntry>("out").is_empty());
    directory.publish_rows(&select_rows(58..59), &brokers);
    stream.wait_until("the cleared alert", |_| {
        let alerts = directory.read_rows::<Alert>("out");
        alerts.iter().any(|alert| alert.asset == *asset && alert.reason.contains("replaced"))
    });
    stream.wait_for_metric("runout_frames_total", ASSET_COUNT);
}
