use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use runout_fleet::{Origin, Reject};

use runout_storage::tables;

use super::*;

fn take_over(store: &Store) -> CheckpointWriter {
    let mut writer = CheckpointWriter::new(store.clone(), read_newest_manifest(store).unwrap().unwrap_or_default());
    writer
        .commit(Manifest { publishing: writer.manifest.publishing.clone(), ..writer.manifest.create_next() })
        .unwrap();
    writer
}

/// Stages the next row, whose position counts the rows before it.
fn stage_row(writer: &CheckpointWriter, publish: bool) -> Manifest {
    let mut next = writer.manifest.create_next();
    let count = next.positions.entry("rows".into()).or_default().offset.get_or_insert(0);
    let row = Reject::new(Origin { source: "test".into(), position: *count }, None, String::new(), Vec::new());
    *count += 1;
    next.staged
        .entry("rejects".into())
        .or_default()
        .push(writer.stage_blob("rejects", tables::encode_rows(&[row])).unwrap());
    if publish {
        next.publish_staged();
    }
    next
}

fn create_store() -> (tempfile::TempDir, Store) {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path().to_str().unwrap()).unwrap();
    (directory, store)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 25, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn committed_rows_appear_once_after_any_crash(steps in prop::collection::vec((any::<bool>(), 0..4u8), 1..10)) {
        let (_directory, store) = create_store();
        let mut writer = take_over(&store);
        for (publish, crash) in steps {
            let next = stage_row(&writer, publish);
            match crash {
                0 => {}
                1 => _ = store.put_exclusive(&format_manifest_key(next.number), next.encode().into()).unwrap(),
                _ => writer.commit(next).unwrap(),
            }
            let rows: Vec<Reject> = OutputReader { store: store.clone() }.read_rows(None).unwrap();
            if crash < 3 {
                writer = take_over(&store);
            }
            let committed = writer.manifest.positions.get("rows").and_then(|position| position.offset).unwrap_or(0);
            prop_assert!(rows.iter().map(|row| row.position).eq(0..committed));
        }
        writer.commit(stage_row(&writer, true)).unwrap();
        prop_assert_eq!(store.list("_state").unwrap().len(), 1, "only the manifest is left");
    }
}

#[test]
fn second_writer_fences_the_first_however_far_ahead_it_gets() {
    for commits in 0..3 {
        let (_directory, store) = create_store();
        let (mut first, mut second) = (take_over(&store), take_over(&store));
        (0..commits).for_each(|_| second.commit(stage_row(&second, true)).unwrap());
        assert!(matches!(first.commit(stage_row(&first, true)), Err(Error::Fenced(_))));
        second.commit(stage_row(&second, true)).unwrap();
        assert_eq!(OutputReader { store }.read_rows::<Reject>(None).unwrap().len(), commits + 1);
    }
}

#[test]
fn damaged_or_missing_manifest_is_never_read_as_empty() {
    let (_directory, store) = create_store();
    let mut writer = take_over(&store);
    writer.commit(stage_row(&writer, false)).unwrap();
    let key = format_manifest_key(writer.manifest.number);
    let altered = String::from_utf8(writer.manifest.encode()).unwrap().replace("\"offset\":1", "\"offset\":7");
    for bytes in [altered, String::new()] {
        store.put(&key, bytes.into()).unwrap();
        assert!(matches!(read_newest_manifest(&store), Err(Error::Damaged(_))));
    }
    store.delete(&key).unwrap();
    assert!(read_newest_manifest(&store).unwrap_err().to_string().contains("no checkpoint"));
}

#[test]
fn backup_is_restored_only_while_no_table_file_is_newer() {
    let (_directory, store) = create_store();
    let mut writer = take_over(&store);
    writer.commit(stage_row(&writer, true)).unwrap();
    backup::write_backup(&store, &writer.manifest).unwrap();
    writer.commit(stage_row(&writer, false)).unwrap();
    store.put(&format_manifest_key(writer.manifest.number), "damaged".into()).unwrap();
    assert!(backup::restore_backup(&store).unwrap());

    let mut writer = take_over(&store);
    writer.commit(stage_row(&writer, true)).unwrap();
    let rows: Vec<Reject> = OutputReader { store: store.clone() }.read_rows(None).unwrap();
    assert_eq!(rows.iter().map(|row| row.position).collect::<Vec<_>>(), [0, 1]);
    assert!(!backup::restore_backup(&store).unwrap());
}

#[test]
fn newer_format_is_refused_as_a_usage_error() {
    let text = String::from_utf8(Manifest::default().encode()).unwrap().replace("\"format\":2", "\"format\":3");
    assert!(matches!(Manifest::decode(text.as_bytes(), "manifest"), Err(Error::Usage(_))));
}
