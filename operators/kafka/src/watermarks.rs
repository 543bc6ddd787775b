//! Discovers the subscribed partitions and samples their watermarks, on threads of its own, since these requests block
//! while a broker is down.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};
use regex::RegexSet;
use runout_fleet::{Error, Name, Result};

use crate::admin::fetch_log_ids;
use crate::client::{KafkaConsumer, REQUEST_TIMEOUT, drain_events};
use crate::{KafkaSettings, Position, Positions};

const METADATA_INTERVAL: Duration = Duration::from_secs(2);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(200);
pub(crate) const SAMPLE_TIMEOUT: Duration = Duration::from_secs(3);

/// The input topics. A name that starts with `^` is a regular expression.
#[derive(Clone)]
pub struct Subscription {
    pub topics: Vec<String>,
    patterns: RegexSet,
    excluded_topics: Vec<String>,
}

impl Subscription {
    /// No regular expression matches one of `excluded_topics`, or one of Kafka's internal topics.
    pub fn new(topics: Vec<String>, excluded_topics: Vec<String>) -> Result<Self> {
        let to_pattern =
            |topic: &String| if topic.starts_with('^') { topic.clone() } else { format!("^{}$", regex::escape(topic)) };
        let patterns = RegexSet::new(topics.iter().map(to_pattern)).map_err(|error| Error::usage("--topic", error))?;
        Ok(Self { topics, patterns, excluded_topics })
    }

    pub fn matches(&self, topic: &str) -> bool {
        let is_excluded = topic.starts_with("__") || self.excluded_topics.iter().any(|excluded| excluded == topic);
        self.topics.iter().any(|name| name == topic) || (self.patterns.is_match(topic) && !is_excluded)
    }
}

#[derive(Clone)]
pub(crate) struct PartitionInfo {
    pub topic: String,
    pub id: i32,
    /// `topic/id`.
    pub name: Name,
    pub leader: Option<i32>,
    /// `None` if the brokers did not describe the topic.
    pub log_id: Option<Name>,
}

pub(crate) struct WatermarkSample {
    pub name: Name,
    /// Just before the request. The partition held at most `high` then.
    pub time: Instant,
    pub low: i64,
    /// The last stable offset, which is the high watermark unless a transaction is open.
    pub high: i64,
}

pub(crate) enum MonitorEvent {
    Metadata(Vec<PartitionInfo>),
    Samples(Vec<WatermarkSample>),
    Failure(Error),
}

fn fetch_partitions(
    client: &KafkaConsumer,
    subscription: &Subscription,
    timeout: Duration,
) -> Result<Vec<PartitionInfo>, KafkaError> {
    let metadata = client.fetch_metadata(None, timeout)?;
    let topics: Vec<_> = metadata.topics().iter().filter(|topic| subscription.matches(topic.name())).collect();
    let log_ids = &fetch_log_ids(client, &topics.iter().map(|topic| topic.name()).collect::<Vec<_>>(), timeout);
    let partitions = topics.into_iter().flat_map(|topic| {
        topic.partitions().iter().map(move |partition| PartitionInfo {
            topic: topic.name().to_owned(),
            id: partition.id(),
            name: format!("{}/{}", topic.name(), partition.id()).into(),
            leader: Some(partition.leader()).filter(|leader| *leader >= 0),
            log_id: log_ids.get(topic.name()).cloned(),
        })
    });
    Ok(partitions.collect())
}

fn group_by_leader(partitions: &[PartitionInfo]) -> BTreeMap<i32, Vec<PartitionInfo>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (leader, partition) in partitions.iter().filter_map(|partition| Some((partition.leader?, partition))) {
        groups.entry(leader).or_default().push(partition.clone());
    }
    groups
}

