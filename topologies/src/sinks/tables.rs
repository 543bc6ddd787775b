//! The rows of every table but `views`.

use bytes::Bytes;
use runout_fleet::{
    Alert, AttributionRow, HealthRow, JournalEntry, Name, Reject, Result, SpectrumRow, ViewRow, WaveformRow,
};
use runout_monitor::FrameOutput;
use runout_storage::archive::{SensorRow, encode_archive};
use runout_storage::tables::{Table, encode_rows};

use super::sink::{Sink, Transaction};
use crate::message::Output;

#[derive(Default)]
pub struct TableSink {
    health: Vec<HealthRow>,
    attributions: Vec<AttributionRow>,
    alerts: Vec<Alert>,
    rejects: Vec<Reject>,
    journal: Vec<JournalEntry>,
    spectra: Vec<SpectrumRow>,
    waveforms: Vec<WaveformRow>,
    archive: Vec<SensorRow>,
}

impl TableSink {
    /// A file with no rows for each table but `archive`, so that a query can run before the first row.
    pub fn encode_empty_tables() -> Vec<(&'static str, Bytes)> {
        let mut files = Self::default().encode_tables(true);
        files.push((ViewRow::NAME, encode_rows::<ViewRow>(&[])));
        files
    }

    fn encode_tables(mut self, include_empty: bool) -> Vec<(&'static str, Bytes)> {
        // Sorted by asset, so that a query for one can skip most of a file.
        fn encode_table<T: Table>(
            mut rows: Vec<T>,
            include_empty: bool,
            get_key: impl Fn(&T) -> &Name,
        ) -> Option<(&'static str, Bytes)> {
            rows.sort_by(|a, b| get_key(a).cmp(get_key(b)));
            (include_empty || !rows.is_empty()).then(|| (T::NAME, encode_rows(&rows)))
        }
        self.archive.sort_by(|a, b| (&a.asset, a.time).cmp(&(&b.asset, b.time)));
        let files = [
            encode_table(self.health, include_empty, |row| &row.asset),
            encode_table(self.attributions, include_empty, |row| &row.asset),
            encode_table(self.alerts, include_empty, |row| &row.asset),
            encode_table(self.rejects, include_empty, |row| &row.source),
            encode_table(self.journal, include_empty, |row| &row.asset),
            encode_table(self.spectra, include_empty, |row| &row.asset),
            encode_table(self.waveforms, include_empty, |row| &row.asset),
            (!self.archive.is_empty()).then(|| ("archive", encode_archive(&self.archive))),
        ];
        files.into_iter().flatten().collect()
    }
}

impl Sink for TableSink {
    fn write_output(&mut self, output: Output) -> Option<Output> {
        match output {
            Output::Frame(frame) => {
                let FrameOutput { health, attributions, alerts, spectra, waveforms, .. } = *frame;
                self.health.extend(health);
                self.attributions.extend(attributions);
                self.alerts.extend(alerts);
                self.spectra.extend(spectra);
                self.waveforms.extend(waveforms);
            }
            Output::Journal(entry) => self.journal.push(entry),
            Output::Reject(reject) => self.rejects.push(reject),
            Output::Accepted(row) => self.archive.push(row),
            other => return Some(other),
        }
        None
    }

    fn stage_changes(&mut self, transaction: &mut Transaction) -> Result<()> {
        std::mem::take(self)
            .encode_tables(false)
            .into_iter()
            .try_for_each(|(table, file)| transaction.stage_rows(table, file))
    }
}
