use std::time::{Duration, Instant};

use anyhow::Result;
use runout_fleet::{Block, Body, Time};
use runout_kafka::messages::encode_arrow;
use runout_kafka::{self as kafka, TopicKind, TopicProducer, ensure_topic};
use runout_storage::archive::{ArchiveReader, ReadOrder, SensorRow};

use crate::options::{ArchiveOptions, KafkaOptions, parse_positive};
use crate::terminal::{create_progress_bar, print_line};

/// Small rows of one asset share an Arrow message up to about this many values.
const BATCH_VALUES: usize = 1 << 15;
const ROW_VALUES: usize = 32;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Arrow,
    Json,
}

#[derive(clap::Args)]
pub struct Publish {
    #[command(flatten)]
    archive: ArchiveOptions,
    #[command(flatten)]
    kafka: KafkaOptions,
    #[arg(long, default_value = kafka::SENSORS_TOPIC)]
    topic: String,
    #[arg(long, value_enum, default_value = "arrow")]
    format: Format,
    /// Send at this multiple of real time, instead of as fast as possible
    #[arg(long, value_parser = parse_positive)]
    speed: Option<f64>,
    /// The topic's limit. Longer blocks are sent in pieces
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(10_000..))]
    max_message_bytes: u32,
}

/// Splits a block into pieces of at most `max_sample_count` samples.
fn split_block(row: SensorRow, max_sample_count: usize) -> Vec<SensorRow> {
    let Body::Block(block) = &row.body else { return vec![row] };
    if block.samples.len() <= max_sample_count || !block.rate_hz.is_normal() {
        return vec![row];
    }
    let create_piece = |(index, samples): (usize, &[f32])| SensorRow {
        asset: row.asset.clone(),
        channel: row.channel.clone(),
        time: row.time.add_seconds((index * max_sample_count) as f64 / block.rate_hz),
        body: Body::Block(Block { samples: samples.to_vec(), ..*block }),
    };
    block.samples.chunks(max_sample_count).enumerate().map(create_piece).collect()
}

impl Publish {
    pub fn run(self) -> Result<()> {
        let (archive, settings) = (self.archive.open()?, self.kafka.create_settings()?);
        settings.check_connection()?;
        ensure_topic(&settings, &self.topic, TopicKind::Input)?;
        let producer = TopicProducer::with_max_message_bytes(&settings, self.max_message_bytes)?;
        // Assumes the longest encoding of a sample, and reserves 4096 bytes for the keys.
        let max_sample_count =
            (self.max_message_bytes as usize - 4096) * 8 / if self.format == Format::Arrow { 33 } else { 8 * 18 };
        let send_batch = |batch: &mut Vec<SensorRow>| -> Result<()> {
            if let Some(first) = batch.first() {
                producer.send(&self.topic, &first.asset, Some(&encode_arrow(batch)))?;
            }
            batch.clear();
            Ok(())
        };
        let mut reader = ArchiveReader::new(
            archive.clone(),
            if self.speed.is_some() { ReadOrder::Global } else { ReadOrder::PerAsset },
            |_| Some(0),
        );
        let (bar, mut rows, mut batch, mut value_count) =
            (create_progress_bar("publishing", archive.count_rows()), Vec::new(), Vec::<SensorRow>::new(), 0);
        let mut clock: Option<(Instant, Time)> = None;
        while reader.read_rows(&mut rows)? {
            bar.inc(rows.len() as u64);
            for row in rows.drain(..) {
                let (asset, channel) = (
                    archive.get_asset_names()[row.asset as usize].clone(),
                    archive.get_channel_names()[row.channel as usize].clone(),
                );
                let Some(time) = row.time else {
                    // The stream rejects it, as a replay would.
                    producer.send(&self.topic, &asset, Some(&row.body.to_json(&asset, &channel, None)))?;
                    continue;
                };
                let (start_instant, first) = *clock.get_or_insert((Instant::now(), time));
                let target_elapsed =
                    self.speed.and_then(|speed| Duration::try_from_secs_f64(time.seconds_since(first) / speed).ok());
                if let Some(delay) =
                    target_elapsed.and_then(|target_elapsed| target_elapsed.checked_sub(start_instant.elapsed()))
                {
                    send_batch(&mut batch)?;
                    std::thread::sleep(delay);
                }
                for piece in split_block(SensorRow { asset, channel, time, body: row.body }, max_sample_count) {
                    if self.format == Format::Json {
                        producer.send(
                            &self.topic,
                            &piece.asset,
                            Some(&piece.body.to_json(&piece.asset, &piece.channel, Some(piece.time))),
                        )?;
                        continue;
                    }
                    value_count += piece.count_values() + ROW_VALUES;
                    if value_count > BATCH_VALUES.min(max_sample_count)
                        || batch.first().is_none_or(|first| first.asset != piece.asset)
                    {
                        send_batch(&mut batch)?;
                        value_count = piece.count_values() + ROW_VALUES;
                    }
                    batch.push(piece);
                }
            }
        }
        send_batch(&mut batch)?;
        producer.flush(Duration::from_secs(150))?;
        drop(bar);
        print_line(format!("Sent {} rows to {}.", archive.count_rows(), self.topic))
    }
}
