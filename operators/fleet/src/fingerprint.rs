//! The machine fingerprint: a hash of the fields that a baseline depends on.
//!
//! Checkpoints store the hash, so the JSON of the `Stored*` types is a storage format. Renaming, reordering or adding
//! a field restarts commissioning for every asset.

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::{DefectOrders, Machine, StringEnum};

#[derive(Serialize)]
struct StoredMachine<'a> {
    sensors: Vec<StoredSensor<'a>>,
    shafts: Vec<StoredShaft<'a>>,
    bearings: Vec<StoredBearing<'a>>,
    gears: Vec<StoredGear<'a>>,
    belts: Vec<StoredBelt<'a>>,
    motors: Vec<StoredMotor<'a>>,
    rpm: Option<f64>,
}

#[derive(Serialize)]
struct StoredSensor<'a> {
    name: &'a str,
    kind: &'static str,
    unit: StoredUnit<'a>,
    near: Option<&'a str>,
    direction: Option<&'static str>,
    pulses_per_revolution: f64,
}

#[derive(Serialize)]
struct StoredUnit<'a> {
    label: &'a str,
    /// Gain and offset.
    conversion: Option<(f64, f64)>,
}

#[derive(Serialize)]
struct StoredShaft<'a> {
    name: &'a str,
    ratio: f64,
    ratio_tolerance: f64,
    vanes: Option<u32>,
}

#[derive(Serialize)]
struct StoredBearing<'a> {
    name: &'a str,
    ratio: f64,
    ratio_tolerance: f64,
    orders: Option<StoredOrders>,
    outer_ring_turns: bool,
}

#[derive(Serialize)]
struct StoredOrders {
    bpfo: f64,
    bpfi: f64,
    bsf: f64,
    ftf: f64,
}

#[derive(Serialize)]
struct StoredGear<'a> {
    name: &'a str,
    teeth: [u32; 2],
    ratio: f64,
}

#[derive(Serialize)]
struct StoredBelt<'a> {
    name: &'a str,
    order: f64,
}

#[derive(Serialize)]
struct StoredMotor<'a> {
    name: &'a str,
    poles: u32,
    line_hz: Option<f64>,
}

fn serialize_machine(machine: &Machine) -> String {
    let sensors = machine.sensors.iter().map(|sensor| StoredSensor {
        name: &sensor.name,
        kind: sensor.kind.as_str(),
        unit: StoredUnit { label: &sensor.unit.label, conversion: sensor.unit.conversion },
        near: sensor.near.as_deref(),
        direction: sensor.direction.map(StringEnum::as_str),
        pulses_per_revolution: sensor.pulses_per_revolution,
    });
    let shafts = machine.shafts.iter().map(|shaft| StoredShaft {
        name: &shaft.name,
        ratio: shaft.ratio,
        ratio_tolerance: shaft.ratio_tolerance,
        vanes: shaft.vanes,
    });
    let bearings = machine.bearings.iter().map(|bearing| StoredBearing {
        name: &bearing.name,
        ratio: bearing.ratio,
        ratio_tolerance: bearing.ratio_tolerance,
        orders: bearing.orders.map(|DefectOrders { bpfo, bpfi, bsf, ftf }| StoredOrders { bpfo, bpfi, bsf, ftf }),
        outer_ring_turns: bearing.outer_ring_turns,
    });
    let gears = machine.gears.iter().map(|gear| StoredGear { name: &gear.name, teeth: gear.teeth, ratio: gear.ratio });
    let belts = machine.belts.iter().map(|belt| StoredBelt { name: &belt.name, order: belt.order });
    let motors = machine.motors.iter().map(|motor| StoredMotor {
        name: &motor.name,
        poles: motor.poles,
        line_hz: motor.line_hz,
    });
    let stored = StoredMachine {
        sensors: sensors.collect(),
        shafts: shafts.collect(),
        bearings: bearings.collect(),
        gears: gears.collect(),
        belts: belts.collect(),
        motors: motors.collect(),
        rpm: machine.rpm,
    };
    serde_json::to_string(&stored).expect("strings and numbers serialise to JSON")
}

impl Machine {
    /// Changes when an edit to the fleet file invalidates this machine's baseline.
    pub fn compute_fingerprint(&self) -> u64 {
        xxh3_64(serialize_machine(self).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Fleet;

    #[test]
    fn hashed_json_matches_stored_format() {
        let fleet = Fleet::parse(
            r#"
            [machines.fan]
            rpm = 1480
            iso_class = "medium-rigid"
            commissioning = "2d"
            sensors.de = { kind = "acceleration", unit = "g", near = "de", direction = "radial", range = [-5, 5] }
            sensors.tach = { kind = "tachometer", pulses_per_revolution = 2, device = "plc", tag = "T-1" }
            shafts.impeller = { ratio = 0.62, ratio_tolerance = 0.02, vanes = 12 }
            bearings.de = { orders = { bpfo = 3.5, bpfi = 5.5, bsf = 2.25, ftf = 0.4 }, shaft = "impeller" }
            bearings.nde = { outer_ring_turns = true }
            gears.first = { teeth = [32, 96], shaft_ratio = 0.5 }
            belts.main = { order = 0.21 }
            motors.direct = { poles = 4, line_hz = 50 }
            motors.inverter = { poles = 2, drive = true }

            [assets]
            fan-1 = { machine = "fan" }
            "#,
        )
        .unwrap();
        let expected = concat!(
            r#"{"sensors":[{"name":"de","kind":"acceleration","unit":{"label":"g","conversion":[9.80665,0.0]},"#,
            r#""near":"de","direction":"radial","pulses_per_revolution":1.0},"#,
            r#"{"name":"tach","kind":"tachometer","unit":{"label":"","conversion":null},"#,
            r#""near":null,"direction":null,"pulses_per_revolution":2.0}],"#,
            r#""shafts":[{"name":"shaft","ratio":1.0,"ratio_tolerance":0.0,"vanes":null},"#,
            r#"{"name":"impeller","ratio":0.62,"ratio_tolerance":0.02,"vanes":12}],"#,
            r#""bearings":[{"name":"de","ratio":0.62,"ratio_tolerance":0.02,"#,
            r#""orders":{"bpfo":3.5,"bpfi":5.5,"bsf":2.25,"ftf":0.4},"outer_ring_turns":false},"#,
            r#"{"name":"nde","ratio":1.0,"ratio_tolerance":0.0,"orders":null,"outer_ring_turns":true}],"#,
            r#""gears":[{"name":"first","teeth":[32,96],"ratio":0.5}],"#,
            r#""belts":[{"name":"main","order":0.21}],"#,
            r#""motors":[{"name":"direct","poles":4,"line_hz":50.0},{"name":"inverter","poles":2,"line_hz":null}],"#,
            r#""rpm":1480.0}"#,
        );
        let machine = &fleet.assets[0].machine;
        assert_eq!(serialize_machine(machine), expected);
        assert_eq!(machine.compute_fingerprint(), xxh3_64(expected.as_bytes()));
    }
}
