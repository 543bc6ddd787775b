use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use runout_fleet::{Block, Body, Fleet, Origin};

use super::*;

const RATE_HZ: f64 = 1024.0;
/// 80 revolutions at 1,200 rpm.
const FRAME_LENGTH: usize = 4096;

fn create_fleet(sensors: &str) -> Fleet {
    Fleet::parse(&format!("[machines.m]\nrpm = 1200\n{sensors}\n[assets]\nx = {{ machine = \"m\" }}")).unwrap()
}

fn create_one_sensor_fleet() -> Fleet {
    create_fleet("sensors.a = { kind = \"acceleration\" }")
}

fn create_two_sensor_fleet() -> Fleet {
    create_fleet("sensors.a = { kind = \"acceleration\" }\nsensors.b = { kind = \"acceleration\" }")
}

/// Each sample's value is its index since time zero, so a frame shows exactly what went into it.
fn create_block(sensor: SensorId, first: usize, length: usize) -> Record {
    let samples = (first..first + length).map(|index| index as f32).collect();
    let body = Body::Block(Block { rate_hz: RATE_HZ, rpm: None, samples });
    Record { asset: 0, sensor, time: Time(0).add_seconds(first as f64 / RATE_HZ), body, origin: Origin::default() }
}

fn create_reading(sensor: SensorId, second: i64, value: f64) -> Record {
    Record { time: Time(second * 1_000_000), body: Body::Reading(value), ..create_block(sensor, 0, 0) }
}

fn list_frames(outputs: &[FramerOutput]) -> Vec<&Frame> {
    outputs.iter().filter_map(|item| if let FramerOutput::Frame(frame) = item { Some(frame) } else { None }).collect()
}

fn list_journal(outputs: &[FramerOutput]) -> Vec<JournalEntry> {
    outputs
        .iter()
        .filter_map(|item| if let FramerOutput::Journal(entry) = item { Some(entry.clone()) } else { None })
        .collect()
}

fn run_replay(fleet: &Fleet, mut records: Vec<Record>, entries: Vec<JournalEntry>) -> Vec<FramerOutput> {
    let (mut framer, mut outputs) = (AssetFramer::new(&fleet.assets[0].machine), Vec::new());
    let context =
        &mut FramerContext { id: 0, asset: &fleet.assets[0], outputs: &mut outputs, emit_accepted_records: false };
    records.sort_by_key(|record| record.time);
    framer.load_journal(context, entries, None);
    records.into_iter().for_each(|record| framer.push_record(context, record, ArrivalMode::Archive));
    framer.finish(context);
    outputs
}

fn create_progress(now: f64, read_until: f64) -> ReadProgress {
    ReadProgress { now, own_partitions: read_until, all_partitions: read_until }
}

/// Each record is followed by a pause of so many seconds.
fn run_stream(fleet: &Fleet, arrivals: impl IntoIterator<Item = (Record, f64)>) -> Vec<FramerOutput> {
    let (mut framer, mut outputs, mut now) = (AssetFramer::new(&fleet.assets[0].machine), Vec::new(), 1.0);
    let context =
        &mut FramerContext { id: 0, asset: &fleet.assets[0], outputs: &mut outputs, emit_accepted_records: false };
    for (record, pause) in arrivals {
        framer.push_record(context, record, ArrivalMode::Live(create_progress(now, now)));
        now += pause;
        framer.advance_clock(context, create_progress(now, now));
    }
    outputs
}

#[test]
fn repeated_burst_needs_no_timeout() {
    let fleet = create_one_sensor_fleet();
    let outputs = run_stream(&fleet, [(create_block(0, 0, 1500), 3.0), (create_block(0, 60_000, 1500), 0.0)]);
    assert_eq!(
        list_frames(&outputs).iter().map(|frame| frame.captures[0].samples.len()).collect::<Vec<_>>(),
        [1500, 1500]
    );
    assert_eq!(list_journal(&outputs).len(), 1, "only the first burst needs a time-out");
}

