//! Fixtures for the mechanisms' tests.

use std::sync::Arc;

use runout_fleet::{Fleet, Machine, Mechanism};

use super::{LineContext, get_excitation};
use crate::{Impacts, LineGroup, Signature, SignatureSet};

/// A 1,500 rpm machine with the accelerometer `de` (sensor 0) and the additional TOML `keys`.
pub(crate) fn parse_machine(keys: &str) -> Arc<Machine> {
    let sensor = r#"sensors.de = { kind = "acceleration", unit = "g" }"#;
    let text = format!("[machines.m]\nrpm = 1500\n{sensor}\n{keys}\n[assets]\na.machine = \"m\"");
    Fleet::parse(&text).unwrap().assets[0].machine.clone()
}

/// The signatures of `mechanism` on the machine with `keys`.
pub(super) fn list_signatures(mechanism: Mechanism, keys: &str) -> Vec<Signature> {
    let mut signatures = SignatureSet::from_machine(&parse_machine(keys)).signatures;
    signatures.retain(|signature| signature.mechanism == mechanism);
    signatures
}

/// The impacts of `mechanism` for a bearing at twice the reference speed, with BPFO 3.5, BPFI 5.5, BSF 2.25 and
/// FTF 0.375.
pub(super) fn get_bearing_impacts(mechanism: Mechanism, outer_ring_turns: bool) -> Impacts {
    let orders = "orders = { bpfo = 3.5, bpfi = 5.5, bsf = 2.25, ftf = 0.375 }";
    let keys = format!("bearings.b = {{ {orders}, shaft_ratio = 2.0, outer_ring_turns = {outer_ring_turns} }}");
    *list_signatures(mechanism, &keys)[0].get_impacts().unwrap()
}

/// The line frequencies of `group` at a shaft speed of 25 Hz.
pub(super) fn list_frequencies(group: &LineGroup) -> Vec<f64> {
    group.lines.iter().map(|line| line.frequency.to_hz(25.0)).collect()
}

/// The amplitude that a `fault` of severity 1 adds to the lines of `mechanism` on the same component.
pub(super) fn compute_fault_amplitude(mechanism: Mechanism, fault: Mechanism) -> f64 {
    let get_severity = |other: Mechanism| if other == fault { 1.0 } else { 0.0 };
    let context =
        LineContext { healthy_level: 1.0, severity: get_severity(mechanism), get_component_severity: &get_severity };
    (get_excitation(mechanism).compute_line_amplitude)(&context).fault
}
