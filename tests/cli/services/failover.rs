//! Broker restarts, authentication, competing writers and failed peers.

use super::{Deployment, get_variable, run_kafka_tool, run_services_script};
use crate::harness::*;

#[test]
#[ignore = "needs Kafka"]
fn broker_restart_loses_nothing_and_group_has_no_lag() {
    let deployment = Deployment::new(&PLANT.fleet);
    deployment.publish_hours(0..40, "");
    let mut stream = deployment.start_stream("");
    deployment.wait_for_frames(ASSET_COUNT * 40, &mut stream);
    // The stream resumes with unread records and no broker.
    stream.send_signal("STOP");
    deployment.publish_hours(40..50, "");
    run_services_script("kill-kafka");
    stream.send_signal("CONT");
    run_services_script("start-kafka");
    deployment.publish_hours(50..CAPTURE_COUNT, "");
    deployment.assert_complete(stream);

    let report =
        run_kafka_tool("consumer.group.ConsumerGroupCommand", &format!("--describe --group {}", deployment.name));
    let sensor_lines = report.lines().filter(|line| line.contains(".sensors"));
    let lags: Vec<_> = sensor_lines.map(|line| line.split_whitespace().nth(5).unwrap()).collect();
    assert!(!lags.is_empty() && lags.iter().all(|lag| *lag == "0"), "{report}");
}

#[test]
#[ignore = "needs Kafka"]
fn sasl_over_tls_accepts_only_correct_password() {
    let deployment = Deployment { brokers: get_variable("TLS_BROKERS"), ..Deployment::new(&PLANT.fleet) };
    let start_stream = |mechanism: &str, password: &str| {
        let options = format!("--kafka security.protocol=SASL_SSL --kafka sasl.mechanism={mechanism}");
        let mut command = deployment.create_command(&options);
        command.env("RUNOUT_KAFKA_SSL_CA_LOCATION", get_variable("CA"));
        command.env("RUNOUT_KAFKA_SASL_USERNAME", get_variable("USER"));
        Process::start(command.env("RUNOUT_KAFKA_SASL_PASSWORD", password).env("RUST_LOG", "debug"))
    };
    let log = start_stream("SCRAM-SHA-256", "not-the-password").wait_for_exit(2, 30);
    assert!(log.contains("the login was refused") && !log.contains("not-the-password"), "{log}");
    let password = get_variable("PASSWORD");
    deployment.publish_hours(0..45, "");
    let mut stream = start_stream("PLAIN", &password);
    deployment.wait_for_frames(ASSET_COUNT * 45, &mut stream);
    assert!(!stream.get_log().contains(&password));
    stream.stop_gracefully();
    deployment.publish_hours(45..CAPTURE_COUNT, "");
    deployment.assert_complete(start_stream("SCRAM-SHA-256", &password));
}

#[test]
#[ignore = "needs Kafka and S3"]
fn second_writer_fences_first() {
    let deployment = Deployment::new(&PLANT.fleet).with_s3_output();
    deployment.publish_hours(0..45, "");
    let mut first_stream = deployment.start_stream("");
    deployment.wait_for_frames(ASSET_COUNT * 45, &mut first_stream);
    let second_stream = deployment.start_stream("");
    deployment.publish_hours(45..CAPTURE_COUNT, "--speed 18000");
    let log = first_stream.wait_for_exit(1, 60);
    assert!(log.contains("has taken over"), "{log}");
    deployment.assert_complete(second_stream);
}

#[test]
#[ignore = "needs Kafka"]
fn dead_or_frozen_peer_ends_run_within_30_seconds() {
    let deployment = Deployment::new(&PLANT.fleet);
    for (signal, expected_cause, hours) in [("KILL", "has died", 0..20), ("STOP", "has frozen", 20..CAPTURE_COUNT)] {
        deployment.publish_hours(hours.clone(), "");
        let mut processes: Vec<_> =
            create_cluster_options(2).iter().map(|options| deployment.start_stream(options)).collect();
        deployment.wait_for_frames(ASSET_COUNT * hours.end, &mut processes[0]);
        processes[1].send_signal(signal);
        let log = processes.remove(0).wait_for_exit(1, 30);
        assert!(log.contains(expected_cause), "{log}");
    }
    deployment.assert_complete(deployment.start_stream(""));
}