/// Two ListOffsets requests for partitions that share a leader.
fn fetch_samples(client: &KafkaConsumer, partitions: &[PartitionInfo]) -> Result<Vec<WatermarkSample>, KafkaError> {
    let fetch_offsets = |offset| {
        let mut list = TopicPartitionList::new();
        partitions
            .iter()
            .try_for_each(|partition| list.add_partition_offset(&partition.topic, partition.id, offset))?;
        let list = client.offsets_for_times(list, SAMPLE_TIMEOUT)?;
        let offsets = list
            .elements()
            .into_iter()
            .map(|entry| entry.error().ok().and(entry.offset().to_raw()).filter(|offset| *offset >= 0));
        Ok::<_, KafkaError>(offsets.collect::<Vec<_>>())
    };
    let (time, lows, highs) = (Instant::now(), fetch_offsets(Offset::Beginning)?, fetch_offsets(Offset::End)?);
    let samples = partitions.iter().zip(lows).zip(highs);
    Ok(samples
        .filter_map(|((partition, low), high)| {
            Some(WatermarkSample { name: partition.name.clone(), time, low: low?, high: high? })
        })
        .collect())
}

/// Where reading starts in each partition that exists now: at its low watermark, where that is known.
pub fn fetch_start_positions(settings: &KafkaSettings, subscription: &Subscription) -> Result<Positions> {
    let client = settings.create_metadata_client()?;
    let partitions = fetch_partitions(&client, subscription, REQUEST_TIMEOUT);
    let partitions = partitions.map_err(|error| settings.convert_error("listing topics", error))?;
    for (index, name) in subscription.topics.iter().enumerate() {
        if !partitions.iter().any(|partition| subscription.patterns.matches(&partition.topic).matched(index)) {
            tracing::warn!("no topic `{name}` exists that this user may see; it will be read if one appears");
        }
    }
    let samples =
        group_by_leader(&partitions).into_values().flat_map(|group| fetch_samples(&client, &group).unwrap_or_default());
    let lows: HashMap<_, _> = samples.map(|sample| (sample.name, sample.low)).collect();
    let positions = partitions.into_iter().map(|PartitionInfo { name, log_id, .. }| {
        let offset = lows.get(&name).copied();
        (name, Position { offset, leader_epoch: None, log_id })
    });
    Ok(positions.collect())
}

/// Monitors the partitions that `is_owned` selects, for as long as `lifetime` has a strong reference.
pub(crate) fn start_monitor(
    settings: &KafkaSettings,
    subscription: Subscription,
    is_owned: impl Fn(&PartitionInfo) -> bool + Send + 'static,
    lifetime: Weak<()>,
) -> Result<mpsc::Receiver<MonitorEvent>> {
    let (client, settings) = (Arc::new(settings.create_metadata_client()?), settings.clone());
    let ((sender, events), (metadata_sender, metadata_updates)) = (mpsc::channel(), mpsc::channel());
    let (metadata_client, event_sender, metadata_lifetime) = (client.clone(), sender.clone(), lifetime.clone());
    std::thread::spawn(move || {
        while metadata_lifetime.strong_count() > 0 {
            drain_events(&metadata_client);
            let Ok(mut partitions) = fetch_partitions(&metadata_client, &subscription, SAMPLE_TIMEOUT) else {
                std::thread::sleep(SAMPLE_INTERVAL);
                continue;
            };
            partitions.retain(&is_owned);
            let groups = group_by_leader(&partitions);
            let _ = event_sender.send(MonitorEvent::Metadata(partitions));
            let _ = metadata_sender.send(groups);
            std::thread::sleep(METADATA_INTERVAL);
        }
    });
    std::thread::spawn(move || {
        let (mut groups, mut requests) = (BTreeMap::new(), HashMap::<i32, JoinHandle<()>>::new());
        while lifetime.strong_count() > 0 {
            groups = metadata_updates.recv_timeout(SAMPLE_INTERVAL).unwrap_or(groups);
            requests.retain(|_, request| !request.is_finished());
            // One thread per leader, so that a broker that is down delays no other broker's partitions.
            for (leader, partitions) in &groups {
                requests.entry(*leader).or_insert_with(|| {
                    let (client, settings, sender, partitions) =
                        (client.clone(), settings.clone(), sender.clone(), partitions.clone());
                    std::thread::spawn(move || match fetch_samples(&client, &partitions) {
                        Ok(samples) => _ = sender.send(MonitorEvent::Samples(samples)),
                        Err(error @ KafkaError::MetadataFetch(RDKafkaErrorCode::TopicAuthorizationFailed)) => {
                            let _ = sender
                                .send(MonitorEvent::Failure(settings.convert_error("fetching watermarks", error)));
                        }
                        Err(error) => tracing::debug!("watermarks were not fetched: {error}"),
                    })
                });
            }
        }
    });
    Ok(events)
}
