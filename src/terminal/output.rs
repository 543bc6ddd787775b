//! Lines and tables on standard output.

use std::io::{ErrorKind, Write};

use anyhow::Result;

/// The reader of standard output has exited, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct OutputClosed;

/// Replaces control characters, so that names from files and messages cannot send terminal escape sequences.
pub fn sanitize_text(text: &str, keep_newlines: bool) -> String {
    text.replace(|character: char| character.is_control() && !(keep_newlines && character == '\n'), "\u{fffd}")
}

pub fn print_line(text: impl AsRef<str>) -> Result<()> {
    let result = writeln!(std::io::stdout(), "{}", sanitize_text(text.as_ref(), true));
    result.map_err(|error| if error.kind() == ErrorKind::BrokenPipe { OutputClosed.into() } else { error.into() })
}

pub fn print_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| sanitize_text(cell, false)).collect::<Vec<_>>()));
    print_line(table.trim_fmt())
}
