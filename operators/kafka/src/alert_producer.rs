//! Sends alerts in short transactions under one id per output, so that a restart can fence it and read the topic back.

use std::time::Duration;

use rdkafka::error::KafkaError;
use rdkafka::producer::Producer;
use runout_fleet::{Alert, Error, Name, Result};

use crate::admin::fetch_log_ids;
use crate::client::REQUEST_TIMEOUT;
use crate::topic_reader::fetch_end_offsets;
use crate::{KafkaSettings, Offsets, TopicProducer, read_to_end};

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);

/// A point in the alert topic.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TopicPosition {
    pub offsets: Offsets,
    /// The cluster and topic that the offsets belong to, if that is known.
    pub log_id: Option<Name>,
}

impl TopicPosition {
    pub fn fetch_end(settings: &KafkaSettings, topic: &str) -> Result<Self> {
        let offsets = fetch_end_offsets(settings, topic, "read_uncommitted")?;
        let log_id = fetch_log_ids(&settings.create_metadata_client()?, &[topic], REQUEST_TIMEOUT).remove(topic);
        let log_id =
            log_id.ok_or_else(|| Error::unavailable(format!("topic {topic}"), "the brokers did not describe it"))?;
        Ok(Self { offsets, log_id: Some(log_id) })
    }
}

pub struct AlertProducer {
    producer: TopicProducer,
    topic: String,
    /// Everything that this output has sent lies before it.
    pub position: TopicPosition,
}

impl AlertProducer {
    /// Fences this output's earlier producers, and returns the alerts that they committed from `position` on. If the
    /// topic is another log than that of `position`, those are all of the output's alerts in it.
    pub fn open(
        settings: &KafkaSettings,
        group: &str,
        topic: &str,
        output_id: &str,
        position: &TopicPosition,
    ) -> Result<(Self, Vec<Alert>)> {
        let transactional_id = format!("runout-{output_id}");
        // A broker asks for a retry while it finishes the last transaction, and the default pause is 100 ms.
        let defaults =
            [("transactional.id", transactional_id.as_str()), ("linger.ms", "0"), ("retry.backoff.ms", "10")];
        let producer = TopicProducer::with_defaults(settings, Some(output_id), &defaults)?;
        let to_error = |error| settings.convert_error("starting transactions", error);
        producer.producer.init_transactions(TRANSACTION_TIMEOUT).map_err(to_error)?;
        // Without this the first alert would wait for the topic's metadata.
        producer.producer.client().fetch_metadata(Some(topic), REQUEST_TIMEOUT).map_err(to_error)?;
        let end = TopicPosition::fetch_end(settings, topic)?;
        let is_same_log = position.log_id.is_none() || position.log_id == end.log_id;
        let (offsets, mut sent) = (if is_same_log { position.offsets.clone() } else { Offsets::new() }, Vec::new());
        read_to_end(settings, group, topic, offsets, |message| {
            let payload = message.payload.filter(|_| message.output_id.as_deref() == Some(output_id));
            sent.extend(payload.and_then(|payload| serde_json::from_slice::<Alert>(&payload).ok()));
        })?;
        Ok((Self { producer, topic: topic.to_owned(), position: end }, sent))
    }

    /// After an error the transaction may or may not have committed: open the producer again to learn which.
    pub fn send(&mut self, alerts: &[Alert]) -> Result<()> {
        let to_error = |error| self.producer.settings.convert_error(&format!("writing to {}", self.topic), error);
        let offsets = self.run_transaction(alerts).map_err(to_error)?;
        self.position.offsets.extend(offsets);
        Ok(())
    }

    fn run_transaction(&self, alerts: &[Alert]) -> Result<Offsets, KafkaError> {
        self.producer.producer.begin_transaction()?;
        for alert in alerts {
            self.producer.enqueue(&self.topic, &alert.asset, Some(&serde_json::to_vec(alert).expect("plain data")))?;
        }
        let offsets = self.producer.wait_for_deliveries(TRANSACTION_TIMEOUT)?;
        self.producer.producer.commit_transaction(TRANSACTION_TIMEOUT)?;
        Ok(offsets)
    }
}
