//! Reads one topic, to its end or continuously.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::message::Headers;
use rdkafka::{Message as _, Offset, TopicPartitionList};
use runout_fleet::{Error, Result};

use crate::KafkaSettings;
use crate::admin::list_partitions;
use crate::client::{KafkaConsumer, REQUEST_TIMEOUT};
use crate::producer::OUTPUT_HEADER;

/// Longer than a transaction that another producer left open can last by default.
const OPEN_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(90);
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(5);

/// The next offset of each partition.
pub type Offsets = BTreeMap<i32, i64>;

pub struct Message {
    pub key: String,
    pub payload: Option<Vec<u8>>,
    /// Of the runout output that sent it.
    pub output_id: Option<String>,
}

pub struct TopicReader {
    consumer: KafkaConsumer,
    settings: KafkaSettings,
    topic: String,
    assigned: BTreeSet<i32>,
    at_end: BTreeSet<i32>,
    discovery_time: Instant,
    /// The offset after the last message returned.
    pub offsets: Offsets,
}

impl TopicReader {
    /// Reads `topic` from `offsets`, and other partitions from their beginning. It commits nothing to `group`.
    pub fn open(settings: &KafkaSettings, group: &str, topic: &str, offsets: Offsets) -> Result<Self> {
        let consumer = settings.create_consumer(&[("group.id", group), ("enable.partition.eof", "true")])?;
        let (settings, topic, (assigned, at_end)) = (settings.clone(), topic.to_owned(), Default::default());
        let mut reader = Self { consumer, settings, topic, assigned, at_end, discovery_time: Instant::now(), offsets };
        reader.assign_new_partitions().map_err(|error| reader.convert_error(error))?;
        Ok(reader)
    }

    fn convert_error(&self, error: KafkaError) -> Error {
        self.settings.convert_error(&format!("reading {}", self.topic), error)
    }

    fn assign_new_partitions(&mut self) -> Result<(), KafkaError> {
        self.discovery_time = Instant::now();
        let mut list = TopicPartitionList::new();
        let mut partitions = list_partitions(&self.consumer, &self.topic)?;
        partitions.retain(|partition| !self.assigned.contains(partition));
        for partition in &partitions {
            let offset = self.offsets.get(partition).copied();
            if let Some(offset) = offset {
                let (low, _) = self.consumer.fetch_watermarks(&self.topic, *partition, REQUEST_TIMEOUT)?;
                if offset < low {
                    tracing::error!(
                        "retention removed offsets {offset} to {} of {}/{partition} before they were read",
                        low - 1,
                        self.topic
                    );
                }
            }
            list.add_partition_offset(&self.topic, *partition, offset.map_or(Offset::Beginning, Offset::Offset))?;
        }
        self.assigned.extend(partitions);
        if list.count() == 0 { Ok(()) } else { self.consumer.incremental_assign(&list) }
    }

    pub fn is_at_end(&self) -> bool {
        self.at_end == self.assigned
    }

    /// The next message, if one arrives within `timeout`. It outlasts a broker restart.
    pub fn poll_message(&mut self, timeout: Duration) -> Result<Option<Message>> {
        let discovery =
            if self.discovery_time.elapsed() > DISCOVERY_INTERVAL { self.assign_new_partitions() } else { Ok(()) };
        let error = match discovery.map_or_else(|error| Some(Err(error)), |()| self.consumer.poll(timeout)) {
            None => return Ok(None),
            Some(Ok(message)) => {
                self.at_end.remove(&message.partition());
                self.offsets.insert(message.partition(), message.offset() + 1);
                let header = message
                    .headers()
                    .and_then(|headers| headers.iter().find(|header| header.key == OUTPUT_HEADER)?.value);
                let to_text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
                let (key, payload) =
                    (to_text(message.key().unwrap_or_default()), message.payload().map(<[u8]>::to_vec));
                return Ok(Some(Message { key, payload, output_id: header.map(to_text) }));
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => {
                self.at_end.insert(partition);
                return Ok(None);
            }
            Some(Err(error)) => self.convert_error(error),
        };
        if error.is_retryable() { Ok(None) } else { Err(error) }
    }
}

/// Where each partition ends, for readers at this isolation level.
pub(crate) fn fetch_end_offsets(settings: &KafkaSettings, topic: &str, isolation: &str) -> Result<Offsets> {
    let consumer = settings.create_consumer(&[("isolation.level", isolation)])?;
    let fetch_end = |partition| Ok((partition, consumer.fetch_watermarks(topic, partition, REQUEST_TIMEOUT)?.1));
    let ends = list_partitions(&consumer, topic).and_then(|partitions| partitions.into_iter().map(fetch_end).collect());
    ends.map_err(|error| settings.convert_error(&format!("reading {topic}"), error))
}

/// Passes every committed message from `offsets` on to `handle_message`.
pub fn read_to_end(
    settings: &KafkaSettings,
    group: &str,
    topic: &str,
    offsets: Offsets,
    mut handle_message: impl FnMut(Message),
) -> Result<()> {
    let (ends, mut progress_time) = (fetch_end_offsets(settings, topic, "read_uncommitted")?, Instant::now());
    let check_timeout = |since: Instant| match since.elapsed() < OPEN_TRANSACTION_TIMEOUT {
        true => Ok(()),
        false => {
            Err(Error::unavailable(format!("reading {topic}"), "its end was not reached; a transaction may be open"))
        }
    };
    if ends.iter().all(|(partition, end)| offsets.get(partition).unwrap_or(&0) == end) {
        return Ok(());
    }
    // A transaction that is still open hides the committed messages behind it.
    while fetch_end_offsets(settings, topic, "read_committed")?
        .iter()
        .any(|(partition, end)| ends.get(partition) > Some(end))
    {
        check_timeout(progress_time)?;
        std::thread::sleep(Duration::from_millis(100));
    }
    let mut reader = TopicReader::open(settings, group, topic, offsets)?;
    while !reader.is_at_end() {
        check_timeout(progress_time)?;
        if let Some(message) = reader.poll_message(Duration::from_millis(100))? {
            progress_time = Instant::now();
            handle_message(message);
        }
    }
    Ok(())
}
