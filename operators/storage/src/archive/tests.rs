use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn read_at_least(reader: &mut ArchiveReader, min_rows: usize) -> Vec<ArchiveRow> {
    let mut rows = Vec::new();
    while rows.len() < min_rows && reader.read_rows(&mut rows).unwrap() {}
    rows
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_layout_reads_in_time_order_and_resumes_exactly(
        files in prop::collection::vec((prop::collection::vec((0..4u8, 0..500i64), 1..120), any::<bool>()), 1..4),
        rows_before_restart in 0..300usize,
    ) {
        let directory = tempfile::tempdir().unwrap();
        let mut expected = BTreeMap::<Name, Vec<Time>>::new();
        for (file_index, (mut keys, is_sorted)) in files.into_iter().enumerate() {
            if is_sorted {
                keys.sort();
            }
            let build_row = |&(asset, time): &(u8, i64)| SensorRow {
                asset: format!("asset-{asset}").into(), channel: "c".into(), time: Time(time), body: Body::Reading(1.0),
            };
            let rows: Vec<_> = keys.iter().map(build_row).collect();
            rows.iter().for_each(|row| expected.entry(row.asset.clone()).or_default().push(row.time));
            std::fs::write(directory.path().join(format!("{file_index}.parquet")), encode_archive(&rows)).unwrap();
        }
        expected.values_mut().for_each(|times| times.sort());

        let archive = Arc::new(Archive::open(directory.path().to_str().unwrap(), ColumnNames::default()).unwrap());
        let mut first_reader = ArchiveReader::new(archive.clone(), ReadOrder::PerAsset, |_| Some(0));
        let mut rows = read_at_least(&mut first_reader, rows_before_restart);
        let consumed_counts: BTreeMap<_, _> = first_reader.get_consumed_row_counts().collect();
        let mut second_reader = ArchiveReader::new(archive.clone(), ReadOrder::PerAsset, |name| consumed_counts.get(&Name::from(name)).copied());
        rows.extend(read_at_least(&mut second_reader, usize::MAX));

        let mut actual = BTreeMap::<Name, Vec<Time>>::new();
        for row in rows {
            let name = &archive.get_asset_names()[row.asset as usize];
            actual.entry(name.clone()).or_default().push(row.time.unwrap());
            prop_assert_eq!(row.is_last, actual[name].len() == expected[name].len());
        }
        prop_assert_eq!(actual, expected);
    }
}

#[test]
fn invalid_parquet_error_names_file() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("notes.parquet"), "asset,channel\n").unwrap();
    let error = Archive::open(directory.path().to_str().unwrap(), ColumnNames::default()).unwrap_err();
    assert!(matches!(&error, Error::Usage(message) if message.contains("notes.parquet: not a complete Parquet file")));
}