#[test]
fn long_burst_is_cut_into_equal_frames() {
    let outputs = run_replay(&create_one_sensor_fleet(), vec![create_block(0, 0, 10_000)], vec![]);
    assert_eq!(
        list_frames(&outputs).iter().map(|frame| frame.captures[0].samples.len()).collect::<Vec<_>>(),
        [5000, 5000]
    );
}

#[test]
fn slow_shafts_get_long_frames() {
    let fleet = Fleet::parse(&create_one_sensor_fleet().text.replace("1200", "10")).unwrap();
    let outputs = run_replay(&fleet, (0..400).map(|n| create_block(0, n * 1024, 1024)).collect(), vec![]);
    assert!(list_frames(&outputs)[0].get_duration() >= 192.0);
}

#[test]
fn unsynchronized_sensors_get_separate_frames() {
    let hour = 3600 * 1024;
    let arrivals = [
        create_block(0, 0, 2048),
        create_block(0, hour, 2048),
        create_block(0, 2 * hour, 2048),
        create_block(1, hour / 2, 2048),
    ];
    let outputs = run_stream(&create_two_sensor_fleet(), arrivals.map(|record| (record, 3.0)));
    let sensors: Vec<Vec<_>> =
        list_frames(&outputs).iter().map(|frame| frame.captures.iter().map(|c| c.sensor).collect()).collect();
    assert_eq!(sensors, [[0], [0], [0], [1]]);
}

#[test]
fn readings_make_a_frame_per_timestamp() {
    let fleet = create_fleet("sensors.a = { kind = \"indicator\" }\nsensors.b = { kind = \"indicator\" }");
    let outputs = run_replay(
        &fleet,
        vec![create_reading(1, 0, 2.0), create_reading(0, 0, 1.0), create_reading(0, 60, 3.0)],
        vec![],
    );
    let list_readings =
        |frame: &&Frame| frame.readings.iter().flatten().map(|r| (r.value, r.is_new)).collect::<Vec<_>>();
    assert_eq!(
        list_frames(&outputs).iter().map(list_readings).collect::<Vec<_>>(),
        [[(1.0, true), (2.0, true)], [(3.0, true), (2.0, false)]]
    );
}

#[test]
fn duplicates_are_counted_and_conflicts_resolve_by_content() {
    let fleet = create_fleet("sensors.a = { kind = \"indicator\" }");
    for values in [[1.0, 2.0, 1.0], [2.0, 1.0, 1.0]] {
        let outputs = run_replay(&fleet, values.map(|value| create_reading(0, 5, value)).to_vec(), vec![]);
        assert_eq!(list_frames(&outputs)[0].readings[0].unwrap().value, 1.0);
        assert!(
            matches!(&outputs[1..], [FramerOutput::Duplicate, FramerOutput::Rejected(record, _)] if record.body == Body::Reading(2.0))
        );
    }
}

#[test]
fn silence_is_reported_once() {
    let arrivals = [(create_block(0, 0, 1500), 60.0), (create_block(0, 61_440, 1500), 700.0)];
    assert_eq!(
        run_stream(&create_one_sensor_fleet(), arrivals).iter().filter(|item| **item == FramerOutput::Silence).count(),
        1
    );
}

#[test]
fn backlog_waits_at_a_gap_only_with_several_partitions() {
    let fleet = create_one_sensor_fleet();
    let framed = |partitions: usize| {
        let (mut framer, mut outputs) = (AssetFramer::new(&fleet.assets[0].machine), Vec::new());
        let context =
            &mut FramerContext { id: 0, asset: &fleet.assets[0], outputs: &mut outputs, emit_accepted_records: false };
        for n in (0..400).filter(|n| *n != 300) {
            let origin = Origin { source: format!("topic/{}", n % partitions).into(), position: 0 };
            framer.push_record(
                context,
                Record { origin, ..create_block(0, n * FRAME_LENGTH, FRAME_LENGTH) },
                ArrivalMode::Live(create_progress(9.0, 1.0)),
            );
        }
        list_frames(&outputs).len()
    };
    assert_eq!([framed(1), framed(2)], [399, 0]);
}

