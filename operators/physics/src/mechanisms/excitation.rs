//! The parameters with which the simulator excites a mechanism's signature.

use runout_fleet::Mechanism;

/// The inputs of [`Excitation::compute_line_amplitude`].
pub struct LineContext<'a> {
    /// The signature's level on this machine without a fault.
    pub healthy_level: f64,
    /// 0 without a fault, 1 when clearly detectable, and 10 at failure.
    pub severity: f64,
    /// Returns the severity of another mechanism on the same component.
    pub get_component_severity: &'a dyn Fn(Mechanism) -> f64,
}

/// The amplitude of a line of weight 1, relative to the broadband noise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LineAmplitude {
    pub healthy: f64,
    /// The amplitude that faults add.
    pub fault: f64,
}

/// A `range` of healthy levels that applies to a machine with `probability`.
#[derive(Clone, Copy, Debug)]
pub struct ElevatedLevel {
    pub probability: f64,
    pub range: [f64; 2],
}

/// A mechanism overrides the fields in which it differs from [`Excitation::DEFAULT`].
#[derive(Clone, Copy, Debug)]
pub struct Excitation {
    pub compute_line_amplitude: fn(&LineContext) -> LineAmplitude,
    /// Maps a severity to the added friction heat, as a fraction of the healthy temperature rise.
    pub compute_temperature_rise: fn(f64) -> f64,
    /// Whether the lines scale with speed cubed and with the support's dynamic amplification.
    pub is_rotating_force: bool,
    /// The harmonic of the actual supply frequency that replaces the lines' nominal frequency.
    pub supply_harmonic: Option<f64>,
    /// Whether the fault adds pole-pass sidebands to the motor current.
    pub modulates_current: bool,
    /// The maximum relative deviation of the impact frequency from its nominal value.
    pub max_slip: Option<f64>,
    /// The maximum standard deviation of the slow variation of the impacts' log amplitude.
    pub max_fading: f64,
    /// The log-uniform range of the healthy level in the `plant` variety.
    pub plant_healthy_level_range: [f64; 2],
    /// The log-uniform range of the healthy level in the other varieties.
    pub healthy_level_range: [f64; 2],
    /// Replaces `healthy_level_range` on some machines.
    pub elevated_healthy_level: Option<ElevatedLevel>,
    /// The relative probability that a simulated fault has this mechanism.
    pub fault_weight: f64,
}

impl Excitation {
    pub const DEFAULT: Self = Self {
        compute_line_amplitude: compute_weak_line_amplitude,
        compute_temperature_rise: |_| 0.0,
        is_rotating_force: false,
        supply_harmonic: None,
        modulates_current: false,
        max_slip: None,
        max_fading: 0.3,
        plant_healthy_level_range: [0.4, 2.5],
        healthy_level_range: [0.4, 2.5],
        elevated_healthy_level: None,
        fault_weight: 1.0,
    };
}

/// For lines that are near the noise floor on a healthy machine.
fn compute_weak_line_amplitude(context: &LineContext) -> LineAmplitude {
    let LineContext { healthy_level, severity, .. } = *context;
    LineAmplitude { healthy: 0.05 * healthy_level, fault: (0.3 * healthy_level + 0.3) * severity }
}

/// For lines that are prominent on a healthy machine and that a fault multiplies.
pub(super) fn compute_strong_line_amplitude(context: &LineContext) -> LineAmplitude {
    let LineContext { healthy_level, severity, .. } = *context;
    LineAmplitude { healthy: 0.3 * healthy_level, fault: 2.0 * healthy_level * severity }
}
