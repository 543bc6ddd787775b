//! Options that several commands share.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono_tz::Tz;
use runout_fleet::{Error, Event, Fleet};
use runout_import::read_events;
use runout_kafka::KafkaSettings;
use runout_model::Model;
use runout_storage::ColumnNames;
use runout_storage::archive::Archive;
use runout_topologies::{Cluster, Job, JobHandle, JobInput};

/// Shorter secrets can be guessed from one recorded handshake.
const MIN_PEER_SECRET_LENGTH: usize = 16;
/// The parser overflows near 2^64 seconds, and no option needs more digits than this.
const MAX_DURATION_DIGITS: usize = 10;
pub const DASHBOARD_ADDRESS: &str = "127.0.0.1:8080";

/// An error that ends the process with status 2.
pub fn usage_error(message: impl Into<String>) -> anyhow::Error {
    Error::Usage(message.into()).into()
}

#[cfg(not(feature = "training"))]
pub fn missing_feature_error(command: &str, feature: &str) -> anyhow::Error {
    usage_error(format!("{command} needs the cargo feature `{feature}`, which this build of runout lacks"))
}

/// `None` if the variable is unset or blank.
pub fn read_secret_variable(name: &str) -> Result<Option<String>> {
    let value = std::env::var_os(name).unwrap_or_default().to_string_lossy().trim().to_owned();
    if !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err(usage_error(format!("{name} may hold only printable ASCII characters")));
    }
    Ok(Some(value).filter(|value| !value.is_empty()))
}

fn parse_key_value(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(key, value)| (key.trim().to_owned(), value.to_owned()))
        .ok_or_else(|| "write it as name=value".to_owned())
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if text.chars().filter(char::is_ascii_digit).count() > MAX_DURATION_DIGITS {
        return Err("it is too long".into());
    }
    humantime::parse_duration(text)
        .map_err(|error| format!("{error}; write it as 90s, 10m or 6h"))
        .and_then(|duration| if duration.is_zero() { Err("it must be above zero".into()) } else { Ok(duration) })
}

pub fn parse_positive(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number > 0.0)
        .ok_or_else(|| "it must be a number above zero".to_owned())
}

pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = std::net::ToSocketAddrs::to_socket_addrs(text).ok().and_then(|mut addresses| addresses.next());
    addresses.ok_or_else(|| format!("write it as host:port, as in {DASHBOARD_ADDRESS}"))
}

pub fn count_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The first interrupt or SIGTERM commits and ends the job; a second one ends the process at once.
pub fn stop_on_signals(handle: &JobHandle) -> Result<()> {
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 1, handle.stop_flag.clone())?;
        signal_hook::flag::register(signal, handle.stop_flag.clone())?;
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct ColumnOptions {
    /// The archive's name for one of runout's columns, as in asset=machine_id
    #[arg(long = "column", value_name = "OURS=THEIRS", value_parser = parse_key_value)]
    columns: Vec<(String, String)>,
}

impl ColumnOptions {
    pub fn open(&self, archive: &str) -> Result<Arc<Archive>> {
        Ok(Arc::new(Archive::open(archive, ColumnNames::new(self.columns.clone())?)?))
    }
}

#[derive(clap::Args)]
pub struct ArchiveOptions {
    /// A Parquet file or a directory of them, local or s3://
    pub archive: String,
    #[command(flatten)]
    pub columns: ColumnOptions,
}

impl ArchiveOptions {
    pub fn open(&self) -> Result<Arc<Archive>> {
        self.columns.open(&self.archive)
    }
}

#[derive(clap::Args)]
pub struct KafkaOptions {
    /// Kafka's bootstrap servers, as host:port,host:port
    #[arg(long, env = "RUNOUT_BROKERS")]
    brokers: String,
    /// Any librdkafka setting. Give secrets as variables instead: RUNOUT_KAFKA_SASL_PASSWORD is sasl.password
    #[arg(long = "kafka", value_name = "KEY=VALUE", value_parser = parse_key_value)]
    settings: Vec<(String, String)>,
}

