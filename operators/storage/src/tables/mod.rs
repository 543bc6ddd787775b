//! The output tables as Parquet files.

mod cell;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowPredicateFn, ParquetRecordBatchReaderBuilder, RowFilter};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;
use runout_fleet::{
    Alert, AttributionRow, Error, HealthRow, JournalEntry, Reject, Result, SpectrumRow, ViewRow, WaveformRow,
};

use crate::Store;
pub use cell::Cell;

const MAX_ROW_GROUP_ROWS: usize = 1 << 16;
/// Keeps a batch of long waveforms or rejected messages within Arrow's 32-bit offsets.
const LARGE_ROW_BATCH_SIZE: usize = 32;

pub trait Table: Sized {
    const NAME: &str;
    const HAS_LARGE_ROWS: bool;

    fn to_batch(rows: &[Self]) -> RecordBatch;

    /// `None` if a required column is missing or has another type.
    fn from_batch(batch: &RecordBatch) -> Option<Vec<Self>>;
}

macro_rules! table {
    ($row:ident, $name:literal, large_rows: $large_rows:literal, [$($column:ident),+ $(,)?]) => {
        impl Table for $row {
            const NAME: &str = $name;
            const HAS_LARGE_ROWS: bool = $large_rows;

            fn to_batch(rows: &[Self]) -> RecordBatch {
                build_batch([$((stringify!($column), Cell::build_array(rows.iter().map(|row| Some(&row.$column))))),+].into())
            }

            fn from_batch(batch: &RecordBatch) -> Option<Vec<Self>> {
                $(let $column = batch.column_by_name(stringify!($column));)+
                (0..batch.num_rows()).map(|row| Some(Self { $($column: Cell::read_cell($column, row)?),+ })).collect()
            }
        }
    };
}

table!(HealthRow, "health", large_rows: false, [
    asset, time, state, commissioning, rpm, health_index, velocity_rms_mm_s, zone, rul_hours, rul_low_hours,
    rul_high_hours, rul_basis, rul_state_share, rul_mechanism, failure_date, failure_probability, note, model_version,
]);
table!(AttributionRow, "attributions", large_rows: false, [
    asset, time, component, mechanism, channel, score, active, latent, gate, misfit, frequency_hz, order, amplitude,
    unit, rise,
]);
table!(Alert, "alerts", large_rows: false, [
    id, episode_id, sequence, asset, time, since, action, reason, severity, component, mechanism, channel, summary,
    advice, score, frequency_hz, order, amplitude, unit, rise, velocity_rms_mm_s, zone, rul_hours, rul_low_hours,
    rul_high_hours, rul_basis, acknowledged, machine, site, external_id, criticality, schema_version,
]);
table!(Reject, "rejects", large_rows: true, [source, position, asset, reason, bytes]);
table!(JournalEntry, "journal", large_rows: false, [asset, sequence, frame, after, what]);
table!(SpectrumRow, "spectra", large_rows: false, [
    asset, time, channel, commissioning, rpm, unit, step_hz, spectrum, envelope_step_hz, envelope,
]);
table!(WaveformRow, "waveforms", large_rows: true, [asset, time, channel, alert_id, unit, sample_rate, samples]);
table!(ViewRow, "views", large_rows: false, [revision, view, key, value]);

pub(crate) fn build_batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    let fields: Vec<_> =
        columns.iter().map(|(name, column)| Field::new(*name, column.data_type().clone(), true)).collect();
    let columns = columns.into_iter().map(|(_, column)| column).collect();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).expect("each column has a value for each row")
}

fn create_writer(schema: SchemaRef) -> ArrowWriter<Vec<u8>> {
    // Dictionary encoding shrinks string columns, and only slows down numeric ones.
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_enabled(false)
        .set_max_row_group_row_count(Some(MAX_ROW_GROUP_ROWS));
    for field in schema.fields().iter().filter(|field| *field.data_type() == DataType::Utf8) {
        properties = properties.set_column_dictionary_enabled(ColumnPath::from(field.name().as_str()), true);
    }
    ArrowWriter::try_new(Vec::new(), schema, Some(properties.build())).expect("every column type has a Parquet form")
}

