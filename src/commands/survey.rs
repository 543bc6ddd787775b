//! Per-channel statistics of an archive, for `init` and `check`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use indicatif::ProgressBar;
use rayon::prelude::*;
use runout_fleet::{Body, Name, Time};
use runout_storage::archive::{Archive, ArchiveReader, ReadOrder};

use crate::options::count_cores;
use crate::terminal::create_progress_bar;

#[derive(Clone, Copy, Debug, Default)]
pub struct ChannelStatistics {
    /// `None` for readings.
    pub rate_hz: Option<f64>,
    /// The duration of the longest gap-free run of blocks.
    pub max_capture_seconds: f64,
    pub rpm: Option<f64>,
    pub first_time: Time,
    pub end_time: Time,
    capture_start_time: Time,
}

/// By asset and channel.
type Survey = BTreeMap<Name, BTreeMap<Name, ChannelStatistics>>;

pub fn survey_archive(archive: &Arc<Archive>) -> Result<Survey> {
    let progress_bar = create_progress_bar("reading", archive.count_rows());
    let asset_chunks =
        archive.get_asset_names().par_chunks(archive.get_asset_names().len().div_ceil(count_cores()).max(1));
    let partial_surveys: Vec<_> =
        asset_chunks.map(|assets| survey_assets(archive, assets, &progress_bar)).collect::<Result<_>>()?;
    Ok(partial_surveys.into_iter().flatten().collect())
}

fn survey_assets(archive: &Arc<Archive>, assets: &[Name], progress_bar: &ProgressBar) -> Result<Survey> {
    let included_assets: HashSet<&str> = assets.iter().map(|name| &**name).collect();
    let mut reader =
        ArchiveReader::new(archive.clone(), ReadOrder::PerAsset, |name| included_assets.contains(name).then_some(0));
    let (mut rows, mut statistics_by_id) = (Vec::new(), BTreeMap::new());
    while reader.read_rows(&mut rows)? {
        progress_bar.inc(rows.len() as u64);
        for (row, time) in rows.drain(..).filter_map(|row| row.time.map(|time| (row, time))) {
            let statistics = statistics_by_id
                .entry((row.asset, row.channel))
                .or_insert(ChannelStatistics { first_time: time, ..ChannelStatistics::default() });
            let mut end_time = time;
            if let Body::Block(block) = &row.body {
                statistics.capture_start_time = if time.seconds_since(statistics.end_time).abs() < 5e-3 {
                    statistics.capture_start_time
                } else {
                    time
                };
                end_time = time.add_seconds(block.get_duration());
                (statistics.rate_hz, statistics.rpm) =
                    (Some(block.rate_hz), block.rpm.filter(|rpm| *rpm > 0.0).or(statistics.rpm));
                statistics.max_capture_seconds =
                    statistics.max_capture_seconds.max(end_time.seconds_since(statistics.capture_start_time));
            }
            statistics.end_time = end_time;
        }
    }
    let mut survey = Survey::new();
    for ((asset, channel), statistics) in statistics_by_id {
        survey
            .entry(archive.get_asset_names()[asset as usize].clone())
            .or_default()
            .insert(archive.get_channel_names()[channel as usize].clone(), statistics);
    }
    Ok(survey)
}