#[test]
fn long_block_takes_linear_memory() {
    let outputs = run_replay(&create_one_sensor_fleet(), vec![create_block(0, 0, 500 * FRAME_LENGTH)], vec![]);
    let capacity: usize = list_frames(&outputs).iter().map(|frame| frame.captures[0].samples.capacity()).sum();
    assert!(list_frames(&outputs).len() == 500 && capacity <= 2 * 500 * FRAME_LENGTH, "{capacity}");
}

#[test]
fn timestamps_ahead_discard_no_later_record() {
    let readings_fleet = create_fleet("sensors.a = { kind = \"indicator\" }");
    for ahead_count in [1, 3] {
        // The clock is 50 minutes ahead for `ahead_count` records from the sixth on.
        let get_second = |index: usize| 60 * index + if (5..5 + ahead_count).contains(&index) { 3010 } else { 0 };
        let readings = (0..50).map(|index| create_reading(0, get_second(index) as i64, 1.0)).collect::<Vec<_>>();
        let bursts = (0..50).map(|index| create_block(0, 1024 * get_second(index), 1500)).collect();
        for (fleet, records) in [(&readings_fleet, readings), (&create_one_sensor_fleet(), bursts)] {
            let live = run_stream(fleet, records.iter().map(|record| (record.clone(), 3.0)));
            assert!(list_frames(&live).iter().map(|frame| frame.time).eq(records.iter().map(|record| record.time)));
            assert_eq!(list_frames(&run_replay(fleet, records, list_journal(&live))), list_frames(&live));
        }
    }
}

#[test]
fn resent_history_is_not_used_twice() {
    let records = (0..40).chain(0..40).map(|index| (create_reading(0, 60 * index, 1.0), 0.0));
    let outputs = run_stream(
        &create_fleet("sensors.a = { kind = \"indicator\" }"),
        records.chain([(create_reading(0, 9000, 1.0), 3.0)]),
    );
    assert_eq!(list_frames(&outputs).len(), 41);
}

#[test]
fn first_record_with_an_unset_clock_is_rejected() {
    let arrivals = [(create_block(0, 1024 * 1_700_000_000, 1500), 3.0), (create_block(1, 0, 1500), 3.0)];
    let outputs = run_stream(&create_two_sensor_fleet(), arrivals);
    assert!(matches!(outputs.last(), Some(FramerOutput::Rejected(_, reason)) if reason.contains("clock")));
}

#[test]
fn idle_timeout_adapts_to_a_gateway_that_pauses_within_captures() {
    let create_capture = |hour: usize| {
        (0..3).map(move |part| {
            (create_block(0, hour * 3600 * 1024 + 1000 * part, 1000), if (hour, part) == (2, 2) { 20.0 } else { 5.0 })
        })
    };
    let outputs = run_stream(&create_one_sensor_fleet(), (0..3).flat_map(create_capture));
    let lengths: Vec<_> = list_frames(&outputs).iter().map(|frame| frame.captures[0].samples.len()).collect();
    assert_eq!(lengths, [1000, 2000, 3000, 3000]);
}

#[test]
fn backlog_on_another_partition_does_not_delay_a_timeout() {
    let fleet = create_one_sensor_fleet();
    let (mut framer, mut outputs) = (AssetFramer::new(&fleet.assets[0].machine), Vec::new());
    let context =
        &mut FramerContext { id: 0, asset: &fleet.assets[0], outputs: &mut outputs, emit_accepted_records: false };
    framer.push_record(context, create_block(0, 0, 1500), ArrivalMode::Live(create_progress(1.0, 0.0)));
    framer.advance_clock(context, ReadProgress { now: 3.5, own_partitions: 3.5, all_partitions: 0.0 });
    assert_eq!(list_frames(&outputs).len(), 1);
}

