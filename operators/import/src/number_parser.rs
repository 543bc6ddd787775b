//! Parses numbers with either decimal mark and with thousands separators.

runout_fleet::string_enum! {
    DecimalMark { Point = "point", Comma = "comma" }
}

#[derive(Debug, thiserror::Error)]
pub enum NumberError {
    #[error("`{cell:.40}` could have a decimal mark or a thousands separator; add --decimal point or --decimal comma")]
    AmbiguousMark { cell: String },
    #[error("`{cell:.40}` is not a number")]
    NotANumber { cell: String },
}

fn get_other_mark(mark: char) -> char {
    if mark == ',' { '.' } else { ',' }
}

pub fn is_numeric_text(cell: &str) -> bool {
    cell.replace([',', '.', '\'', ' ', '\u{a0}', '\u{202f}'], "").replace('−', "-").parse::<f64>().is_ok()
}

/// The decimal mark of `cell`, unless it has none or its mark could be a thousands separator.
fn infer_decimal_mark(cell: &str) -> Option<char> {
    let index = cell.rfind([',', '.']).filter(|_| is_numeric_text(cell))?;
    let mark = char::from(cell.as_bytes()[index]);
    let (integer_part, fraction) = (cell[..index].trim_start_matches(['-', '+', '−']), &cell[index + 1..]);
    let is_ambiguous = (1..=3).contains(&integer_part.len()) && !integer_part.starts_with('0') && fraction.len() == 3;
    // A mark that occurs twice is the thousands separator.
    (!is_ambiguous).then_some(if integer_part.contains(mark) { get_other_mark(mark) } else { mark })
}

#[derive(Clone, Copy)]
pub struct NumberParser {
    decimal_mark: Option<char>,
    /// Whether a point is the decimal mark when `decimal_mark` is unknown.
    defaults_to_point: bool,
}

impl NumberParser {
    /// Uses `stated_mark`, or else the first of `cells` that is unambiguous. `separator` is the file's cell separator.
    pub fn new<'a>(stated_mark: Option<DecimalMark>, separator: u8, mut cells: impl Iterator<Item = &'a str>) -> Self {
        let stated_mark = stated_mark.map(|mark| if mark == DecimalMark::Comma { ',' } else { '.' });
        Self {
            decimal_mark: stated_mark.or_else(|| cells.find_map(infer_decimal_mark)),
            defaults_to_point: separator != b';',
        }
    }

    pub fn parse_number(self, cell: &str) -> Result<f64, NumberError> {
        let decimal_mark = match self.decimal_mark {
            Some(mark) => mark,
            None if cell.contains(',') || (cell.contains('.') && !self.defaults_to_point) => {
                return Err(NumberError::AmbiguousMark { cell: cell.to_owned() });
            }
            None => '.',
        };
        if let Some(number) = cell.parse().ok().filter(|_| decimal_mark == '.') {
            return Ok(number);
        }
        let group_separators = [get_other_mark(decimal_mark), '\'', ' ', '\u{a0}', '\u{202f}'];
        let integer_part = cell.split(decimal_mark).next().unwrap_or_default();
        let has_valid_groups = integer_part.split(group_separators).skip(1).all(|group| group.len() == 3);
        let normalized = cell.replace(group_separators, "").replace(decimal_mark, ".").replace('−', "-");
        normalized
            .parse()
            .ok()
            .filter(|_| has_valid_groups)
            .ok_or_else(|| NumberError::NotANumber { cell: cell.to_owned() })
    }
}
