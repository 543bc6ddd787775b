use std::time::{Duration, Instant};

use anyhow::Result;
use runout_fleet::Severity;
use runout_kafka::{self as kafka, ConsumerGroup, KafkaSettings, TopicReader};
use serde_json::Value;

use super::webhook::Webhook;
use crate::options::{KafkaOptions, usage_error};
use crate::terminal::{format_alert, print_line};

const WEBHOOK_GROUP: &str = "runout-webhook";
/// A broker expires the offsets of a group that commits nothing, by default after 7 days.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Alerts {
    #[command(flatten)]
    kafka: KafkaOptions,
    #[arg(long, default_value = kafka::ALERTS_TOPIC)]
    topic: String,
    /// Only these sites
    #[arg(long, value_delimiter = ',')]
    site: Vec<String>,
    /// Only this severity and above: advisory, warning or critical
    #[arg(long)]
    severity: Option<Severity>,
    /// Only these mechanisms
    #[arg(long, value_delimiter = ',')]
    mechanism: Vec<runout_fleet::Mechanism>,
    /// Print each message as a line of JSON
    #[arg(long)]
    json: bool,
    /// Post each alert to this URL, at least once, with its id in the Idempotency-Key header
    #[arg(long, value_name = "URL", env = "RUNOUT_WEBHOOK", hide_env_values = true)]
    webhook: Option<String>,
    /// Commit its position to this consumer group, and resume from there [default with --webhook: one for this URL and
    /// these filters]
    #[arg(long)]
    group: Option<String>,
    /// End at the topic's end
    #[arg(long)]
    no_follow: bool,
}

impl Alerts {
    /// Tests the JSON itself, so that a newer sender's mechanisms still pass.
    fn matches_filters(&self, alert: &Value) -> bool {
        let severity = alert["severity"].as_str().and_then(|word| word.parse().ok());
        (self.site.is_empty() || self.site.iter().any(|site| alert["site"] == **site))
            && (self.mechanism.is_empty()
                || self.mechanism.iter().any(|mechanism| alert["mechanism"] == mechanism.to_string()))
            && severity >= self.severity
    }

    /// Forwarders that differ in their URL or filters never share a default group. `None` if nothing is committed.
    fn claim_group(&self, settings: &KafkaSettings) -> Result<Option<ConsumerGroup>> {
        let (mut sites, mut mechanisms) =
            (self.site.clone(), self.mechanism.iter().map(ToString::to_string).collect::<Vec<_>>());
        sites.sort();
        mechanisms.sort();
        let identity = serde_json::to_vec(&(&self.webhook, sites, mechanisms, self.severity))?;
        let owner = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&identity));
        let is_committing = self.group.is_some() || self.webhook.is_some();
        Ok(is_committing
            .then(|| ConsumerGroup::claim(settings, self.group.as_deref(), WEBHOOK_GROUP, &self.topic, &owner))
            .transpose()?)
    }

    fn wait_for_topic(&self, settings: &KafkaSettings) -> Result<()> {
        let message = format!("topic {} does not exist, or this user may not see it", self.topic);
        let mut is_logged = false;
        while !kafka::has_topic(settings, &self.topic)? {
            if self.no_follow {
                return Err(usage_error(message));
            } else if !std::mem::replace(&mut is_logged, true) {
                tracing::warn!("{message}; waiting for it");
            }
            std::thread::sleep(Duration::from_secs(1));
        }
        Ok(())
    }

    fn deliver_message(&self, payload: &[u8], webhook: Option<&Webhook>) -> Result<()> {
        let alert = serde_json::from_slice::<Value>(payload).unwrap_or_default();
        let Some(id) = alert["id"].as_str() else {
            tracing::warn!("a message on {} is no alert, and was skipped", self.topic);
            return Ok(());
        };
        if !self.matches_filters(&alert) {
            return Ok(());
        }
        let parsed = serde_json::from_slice(payload).ok().filter(|_| !self.json);
        print_line(parsed.map_or_else(|| alert.to_string(), |alert| format_alert(&alert)))?;
        webhook.map_or(Ok(()), |webhook| webhook.post_alert(id, payload))
    }

    pub fn run(self) -> Result<()> {
        let (webhook, settings) =
            (self.webhook.as_deref().map(Webhook::new).transpose()?, self.kafka.create_settings()?);
        settings.check_connection()?;
        self.wait_for_topic(&settings)?;
        let group = self.claim_group(&settings)?;
        let offsets = group.as_ref().map(ConsumerGroup::fetch_offsets).transpose()?.unwrap_or_default();
        let mut reader = TopicReader::open(
            &settings,
            group.as_ref().map_or("runout-alerts", |group| &group.name),
            &self.topic,
            offsets,
        )?;
        let mut commit_time = Instant::now();
        while !(self.no_follow && reader.is_at_end()) {
            let payload = reader.poll_message(Duration::from_millis(100))?.and_then(|message| message.payload);
            payload.as_ref().map(|payload| self.deliver_message(payload, webhook.as_ref())).transpose()?;
            if let Some(group) =
                group.as_ref().filter(|_| payload.is_some() || commit_time.elapsed() > RENEWAL_INTERVAL)
            {
                commit_time = Instant::now();
                let offsets = reader.offsets.iter().map(|(partition, offset)| (&*self.topic, *partition, *offset));
                group
                    .commit_offsets(offsets)
                    .unwrap_or_else(|error| tracing::warn!("the next run may repeat alerts: {error}"));
            }
        }
        Ok(())
    }
}