impl KafkaOptions {
    pub fn create_settings(&self) -> Result<KafkaSettings> {
        Ok(KafkaSettings::new(&self.brokers, self.settings.clone())?)
    }
}

/// What is known about the machines.
#[derive(clap::Args)]
pub struct PlantOptions {
    /// The fleet file
    #[arg(long)]
    pub fleet: PathBuf,
    /// A model directory, instead of the built-in model
    #[arg(long)]
    pub model: Option<PathBuf>,
    /// Maintenance events, as CSV
    #[arg(long)]
    pub events: Option<PathBuf>,
    /// The time zone of times without an offset in --events and --labels, such as Europe/Berlin
    #[arg(long, default_value = "UTC")]
    pub time_zone: Tz,
}

pub struct Plant {
    pub fleet: Arc<Fleet>,
    pub model: Arc<Model>,
    pub events: Vec<Event>,
    pub time_zone: Tz,
}

impl PlantOptions {
    pub fn load(&self) -> Result<Plant> {
        let fleet = Arc::new(Fleet::load(&self.fleet)?);
        let model = self.model.as_deref().map(Model::load).transpose()?.map_or_else(Model::built_in, Arc::new);
        let events =
            self.events.as_ref().map(|path| read_events(path, &fleet, self.time_zone)).transpose()?.unwrap_or_default();
        Ok(Plant { fleet, model, events, time_zone: self.time_zone })
    }
}

#[derive(clap::Args)]
pub struct JobOptions {
    #[command(flatten)]
    pub plant: PlantOptions,
    /// The directory or s3://bucket/prefix for tables and state
    #[arg(long)]
    pub out: String,
    /// Worker threads in this process [default: one a core, and 1 with --peers]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: Option<u16>,
    /// The time between checkpoints
    #[arg(long, default_value = "30s", value_parser = parse_duration)]
    checkpoint_every: Duration,
    /// The time between table files
    #[arg(long, default_value = "5m", value_parser = parse_duration)]
    publish_every: Duration,
    /// Every process of a run on several machines, as host:port,host:port
    #[arg(long, value_delimiter = ',', env = "RUNOUT_PEERS", requires = "process")]
    peers: Vec<String>,
    /// This process's index in --peers, from 0. Process 0 writes the output
    #[arg(long, env = "RUNOUT_PROCESS", requires = "peers")]
    process: Option<usize>,
}

impl JobOptions {
    pub fn create_job(&self, Plant { fleet, model, events, .. }: Plant, input: JobInput) -> Result<Job> {
        if self.process.is_some_and(|process| process >= self.peers.len()) {
            return Err(usage_error(format!(
                "--process counts from 0, and --peers names {} processes",
                self.peers.len()
            )));
        }
        let secret = read_secret_variable("RUNOUT_PEER_SECRET")?;
        if secret.as_ref().is_some_and(|secret| secret.len() < MIN_PEER_SECRET_LENGTH) {
            return Err(usage_error(format!(
                "RUNOUT_PEER_SECRET must have at least {MIN_PEER_SECRET_LENGTH} characters"
            )));
        }
        let process_index = self.process.filter(|_| self.peers.len() > 1);
        let cluster =
            process_index.map(|process_index| Cluster { addresses: self.peers.clone(), process_index, secret });
        // Every process of a cluster must have the same number of workers, whatever its cores.
        let default_worker_count = if cluster.is_some() { 1 } else { count_cores().min(fleet.assets.len()) };
        Ok(Job {
            fleet,
            model: self.plant.model.is_some().then_some(model),
            input,
            output_location: self.out.clone(),
            events,
            worker_count: self.workers.map_or(default_worker_count, usize::from),
            cluster,
            checkpoint_interval: self.checkpoint_every,
            publish_interval: self.publish_every,
        })
    }
}
