//! `runout alerts`, and its webhook.

use runout_fleet::Alert;
use runout_kafka::{ALERTS_TOPIC, EmbeddedBroker};

use crate::harness::*;

/// Sends one alert for each of `sites`, with the id `SITE-INDEX`.
fn send_alerts(broker: &EmbeddedBroker, sites: &[&str]) -> Vec<Alert> {
    let create_alert = |(index, site): (usize, &&str)| Alert {
        id: format!("{site}-{index}").into(),
        site: Some((*site).into()),
        ..EXPECTED.alerts[0].clone()
    };
    let alerts: Vec<_> = sites.iter().enumerate().map(create_alert).collect();
    let messages = alerts.iter().map(|alert| (&alert.asset, serde_json::to_vec(alert).unwrap()));
    TestProducer::new(&broker.get_address(), ALERTS_TOPIC).send_messages(messages);
    alerts
}

#[test]
fn webhook_retries_503_and_accepts_409() {
    let (directory, (broker, brokers)) = (TestDirectory::new(), start_broker(1));
    let (alerts, (url, requests)) = (send_alerts(&broker, &["kiln", "mill"]), start_mock_server(&[503, 409, 200]));
    let arguments = format!("alerts {brokers} --no-follow --webhook {url}");
    directory.start_process(&arguments).wait_for_exit(0, 60);
    for alert in [&alerts[0], &alerts[0], &alerts[1]] {
        let request = requests.try_recv().unwrap();
        assert_eq!(request.headers["idempotency-key"], *alert.id);
        assert_eq!(serde_json::from_str::<Alert>(&request.body).unwrap(), *alert);
    }
    assert_eq!(directory.run_command(&arguments), "", "the group's offsets were committed");
    assert!(requests.try_recv().is_err());
}

#[test]
fn forwarders_with_different_filters_each_post_their_alerts() {
    let (directory, (broker, brokers)) = (TestDirectory::new(), start_broker(1));
    let (url, requests) = start_mock_server(&[200]);
    send_alerts(&broker, &["kiln", "mill", "kiln", "mill"]);
    for site in ["kiln", "mill", "kiln", "mill"] {
        directory.run_command(&format!("alerts {brokers} --no-follow --site {site} --webhook {url}"));
    }
    let ids: Vec<_> = requests.try_iter().map(|request| request.headers["idempotency-key"].clone()).collect();
    assert_eq!(ids, ["kiln-0", "kiln-2", "mill-1", "mill-3"]);
}

#[test]
fn missing_alert_topic_is_an_error() {
    let (directory, (_broker, brokers)) = (TestDirectory::with_fleet(MINIMAL_FLEET), start_broker(1));
    let arguments = format!("alerts {brokers} --no-follow --topic missing");
    directory.assert_permanent_error(&arguments, "topic missing does not exist");
}
