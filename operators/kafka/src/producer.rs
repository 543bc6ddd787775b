//! A producer that partitions keys as Java clients do, and reports every failed delivery.

use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use runout_fleet::Result;

use crate::client::ClientEvents;
use crate::{KafkaSettings, Offsets};

pub(crate) const OUTPUT_HEADER: &str = "runout-output";

pub struct TopicProducer {
    pub(crate) producer: BaseProducer<ClientEvents>,
    pub(crate) settings: KafkaSettings,
    /// The output on whose behalf it sends, which each message names in a header.
    output_id: Option<String>,
}

impl TopicProducer {
    pub fn new(settings: &KafkaSettings, output_id: Option<&str>) -> Result<Self> {
        Self::with_defaults(settings, output_id, &[("linger.ms", "2"), ("message.timeout.ms", "120000")])
    }

    /// For messages of up to `bytes` bytes.
    pub fn with_max_message_bytes(settings: &KafkaSettings, bytes: u32) -> Result<Self> {
        Self::with_defaults(
            settings,
            None,
            &[("linger.ms", "2"), ("message.timeout.ms", "120000"), ("message.max.bytes", &bytes.to_string())],
        )
    }

    pub(crate) fn with_defaults(
        settings: &KafkaSettings,
        output_id: Option<&str>,
        extra_defaults: &[(&str, &str)],
    ) -> Result<Self> {
        let defaults = [
            ("partitioner", "murmur2_random"),
            ("enable.idempotence", "true"),
            ("queue.buffering.max.kbytes", "32768"),
        ];
        let producer = settings.create_client(&[&defaults, extra_defaults].concat())?;
        Ok(Self { producer, settings: settings.clone(), output_id: output_id.map(str::to_owned) })
    }

    pub(crate) fn enqueue(&self, topic: &str, key: &str, payload: Option<&[u8]>) -> Result<(), KafkaError> {
        let mut record = BaseRecord::<str, [u8]>::to(topic).key(key);
        record.payload = payload;
        record.headers = self
            .output_id
            .as_ref()
            .map(|id| OwnedHeaders::new().insert(Header { key: OUTPUT_HEADER, value: Some(id) }));
        loop {
            self.producer.poll(Duration::ZERO);
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), returned)) => record = returned,
                Err((error, _)) => return Err(error),
            }
            self.producer.poll(Duration::from_millis(2));
        }
    }

    /// Queues a message, or with no payload a key's deletion. Waits while the queue is full.
    pub fn send(&self, topic: &str, key: &str, payload: Option<&[u8]>) -> Result<()> {
        let result = self.enqueue(topic, key, payload).and_then(|()| self.producer.context().take_deliveries());
        result.map(drop).map_err(|error| self.settings.convert_error(&format!("writing to {topic}"), error))
    }

    /// The library's own flush sleeps in steps of 100 ms, which would be most of an alert's delay.
    pub(crate) fn wait_for_deliveries(&self, timeout: Duration) -> Result<Offsets, KafkaError> {
        let start = Instant::now();
        while self.producer.in_flight_count() > 0 {
            if start.elapsed() > timeout {
                return Err(KafkaError::Flush(RDKafkaErrorCode::OperationTimedOut));
            }
            self.producer.poll(Duration::from_millis(1));
        }
        self.producer.context().take_deliveries()
    }

    /// Waits until the brokers have everything that was sent.
    pub fn flush(&self, timeout: Duration) -> Result<()> {
        self.wait_for_deliveries(timeout).map(drop).map_err(|error| self.settings.convert_error("writing", error))
    }
}
