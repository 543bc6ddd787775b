//! Spreadsheet workbooks. They are unsupported, and registered so that they are not parsed as text.

use runout_fleet::Result;
use runout_storage::archive::SensorRow;

use super::FileImporter;
use crate::job::ImportJob;

pub struct WorkbookImporter;

impl FileImporter for WorkbookImporter {
    fn get_extensions(&self) -> &'static [&'static str] {
        &["xls", "xlsx", "ods"]
    }

    fn read_rows(&self, job: &ImportJob) -> Result<Vec<SensorRow>> {
        Err(job.build_error("workbooks cannot be read; save the sheet as \"CSV UTF-8\""))
    }
}
