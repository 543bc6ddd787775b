//! SIGKILL at random times. `KILLS` sets their number: 10 by default, and 1000 for the long trial.

use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use rand::RngExt;
use runout_fleet::{HealthRow, JournalEntry, Name, Time};
use runout_simulator::{SimulationRng, create_rng};
use runout_storage::ColumnNames;
use runout_storage::archive::{Archive, ArchiveReader, ReadOrder};

use super::{Deployment, run_services_script};
use crate::harness::*;

const KILLS_PER_BROKER_RESTART: usize = 100;
/// Most alerts follow this hour, so the later captures are sent between the kills.
const FIRST_KILL_HOUR: usize = 35;
const LAST_HOUR: usize = CAPTURE_COUNT - 1;

/// The long trial runs this many rounds at once, since each mostly waits.
const CONCURRENT_ROUND_COUNT: usize = 4;
/// A round that restarts the broker holds it exclusively, so that the others' requests do not time out.
static BROKER_LOCK: RwLock<()> = RwLock::new(());

#[derive(Debug)]
struct Round {
    kill_count: usize,
    uses_s3: bool,
    /// `idle_timeout` is short and kills split captures, so that rows depend on the journal.
    has_timeouts: bool,
    restarts_broker: bool,
}

/// The sorted asset, channel and time of each row of an archive.
fn read_archive_keys(location: &str) -> Vec<(Name, Name, Time)> {
    let archive = Arc::new(Archive::open(location, ColumnNames::new(Vec::new()).unwrap()).unwrap());
    let mut reader = ArchiveReader::new(archive.clone(), ReadOrder::PerAsset, |_| Some(0));
    let (assets, channels) = (archive.get_asset_names(), archive.get_channel_names());
    let (mut rows, mut keys) = (Vec::new(), Vec::new());
    while reader.read_rows(&mut rows).unwrap() {
        for row in rows.drain(..) {
            keys.push((assets[row.asset as usize].clone(), channels[row.channel as usize].clone(), row.time.unwrap()));
        }
    }
    keys.sort();
    keys
}

impl Round {
    /// Sends every capture before `LAST_HOUR`, a part for each killed run.
    fn run_kills(&self, deployment: &Deployment, producer: &TestProducer, rng: &mut SimulationRng) {
        let compute_boundary = |kill_index: usize| {
            let hours = (LAST_HOUR - FIRST_KILL_HOUR) * kill_index / self.kill_count;
            let row_index = PLANT.rows.partition_point(|row| row.time < to_time(FIRST_KILL_HOUR + hours));
            row_index + if self.has_timeouts && kill_index < self.kill_count { kill_index % 7 } else { 0 }
        };
        let shared_guard = BROKER_LOCK.read();
        producer.send_rows(&select_rows(0..1));
        if self.has_timeouts {
            // Only `idle_timeout` closes an asset's first burst.
            deployment.start_stream("--record").wait_until("a timeout", |_| {
                !deployment.directory.read_rows::<JournalEntry>(&deployment.output).is_empty()
            });
        }
        producer.send_rows(&select_rows(1..FIRST_KILL_HOUR));
        drop(shared_guard);
        let restart_index = self.restarts_broker.then(|| rng.random_range(0..self.kill_count));
        for kill_index in 0..self.kill_count {
            let _guard =
                if restart_index == Some(kill_index) { Ok(BROKER_LOCK.write()) } else { Err(BROKER_LOCK.read()) };
            let (worker_count, process_count): (usize, usize) = (rng.random_range(1..=3), rng.random_range(1..=2));
            let start_peer = |options| deployment.start_stream(&format!("{options} --record --workers {worker_count}"));
            let mut processes: Vec<_> = create_cluster_options(process_count).into_iter().map(start_peer).collect();
            // The other kills fall within the start-up.
            if rng.random_bool(0.7) || restart_index == Some(kill_index) {
                processes[0].wait_for_readiness();
            }
            producer.send_rows(&PLANT.rows[compute_boundary(kill_index)..compute_boundary(kill_index + 1)]);
            if restart_index == Some(kill_index) {
                run_services_script("kill-kafka");
                run_services_script("start-kafka");
            }
            std::thread::sleep(Duration::from_millis(rng.random_range(0..600)));
            for process in &mut processes {
                assert!(process.is_running(), "a process exited before the kill:\n{}", process.get_log());
            }
            drop(processes.swap_remove(rng.random_range(0..process_count)));
            std::thread::sleep(Duration::from_millis(rng.random_range(0..30)));
        }
    }

    fn run_and_verify(&self, rng: &mut SimulationRng) {
        let fleet = if self.has_timeouts { format_fleet_with_timeout("100ms") } else { PLANT.fleet.clone() };
        let deployment = if self.uses_s3 { Deployment::new(&fleet).with_s3_output() } else { Deployment::new(&fleet) };
        let shared_guard = BROKER_LOCK.read();
        let (directory, output, producer) = (&deployment.directory, &deployment.output, deployment.create_producer());
        drop(shared_guard);
        self.run_kills(&deployment, &producer, rng);
        let _guard = BROKER_LOCK.read();

        producer.send_rows(&select_rows(LAST_HOUR..CAPTURE_COUNT));
        let mut stream = deployment.start_stream("--record");
        stream.wait_until("each asset's last frame", |_| {
            let health = directory.read_rows::<HealthRow>(output);
            health.iter().filter(|row| row.time >= to_time(LAST_HOUR)).count() >= ASSET_COUNT
        });
        stream.wait_for_metric("runout_unsent_alerts", 0);
        stream.stop_gracefully();

        let tables = directory.read_tables(output);
        tables.assert_equal(&directory.replay_journal(output));
        if !self.has_timeouts {
            tables.assert_equal(&EXPECTED);
        }
        assert!(!tables.alerts.is_empty());
        assert_rows_equal(&deployment.read_sent_alerts(), &tables.alerts);
        let mut expected_keys: Vec<_> =
            PLANT.rows.iter().map(|row| (row.asset.clone(), row.channel.clone(), row.time)).collect();
        expected_keys.sort();
        assert_rows_equal(&read_archive_keys(&directory.resolve_path(&format!("{output}/archive"))), &expected_keys);
    }
}

#[test]
#[ignore = "needs Kafka and S3"]
fn random_kills_lose_and_repeat_nothing() {
    let total_count: usize = std::env::var("KILLS").map_or(10, |count| count.parse().unwrap());
    let (kill_count, start) = (if total_count >= KILLS_PER_BROKER_RESTART { 20 } else { 5 }, Instant::now());
    let run_round = |index: usize| {
        let restarts_broker = (index * kill_count).is_multiple_of(KILLS_PER_BROKER_RESTART);
        let round = Round { kill_count, uses_s3: index % 2 == 1, has_timeouts: index % 3 == 1, restarts_broker };
        round.run_and_verify(&mut create_rng(6, index as u64));
        println!("round {index} is verified after {:.0?}: {round:?}", start.elapsed());
    };
    std::thread::scope(|scope| {
        for first_index in 0..CONCURRENT_ROUND_COUNT {
            scope.spawn(move || {
                (first_index..total_count.div_ceil(kill_count)).step_by(CONCURRENT_ROUND_COUNT).for_each(run_round)
            });
        }
    });
}
