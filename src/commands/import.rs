//! `runout import`: converts recordings and historian exports into an archive.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use runout_fleet::{Body, Time};
use runout_import::{DateOrder, DecimalMark, ImportOptions, import_files, list_files};
use runout_storage::archive::{ArchiveWriter, SensorRow};

use crate::options::{parse_duration, parse_positive, usage_error};
use crate::terminal::{create_progress_bar, print_line, print_table};

const MAX_PRINTED_CHANNELS: usize = 30;

#[derive(clap::Args)]
pub struct Import {
    /// Delimited text, WAV or MAT files, or directories of them
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The archive to add to, local or s3://
    #[arg(long)]
    out: String,
    /// The asset, for files with no `asset` column
    #[arg(long)]
    asset: Option<String>,
    /// Name the asset after each file's directory
    #[arg(long = "asset-from-folder", conflicts_with = "asset")]
    asset_from_directory: bool,
    /// A name for each column in order, or old=new for some. `-` skips one; time, date, asset, channel, value, step,
    /// hour, minute, second, tenth, millisecond and microsecond are roles, and any other name is a channel
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true)]
    columns: Vec<String>,
    /// The sample rate of waveforms, in Hz
    #[arg(long, value_parser = parse_positive)]
    sample_rate: Option<f64>,
    /// Multiplies every value, to bring it to the unit in the fleet file. A WAV file's full scale is 1
    #[arg(long, value_parser = parse_positive)]
    scale: Option<f64>,
    /// The reference shaft's speed during the recordings
    #[arg(long, value_parser = parse_positive)]
    rpm: Option<f64>,
    /// Each row is a separate reading, although the file has no dates
    #[arg(long)]
    readings: bool,
    /// When the first file was recorded; or, for files that hold only the time of day, the date
    #[arg(long)]
    start: Option<String>,
    /// The time between files in the order of their names, or between rows of readings
    #[arg(long, value_parser = parse_duration)]
    interval: Option<Duration>,
    /// The time within each file's name, as in %Y.%m.%d.%H.%M.%S
    #[arg(long, conflicts_with = "start")]
    name_format: Option<String>,
    /// The time zone of times without an offset, as in Europe/Berlin
    #[arg(long, default_value = "UTC")]
    time_zone: chrono_tz::Tz,
    /// For dates such as 01/02/2026: day-first or month-first
    #[arg(long)]
    date_order: Option<DateOrder>,
    /// For numbers such as 1,234 or 1.234: point or comma
    #[arg(long)]
    decimal: Option<DecimalMark>,
}

/// Statistics of one imported channel, printed for the user to verify.
struct ChannelImportSummary {
    row_count: u64,
    first_row_description: String,
    min_time: Time,
    max_time: Time,
    min_value: f64,
    max_value: f64,
}

impl ChannelImportSummary {
    /// An empty summary, to which `first_row` has yet to be added.
    fn new(first_row: &SensorRow) -> Self {
        let first_row_description = match &first_row.body {
            Body::Reading(_) => "a reading".to_owned(),
            Body::Block(block) => format!("{} samples at {:.0} Hz", block.samples.len(), block.rate_hz),
        };
        let time = first_row.time;
        // `f64::min` and `f64::max` ignore NaN.
        Self {
            row_count: 0,
            first_row_description,
            min_time: time,
            max_time: time,
            min_value: f64::NAN,
            max_value: f64::NAN,
        }
    }

    fn add_row(&mut self, row: &SensorRow) {
        let (min_value, max_value) = match &row.body {
            Body::Reading(value) => (*value, *value),
            Body::Block(block) => {
                let (min, max) = block
                    .samples
                    .iter()
                    .fold((f32::NAN, f32::NAN), |(min, max), sample| (min.min(*sample), max.max(*sample)));
                (f64::from(min), f64::from(max))
            }
        };
        self.row_count += 1;
        (self.min_time, self.max_time) = (self.min_time.min(row.time), self.max_time.max(row.time));
        (self.min_value, self.max_value) = (self.min_value.min(min_value), self.max_value.max(max_value));
    }
}

impl Import {
    pub fn run(self) -> Result<()> {
        let options = ImportOptions {
            asset: self.asset,
            asset_from_directory: self.asset_from_directory,
            columns: self.columns,
            sample_rate_hz: self.sample_rate,
            scale: self.scale,
            rpm: self.rpm,
            readings: self.readings,
            start: self.start,
            interval: self.interval,
            name_format: self.name_format,
            time_zone: Some(self.time_zone),
            date_order: self.date_order,
            decimal: self.decimal,
        };
        let files = list_files(&self.files)?;
        if files.is_empty() {
            return Err(usage_error("there are no files to import"));
        }
        let mut archive = ArchiveWriter::create(&self.out)?;
        let mut summaries = BTreeMap::new();
        let progress_bar = create_progress_bar("importing", files.len() as u64);
        for rows in progress_bar.wrap_iter(import_files(&files, &options)) {
            for row in rows? {
                let key = (row.asset.clone(), row.channel.clone());
                summaries.entry(key).or_insert_with(|| ChannelImportSummary::new(&row)).add_row(&row);
                archive.write(row)?;
            }
        }
        archive.flush()?;
        drop(progress_bar);
        let rows = summaries.iter().take(MAX_PRINTED_CHANNELS).map(|((asset, channel), summary)| {
            vec![
                asset.to_string(),
                channel.to_string(),
                summary.row_count.to_string(),
                summary.first_row_description.clone(),
                summary.min_time.to_string(),
                summary.max_time.to_string(),
                format!("{} to {}", summary.min_value as f32, summary.max_value as f32),
            ]
        });
        print_table(&["asset", "channel", "rows", "first row", "from", "to", "values"], rows)?;
        print_line(format!(
            "Imported {} channels from {} files, with times read in {}.",
            summaries.len(),
            files.len(),
            self.time_zone
        ))
    }
}
