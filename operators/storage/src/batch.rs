//! Conversion between sensor rows and Arrow batches, for Parquet archives and Arrow messages.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, TimestampMicrosecondType};
use arrow_array::{
    Array, ArrayRef, Float32Array, Float64Array, LargeListArray, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow_cast::cast;
use arrow_schema::{DataType, Schema, TimeUnit};
use runout_fleet::{Block, Body, Error, Name, Result, Time};

use crate::tables::Cell;

pub const KEY_COLUMNS: [&str; 3] = ["asset", "channel", "time"];
pub const BODY_COLUMNS: [&str; 5] = ["sample_rate", "samples", "scale", "rpm", "value"];
/// Bounds the allocation of a cast: an array's declared length can far exceed its encoded size.
const MAX_COLUMN_VALUES: usize = 1 << 28;

/// The archive's own names for runout's columns, where they differ by more than letter case.
#[derive(Clone, Debug, Default)]
pub struct ColumnNames(BTreeMap<String, String>);

impl ColumnNames {
    /// `pairs` are runout's column name and the archive's.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let names: BTreeMap<_, _> = pairs.into_iter().collect();
        let known_columns = [&KEY_COLUMNS[..], &BODY_COLUMNS].concat();
        match names.keys().find(|name| !known_columns.contains(&name.as_str())) {
            Some(name) => Err(Error::usage(name, format!("not a column; use one of {}", known_columns.join(", ")))),
            None => Ok(Self(names)),
        }
    }

    /// The text that the archive fingerprint hashes. Checkpoints store that fingerprint, so the format is fixed.
    pub(crate) fn format_fingerprint_text(&self) -> String {
        let quote = |text: &str| {
            let escape = |character: char| {
                if character == '\'' { character.to_string() } else { character.escape_debug().to_string() }
            };
            format!("\"{}\"", text.chars().map(escape).collect::<String>())
        };
        let entries: Vec<_> = self
            .0
            .iter()
            .map(|(column_name, source_name)| format!("{}: {}", quote(column_name), quote(source_name)))
            .collect();
        format!("ColumnNames({{{}}})", entries.join(", "))
    }

    pub(crate) fn list_mappings(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub(crate) fn get_source_name<'a>(&'a self, column_name: &'a str) -> &'a str {
        self.0.get(column_name).map_or(column_name, String::as_str)
    }

    pub(crate) fn find_index(&self, schema: &Schema, column_name: &str) -> Option<usize> {
        let name = self.get_source_name(column_name);
        let find_ignoring_case =
            || schema.fields().iter().position(|field| field.name().trim().eq_ignore_ascii_case(name));
        schema.index_of(name).ok().or_else(find_ignoring_case)
    }
}

/// A batch's columns by runout's names. `partition_values` are the `name=value` directories in the file's path.
pub struct BatchColumns<'a> {
    pub batch: &'a RecordBatch,
    pub names: &'a ColumnNames,
    pub partition_values: &'a [(String, String)],
}

impl BatchColumns<'_> {
    fn find_column(&self, column_name: &str) -> Option<ArrayRef> {
        let stored =
            self.names.find_index(self.batch.schema_ref(), column_name).map(|index| self.batch.column(index).clone());
        stored.or_else(|| {
            let (_, value) = self
                .partition_values
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(self.names.get_source_name(column_name)))?;
            Some(Arc::new(StringArray::from_iter_values(std::iter::repeat_n(value, self.batch.num_rows()))))
        })
    }

    fn require_column(&self, column_name: &str) -> Result<ArrayRef, String> {
        let source_name = self.names.get_source_name(column_name);
        self.find_column(column_name)
            .ok_or_else(|| format!("there is no column `{source_name}`; name it with --column {column_name}=<name>"))
    }

    fn read_numbers(&self, column_name: &str) -> Result<Option<Float64Array>, String> {
        let numbers = self
            .find_column(column_name)
            .map(|column| cast_column(column_name, &column, &DataType::Float64))
            .transpose()?;
        Ok(numbers.map(|numbers| numbers.as_primitive::<Float64Type>().clone()))
    }

    /// Fails if a key column is missing or has an unusable type.
    pub fn read_keys(&self) -> Result<KeyColumns, String> {
        let read_strings = |column_name| {
            Ok::<_, String>(
                cast_column(column_name, &self.require_column(column_name)?, &DataType::Utf8)?.as_string().clone(),
            )
        };
        let time = self.require_column("time")?;
        // With the column's time zone kept, the cast changes only the unit.
        let time_zone = match time.data_type() {
            DataType::Timestamp(_, time_zone) => time_zone.clone(),
            other if other.is_numeric() => {
                return Err(format!("`time` is {other}, whose unit is unknown; store a timestamp"));
            }
            _ => None,
        };
        let time = cast_column("time", &time, &DataType::Timestamp(TimeUnit::Microsecond, time_zone))?;
        let time = time.as_primitive::<TimestampMicrosecondType>().clone();
        Ok(KeyColumns { asset: read_strings("asset")?, channel: read_strings("channel")?, time })
    }

    /// Fails if a column has an unusable type, or if neither `samples` nor `value` exists.
    pub fn read_bodies(&self) -> Result<BodyColumns, String> {
        let samples = self.find_column("samples").filter(|column| !column.data_type().is_null());
        let samples = samples.map(|column| cast_sample_lists(&column)).transpose()?;
        if samples.is_some() {
            self.require_column("sample_rate")?;
        }
        let value = self.read_numbers("value")?;
        if samples.is_none() && value.is_none() {
            return Err("there is neither a `samples` nor a `value` column; name one with --column".into());
        }
        let [rate, scale, rpm] = ["sample_rate", "scale", "rpm"].map(|column_name| self.read_numbers(column_name));
        Ok(BodyColumns { samples, value, rate: rate?, scale: scale?, rpm: rpm? })
    }
}

