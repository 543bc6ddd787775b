//! The output tables that tests compare.

use std::fmt::Debug;
use std::sync::LazyLock;

use runout_fleet::{Alert, AttributionRow, HealthRow, Time};
use runout_topologies::OutputReader;

use super::{ASSET_COUNT, CAPTURE_COUNT, PLANT, TestDirectory};

/// The tables of an uninterrupted replay of [`PLANT`] on one worker.
pub static EXPECTED: LazyLock<Tables> = LazyLock::new(|| {
    let tables = TestDirectory::new().replay_rows(&PLANT.rows, "out", "--workers 1");
    assert!(tables.alerts.len() >= 4, "{} alerts", tables.alerts.len());
    assert_eq!(tables.health.len(), ASSET_COUNT * CAPTURE_COUNT);
    tables
});

#[derive(Clone, Debug, PartialEq)]
pub struct Tables {
    pub health: Vec<HealthRow>,
    pub attributions: Vec<AttributionRow>,
    pub alerts: Vec<Alert>,
}

/// A failure shows only the first row that differs.
#[track_caller]
pub fn assert_rows_equal<T: PartialEq + Debug>(actual: &[T], expected: &[T]) {
    for (actual, expected) in actual.iter().zip(expected) {
        assert_eq!(actual, expected);
    }
    assert_eq!(actual.len(), expected.len());
}

impl Tables {
    pub fn read_output(location: &str) -> Self {
        let output = OutputReader::open(location).unwrap();
        let (health, attributions) = (output.read_rows(None).unwrap(), output.read_rows(None).unwrap());
        Self { health, attributions, alerts: output.read_rows(None).unwrap() }.sort_rows()
    }

    /// By asset and time. The sort is stable, so that one frame's rows keep their order.
    pub fn sort_rows(mut self) -> Self {
        self.health.sort_by_key(|row| (row.asset.clone(), row.time));
        self.attributions.sort_by_key(|row| (row.asset.clone(), row.time));
        self.alerts.sort_by_key(|row| (row.asset.clone(), row.time));
        self
    }

    pub fn filter_rows(&self, predicate: impl Fn(&str, Time) -> bool) -> Self {
        let mut tables = self.clone();
        tables.health.retain(|row| predicate(&row.asset, row.time));
        tables.attributions.retain(|row| predicate(&row.asset, row.time));
        tables.alerts.retain(|row| predicate(&row.asset, row.time));
        tables
    }

    #[track_caller]
    pub fn assert_equal(&self, expected: &Self) {
        assert_rows_equal(&self.health, &expected.health);
        assert_rows_equal(&self.attributions, &expected.attributions);
        assert_rows_equal(&self.alerts, &expected.alerts);
    }
}
