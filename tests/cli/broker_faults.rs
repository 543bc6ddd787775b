//! Outages, busy or leaderless partitions, and OIDC, on the embedded broker.

use std::time::{Duration, Instant};

use runout_fleet::Reject;
use runout_kafka::{ALERTS_TOPIC, EmbeddedBroker, SENSORS_TOPIC};
use serde_json::json;

use crate::harness::*;

fn start_broker_pair(partition_count: i32) -> (EmbeddedBroker, String) {
    let broker = EmbeddedBroker::start_cluster(2, partition_count).unwrap();
    let option = format!("--brokers {}", broker.get_address());
    (broker, option)
}

fn start_stream(directory: &TestDirectory, brokers: &str) -> Process {
    let arguments = format!("stream --out out {brokers} {FAST_STREAM} --workers 1 --listen 127.0.0.1:0");
    let mut stream = directory.start_process(&arguments);
    stream.wait_for_readiness();
    stream
}

#[test]
fn each_outage_is_logged_and_fails_readiness() {
    let (directory, (broker, brokers)) = (TestDirectory::with_fleet(MINIMAL_FLEET), start_broker(1));
    let mut stream = start_stream(&directory, &brokers);
    let url = stream.wait_for_url();
    for outage_count in 1..=2 {
        broker.set_available(false).unwrap();
        stream.wait_for_metric("runout_source_up", 0);
        assert_eq!(fetch_status(&format!("{url}readyz")), Some(503));
        assert_eq!(fetch_status(&format!("{url}healthz")), Some(200));
        stream.wait_until("the log line", |stream| stream.get_log().matches("nothing is read").count() == outage_count);
        broker.set_available(true).unwrap();
        stream.wait_for_readiness();
    }
    directory.publish_rows(&create_readings(0..3), &brokers);
    directory.wait_for_frames("out", 3, &mut stream);
}

#[test]
fn sigterm_during_outage_leaves_unsent_alerts_to_next_run() {
    let (directory, (broker, brokers)) = (TestDirectory::new(), start_broker_pair(32));
    let mut stream = start_stream(&directory, &brokers);
    broker.remove_leader(ALERTS_TOPIC, 0).unwrap();
    let producer = TestProducer::new(&broker.get_address(), SENSORS_TOPIC);
    for hour in (0..CAPTURE_COUNT).step_by(5) {
        producer.send_rows(&select_rows(hour..hour + 5));
        directory.wait_for_frames("out", ASSET_COUNT * (hour + 5), &mut stream);
    }
    drop(producer);
    stream.wait_for_metric("runout_unsent_alerts", EXPECTED.alerts.len());
    broker.set_available(false).unwrap();
    stream.wait_for_metric("runout_source_up", 0);
    stream.send_signal("TERM");
    stream.wait_for_exit(0, 15);

    // The embedded broker cannot restore a leader, so another one replaces it.
    let (broker, brokers) = start_broker(32);
    for _ in 0..2 {
        let mut stream = start_stream(&directory, &brokers);
        stream.wait_for_metric("runout_unsent_alerts", 0);
        stream.stop_gracefully();
        assert_rows_equal(&read_alert_topic(&broker.get_address(), ALERTS_TOPIC), &EXPECTED.alerts);
    }
    directory.read_tables("out").assert_equal(&EXPECTED);
}

#[test]
fn idle_timeout_expires_on_busy_partition() {
    let directory = TestDirectory::with_fleet(&format!("{MINIMAL_FLEET}[messages]\nignore_unknown = true\n"));
    let (broker, brokers) = start_broker(1);
    let mut stream = start_stream(&directory, &brokers);
    let (producer, url) = (TestProducer::new(&broker.get_address(), SENSORS_TOPIC), stream.wait_for_url());
    let foreign_message = json!({ "asset": "other", "channel": "x", "time": to_time(0), "value": 1 }).to_string();
    // Only `idle_timeout` closes an asset's first burst.
    producer.send_rows(&[create_noise_block(12_800.0, 12_800)]);
    let deadline = Instant::now() + Duration::from_secs(20);
    while fetch_metric(&url, "runout_frames_total") != Some(1) {
        assert!(Instant::now() < deadline, "no frame within 20 s:\n{}", stream.get_log());
        producer.send_messages([("other", &foreign_message)]);
    }
    assert!(fetch_metric(&url, "runout_ignored_total") > Some(40));
}

#[test]
fn idle_timeout_expires_while_other_partition_is_leaderless() {
    let (directory, (broker, brokers)) = (TestDirectory::with_fleet(MINIMAL_FLEET), start_broker_pair(2));
    let mut stream = start_stream(&directory, &brokers);
    // The reject names the partition of the key `fan`.
    let producer = TestProducer::new(&broker.get_address(), SENSORS_TOPIC);
    producer.send_messages([("fan", "invalid")]);
    stream.wait_until("the reject", |_| !directory.read_rows::<Reject>("out").is_empty());
    let other_partition = i32::from(directory.read_rows::<Reject>("out")[0].source.ends_with("/0"));
    broker.remove_leader(SENSORS_TOPIC, other_partition).unwrap();
    producer.send_rows(&[create_noise_block(12_800.0, 12_800)]);
    directory.wait_for_frames("out", 1, &mut stream);
    stream.wait_for_metric("runout_unavailable_partitions", 1);
    stream.wait_for_metric("runout_source_up", 1);
}

#[test]
fn oidc_requests_token_with_client_credentials() {
    let (directory, (_broker, brokers)) = (TestDirectory::with_fleet(MINIMAL_FLEET), start_broker(1));
    let (url, requests) = start_mock_server(&[401]);
    let mut command = directory.create_command(&format!(
        "alerts {brokers} --kafka security.protocol=SASL_PLAINTEXT --kafka sasl.mechanism=OAUTHBEARER \
         --kafka sasl.oauthbearer.method=oidc --kafka sasl.oauthbearer.token.endpoint.url={url} \
         --kafka sasl.oauthbearer.client.id=client"
    ));
    let process = Process::start(command.env("RUNOUT_KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET", "secret"));
    let Ok(request) = requests.recv_timeout(Duration::from_secs(30)) else {
        panic!("no token request within 30 s:\n{}", process.get_log());
    };
    assert_eq!(request.body, "grant_type=client_credentials");
    // Base64 of `client:secret`.
    assert_eq!(request.headers["authorization"], "Basic Y2xpZW50OnNlY3JldA==");
}
