//! One module per file format. To add a format, implement [`FileImporter`] and add it to [`IMPORTERS`].

mod mat;
mod text;
mod wav;
mod workbook;

use std::path::Path;

use runout_fleet::Result;
use runout_storage::archive::SensorRow;

use crate::job::ImportJob;

pub trait FileImporter {
    /// The file extensions of this format, in lower case and without the dot.
    fn get_extensions(&self) -> &'static [&'static str];

    /// All sensor rows of the file at `job.path`.
    fn read_rows(&self, job: &ImportJob) -> Result<Vec<SensorRow>>;
}

#[rustfmt::skip]
const IMPORTERS: &[&dyn FileImporter] = &[
    &mat::MatImporter,
    &text::TextImporter,
    &wav::WavImporter,
    &workbook::WorkbookImporter,
];

/// The importer for the extension of `path`. A file with an unregistered extension is read as delimited text.
pub fn select_importer(path: &Path) -> &'static dyn FileImporter {
    let extension = path.extension().unwrap_or_default();
    let importer = IMPORTERS
        .iter()
        .copied()
        .find(|importer| importer.get_extensions().iter().any(|candidate| extension.eq_ignore_ascii_case(candidate)));
    importer.unwrap_or(&text::TextImporter)
}
