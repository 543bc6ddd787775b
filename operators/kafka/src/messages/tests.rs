use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use runout_fleet::Block;

use runout_storage::archive::SensorRow;

use super::*;

const NOW: Time = Time(1_800_000_000_000_000);
const ROW: &str = r#"{"asset":"p1","channel":"x","time":"2026-01-01T00:00:00Z","sample_rate":1000,"samples":[1, -2.5e0,null],"scale":2}"#;
const NEW_YEAR: Time = Time(1_767_225_600_000_000);

fn create_fleet(messages: &str) -> Fleet {
    let machines = r#"
        [machines.pump]
        sensors.x = { kind = "acceleration" }
        sensors.y = { kind = "acceleration" }
        sensors.speed = { kind = "speed", device = "plc", tag = "line" }
        [assets]
        p1 = { machine = "pump", device = "7001" }
        p2 = { machine = "pump" }
        [messages]
    "#;
    Fleet::parse(&format!("{machines}{messages}")).unwrap()
}

fn decode_payload(messages: &str, payload: impl AsRef<[u8]>) -> Vec<Decoded> {
    decode_message(&create_fleet(messages), &Origin::default(), payload.as_ref(), NOW)
}

fn decode_records(messages: &str, payload: impl AsRef<[u8]>) -> Vec<Record> {
    let record = |item| if let Decoded::Record(record) = item { record } else { panic!("{item:?}") };
    decode_payload(messages, payload).into_iter().map(record).collect()
}

fn get_samples(record: &Record) -> &[f32] {
    if let Body::Block(block) = &record.body { &block.samples } else { panic!("a reading") }
}

fn create_arrow_message() -> Vec<u8> {
    let block = Body::Block(Block { rate_hz: 1000.0, rpm: Some(1500.0), samples: vec![1.0, 2.0, 3.0] });
    let row = |channel: &str, body| SensorRow { asset: "p2".into(), channel: channel.into(), time: NEW_YEAR, body };
    encode_arrow(&[row("x", block), row("speed", Body::Reading(7.0))])
}

#[test]
fn json_row_is_scaled_and_a_null_sample_is_a_dropout() {
    let record = &decode_records("", ROW)[0];
    assert_eq!((record.time, &get_samples(record)[..2]), (NEW_YEAR, &[2.0, -5.0][..]));
    assert!(get_samples(record)[2].is_nan());
    // As Python's `json` writes it.
    assert!(get_samples(&decode_records("", ROW.replace("[1,", "[NaN,"))[0])[0].is_nan());
}

#[test]
fn arrow_message_carries_both_kinds_of_row() {
    let actual = decode_records("", create_arrow_message());
    assert_eq!((get_samples(&actual[0]), &actual[1].body), (&[1.0, 2.0, 3.0][..], &Body::Reading(7.0)));
}