fn cast_column(column_name: &str, column: &dyn Array, target_type: &DataType) -> Result<ArrayRef, String> {
    if column.len() > MAX_COLUMN_VALUES {
        return Err(format!("`{column_name}` has more than {MAX_COLUMN_VALUES} values in one batch"));
    }
    cast(column, target_type)
        .map_err(|_| format!("`{column_name}` is {}, which cannot be read as {target_type}", column.data_type()))
}

fn cast_sample_lists(column: &ArrayRef) -> Result<(LargeListArray, Float32Array), String> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    let item = match column.data_type() {
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => Some(item),
        _ => None,
    };
    let Some(item) = item.filter(|item| item.data_type().is_numeric() || item.data_type().is_null()) else {
        return Err(format!("`samples` is {}, and must be a list of numbers", column.data_type()));
    };
    let lists: LargeListArray = cast_column("samples", column, &LargeList(item.clone()))?.as_list().clone();
    let values = cast_column("samples", lists.values(), &DataType::Float32)?.as_primitive::<Float32Type>().clone();
    Ok((lists, values))
}

pub struct KeyColumns {
    asset: StringArray,
    channel: StringArray,
    time: TimestampMicrosecondArray,
}

impl KeyColumns {
    /// The asset, channel and time of `row`. A null name is returned as empty.
    pub fn get(&self, row: usize) -> (&str, &str, Option<Time>) {
        let [asset, channel] =
            [&self.asset, &self.channel].map(|names| if names.is_valid(row) { names.value(row) } else { "" });
        (asset, channel, self.time.is_valid(row).then(|| Time(self.time.value(row))))
    }
}

pub struct BodyColumns {
    samples: Option<(LargeListArray, Float32Array)>,
    value: Option<Float64Array>,
    rate: Option<Float64Array>,
    scale: Option<Float64Array>,
    rpm: Option<Float64Array>,
}

impl BodyColumns {
    pub fn get(&self, row: usize) -> Body {
        // pandas writes a missing number as NaN.
        let get_number = |column: &Option<Float64Array>| {
            column
                .as_ref()
                .filter(|column| column.is_valid(row))
                .map(|column| column.value(row))
                .filter(|value| !value.is_nan())
        };
        let (scale, value) = (get_number(&self.scale).unwrap_or(1.0), get_number(&self.value));
        let block = self
            .samples
            .as_ref()
            .filter(|(lists, _)| lists.is_valid(row) && (lists.value_length(row) > 0 || value.is_none()));
        let Some((lists, values)) = block else { return Body::Reading(value.map_or(f64::NAN, |value| value * scale)) };
        let (offset, gain) = (lists.value_offsets()[row] as usize, scale as f32);
        let stored_samples = &values.values()[offset..][..lists.value_length(row) as usize];
        let mut samples: Vec<f32> = stored_samples.iter().map(|sample| sample * gain).collect();
        if values.null_count() > 0 {
            (offset..)
                .zip(&mut samples)
                .filter(|(index, _)| values.is_null(*index))
                .for_each(|(_, sample)| *sample = f32::NAN);
        }
        Body::Block(Block { rate_hz: get_number(&self.rate).unwrap_or(f64::NAN), rpm: get_number(&self.rpm), samples })
    }
}

/// A row to write, identified by names rather than fleet ids.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct SensorRow {
    pub asset: Name,
    pub channel: Name,
    pub time: Time,
    pub body: Body,
}

impl SensorRow {
    pub fn count_values(&self) -> usize {
        if let Body::Block(block) = &self.body { block.samples.len() } else { 1 }
    }
}

pub fn build_sensor_batch(rows: &[SensorRow]) -> RecordBatch {
    fn get_block(row: &SensorRow) -> Option<&Block> {
        if let Body::Block(block) = &row.body { Some(block) } else { None }
    }
    let get_reading = |row: &SensorRow| if let Body::Reading(value) = row.body { Some(value) } else { None };
    let build_numbers =
        |get_value: &dyn Fn(&SensorRow) -> Option<f64>| Arc::new(rows.iter().map(get_value).collect::<Float64Array>());
    crate::tables::build_batch(vec![
        ("asset", Cell::build_array(rows.iter().map(|row| Some(&row.asset)))),
        ("channel", Cell::build_array(rows.iter().map(|row| Some(&row.channel)))),
        ("time", Cell::build_array(rows.iter().map(|row| Some(&row.time)))),
        ("sample_rate", build_numbers(&|row| Some(get_block(row)?.rate_hz))),
        ("samples", Cell::build_array(rows.iter().map(|row| Some(&get_block(row)?.samples)))),
        ("rpm", build_numbers(&|row| get_block(row)?.rpm)),
        ("value", build_numbers(&get_reading)),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fingerprint_text_matches_stored_format() {
        assert_eq!(ColumnNames::default().format_fingerprint_text(), "ColumnNames({})");
        let pairs = [("time", "it's \"µs\"\t\\"), ("asset", "machine_id")];
        let names = ColumnNames::new(pairs.map(|(name, source)| (name.to_owned(), source.to_owned()))).unwrap();
        let expected = r#"ColumnNames({"asset": "machine_id", "time": "it's \"µs\"\t\\"})"#;
        assert_eq!(names.format_fingerprint_text(), expected);
    }
}
