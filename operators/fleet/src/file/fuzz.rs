//! Seeded fuzzing: any text parses to a valid fleet or to an error, and never panics.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::tests::FAN_FLEET;
use super::validation::MAX_DURATION;
use crate::Fleet;

const KEYS: &str = "machine site criticality external_id device rpm rpm_range iso_class zone_limits_mm_s \
    commissioning baseline rul_horizon risk_horizon failure_level allowed_lateness idle_timeout sensors \
    sensors.de.kind sensors.de.unit sensors.de.near sensors.de.direction sensors.de.pulses_per_revolution \
    sensors.de.range sensors.de.tag sensors.new shafts.shaft.ratio shafts.impeller.ratio \
    shafts.impeller.ratio_tolerance shafts.impeller.vanes bearings.drive_end.elements \
    bearings.drive_end.element_diameter_mm bearings.drive_end.pitch_diameter_mm bearings.drive_end.contact_angle_deg \
    bearings.fan_end.orders bearings.fan_end.designation bearings.fan_end.shaft bearings.fan_end.shaft_ratio \
    bearings.machine gears.first.teeth gears.first.shaft belts.main.order motors.drive.poles motors.drive.line_hz \
    motors.drive.drive";

/// Separated by `|`.
const VALUES: &str = "0|1|4|-1|0.05|1e-320|1e308|nan|inf|-inf|4294967295|9223372036854775807|true|{}|[]|[0, 0]|\
    [1, 2]|[nan, 1]|[4294967295, 1]|[1, 2, 3]|''|'fan'|'shaft'|'impeller'|'g'|'°F'|'speed'|'axial'|'high'|\
    'large-rigid'|'ß6205é'|'0s'|'7d'|'1000y'|'1001y'|'584542046090y'|'18446744073709551615s'|2026-03-01|\
    [2026-03-01, 2026-03-08T06:00:00Z]|[07:00:00, '+262142-12-31']|{ bpfo = 3.5, bpfi = 5.5, bsf = 2.3, ftf = 0.4 }|\
    { bpfo = inf, bpfi = nan, bsf = 0, ftf = -1 }";

fn generate_key() -> impl Strategy<Value = &'static str> {
    select(KEYS.split_whitespace().collect::<Vec<_>>())
}

fn generate_value() -> impl Strategy<Value = &'static str> {
    select(VALUES.split('|').collect::<Vec<_>>())
}

fn assert_valid_or_error(text: &str) {
    let fleet = match Fleet::parse(text) {
        Ok(fleet) => fleet,
        Err(error) => {
            assert!(error.to_string().starts_with("fleet file"), "{error}");
            return;
        }
    };
    for (id, asset) in (0..).zip(&fleet.assets) {
        let machine = &asset.machine;
        assert_eq!(fleet.find_asset_id(&asset.name), Some(id));
        assert!(!machine.sensors.is_empty());
        assert!(machine.shafts.iter().all(|shaft| shaft.ratio.is_finite() && shaft.ratio > 0.0));
        let durations = [machine.commissioning, machine.risk_horizon, machine.allowed_lateness, machine.idle_timeout];
        assert!(durations.into_iter().chain(machine.rul_horizon).all(|duration| duration <= MAX_DURATION));
        assert_eq!(machine.compute_fingerprint(), machine.as_ref().clone().compute_fingerprint());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn character_mutations_never_panic(edits in vec((any::<Index>(), 0..4usize, any::<Option<char>>()), 1..4)) {
        let mut characters: Vec<char> = FAN_FLEET.chars().collect();
        for (position, deleted_count, inserted) in edits {
            let start = position.index(characters.len());
            let end = (start + deleted_count).min(characters.len());
            characters.splice(start..end, inserted);
        }
        assert_valid_or_error(&String::from_iter(characters));
    }

    #[test]
    fn line_mutations_never_panic(edits in vec((any::<Index>(), any::<Option<Index>>()), 1..4)) {
        let mut lines: Vec<_> = FAN_FLEET.lines().collect();
        for (source, destination) in edits {
            let line = lines.remove(source.index(lines.len()));
            if let Some(destination) = destination {
                lines.insert(destination.index(lines.len()), line);
            }
        }
        assert_valid_or_error(&lines.join("\n"));
    }

    #[test]
    fn generated_keys_never_panic(entries in vec((generate_key(), generate_value()), 1..3)) {
        let lines: Vec<_> = entries.iter().map(|(key, value)| format!("{key} = {value}")).collect();
        let keys = lines.join("\n");
        assert_valid_or_error(&format!("{FAN_FLEET}[assets.fan-14]\nmachine = 'fan'\n{keys}"));
        assert_valid_or_error(&format!("[assets]\na.machine = 'm'\n[machines.m]\nsensors.x.kind = 'load'\n{keys}"));
    }
}
