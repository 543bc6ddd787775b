//! The import of one file: its asset, start time and sample rate, from the file and the options.

use std::path::Path;

use chrono::{NaiveDate, NaiveDateTime};
use chrono_tz::Tz;
use runout_fleet::{Block, Body, Error, MAX_BLOCK_SAMPLES, Name, Result, Time};
use runout_storage::archive::SensorRow;

use crate::ImportOptions;
use crate::column_roles::{ColumnRole, assign_roles};
use crate::formats::select_importer;
use crate::time_parser::TimeParser;

/// The samples of one channel of a capture.
pub struct Signal {
    pub name: String,
    pub samples: Vec<f64>,
}

/// One file to import, with the options that apply to it.
pub struct ImportJob<'a> {
    pub path: &'a Path,
    /// The file's index among the files of its asset.
    pub index: u32,
    pub options: &'a ImportOptions,
}

impl ImportJob<'_> {
    pub fn build_error(&self, cause: impl std::fmt::Display) -> Error {
        Error::usage(self.path.display(), cause)
    }

    pub fn read_rows(self) -> Result<Vec<SensorRow>> {
        let rows = select_importer(self.path).read_rows(&self)?;
        if rows.is_empty() { Err(self.build_error("it contains no samples or readings")) } else { Ok(rows) }
    }

    pub fn get_asset_name(&self) -> Result<Name> {
        let get_directory_name =
            || std::path::absolute(self.path).ok()?.parent()?.file_name()?.to_str().map(Name::from);
        let asset = if self.options.asset_from_directory {
            get_directory_name()
        } else {
            self.options.asset.as_deref().filter(|name| !name.is_empty()).map(Name::from)
        };
        asset.ok_or_else(|| self.build_error("its asset is unknown; add --asset NAME or --asset-from-folder"))
    }

    pub fn create_time_parser<'a>(&self, texts: impl Iterator<Item = &'a str>) -> TimeParser {
        TimeParser::new(self.options.time_zone.unwrap_or(Tz::UTC), self.options.date_order, texts)
    }

    /// The time in the file's name, or else `--start`.
    pub fn get_stated_time(&self) -> Result<Time> {
        let mut time_parser = self.create_time_parser(self.options.start.as_deref().into_iter());
        if let Some(format) = &self.options.name_format {
            let name = self.path.file_name().unwrap_or_default().to_string_lossy();
            let parse_at = |(index, _): (usize, char)| {
                let parse_date =
                    || NaiveDate::parse_and_remainder(&name[index..], format).ok().map(|(date, _)| date.into());
                NaiveDateTime::parse_and_remainder(&name[index..], format)
                    .ok()
                    .map(|(time, _)| time)
                    .or_else(parse_date)
            };
            let local = name
                .char_indices()
                .find_map(parse_at)
                .ok_or_else(|| self.build_error(format!("its name has no time in the format {format}")))?;
            return time_parser.resolve_local_time(local).map_err(|error| self.build_error(error));
        }
        let start = self.options.start.as_ref();
        let start = start
            .ok_or_else(|| self.build_error("its start time is unknown; add --start TIME or --name-format FORMAT"))?;
        time_parser.parse_time(start).map_err(|error| Error::usage("--start", error.describe_with_option_hint()))
    }

    /// The start time of a capture whose file has no timestamps.
    pub fn get_capture_time(&self) -> Result<Time> {
        match self.options.interval {
            _ if self.options.name_format.is_some() || self.index == 0 => self.get_stated_time(),
            Some(interval) => Ok(self.get_stated_time()? + interval * self.index),
            None => {
                Err(self.build_error("several files would start at the same time; add --interval or --name-format"))
            }
        }
    }

    pub fn resolve_sample_rate(&self, file_rate_hz: Option<f64>) -> Result<f64> {
        match (self.options.sample_rate_hz, file_rate_hz) {
            (Some(option_hz), Some(file_hz)) if (option_hz / file_hz - 1.0).abs() > 0.05 => {
                Err(self.build_error(format!("--sample-rate is {option_hz}, but the file shows {file_hz:.1} Hz")))
            }
            (option_hz, file_hz) => option_hz.or(file_hz).filter(|rate| (1.0..=1e7).contains(rate)).ok_or_else(|| {
                self.build_error(
                    "its sample rate is unknown; add --sample-rate HZ, or --readings if each row is a separate reading",
                )
            }),
        }
    }

    /// The rows of one capture, which is split only if it is longer than a block may be.
    pub fn build_block_rows(
        &self,
        asset: &Name,
        channel: &str,
        start: Time,
        rate_hz: f64,
        rpm: Option<f64>,
        samples: &[f64],
    ) -> Vec<SensorRow> {
        let (scale, rpm) = (self.options.scale.unwrap_or(1.0), self.options.rpm.or(rpm));
        let blocks = samples.chunks(MAX_BLOCK_SAMPLES).enumerate().map(|(index, chunk)| SensorRow {
            asset: asset.clone(),
            channel: channel.into(),
            time: start.add_seconds((index * MAX_BLOCK_SAMPLES) as f64 / rate_hz),
            body: Body::Block(Block {
                rate_hz,
                rpm,
                samples: chunk.iter().map(|sample| (sample * scale) as f32).collect(),
            }),
        });
        blocks.collect()
    }

    /// The rows of `signals` that were sampled together. `rate_hz` and `rpm` are the values that the file gives.
    pub fn build_capture_rows(
        &self,
        signals: &[Signal],
        rate_hz: Option<f64>,
        rpm: Option<f64>,
    ) -> Result<Vec<SensorRow>> {
        let names: Vec<_> = signals.iter().map(|signal| signal.name.as_str()).collect();
        let roles = assign_roles(&self.options.columns, &names, false).map_err(|cause| self.build_error(cause))?;
        let (asset, start, rate_hz) =
            (self.get_asset_name()?, self.get_capture_time()?, self.resolve_sample_rate(rate_hz)?);
        let rows = roles.iter().zip(signals).flat_map(|(role, signal)| match role {
            ColumnRole::Channel(name) => self.build_block_rows(&asset, name, start, rate_hz, rpm, &signal.samples),
            _ => Vec::new(),
        });
        Ok(rows.collect())
    }
}
