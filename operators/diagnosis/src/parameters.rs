//! The physical parameters that commissioning has learned, for the fleet views and for priors.

use std::f32::consts::TAU;

use runout_fleet::{Machine, Name, SensorId, SensorKind, Time};
use runout_physics::dynamics::Support;

use crate::scoring::{RMS_INDEX, format_parameter_name};
use crate::{BaselineStage, Context, SensorBaselines};

#[derive(Clone, Debug)]
pub(crate) struct BaselineReport {
    /// Empty during commissioning.
    pub parameters: Vec<(Name, f32)>,
    pub support: Option<Support>,
}

fn to_amplitude(db: f32) -> f32 {
    10f32.powf(db / 20.0)
}

impl BaselineStage {
    /// A report is due when commissioning begins or ends, and once in each commissioning period after that.
    pub(crate) fn report_if_due(
        &mut self,
        context: &Context,
        time: Time,
        is_commissioning: bool,
    ) -> Option<BaselineReport> {
        let period = context.asset.machine.commissioning;
        if self
            .last_report
            .is_some_and(|(last, was_commissioning)| was_commissioning == is_commissioning && time < last + period)
        {
            return None;
        }
        self.last_report = Some((time, is_commissioning));
        let parameters = if is_commissioning { Vec::new() } else { self.list_parameters(context) };
        Some(BaselineReport { parameters, support: self.fit_support(context) })
    }

    fn list_vibration_baselines<'a>(
        &'a self,
        machine: &'a Machine,
    ) -> impl Iterator<Item = (SensorId, &'a SensorBaselines)> {
        machine.filter_sensors(SensorKind::is_vibration).map(|(id, _)| (id, &self.sensors[usize::from(id)].baselines))
    }

    /// Only baselines enter the fit, so that a later fault cannot be absorbed into the stiffness.
    fn fit_support(&self, context: &Context) -> Option<Support> {
        self.list_vibration_baselines(&context.asset.machine).find_map(|(id, baselines)| {
            let shaft =
                baselines.components.get(Machine::REFERENCE_SHAFT).filter(|shaft| shaft.ready_time.is_some())?;
            let to_displacement = |hz: f32, acceleration_db: f32| (hz, acceleration_db - 40.0 * (TAU * hz).log10());
            let points = shaft
                .list_regimes()
                .filter_map(|(point, statistics)| Some(to_displacement(point.hz?, statistics.center[0])));
            let points: Vec<_> = points.filter(|(_, db)| db.is_finite()).collect();
            Support::fit_resonance(&points).filter(|_| context.signatures.signatures[0].sensors.contains(&id))
        })
    }

    fn list_parameters(&self, context: &Context) -> Vec<(Name, f32)> {
        let (machine, signatures) = (&*context.asset.machine, &context.signatures.signatures);
        let mut parameters = Vec::<(Name, f32)>::new();
        for (id, baselines) in self.list_vibration_baselines(machine) {
            let sensor = &machine.get_sensor(id).name;
            let Some((point, levels)) = baselines.levels.find_largest_regime() else { continue };
            parameters.extend(point.hz.filter(|_| parameters.is_empty()).map(|hz| ("rpm".into(), 60.0 * hz)));
            parameters.push((format!("{sensor}: RMS").into(), to_amplitude(levels.center[RMS_INDEX])));
            for (component, baseline) in &baselines.components {
                let own_signatures = signatures.iter().filter(|signature| signature.component == *component);
                let groups = own_signatures.flat_map(|signature| signature.get_groups().iter().enumerate());
                let centers =
                    baseline.find_statistics(point, 0.03).into_iter().flat_map(|statistics| &statistics.center);
                for ((index, group), db) in groups.zip(centers) {
                    parameters.push((format_parameter_name(sensor, component, index, group), to_amplitude(*db)));
                }
            }
        }
        if let Some((_, statistics)) = self.readings.indicators.find_largest_regime() {
            let names =
                machine.filter_sensors(|kind| kind == SensorKind::Indicator).map(|(_, sensor)| sensor.name.clone());
            parameters.extend(names.zip(statistics.center.iter().copied()));
        }
        parameters
    }
}
