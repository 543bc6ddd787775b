use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use runout_kafka as kafka;
use runout_model::DeviceChoice;
use runout_topologies::{JobHandle, JobInput, StreamOptions, Tuner, Tuning, run_job};

use crate::dashboard::start_dashboard;
use crate::options::{DASHBOARD_ADDRESS, JobOptions, KafkaOptions, parse_address, parse_duration, stop_on_signals};

#[derive(clap::Args)]
pub struct Stream {
    #[command(flatten)]
    kafka: KafkaOptions,
    #[command(flatten)]
    job: JobOptions,
    /// Serve the dashboard, metrics and health checks. Its token is RUNOUT_TOKEN, or a random one
    #[arg(long, value_name = "ADDR", value_parser = parse_address, num_args = 0..=1, default_missing_value = DASHBOARD_ADDRESS)]
    listen: Option<SocketAddr>,
    /// A sensor topic, or a regular expression that starts with ^
    #[arg(long = "topic", default_value = kafka::SENSORS_TOPIC)]
    topics: Vec<String>,
    #[arg(long, default_value = kafka::EVENTS_TOPIC)]
    events_topic: String,
    #[arg(long, default_value = kafka::ALERTS_TOPIC)]
    alerts_topic: String,
    #[arg(long, default_value = kafka::VIEWS_TOPIC)]
    views_topic: String,
    #[arg(long, default_value = kafka::HEARTBEATS_TOPIC)]
    heartbeats_topic: String,
    /// The consumer group under which the lag shows; it also starts the keys of views and heartbeats [default:
    /// runout, unless another output uses that]
    #[arg(long)]
    group: Option<String>,
    /// Write the tables, but nothing to Kafka
    #[arg(long)]
    shadow: bool,
    /// Keep the records that were used in OUT/archive
    #[arg(long)]
    record: bool,
    /// The time between rounds of fine-tuning
    #[arg(long, default_value = "6h", value_parser = parse_duration)]
    tune_every: Duration,
    /// Never fine-tune
    #[arg(long)]
    no_tuning: bool,
    /// Where fine-tuning runs: auto, cpu (one thread) or wgpu
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

/// Opens its device at the first round, so that a start waits for no GPU driver unless one was requested.
#[cfg(feature = "training")]
fn create_tuner(choice: DeviceChoice) -> Result<Option<Tuner>> {
    use runout_training::{FineTuner, TrainingDevice};
    if choice == DeviceChoice::Wgpu {
        TrainingDevice::open(choice).map_err(|error| crate::options::usage_error(error.to_string()))?;
    }
    let mut open_tuner = None;
    Ok(Some(Box::new(move |model, examples| {
        let tuner = open_tuner.take().map_or_else(|| TrainingDevice::open(choice).map(FineTuner::new), Ok)?;
        Ok(open_tuner.insert(tuner).fine_tune(model, examples)?)
    })))
}

#[cfg(not(feature = "training"))]
fn create_tuner(choice: DeviceChoice) -> Result<Option<Tuner>> {
    if choice != DeviceChoice::Auto {
        return Err(crate::options::missing_feature_error("--device", "training"));
    }
    tracing::warn!("this build lacks the cargo feature `training`, so the stream does not fine-tune");
    Ok(None)
}

impl Stream {
    pub fn run(self) -> Result<()> {
        let options = StreamOptions {
            settings: self.kafka.create_settings()?,
            group: self.group,
            sensor_topics: self.topics,
            events_topic: self.events_topic,
            alerts_topic: self.alerts_topic,
            views_topic: self.views_topic,
            heartbeats_topic: self.heartbeats_topic,
            is_shadow: self.shadow,
            record_archive: self.record,
        };
        let job = self.job.create_job(self.job.plant.load()?, JobInput::Kafka(Box::new(options)))?;
        // The other processes collect samples for process 0, and never open a device.
        let device = if job.is_leader() { self.device } else { DeviceChoice::Auto };
        let tuner = if self.no_tuning { None } else { create_tuner(device)? };
        let handle = Arc::new(JobHandle::default());
        if let Some(address) = self.listen {
            let url = start_dashboard(address, &job.output_location, Some((handle.clone(), job.fleet.clone())))?;
            tracing::info!("the dashboard is at {url}");
        }
        stop_on_signals(&handle)?;
        tracing::info!(assets = job.fleet.assets.len(), workers = job.worker_count, "starting the stream");
        run_job(job, &handle, tuner.map(|tuner| Tuning { tuner, interval: self.tune_every }))?;
        let (frames, rejects) = (handle.metrics.frames.get(), handle.metrics.rejects.get());
        tracing::info!(frames, rejects, "stopped, with everything committed");
        Ok(())
    }
}
