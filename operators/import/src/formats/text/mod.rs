//! Delimited text: waveforms with a sample per row, and readings in wide or long tables.

mod layout;

use std::collections::HashMap;

use runout_fleet::{Body, Name, Result, Time};
use runout_storage::archive::SensorRow;

use super::FileImporter;
use crate::column_roles::{ColumnRole, assign_roles, extract_bracketed_text};
use crate::delimited_text::{DelimitedText, Row};
use crate::job::ImportJob;
use crate::number_parser::{NumberError, NumberParser};
use layout::{Layout, count_filled_columns, detect_layout, is_missing_value};

struct TextTable<'a> {
    job: &'a ImportJob<'a>,
    file: &'a DelimitedText,
    roles: Vec<ColumnRole>,
    rows: Vec<Row<'a>>,
    number_parser: NumberParser,
}

pub struct TextImporter;

impl FileImporter for TextImporter {
    fn get_extensions(&self) -> &'static [&'static str] {
        &["csv", "tsv", "txt"]
    }

    fn read_rows(&self, job: &ImportJob) -> Result<Vec<SensorRow>> {
        let file = DelimitedText::read_file(job.path, job.options.decimal)?;
        let mut rows = file.list_rows();
        let Layout { header, first_data_row, column_count } =
            detect_layout(&rows).ok_or_else(|| file.build_error("it contains no rows of numbers"))?;
        let default_names: Vec<_> = (1..=column_count).map(|index| format!("channel_{index}")).collect();
        let names: Vec<&str> = match header {
            Some(row) => row.iter().take(count_filled_columns(&row)).collect(),
            None if job.options.columns.is_empty() && column_count > 1 => {
                return Err(
                    file.build_error(format!("its {column_count} columns have no header; name them with --columns"))
                );
            }
            None => default_names.iter().map(String::as_str).collect(),
        };
        let roles = assign_roles(&job.options.columns, &names, true).map_err(|cause| file.build_error(cause))?;
        rows.drain(..first_data_row);
        rows.retain(|row| Some(*row) != header);
        if rows.is_empty() {
            return Err(file.build_error("it contains no rows of numbers"));
        }
        let is_numeric_column = |index: &usize| {
            matches!(
                roles[*index],
                ColumnRole::Channel(_) | ColumnRole::Value | ColumnRole::Clock(_) | ColumnRole::Elapsed(_)
            )
        };
        let number_parser = file.create_number_parser(
            rows.iter().flat_map(|row| (0..roles.len()).filter(is_numeric_column).filter_map(|index| row.get(index))),
        );
        let table = TextTable { job, file: &file, roles, rows, number_parser };
        table.validate_unsplit_numbers()?;
        table.validate_time_zone(&names)?;
        let timestamps = table.parse_timestamps()?;
        // Historians do not log a hundred times a second, so such times are a waveform's.
        let is_sparse = |times: &Vec<Time>| {
            times[times.len() - 1].seconds_since(times[0]).abs() >= (times.len() - 1) as f64 / 100.0
                || table.find_column(&ColumnRole::Asset).is_some()
        };
        let is_readings = job.options.readings
            || table.find_column(&ColumnRole::Tag).is_some()
            || (timestamps.as_ref().is_some_and(is_sparse) && job.options.sample_rate_hz.is_none());
        if is_readings { table.build_reading_rows(timestamps) } else { table.build_waveform_rows(timestamps) }
    }
}

