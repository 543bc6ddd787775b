//! Overheating: friction heats a component in proportion to its damage, load and speed.

use std::collections::BTreeMap;

use runout_fleet::{Machine, Mechanism, Name, SensorKind};

use super::{AlertText, Descriptor, Excitation};
use crate::{Pattern, Signature};

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    alert_text: AlertText { name: "Overheating", advice: "Check the lubrication, the cooling and the load." },
    build_signatures,
    excitation: Excitation { compute_temperature_rise: |severity| 1.8 * severity.sqrt(), ..Excitation::DEFAULT },
};

fn build_signatures(machine: &Machine) -> Vec<Signature> {
    let mut sensors_by_component = BTreeMap::<Name, Vec<_>>::new();
    for (id, sensor) in machine.filter_sensors(|kind| kind == SensorKind::Temperature) {
        let component = sensor.near.clone().unwrap_or_else(|| Machine::WHOLE.into());
        sensors_by_component.entry(component).or_default().push(id);
    }
    let build_signature = |(component, sensors)| Signature {
        component,
        mechanism: Mechanism::Thermal,
        ratio: 1.0,
        pattern: Pattern::Temperature,
        sensors,
    };
    sensors_by_component.into_iter().map(build_signature).collect()
}

#[cfg(test)]
mod tests {
    use runout_fleet::Mechanism;

    use crate::mechanisms::test_support::list_signatures;

    #[test]
    fn temperature_sensors_are_grouped_by_component() {
        let keys = r#"sensors.t1 = { kind = "temperature", unit = "degC", near = "shaft" }
            sensors.t2 = { kind = "temperature", unit = "degC" }
            sensors.t3 = { kind = "temperature", unit = "degC", near = "shaft" }"#;
        let signatures = list_signatures(Mechanism::Thermal, keys);
        let actual: Vec<_> =
            signatures.iter().map(|signature| (&*signature.component, signature.sensors.clone())).collect();
        assert_eq!(actual, [("shaft", vec![1, 3]), ("machine", vec![2])]);
    }
}