/// One Parquet file, with a row group for each batch.
pub(crate) fn encode_batches(schema: SchemaRef, batches: impl Iterator<Item = RecordBatch>) -> Bytes {
    let mut writer = create_writer(schema);
    for batch in batches {
        writer.write(&batch).and_then(|()| writer.flush()).expect("writing to memory does not fail");
    }
    writer.into_inner().expect("writing to memory does not fail").into()
}

/// One Parquet file of `rows`.
pub fn encode_rows<T: Table>(rows: &[T]) -> Bytes {
    encode_batches(
        T::to_batch(&[]).schema(),
        rows.chunks(if T::HAS_LARGE_ROWS { LARGE_ROW_BATCH_SIZE } else { MAX_ROW_GROUP_ROWS }).map(T::to_batch),
    )
}

/// Concatenates Parquet files of one table into a single file.
pub fn concatenate_files(mut files: Vec<Bytes>) -> Result<Bytes, ParquetError> {
    if files.len() == 1 {
        return Ok(files.remove(0));
    }
    let mut writer = None;
    for file in files {
        let reader = ParquetRecordBatchReaderBuilder::try_new(file)?;
        let writer = writer.get_or_insert_with(|| create_writer(reader.schema().clone()));
        let groups = reader.metadata().row_groups().iter();
        let max_group_rows = groups.map(|group| group.num_rows() as usize).max().unwrap_or(1);
        for batch in reader.with_batch_size(max_group_rows).build()? {
            writer.write(&batch?)?;
            if writer.memory_size() > 32 << 20 {
                writer.flush()?;
            }
        }
    }
    Ok(writer.map(ArrowWriter::into_inner).transpose()?.unwrap_or_default().into())
}

/// Up to `max_rows` rows of the file at `key`, filtered by `asset` if it is given.
pub fn read_rows<T: Table>(
    store: &Store,
    key: &str,
    size: u64,
    asset: Option<&str>,
    max_rows: usize,
) -> Result<Vec<T>> {
    let to_damaged_error = |cause: &dyn std::fmt::Display| Error::damaged(store.format_path(key), cause);
    let mut reader = ParquetRecordBatchReaderBuilder::try_new(store.open_object(key, size)?)
        .map_err(|error| to_damaged_error(&error))?;
    if let (Some(asset), Ok(column)) = (asset, reader.schema().index_of("asset")) {
        let may_contain_asset = |group: &RowGroupMetaData| {
            let bounds = group
                .column(column)
                .statistics()
                .and_then(|statistics| statistics.min_bytes_opt().zip(statistics.max_bytes_opt()));
            bounds.is_none_or(|(min_name, max_name)| (min_name..=max_name).contains(&asset.as_bytes()))
        };
        let groups = reader.metadata().row_groups().iter().enumerate().filter(|(_, group)| may_contain_asset(group));
        let (groups, asset) = (groups.map(|(index, _)| index).collect(), asset.to_owned());
        let asset_predicate =
            ArrowPredicateFn::new(ProjectionMask::roots(reader.parquet_schema(), [column]), move |batch| {
                Ok(BooleanArray::from_unary(batch.column(0).as_string::<i32>(), |name| name == asset))
            });
        reader = reader.with_row_groups(groups).with_row_filter(RowFilter::new(vec![Box::new(asset_predicate)]));
    }
    let mut rows = Vec::new();
    let reader = reader.with_limit(max_rows.min(u32::MAX as usize)).with_batch_size(if T::HAS_LARGE_ROWS {
        LARGE_ROW_BATCH_SIZE
    } else {
        8192
    });
    for batch in reader.build().map_err(|error| to_damaged_error(&error))? {
        let batch = batch.map_err(|error| to_damaged_error(&error))?;
        rows.extend(
            T::from_batch(&batch)
                .ok_or_else(|| to_damaged_error(&format!("its columns do not match table `{}`", T::NAME)))?,
        );
    }
    Ok(rows)
}