impl TextTable<'_> {
    fn find_column(&self, role: &ColumnRole) -> Option<usize> {
        self.roles.iter().position(|other| other == role)
    }

    fn get_cell<'r>(&self, row: &Row<'r>, role: &ColumnRole) -> Option<&'r str> {
        self.find_column(role).map(|index| row.get(index).unwrap_or_default())
    }

    fn parse_number(&self, row: &Row, index: usize) -> Result<Option<f64>> {
        let cell = row.get(index).unwrap_or_default();
        match self.number_parser.parse_number(cell) {
            Err(_) if is_missing_value(cell) => Ok(None),
            Err(cause @ NumberError::NotANumber { .. }) => Err(self
                .file
                .build_row_error(row, format!("{cause}; to skip column {}, name it - in --columns", index + 1))),
            result => result.map(Some).map_err(|cause| self.file.build_row_error(row, cause)),
        }
    }

    /// Each row's time, if the file has dates.
    fn parse_timestamps(&self) -> Result<Option<Vec<Time>>> {
        let get_time_text = |row: &Row| {
            [ColumnRole::Date, ColumnRole::Time]
                .iter()
                .filter_map(|role| self.get_cell(row, role))
                .collect::<Vec<_>>()
                .join(" ")
        };
        // Small numbers are seconds into a capture, not dates.
        let first_text = get_time_text(&self.rows[0]);
        let has_stated_time = self.job.options.start.is_some() || self.job.options.name_format.is_some();
        if first_text.is_empty()
            || first_text
                .replace(',', ".")
                .parse::<f64>()
                .is_ok_and(|count| count < if has_stated_time { 1e7 } else { 26_700.0 })
        {
            return Ok(None);
        }
        let texts: Vec<_> = self.rows.iter().map(get_time_text).collect();
        let mut time_parser = self.job.create_time_parser(texts.iter().map(String::as_str));
        let times = self.rows.iter().zip(&texts).map(|(row, text)| {
            time_parser
                .parse_time(text)
                .map_err(|error| self.file.build_row_error(row, error.describe_with_option_hint()))
        });
        times.collect::<Result<_>>().map(Some)
    }

    /// Each row's seconds after the stated time, if any column gives them.
    fn parse_offsets(&self) -> Result<Option<Vec<f64>>> {
        let mut parts = Vec::new();
        for (index, role) in self.roles.iter().enumerate() {
            match role {
                ColumnRole::Time => parts.push((index, 1.0)),
                ColumnRole::Clock(seconds) | ColumnRole::Elapsed(seconds) => parts.push((index, *seconds)),
                ColumnRole::Step if self.job.options.readings => parts.push((index, self.get_row_interval()?)),
                _ => {}
            }
        }
        let parse_offset = |row: &Row| {
            let parse_part = |(index, seconds): &(usize, f64)| {
                Ok(self
                    .parse_number(row, *index)?
                    .ok_or_else(|| self.file.build_row_error(row, "the time is missing"))?
                    * seconds)
            };
            parts.iter().map(parse_part).sum::<Result<f64>>()
        };
        (!parts.is_empty()).then(|| self.rows.iter().map(parse_offset).collect()).transpose()
    }

    fn get_row_interval(&self) -> Result<f64> {
        let interval = self.job.options.interval.map(|interval| interval.as_secs_f64());
        interval
            .ok_or_else(|| self.file.build_error("its rows have no times; add --interval for the time between them"))
    }

    fn get_asset_name(&self, row: &Row) -> Result<Name> {
        match self.get_cell(row, &ColumnRole::Asset) {
            Some("") => Err(self.file.build_row_error(row, "the asset is missing")),
            Some(name) => Ok(name.into()),
            None => self.job.get_asset_name(),
        }
    }

    /// Detects a decimal comma that was read as a separator: cells such as 05 or -0 are not integers.
    fn validate_unsplit_numbers(&self) -> Result<()> {
        let is_number_fragment = |cell: &str| {
            cell == "-0" || (cell.len() > 1 && cell.starts_with('0') && cell.bytes().all(|byte| byte.is_ascii_digit()))
        };
        let has_split_number = |row: &&Row| {
            row.iter()
                .zip(&self.roles)
                .any(|(cell, role)| matches!(role, ColumnRole::Channel(_)) && is_number_fragment(cell))
        };
        let has_no_points = self.rows.iter().all(|row| row.iter().all(|cell| !cell.contains('.')));
        let split_row = self
            .rows
            .iter()
            .find(has_split_number)
            .filter(|_| has_no_points && self.file.separator == b',' && self.job.options.decimal.is_none());
        split_row.map_or(Ok(()), |row| {
            Err(self.file.build_row_error(
                row,
                "the comma seems to be a decimal mark; add --decimal comma, or --decimal point if it is not",
            ))
        })
    }

    fn validate_time_zone(&self, names: &[&str]) -> Result<()> {
        let header_zone = self
            .find_column(&ColumnRole::Time)
            .and_then(|index| extract_bracketed_text(names[index]).parse::<chrono_tz::Tz>().ok());
        let other =
            header_zone.filter(|time_zone| time_zone.name() != self.job.options.time_zone.unwrap_or_default().name());
        other.map_or(Ok(()), |time_zone| {
            Err(self.file.build_error(format!("its header names a time zone; add --time-zone {time_zone}")))
        })
    }

    fn validate_cell_count(&self, row: &Row) -> Result<()> {
        let cause = "this row has more cells than there are columns; a decimal comma may have split a number";
        if count_filled_columns(row) > self.roles.len() { Err(self.file.build_row_error(row, cause)) } else { Ok(()) }
    }

    fn build_reading_rows(&self, timestamps: Option<Vec<Time>>) -> Result<Vec<SensorRow>> {
        let times = match timestamps {
            Some(times) => times,
            None => {
                let start = self.job.get_stated_time()?;
                let compute_regular_offsets = || {
                    self.get_row_interval().map(|step| (0..self.rows.len()).map(|index| index as f64 * step).collect())
                };
                self.parse_offsets()?
                    .map_or_else(compute_regular_offsets, Ok)?
                    .into_iter()
                    .map(|offset| start.add_seconds(offset))
                    .collect()
            }
        };
        let (mut sensor_rows, mut seen_values, time_parser) =
            (Vec::new(), HashMap::new(), self.job.create_time_parser(std::iter::empty()));
        let is_bad = |row: &Row| {
            self.get_cell(row, &ColumnRole::Quality).is_some_and(|quality| quality.to_lowercase().starts_with("bad"))
        };
        for (row, time) in self.rows.iter().zip(times).filter(|(row, _)| !is_bad(row)) {
            self.validate_cell_count(row)?;
            let asset = self.get_asset_name(row)?;
            for (index, role) in self.roles.iter().enumerate() {
                let channel = match role {
                    ColumnRole::Channel(name) if self.find_column(&ColumnRole::Value).is_none() => name,
                    ColumnRole::Value => self.get_cell(row, &ColumnRole::Tag).unwrap_or_default(),
                    _ => continue,
                };
                let Some(value) = self.parse_number(row, index)? else { continue };
                // In an hour repeated by daylight saving, a channel's second reading belongs to the other instant.
                let is_duplicate = |time: &Time| seen_values.contains_key(&(asset.clone(), channel, *time));
                let time = Some(time)
                    .filter(is_duplicate)
                    .and_then(|time| time_parser.find_repeated_instant(time))
                    .unwrap_or(time);
                if channel.is_empty() {
                    return Err(self.file.build_row_error(row, "the channel is missing"));
                } else if seen_values
                    .insert((asset.clone(), channel, time), value.to_bits())
                    .is_some_and(|other| other != value.to_bits())
                {
                    let cause = format!(
                        "`{channel}` already has another value at {time}; if a column identifies the machine, name it asset in --columns"
                    );
                    return Err(self.file.build_row_error(row, cause));
                }
                let body = Body::Reading(value * self.job.options.scale.unwrap_or(1.0));
                sensor_rows.push(SensorRow { asset: asset.clone(), channel: channel.into(), time, body });
            }
        }
        Ok(sensor_rows)
    }

    fn build_waveform_rows(&self, timestamps: Option<Vec<Time>>) -> Result<Vec<SensorRow>> {
        let has_time_of_day = self.roles.iter().any(|role| matches!(role, ColumnRole::Clock(_)));
        let (start, offsets) = match timestamps {
            Some(times) => (times[0], Some(times.iter().map(|time| time.seconds_since(times[0])).collect())),
            None if has_time_of_day => (self.job.get_stated_time()?, self.parse_offsets()?),
            None => (self.job.get_capture_time()?, self.parse_offsets()?),
        };
        let offsets = offsets.unwrap_or_default();
        // A capture ends where the asset changes or the times jump. Times may be rounded to more than a sample.
        let mut steps: Vec<_> = offsets.windows(2).map(|pair| pair[1] - pair[0]).filter(|step| *step > 0.0).collect();
        steps.sort_by(f64::total_cmp);
        let median_step = steps.get(steps.len() / 2).copied().unwrap_or(0.0);
        let is_same_capture = |a: &usize, b: &usize| {
            let is_contiguous = offsets.get(*b).is_none_or(|later| (later - offsets[*a]).abs() <= 2.5 * median_step);
            is_contiguous
                && self.get_cell(&self.rows[*a], &ColumnRole::Asset)
                    == self.get_cell(&self.rows[*b], &ColumnRole::Asset)
        };
        let mut sensor_rows = Vec::new();
        for capture in (0..self.rows.len()).collect::<Vec<_>>().chunk_by(is_same_capture) {
            let (first, last) = (capture[0], capture[capture.len() - 1]);
            let span = offsets.get(last).map(|end| end - offsets[first]).filter(|span| *span > 50.0 * median_step);
            let rate_hz = self.job.resolve_sample_rate(span.map(|span| (last - first) as f64 / span))?;
            let (asset, time) = (
                self.get_asset_name(&self.rows[first])?,
                start.add_seconds(offsets.get(first).copied().unwrap_or(0.0)),
            );
            self.rows[first..=last].iter().try_for_each(|row| self.validate_cell_count(row))?;
            for (index, role) in self.roles.iter().enumerate() {
                let ColumnRole::Channel(name) = role else { continue };
                let samples =
                    self.rows[first..=last].iter().map(|row| Ok(self.parse_number(row, index)?.unwrap_or(f64::NAN)));
                sensor_rows.extend(self.job.build_block_rows(
                    &asset,
                    name,
                    time,
                    rate_hz,
                    None,
                    &samples.collect::<Result<Vec<_>>>()?,
                ));
            }
        }
        Ok(sensor_rows)
    }
}
