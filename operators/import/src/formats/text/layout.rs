//! Locates the table in a text file that may have titles, notes and a row of units above it.

use crate::delimited_text::Row;
use crate::number_parser::is_numeric_text;

/// What historians and spreadsheets write where there is no value.
const MISSING_VALUE_MARKERS: [&str; 17] = [
    "",
    "-",
    "n/a",
    "na",
    "null",
    "none",
    "bad",
    "bad input",
    "no data",
    "no sample",
    "i/o timeout",
    "comm fail",
    "shutdown",
    "scan off",
    "pt created",
    "calc failed",
    "out of serv",
];
const UNITS: [&str; 22] = [
    "g", "mg", "m/s2", "m/s^2", "m/s²", "mm/s", "m/s", "in/s", "ips", "um", "µm", "s", "sec", "ms", "°c", "degc",
    "rpm", "hz", "a", "v", "mv", "%",
];

pub struct Layout<'a> {
    pub header: Option<Row<'a>>,
    /// The index of the first row of values.
    pub first_data_row: usize,
    pub column_count: usize,
}

pub fn is_missing_value(cell: &str) -> bool {
    cell.starts_with('#') || MISSING_VALUE_MARKERS.contains(&cell.to_lowercase().as_str())
}

/// The number of cells up to and including the last non-empty one.
pub fn count_filled_columns(row: &Row) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.is_empty()).count()
}

/// A number or a time.
fn is_value(cell: &str) -> bool {
    is_numeric_text(cell)
        || (cell.starts_with(char::is_numeric) && cell.contains(['-', '/', ':', '.']))
        || (cell.contains(':') && cell.ends_with(char::is_numeric))
}

fn is_unit_row(row: &Row) -> bool {
    row.iter().all(|cell| {
        is_missing_value(cell) || cell.starts_with(['[', '(']) || UNITS.contains(&cell.to_lowercase().as_str())
    })
}

/// pandas calls unnamed columns 0, 1, 2 and so on, after an empty cell if it also writes its index.
fn is_numbered_header(row: &Row) -> bool {
    let names = row.iter().skip_while(|cell| cell.is_empty());
    row.len() > 1 && names.enumerate().all(|(index, cell)| cell == index.to_string())
}

/// The table begins at the first row that has values where the lower half of the file has them.
pub fn detect_layout<'a>(rows: &[Row<'a>]) -> Option<Layout<'a>> {
    let lower_half = &rows[rows.len() / 2..][..(rows.len() - rows.len() / 2).min(1000)];
    let column_count = lower_half.iter().map(count_filled_columns).max()?;
    let value_columns: Vec<_> = (0..column_count)
        .filter(|index| {
            2 * lower_half.iter().filter(|row| row.get(*index).is_some_and(is_value)).count() >= lower_half.len()
        })
        .collect();
    let has_value = |row: &Row| value_columns.iter().filter_map(|index| row.get(*index)).any(is_value);
    let is_body = |row: &Row| {
        let mut cells = value_columns.iter().filter_map(|index| row.get(*index));
        row.len() >= column_count && has_value(row) && cells.all(|cell| is_value(cell) || is_missing_value(cell))
    };
    let first_data_row = rows.iter().position(is_body)?;
    // In a table of integers, a row of 0, 1, 2 may be values rather than a header.
    let has_fractions =
        lower_half.iter().all(|row| row.iter().next_back().is_some_and(|cell| cell.contains(['.', ','])));
    if has_fractions && is_numbered_header(&rows[first_data_row]) {
        return Some(Layout { header: Some(rows[first_data_row]), first_data_row: first_data_row + 1, column_count });
    }
    let mut header_candidates =
        rows[..first_data_row].iter().enumerate().rev().filter(|(_, row)| count_filled_columns(row) >= column_count);
    // A first row of values with one invalid cell must not be taken as the header.
    let textual_header = header_candidates.clone().find(|(_, row)| !is_unit_row(row) && !has_value(row));
    let Some((index, header)) = textual_header
        .or(header_candidates.clone().find(|(_, row)| !is_unit_row(row)))
        .or(header_candidates.next_back())
    else {
        return Some(Layout { header: None, first_data_row, column_count });
    };
    if header.get(0).is_some_and(|cell| is_value(cell) && cell.contains(['.', ',', ':'])) {
        return Some(Layout { header: None, first_data_row: index, column_count });
    }
    // Every other row below the header is data, and is an error if it does not parse.
    let first_data_row =
        (index + 1..first_data_row).find(|index| !is_unit_row(&rows[*index])).unwrap_or(first_data_row);
    Some(Layout { header: Some(*header), first_data_row, column_count })
}