/// Two channels in blocks of any size, of which some are lost.
fn generate_recordings() -> impl Strategy<Value = Vec<Record>> {
    let channel = || prop::collection::vec((16..3000usize, prop::bool::weighted(0.9)), 1..25);
    [channel(), channel()].prop_map(|channels| {
        let mut records = Vec::new();
        for (sensor, blocks) in (0..).zip(channels) {
            let mut first = 0;
            for (length, kept) in blocks {
                records.extend(kept.then(|| create_block(sensor, first, length)));
                first += length;
            }
        }
        records.sort_by_key(|record| record.time);
        records
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_sample_is_framed_once_and_no_frame_spans_a_gap(records in generate_recordings()) {
        let outputs = run_replay(&create_two_sensor_fleet(), records.clone(), vec![]);
        for sensor in 0..2 {
            let captures = || list_frames(&outputs).into_iter().flat_map(|frame| &frame.captures).filter(move |c| c.sensor == sensor);
            let own = records.iter().filter(|record| record.sensor == sensor);
            let sent = own.flat_map(|record| if let Body::Block(block) = &record.body { block.samples.clone() } else { vec![] });
            prop_assert!(captures().flat_map(|capture| capture.samples.clone()).eq(sent));
            for capture in captures() {
                prop_assert!(capture.samples.windows(2).all(|pair| pair[1] - pair[0] == 1.0));
                prop_assert!((capture.start.seconds_since(Time(0)) - f64::from(capture.samples[0]) / RATE_HZ).abs() < 1e-5);
            }
        }
    }

    #[test]
    fn arbitrary_records_are_each_used_or_rejected(
        inputs in prop::collection::vec((0..3u16, 0..40_000i64, 1..3000usize, prop::sample::select(vec![1.0, 25.6, RATE_HZ, 1e7]), prop::option::of(-10.0..1e6f64), 0.0..4.0f64), 1..40),
    ) {
        let fleet = create_fleet("sensors.a.kind = \"acceleration\"\nsensors.b.kind = \"tachometer\"\nsensors.c.kind = \"speed\"");
        let arrivals = inputs.iter().map(|&(sensor, millisecond, length, rate_hz, rpm, pause)| {
            let block = Body::Block(Block { rate_hz, rpm, samples: (0..length).map(|index| (index % 7) as f32).collect() });
            let body = if sensor == 2 { Body::Reading(rpm.unwrap_or(f64::NAN)) } else { block };
            (Record { time: Time(1000 * millisecond), body, ..create_block(sensor, 0, 0) }, pause)
        });
        let outputs = run_stream(&fleet, arrivals.chain([(create_reading(2, 99, 0.0), 1000.0)]));
        let count_samples = |body: &Body| if let Body::Block(block) = body { block.samples.len() } else { 0 };
        let sample_count: usize = outputs.iter().map(|output| match output {
            FramerOutput::Frame(frame) => frame.captures.iter().map(|capture| capture.samples.len()).sum(),
            FramerOutput::Rejected(record, _) => count_samples(&record.body),
            _ => 0,
        }).sum();
        prop_assert_eq!(sample_count, inputs.iter().filter(|input| input.0 < 2).map(|input| input.2).sum::<usize>());
    }

    #[test]
    fn block_size_does_not_change_a_streams_frames(length in 16..FRAME_LENGTH) {
        let outputs = run_replay(&create_one_sensor_fleet(), (0..=3 * FRAME_LENGTH / length).map(|n| create_block(0, n * length, length)).collect(), vec![]);
        for (n, frame) in list_frames(&outputs)[..3].iter().enumerate() {
            prop_assert_eq!((frame.captures[0].samples[0], frame.captures[0].samples.len()), ((n * FRAME_LENGTH) as f32, FRAME_LENGTH));
        }
    }

    #[test]
    fn journal_replay_repeats_any_arrival_order(
        records in generate_recordings(),
        delays in prop::collection::vec((0..12usize, prop::bool::weighted(0.15)), 50),
    ) {
        let fleet = create_two_sensor_fleet();
        let mut arrivals: Vec<_> = records.iter().cloned().zip(&delays).enumerate().collect();
        arrivals.sort_by_key(|(index, (_, (delay, _)))| index + delay);
        let last = arrivals.len().saturating_sub(1);
        let paused = arrivals.into_iter().enumerate().map(|(n, (_, (record, (_, pause))))| (record, if n == last { 60.0 } else if *pause { 3.0 } else { 0.01 }));
        let live = run_stream(&fleet, paused);
        let again = run_replay(&fleet, records, list_journal(&live));
        prop_assert_eq!(list_frames(&again), list_frames(&live));
        prop_assert_eq!(list_journal(&again), list_journal(&live));
    }
}
