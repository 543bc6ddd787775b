//! The latency from sending the block that completes a frame to reading its alert, at half of a core's capacity.

use std::ops::Range;
use std::time::{Duration, Instant};

use runout_fleet::{Alert, HealthRow};
use runout_kafka::{KafkaSettings, Offsets, TopicReader};
use runout_topologies::OutputReader;

use crate::loads::{self, LoopedRecording, RATE_HZ, START_TIME};
use crate::process::WorkDirectory;
use crate::topic::Topic;

const BLOCK_LENGTH: usize = 8192;
const ROUND_COUNT: usize = 280;
/// Fault onsets are distributed uniformly over these rounds.
const ONSET_ROUNDS: Range<usize> = 100..230;

/// The round of an asset's first block, so that frames do not all end in the same round.
fn get_first_round(asset_index: usize) -> usize {
    asset_index % 10
}

pub fn measure_alert_latency() {
    let channel_count: usize = std::env::var("CHANNELS").map_or(1400, |count| count.parse().unwrap());
    let (directory, topic) = (WorkDirectory::create(), Topic::with_unique_name());
    let recordings = LoopedRecording::simulate_pair(RATE_HZ);
    loads::write_fleet(&directory, &format!("commissioning = \"20s\"\n{}", recordings[0].machine_toml), channel_count);
    let (producer, stream) = (topic.create_producer(), topic.start_stream(&directory, "out", 1));
    let settings = KafkaSettings::from_brokers(&topic.brokers);
    let mut reader = TopicReader::open(&settings, "bench", &format!("{}.alerts", topic.name), Offsets::new()).unwrap();

    let (start, initial_cpu_seconds) = (Instant::now(), stream.read_cpu_seconds());
    let round_duration = Duration::from_secs_f64(BLOCK_LENGTH as f64 / RATE_HZ);
    let mut received: Vec<(Instant, Vec<u8>)> = Vec::new();
    let send_times: Vec<Option<Instant>> = std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let send_block = |index: usize| {
                let (round, asset_index) = (index / channel_count, index % channel_count);
                std::thread::sleep(
                    (round_duration * index as u32 / channel_count as u32).saturating_sub(start.elapsed()),
                );
                let is_faulty = round >= ONSET_ROUNDS.start + asset_index * ONSET_ROUNDS.len() / channel_count;
                let block_index = round.checked_sub(get_first_round(asset_index))?;
                let row = recordings[usize::from(is_faulty)].build_block(asset_index, block_index, BLOCK_LENGTH);
                let send_time = Instant::now();
                topic.send_rows(&producer, &[row]);
                Some(send_time)
            };
            (0..ROUND_COUNT * channel_count).map(send_block).collect()
        });
        while !sender.is_finished() {
            let message = reader.poll_message(Duration::from_millis(20)).unwrap();
            received.extend(message.map(|message| (Instant::now(), message.payload.unwrap())));
        }
        sender.join().unwrap()
    });
    let (elapsed, scheduled) = (start.elapsed(), round_duration * ROUND_COUNT as u32);
    let cpu_percent = 100.0 * (stream.read_cpu_seconds() - initial_cpu_seconds) / elapsed.as_secs_f64();
    println!("{channel_count} channels: {cpu_percent:.0}% of a core, sent in {elapsed:.1?} of {scheduled:.1?}");
    println!("last checkpoint stall: {:.2} s", stream.fetch_metric("checkpoint_stall_seconds"));
    stream.stop_process();

    let health: Vec<HealthRow> = OutputReader::open(&directory.get_path("out")).unwrap().read_rows(None).unwrap();
    let compute_latency = |(receive_time, json): &(Instant, Vec<u8>)| {
        let alert: Alert = serde_json::from_slice(json).unwrap();
        let asset_index = (0..channel_count).find(|index| loads::format_asset_name(*index) == *alert.asset)?;
        let frame_end =
            health.iter().filter(|row| row.asset == alert.asset && row.time > alert.time).map(|row| row.time).min()?;
        let last_sample = (frame_end.seconds_since(START_TIME) * RATE_HZ).round() as usize - 1;
        let round = last_sample / BLOCK_LENGTH + get_first_round(asset_index);
        Some(*receive_time - send_times[round * channel_count + asset_index]?)
    };
    let mut latencies: Vec<_> = received.iter().filter_map(compute_latency).collect();
    latencies.sort();
    let [median, p99, max] = [50, 99, 100].map(|percent| latencies[(latencies.len() - 1) * percent / 100]);
    println!("{} alerts: median {median:.0?}, 99th percentile {p99:.0?}, max {max:.0?}", latencies.len());
}
