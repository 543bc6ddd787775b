//! Splits delimited text into cells. Detects the encoding and separator, and skips blank and comment rows.

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use runout_fleet::{Error, Result};

use crate::number_parser::{DecimalMark, NumberParser};

const SEPARATORS: [u8; 5] = [b'\t', b';', b'|', b',', b' '];
const SEPARATOR_SAMPLE_ROWS: usize = 200;
const MAX_FILE_BYTES: u64 = 1 << 30;

/// The trimmed cells of the non-empty rows. They share one string, since a waveform has millions.
#[derive(Default)]
struct Cells {
    text: String,
    /// Where each cell begins in the text, and where the last one ends.
    bounds: Vec<u32>,
    /// Each row's range of indices into `bounds`, and its line number in the file.
    rows: Vec<(Range<u32>, u32)>,
}

impl Cells {
    fn parse(text: &str, separator: u8, max_rows: usize) -> csv::Result<Self> {
        let mut builder = csv::ReaderBuilder::new();
        let mut reader = builder.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
        let (mut cells, mut row) = (Self { bounds: vec![0], ..Self::default() }, csv::StringRecord::new());
        while cells.rows.len() < max_rows && reader.read_record(&mut row)? {
            // Columns aligned with spaces have empty fields between them.
            let iter_cells = || row.iter().map(str::trim).filter(|cell| separator != b' ' || !cell.is_empty());
            if iter_cells().all(str::is_empty) || iter_cells().next().is_some_and(|first| first.starts_with("# ")) {
                continue;
            }
            let first_cell = cells.bounds.len() as u32 - 1;
            for cell in iter_cells() {
                cells.text.push_str(cell);
                cells.bounds.push(cells.text.len() as u32);
            }
            cells.rows.push((
                first_cell..cells.bounds.len() as u32 - 1,
                row.position().map_or(0, |position| position.line() as u32),
            ));
        }
        Ok(cells)
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    cells: &'a Cells,
    index: usize,
}

impl<'a> Row<'a> {
    pub fn len(&self) -> usize {
        self.cells.rows[self.index].0.len()
    }

    pub fn get(&self, column: usize) -> Option<&'a str> {
        let Cells { text, bounds, rows } = self.cells;
        let cell = rows[self.index].0.clone().nth(column)? as usize;
        Some(&text[bounds[cell] as usize..bounds[cell + 1] as usize])
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = &'a str> + Clone {
        (0..self.len()).filter_map(move |column| self.get(column))
    }
}

impl PartialEq for Row<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

pub struct DelimitedText {
    name: String,
    cells: Cells,
    pub separator: u8,
    decimal: Option<DecimalMark>,
}

impl DelimitedText {
    pub fn read_file(path: &Path, decimal: Option<DecimalMark>) -> Result<Self> {
        let name = path.display().to_string();
        let file = std::fs::File::open(path).map_err(|error| Error::usage(&name, error))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
            return Err(Error::usage(&name, "text files may be 1 GiB at most; split it"));
        }
        let mut text = String::new();
        let mut decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
        decoded
            .read_to_string(&mut text)
            .map_err(|error| Error::usage(&name, format!("{error}; save it as \"CSV UTF-8\"")))?;
        // The first separator that splits most lines. The comma has low priority, since it may be a decimal mark.
        let splits_most_rows = |separator: &u8| {
            let rows = Cells::parse(&text, *separator, SEPARATOR_SAMPLE_ROWS).unwrap_or_default().rows;
            let lower_half = &rows[rows.len() / 2..];
            2 * lower_half.iter().filter(|(cells, _)| cells.len() > 1).count() > lower_half.len()
        };
        let separator = SEPARATORS
            .into_iter()
            .filter(|separator| *separator != b',' || decimal != Some(DecimalMark::Comma) || text.contains('"'))
            .find(splits_most_rows)
            .unwrap_or(b'\t');
        let cells = Cells::parse(&text, separator, usize::MAX).map_err(|error| Error::usage(&name, error))?;
        Ok(Self { name, cells, separator, decimal })
    }

    pub fn list_rows(&self) -> Vec<Row<'_>> {
        (0..self.cells.rows.len()).map(|index| Row { cells: &self.cells, index }).collect()
    }

    pub fn build_row_error(&self, row: &Row, cause: impl std::fmt::Display) -> Error {
        Error::usage(format!("{}, line {}", self.name, self.cells.rows[row.index].1), cause)
    }

    pub fn build_error(&self, cause: impl std::fmt::Display) -> Error {
        Error::usage(&self.name, cause)
    }

    /// A parser for this file's numbers. Unless an option states the decimal mark, it is inferred from `cells`.
    pub fn create_number_parser<'a>(&self, cells: impl Iterator<Item = &'a str>) -> NumberParser {
        NumberParser::new(self.decimal, self.separator, cells)
    }
}

/// `name` in lower case, with underscores for spaces and hyphens.
pub fn normalize_column_name(name: &str) -> String {
    name.trim_start_matches('#').trim().to_lowercase().replace([' ', '-'], "_")
}
