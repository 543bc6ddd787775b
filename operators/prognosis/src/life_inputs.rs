//! The inputs of a trained life head.

use runout_fleet::{Machine, Name, SensorKind};
use runout_model::life::LifeHead;
use runout_physics::SensorFeatures;
use runout_signal::{Frame, OCTAVE_COUNT};

use crate::LifeState;

/// One running frame's inputs. `values` and then `conditions` are in the order of [`list_life_inputs`].
#[derive(Clone, Debug, PartialEq)]
pub struct LifeFeatures {
    pub age_hours: f32,
    /// Load-weighted revolutions, as hours at the reference speed and load.
    pub usage_hours: f32,
    pub values: Vec<f32>,
    pub conditions: Vec<f32>,
}

fn is_setting(kind: SensorKind) -> bool {
    matches!(kind, SensorKind::Load | SensorKind::Condition)
}

fn is_measurement(kind: SensorKind) -> bool {
    matches!(kind, SensorKind::Temperature | SensorKind::Indicator)
}

/// The names of a machine's values, and then of its conditions.
pub fn list_life_inputs(machine: &Machine) -> Vec<Name> {
    let mut names = Vec::<Name>::new();
    for (_, sensor) in machine.filter_sensors(SensorKind::is_vibration) {
        names.extend(["rms", "peak", "kurtosis"].map(|feature| format!("{}: {feature}", sensor.name).into()));
        names.extend((1..=OCTAVE_COUNT).map(|octave| format!("{}: octave {octave}", sensor.name).into()));
    }
    names.extend(machine.filter_sensors(is_measurement).map(|(_, sensor)| sensor.name.clone()));
    names.push("shaft speed".into());
    names.extend(machine.filter_sensors(is_setting).map(|(_, sensor)| sensor.name.clone()));
    names
}

impl LifeFeatures {
    /// `sensors` are the frame's usable captures. An input that the frame lacks is NaN.
    pub fn extract<'a>(
        life: &LifeState,
        machine: &Machine,
        frame: &Frame,
        sensors: impl Iterator<Item = &'a SensorFeatures> + Clone,
        hz: Option<f64>,
    ) -> Self {
        let mut values = Vec::with_capacity(machine.sensors.len());
        for (id, _) in machine.filter_sensors(SensorKind::is_vibration) {
            match sensors.clone().find(|features| features.sensor == id) {
                Some(SensorFeatures { quality, octaves_db, .. }) => {
                    values.extend([quality.rms, quality.peak, quality.kurtosis]);
                    values.extend(octaves_db.map(|db| 10f32.powf(db / 20.0)));
                }
                None => values.extend([f32::NAN; 3 + OCTAVE_COUNT]),
            }
        }
        values.extend(machine.filter_sensors(is_measurement).map(|(id, _)| frame.get_value(machine, id)));
        let settings = machine.filter_sensors(is_setting).map(|(id, _)| frame.get_value(machine, id));
        let conditions = [hz.map_or(f32::NAN, |hz| hz as f32)].into_iter().chain(settings).collect();
        Self { age_hours: life.age_hours as f32, usage_hours: life.usage_hours as f32, values, conditions }
    }

    /// The inputs of `head`, matched by name against `names`, which label these features. One that the machine lacks
    /// is NaN. Returns `None` if it lacks every value.
    pub fn select_head_inputs(&self, names: &[Name], head: &LifeHead) -> Option<Self> {
        if head.input_names == names {
            return Some(self.clone());
        }
        let (value_names, condition_names) = names.split_at(self.values.len());
        let (head_values, head_conditions) = head.input_names.split_at(head.normaliser.floors.len());
        let select = |expected: &[Name], available: &[Name], inputs: &[f32]| -> Vec<f32> {
            let find_index = |name| available.iter().position(|other| other == name);
            expected.iter().map(|name| find_index(name).map_or(f32::NAN, |index| inputs[index])).collect()
        };
        head_values.iter().any(|name| value_names.contains(name)).then(|| Self {
            values: select(head_values, value_names, &self.values),
            conditions: select(head_conditions, condition_names, &self.conditions),
            ..*self
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn head_inputs_are_matched_by_name() {
        let mut head = LifeHead { input_names: ["a", "b", "c", "speed"].map(Name::from).into(), ..LifeHead::default() };
        head.normaliser.floors = vec![None; 3];
        let features =
            LifeFeatures { age_hours: 1.0, usage_hours: 1.0, values: vec![7.0, 2.0, 3.0], conditions: vec![25.0] };
        let inputs = features.select_head_inputs(&["added", "b", "c", "speed"].map(Name::from), &head).unwrap();
        assert!(inputs.values[0].is_nan() && inputs.values[1..] == [2.0, 3.0] && inputs.conditions == [25.0]);
        assert_eq!(features.select_head_inputs(&["x", "y", "z", "speed"].map(Name::from), &head), None);
    }
}