#[test]
fn gateway_sends_packed_axes_of_a_split_capture() {
    let format = r#"asset = "meta.id"
        time = "meta.ts"
        time_unit = "s"
        sample_rate_hz = 1000
        sample_scale = 0.5
        channels = { x = "axes.0", y = "axes.1" }
        packing = "#;
    for (packing, x, y) in [
        ("int16-le", "AQD+/w==", "AwAEAA=="),
        ("int16-be", "AAH//g==", "AAMABA=="),
        ("float32-le", "AACAPwAAAMA=", "AABAQAAAgEA="),
        ("float32-be", "P4AAAMAAAAA=", "QEAAAECAAAA="),
    ] {
        let message = format!(r#"{{"meta":{{"id":7001,"ts":1767225600}},"sample_offset":500,"axes":["{x}","{y}"]}}"#);
        let actual = decode_records(&format!("{format}\"{packing}\""), message);
        assert_eq!(
            (get_samples(&actual[0]), get_samples(&actual[1])),
            (&[0.5, -1.0][..], &[1.5, 2.0][..]),
            "{packing}"
        );
        assert_eq!(actual[0].time, NEW_YEAR.add_seconds(0.5));
    }
}

#[test]
fn one_tag_serves_many_assets_and_foreign_traffic_can_be_ignored() {
    let actual = decode_records("", r#"{"asset":"plc","channel":"line","time":1767225600000,"value":"1480"}"#);
    assert_eq!(
        actual.iter().map(|record| (record.asset, record.time)).collect::<Vec<_>>(),
        [(0, NEW_YEAR), (1, NEW_YEAR)]
    );
    assert_eq!(decode_payload("ignore_unknown = true", r#"{"asset":"door","state":"open"}"#), [Decoded::Ignored]);
}

#[test]
fn bad_message_is_rejected_with_its_cause() {
    for (payload, cause) in [
        (ROW.replace("p1", "p9"), "no asset `p9`"),
        (ROW.replace("2026", "2036"), "in the future"),
        (ROW.replace("2026-01-01T", "noon"), "not an RFC 3339 time"),
        (ROW.replace("\"2026-01-01T00:00:00Z\"", "1767225600"), "set time_unit = \"s\""),
        (ROW.replace("1000", "0"), "`sample_rate` must be"),
        (ROW.replace("null", "[1]"), "sample 2 is `[1]`"),
        (ROW.replace(" -2.5e0", ""), "sample 1 is ``"),
        (ROW.replace("-2.5e0", "--2"), "sample 1 is `--2`"),
        (ROW.replace("-2.5e0", "2 5"), "sample 1 is `2 5`"),
        (ROW.replace("\"x\"", "\"speed\""), "needs a `value`"),
        (ROW[..40].to_owned(), "not a JSON object"),
        ("[".repeat(100_000), "nested more than 32"),
        (" ".repeat(MAX_MESSAGE_BYTES + 1), "is over"),
    ] {
        let actual = decode_payload("", payload);
        assert!(matches!(&actual[..], [Decoded::Rejected(reject)] if reject.reason.contains(cause)), "{cause}");
    }
}

#[test]
fn event_time_is_read_in_any_epoch_unit() {
    let decode_time = |time: &str| {
        let payload = format!(r#"{{"asset":"p1","event":"replaced","time":{time}}}"#);
        decode_event(&create_fleet(""), Origin::default(), payload.as_bytes()).map(|event| event.time).ok()
    };
    for time in ["1767225600", "1767225600.0", "1767225600000", "1767225600000000", "1767225600000000000"] {
        assert_eq!(decode_time(time), Some(NEW_YEAR), "{time}");
    }
    assert_eq!(["0", "41", "20260101", "1e30"].map(decode_time), [None; 4]);
}

proptest! {
    // Set PROPTEST_CASES for a longer fuzz run.
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn arbitrary_payload_never_panics(text in r#"([\[\]{}:,\\" ]|"(asset|time|event|samples|value|p1|x)"|-?[0-9]{1,20}(e[0-9]{1,3})?|null|é){0,30}"#) {
        let fleet = create_fleet("");
        let mut router = Router { fleet: &fleet, origin: &Origin::default(), now: NOW, decoded: Vec::new() };
        let result = json::JsonDecoder.decode_rows(&mut router, text.as_bytes());
        prop_assert!(result.is_err() || !router.decoded.is_empty());
        prop_assert!(decode_event(&fleet, Origin::default(), text.as_bytes()).is_err());
    }

    #[test]
    fn samples_come_through_json_bit_for_bit(sent in prop::collection::vec(prop_oneof![-9f32..9.0, prop::num::f32::NORMAL], 1..50)) {
        let json = Body::Block(Block { rate_hz: 1000.0, rpm: None, samples: sent.clone() }).to_json("p1", "x", Some(NEW_YEAR));
        prop_assert_eq!(get_samples(&decode_records("", json)[0]).to_vec(), sent);
    }

    #[test]
    fn mutated_message_gives_usable_records_or_a_reject(
        mutants in prop::collection::vec((any::<bool>(), prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6)), 40),
    ) {
        let (fleet, seeds) = (create_fleet("packing = \"int16-le\""), [create_arrow_message(), ROW.into()]);
        for (json, changes) in mutants {
            let mut payload = seeds[usize::from(json)].clone();
            for (index, byte) in changes {
                *index.get_mut(&mut payload) = byte;
            }
            for item in decode_message(&fleet, &Origin::default(), &payload, NOW) {
                match item {
                    Decoded::Record(Record { asset, sensor, time, body, .. }) => {
                        prop_assert_eq!(body.find_rejection_reason(&fleet, Channel { asset, sensor }, time, NOW), None);
                    }
                    Decoded::Rejected(reject) => prop_assert!(!reject.bytes.is_empty()),
                    Decoded::Ignored => prop_assert!(false, "nothing is ignored by default"),
                }
            }
        }
    }
}
