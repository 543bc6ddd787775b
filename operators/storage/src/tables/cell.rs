//! The Arrow column type of each row field type.

use std::sync::Arc;

use arrow_array::builder::{Float32Builder, ListBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, PrimitiveArray, StringArray, TimestampMicrosecondArray};
use runout_fleet::{
    Action, Criticality, JournalAction, MachineState, Mechanism, Name, RecordSortKey, RulBasis, Severity, StringEnum,
    Time, Zone,
};

pub trait Cell: Sized + 'static {
    fn build_array<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef;

    /// The non-null value at `row`, or `None` if `column` has another type.
    fn read_value(column: &dyn Array, row: usize) -> Option<Self>;

    /// The value of a null cell, or of a column that older files lack. `None` if the field is required.
    fn get_null_value() -> Option<Self> {
        None
    }

    fn read_cell(column: Option<&ArrayRef>, row: usize) -> Option<Self> {
        column
            .filter(|column| column.is_valid(row))
            .map_or_else(Self::get_null_value, |column| Self::read_value(column, row))
    }
}

impl<T: Cell> Cell for Option<T> {
    fn build_array<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        T::build_array(values.map(|value| value?.as_ref()))
    }

    fn read_value(column: &dyn Array, row: usize) -> Option<Self> {
        T::read_value(column, row).map(Some)
    }

    fn get_null_value() -> Option<Self> {
        Some(None)
    }
}

/// Implements [`Cell`] for each type from two expressions: values to array, and array and row to value.
macro_rules! impl_cell {
    ($($($type:ty),+ => |$values:ident| $array:expr, |$column:ident, $row:ident| $value:expr;)+) => {
        $($(impl Cell for $type {
            fn build_array<'a>($values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
                Arc::new($array)
            }

            fn read_value($column: &dyn Array, $row: usize) -> Option<Self> {
                $value
            }
        })+)+
    };
}

fn read_string(column: &dyn Array, row: usize) -> Option<&str> {
    Some(column.as_string_opt::<i32>()?.value(row))
}

fn read_primitive<T: arrow_array::ArrowPrimitiveType>(column: &dyn Array, row: usize) -> Option<T::Native> {
    Some(column.as_primitive_opt::<T>()?.value(row))
}

fn build_list_array<'a>(values: impl Iterator<Item = Option<&'a Vec<f32>>>) -> arrow_array::ListArray {
    let mut builder = ListBuilder::new(Float32Builder::new());
    for value in values {
        builder.values().append_slice(value.map_or(&[], Vec::as_slice));
        builder.append(value.is_some());
    }
    builder.finish()
}

// Counts are stored signed, because Spark has no unsigned types.
impl_cell! {
    f32 => |values| PrimitiveArray::<Float32Type>::from_iter(values.map(Option::<&_>::copied)),
        |column, row| read_primitive::<Float32Type>(column, row);
    f64 => |values| PrimitiveArray::<Float64Type>::from_iter(values.map(Option::<&_>::copied)),
        |column, row| read_primitive::<Float64Type>(column, row);
    u32 => |values| PrimitiveArray::<Int32Type>::from_iter(values.map(|value| value.map(|value| *value as i32))),
        |column, row| read_primitive::<Int32Type>(column, row).map(|value| value as Self);
    u64, i64 => |values| PrimitiveArray::<Int64Type>::from_iter(values.map(|value| i128::from(*value?).try_into().ok())),
        |column, row| read_primitive::<Int64Type>(column, row).map(|value| value as Self);
    bool => |values| BooleanArray::from_iter(values.map(Option::<&_>::copied)),
        |column, row| Some(column.as_boolean_opt()?.value(row));
    Time => |values| TimestampMicrosecondArray::from_iter(values.map(|time| Some(time?.0))).with_timezone("UTC"),
        |column, row| read_primitive::<TimestampMicrosecondType>(column, row).map(Time);
    Name, String => |values| StringArray::from_iter(values),
        |column, row| read_string(column, row).map(Self::from);
    Action, Criticality, RulBasis, MachineState, Mechanism, Severity, Zone =>
        |values| StringArray::from_iter(values.map(|value| Some(value?.as_str()))),
        |column, row| Self::parse_variant(read_string(column, row)?).ok();
    JournalAction, RecordSortKey => |values| StringArray::from_iter(values.map(|value| serde_json::to_string(value?).ok())),
        |column, row| serde_json::from_str(read_string(column, row)?).ok();
    Vec<u8> => |values| BinaryArray::from_iter(values),
        |column, row| Some(column.as_binary_opt::<i32>()?.value(row).to_vec());
    Vec<f32> => |values| build_list_array(values),
        |column, row| Some(column.as_list_opt::<i32>()?.value(row).as_primitive_opt::<Float32Type>()?.values().to_vec());
}
