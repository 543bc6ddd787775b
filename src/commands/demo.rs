use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use runout_fleet::{Fleet, Time};
use runout_kafka::messages::encode_arrow;
use runout_kafka::{self as kafka, EmbeddedBroker, KafkaSettings, Offsets, TopicProducer, TopicReader};
use runout_simulator::{Scenario, SimulatedAsset, Variety};
use runout_topologies::{Job, JobHandle, JobInput, StreamOptions, run_job};

use super::simulate::simulate_rows;
use crate::dashboard::start_dashboard;
use crate::options::{DASHBOARD_ADDRESS, parse_address, stop_on_signals};
use crate::terminal::{format_alert, print_line, print_summary};

const ASSET_COUNT: usize = 12;
const CAPTURE_COUNT: usize = 240;
const CAPTURE_INTERVAL: Duration = Duration::from_secs(3 * 3600);
/// The wall-clock time of one simulated interval.
const ROUND_DURATION: Duration = Duration::from_millis(110);

#[derive(clap::Args)]
pub struct Demo {
    #[arg(long, value_name = "ADDR", default_value = DASHBOARD_ADDRESS, value_parser = parse_address)]
    listen: SocketAddr,
    /// End when the simulated month does, and not at Ctrl-C
    #[arg(long)]
    once: bool,
}

/// Sends the plant's month, and prints the alerts that come back from the broker.
fn publish_scenario(settings: &KafkaSettings, assets: &[SimulatedAsset], handle: &JobHandle) -> Result<()> {
    let (producer, mut reader) = (
        TopicProducer::new(settings, None)?,
        TopicReader::open(settings, "demo", kafka::ALERTS_TOPIC, Offsets::new())?,
    );
    let (mut sent_count, mut alert_count, mut deadline) = (0, 0, Instant::now());

    for capture_index in (0..CAPTURE_COUNT).take_while(|_| !handle.is_stopping()) {
        for asset in assets.iter().filter(|asset| capture_index < asset.count_captures()) {
            for row in simulate_rows(asset, capture_index) {
                producer.send(kafka::SENSORS_TOPIC, &asset.name, Some(&encode_arrow(&[row])))?;
                sent_count += 1;
            }
        }
        deadline = Instant::now()
            .max(deadline + if capture_index + 1 == CAPTURE_COUNT { 10 * ROUND_DURATION } else { ROUND_DURATION });
        // The embedded broker keeps only a few megabytes, so publishing waits for the stream.
        while !handle.is_stopping()
            && (Instant::now() < deadline
                || handle.metrics.records.get() < sent_count
                || alert_count < handle.metrics.alerts.get())
        {
            if let Some(payload) = reader.poll_message(ROUND_DURATION / 10)?.and_then(|message| message.payload) {
                print_line(format_alert(&serde_json::from_slice(&payload)?))?;
                alert_count += 1;
            }
        }
    }
    Ok(())
}

impl Demo {
    pub fn run(self) -> Result<()> {
        let start = Time(Time::now().0 / 3_600_000_000 * 3_600_000_000) - CAPTURE_INTERVAL * CAPTURE_COUNT as u32;
        let scenario = Scenario {
            seed: 7,
            asset_count: ASSET_COUNT,
            variety: Variety::Plant,
            capture_count: CAPTURE_COUNT,
            interval: Some(CAPTURE_INTERVAL),
            start,
            faulty_fraction: 0.5,
            faulty_sensor_fraction: 0.1,
        };
        let assets = scenario.generate_assets();
        let (fleet, handle) =
            (Arc::new(Fleet::parse(&scenario.format_fleet_file(&assets))?), Arc::new(JobHandle::default()));
        let (broker, directory) = (
            EmbeddedBroker::start(4 * ASSET_COUNT as i32)?,
            tempfile::Builder::new().prefix("runout-demo-").tempdir()?,
        );
        let (settings, output_location) =
            (KafkaSettings::from_brokers(&broker.get_address()), directory.path().display().to_string());
        let url = start_dashboard(self.listen, &output_location, Some((handle.clone(), fleet.clone())))?;
        print_line(format!(
            "A month of {ASSET_COUNT} simulated machines is streaming through an embedded broker. Some of them will fail.\nThe dashboard is at {url}\n"
        ))?;

        stop_on_signals(&handle)?;
        let (input, checkpoint_interval) =
            (JobInput::Kafka(Box::new(StreamOptions::new(settings.clone()))), Duration::from_secs(2));
        let job = Job {
            fleet,
            model: None,
            input,
            output_location,
            events: Vec::new(),
            worker_count: 1,
            cluster: None,

            checkpoint_interval,
            publish_interval: 30 * checkpoint_interval,
        };
        std::thread::scope(|scope| {
            let job_thread = scope.spawn(|| run_job(job, &handle, None).inspect_err(|_| handle.request_stop()));
            let result = publish_scenario(&settings, &assets, &handle)
                .and_then(|()| print_line(""))
                .and_then(|()| print_summary(handle.read_status().statuses.values()));
            let keeps_serving = result.is_ok()
                && !self.once
                && print_line(format!("The dashboard stays at {url} until Ctrl-C.")).is_ok();
            handle.stop_flag.fetch_or(!keeps_serving, Ordering::Relaxed);
            job_thread.join().map_err(|_| anyhow!("the job thread panicked"))??;
            result
        })
    }
}
