//! Simulated fleet files, rows and archives of any size.

use std::ops::Range;

use rayon::prelude::*;
use runout_fleet::{Block, Body, Mechanism, Time};
use runout_simulator::{Fault, OperatingPoint, Rig, Variety, create_rng};
use runout_storage::archive::{ArchiveWriter, SensorRow};

use crate::process::WorkDirectory;

pub const RATE_HZ: f64 = 25_600.0;
pub const BLOCK_LENGTH: usize = 32_768;
pub const ASSET_COUNT: usize = 32;
/// 2025-01-01T00:00:00Z.
pub const START_TIME: Time = Time(1_735_689_600_000_000);

/// A repeating recording of a two-pole machine with one bearing and one sensor.
pub struct LoopedRecording {
    pub machine_toml: String,
    rate_hz: f64,
    samples: Vec<f32>,
}

impl LoopedRecording {
    const SAMPLE_COUNT: usize = 1 << 20;

    /// `severity` is that of an outer-race defect.
    pub fn simulate(rate_hz: f64, severity: f64) -> Self {
        let mut rigs = (0..).map(|seed| Rig::sample(&mut create_rng(seed, 0), Variety::Plant));
        let mut rig = rigs.find(|rig| rig.machine_toml.lines().count() == 3 && rig.nominal_hz > 45.0).unwrap();
        rig.rate_hz = rate_hz;
        let signatures = &rig.signature_set.signatures;
        let signature_index =
            signatures.iter().position(|signature| signature.mechanism == Mechanism::OuterRace).unwrap();
        let operating_point = OperatingPoint { hz: rig.nominal_hz, ramp: 0.0, load: 1.0 };
        let (faults, seconds) = ([Fault { signature_index, severity }], Self::SAMPLE_COUNT as f64 / rate_hz);
        let mut bodies = rig.simulate_capture(&mut create_rng(1, 0), operating_point, &faults, seconds);
        let (_, Body::Block(block)) = bodies.remove(0) else { panic!("the rig's sensor is not a waveform sensor") };
        Self { machine_toml: rig.machine_toml, rate_hz, samples: block.samples }
    }

    /// A healthy recording and a faulty one.
    pub fn simulate_pair(rate_hz: f64) -> [Self; 2] {
        [0.0, 1.0].map(|severity| Self::simulate(rate_hz, severity))
    }

    pub fn build_row(&self, asset_index: usize, channel: &str, time: Time, sample_range: Range<usize>) -> SensorRow {
        let mut samples = Vec::with_capacity(sample_range.len());
        while samples.len() < sample_range.len() {
            let remainder = &self.samples[(sample_range.start + samples.len()) % Self::SAMPLE_COUNT..];
            samples.extend_from_slice(&remainder[..remainder.len().min(sample_range.len() - samples.len())]);
        }
        let body = Body::Block(Block { rate_hz: self.rate_hz, rpm: None, samples });
        SensorRow { asset: format_asset_name(asset_index).into(), channel: channel.into(), time, body }
    }

    /// One block of a continuous signal that begins at [`START_TIME`].
    pub fn build_block(&self, asset_index: usize, block_index: usize, length: usize) -> SensorRow {
        let offset = block_index * length;
        self.build_row(asset_index, "de", START_TIME.add_seconds(offset as f64 / self.rate_hz), offset..offset + length)
    }
}

pub fn format_asset_name(asset_index: usize) -> String {
    format!("asset-{asset_index:05}")
}

pub fn write_fleet(directory: &WorkDirectory, machine_toml: &str, asset_count: usize) {
    let assets: String =
        (0..asset_count).map(|index| format!("{}.machine = \"m\"\n", format_asset_name(index))).collect();
    std::fs::write(directory.get_path("fleet.toml"), format!("[machines.m]\n{machine_toml}[assets]\n{assets}"))
        .unwrap();
}

/// Writes at least one file per asset. `generate_rows` takes the asset's index.
pub fn write_archive<R: Iterator<Item = SensorRow>>(
    directory: &WorkDirectory,
    asset_count: usize,
    generate_rows: impl Fn(usize) -> R + Sync,
) {
    (0..asset_count).into_par_iter().for_each(|asset_index| {
        let mut writer = ArchiveWriter::create(&directory.get_path("archive")).unwrap();
        generate_rows(asset_index).try_for_each(|row| writer.write(row)).and_then(|()| writer.flush()).unwrap();
    });
}

/// An archive of continuous channels, of which every fourth is faulty in its second half.
pub struct ContinuousLoad {
    pub directory: WorkDirectory,
    pub row_count: usize,
    pub sample_count: f64,
}

impl ContinuousLoad {
    pub fn create(rate_hz: f64, block_length: usize, samples_per_channel: usize) -> Self {
        let (directory, block_count) = (WorkDirectory::create(), samples_per_channel / block_length);
        let recordings = &LoopedRecording::simulate_pair(rate_hz);
        write_fleet(&directory, &format!("commissioning = \"20s\"\n{}", recordings[0].machine_toml), ASSET_COUNT);
        write_archive(&directory, ASSET_COUNT, |asset_index| {
            (0..block_count).map(move |block_index| {
                let is_faulty = asset_index % 4 == 0 && 2 * block_index > block_count;
                recordings[usize::from(is_faulty)].build_block(asset_index, block_index, block_length)
            })
        });
        let row_count = ASSET_COUNT * block_count;
        Self { directory, row_count, sample_count: (row_count * block_length) as f64 }
    }
}
