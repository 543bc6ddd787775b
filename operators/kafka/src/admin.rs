//! Topic metadata, and the creation and checking of the topics that runout writes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use runout_fleet::{Error, Name, Result};

use crate::client::{ClientEvents, KafkaConsumer, REQUEST_TIMEOUT};
use crate::{KafkaSettings, ffi};

/// A shorter retention of alerts may not outlast an outage: 7 days.
const MIN_ALERT_RETENTION_MS: i64 = 7 * 86_400_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TopicKind {
    Input,
    Alerts,
    Views,
    Heartbeats,
}

impl TopicKind {
    fn list_settings(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Input => &[("cleanup.policy", "delete")],
            Self::Alerts => &[("cleanup.policy", "delete"), ("retention.ms", "-1")],
            // The active segment is never compacted, and a start reads all of it.
            Self::Views => &[("cleanup.policy", "compact"), ("segment.bytes", "67108864"), ("segment.ms", "3600000")],
            Self::Heartbeats => &[("cleanup.policy", "delete"), ("retention.ms", "86400000")],
        }
    }
}

/// Empty if the topic does not exist.
pub(crate) fn list_partitions(consumer: &KafkaConsumer, topic: &str) -> Result<Vec<i32>, KafkaError> {
    let metadata = consumer.fetch_metadata(Some(topic), REQUEST_TIMEOUT)?;
    let topic = metadata.topics().first();
    match topic.and_then(|topic| topic.error()).map(RDKafkaErrorCode::from) {
        None | Some(RDKafkaErrorCode::UnknownTopicOrPartition | RDKafkaErrorCode::LeaderNotAvailable) => {
            Ok(topic.iter().flat_map(|topic| topic.partitions()).map(|partition| partition.id()).collect())
        }
        Some(code) => Err(KafkaError::MetadataFetch(code)),
    }
}

/// A broker that responds. Admin requests would otherwise wait for a controller, which a cluster may not name.
fn find_broker_id(consumer: &KafkaConsumer, topic: &str, timeout: Duration) -> Option<i32> {
    let metadata = consumer.fetch_metadata(Some(topic), timeout).ok()?;
    Some(metadata.orig_broker_id()).filter(|id| *id >= 0).or(metadata.brokers().first().map(|broker| broker.id()))
}

/// By topic, the cluster id and topic id. Offsets are comparable only within one such log id.
pub(crate) fn fetch_log_ids(consumer: &KafkaConsumer, topics: &[&str], timeout: Duration) -> BTreeMap<String, Name> {
    let broker_id = topics.first().and_then(|topic| find_broker_id(consumer, topic, timeout));
    let ids = broker_id.and_then(|broker_id| Some((broker_id, consumer.client().fetch_cluster_id(timeout)?)));
    let Some((broker_id, cluster_id)) = ids else { return BTreeMap::new() };
    let topic_ids = ffi::fetch_topic_ids(consumer.client(), broker_id, topics, timeout);
    topic_ids.into_iter().map(|(topic, id)| (topic, format!("{cluster_id}/{id:032x}").into())).collect()
}

pub fn has_topic(settings: &KafkaSettings, topic: &str) -> Result<bool> {
    let partitions = list_partitions(&settings.create_metadata_client()?, topic);
    partitions
        .map(|partitions| !partitions.is_empty())
        .map_err(|error| settings.convert_error(&format!("reading {topic}"), error))
}

/// Creates a missing topic with the broker's default partitions and replication, and checks an existing one.
pub fn ensure_topic(settings: &KafkaSettings, topic: &str, kind: TopicKind) -> Result<()> {
    let to_error = |error| settings.convert_error(&format!("creating topic {topic}"), error);
    let (consumer, start) = (settings.create_metadata_client()?, Instant::now());
    if !list_partitions(&consumer, topic).map_err(to_error)?.is_empty() {
        return check_topic(settings, &consumer, topic, kind);
    }
    let admin: AdminClient<ClientEvents> = settings.create_client(&[])?;
    let new_topic = NewTopic::new(topic, -1, TopicReplication::Fixed(-1));
    let new_topic = kind.list_settings().iter().fold(new_topic, |topic, (key, value)| topic.set(key, value));
    let options = AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT));
    match futures::executor::block_on(admin.create_topics([&new_topic], &options)).map_err(to_error)?.remove(0) {
        Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
        Err((_, code)) => return Err(to_error(KafkaError::AdminOp(code))),
    }
    while list_partitions(&consumer, topic).map_err(to_error)?.is_empty() {
        if start.elapsed() > REQUEST_TIMEOUT {
            return Err(Error::unavailable(format!("topic {topic}"), "it was created, but has no partitions yet"));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

fn check_topic(settings: &KafkaSettings, consumer: &KafkaConsumer, topic: &str, kind: TopicKind) -> Result<()> {
    if !matches!(kind, TopicKind::Alerts | TopicKind::Views) {
        return Ok(());
    }
    let admin: AdminClient<ClientEvents> = settings.create_client(&[])?;
    let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(5))).broker_id(find_broker_id(
        consumer,
        topic,
        REQUEST_TIMEOUT,
    ));
    let resources = futures::executor::block_on(admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options));
    let resource = resources.ok().and_then(|mut resources| resources.pop()?.ok());
    let get_setting = |key: &str| resource.as_ref()?.get(key)?.value.clone();
    let Some(is_compacted) = get_setting("cleanup.policy").map(|policy| policy.contains("compact")) else {
        tracing::debug!("the settings of topic {topic} were not checked, which needs the DescribeConfigs permission");
        return Ok(());
    };
    let retention_ms = get_setting("retention.ms").and_then(|text| text.parse().ok()).unwrap_or(-1);
    match kind {
        TopicKind::Alerts if is_compacted => {
            let cause = "it is compacted, which deletes all but each asset's newest alert; set cleanup.policy=delete";
            return Err(Error::usage(format!("topic {topic}"), cause));
        }
        TopicKind::Alerts if (0..MIN_ALERT_RETENTION_MS).contains(&retention_ms) => {
            tracing::warn!(
                "topic {topic} has retention.ms={retention_ms}; after a longer outage, alerts may be sent twice"
            );
        }
        TopicKind::Views if !is_compacted => {
            tracing::warn!(
                "topic {topic} is not compacted, so retention deletes unchanged views; set cleanup.policy=compact"
            );
        }
        _ => {}
    }
    Ok(())
}
