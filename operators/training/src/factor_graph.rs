//! The factors as differentiable functions from the latents to each slot's amplitude.

use std::f32::consts::TAU;

use burn::tensor::Tensor;
use runout_fleet::Mechanism;
use runout_model::Solver;
use runout_model::view::{
    BEARING_HEAT_FRACTION, FACTOR_COUNT, FACTORS, LOAD_LATENT_INDEX, SLOT_COUNT, find_factor_index,
};
use runout_physics::dynamics::step_runge_kutta;

use crate::TrainingDevice;
use crate::batch::Batch;

/// Sufficient for a natural frequency of 6 orders, the maximum of `View::support`.
const STEPS_PER_REVOLUTION: usize = 64;
/// A loose support stiffens as the rotor reaches the end of its clearance: the cubic coefficient at maximum looseness.
const HARDENING: f32 = 0.1;

/// The factor graph's fixed connections.
pub struct FactorGraph {
    /// 1 where a factor predicts a slot.
    pub slots: Tensor<2>,
    /// The contribution of each factor's strength to the others: bearing damage generates heat.
    coupling: Tensor<2>,
    /// 1 for the factor that scales with load.
    load_mask: Tensor<2>,
    solver: Solver,
}

impl FactorGraph {
    pub fn new(device: &TrainingDevice, solver: Solver) -> Self {
        let indicator = |condition: bool| f32::from(u8::from(condition));
        let factors = FACTORS;
        let slots =
            factors.iter().flat_map(|factor| (0..SLOT_COUNT).map(move |slot| indicator(factor.slots.contains(&slot))));
        let thermal_indicator = |factor: usize| indicator(FACTORS[factor].mechanism == Mechanism::Thermal);
        let coupling = (0..FACTOR_COUNT).flat_map(|from| {
            (0..FACTOR_COUNT).map(move |to| {
                indicator(from == to)
                    + BEARING_HEAT_FRACTION * indicator(FACTORS[from].mechanism.is_bearing()) * thermal_indicator(to)
            })
        });
        Self {
            slots: device.create_tensor(slots.collect(), [FACTOR_COUNT, SLOT_COUNT]),
            coupling: device.create_tensor(coupling.collect(), [FACTOR_COUNT, FACTOR_COUNT]),
            load_mask: device.create_tensor((0..FACTOR_COUNT).map(thermal_indicator).collect(), [1, FACTOR_COUNT]),
            solver,
        }
    }

    /// The amplitudes that the gated latents predict. `gains` are the logarithms of the slots' learned gains.
    pub fn predict(&self, batch: &Batch, latents: Tensor<2>, gates: Tensor<2>, gains: Tensor<2>) -> Tensor<2> {
        let load = (latents.clone().narrow(1, LOAD_LATENT_INDEX, 1) - 1.0) * self.load_mask.clone() + 1.0;
        let strengths = (latents.narrow(1, 0, FACTOR_COUNT) * gates).matmul(self.coupling.clone()) * load;
        let linear = strengths.clone().matmul(self.slots.clone()) * batch.template.clone();
        let amplitudes = match self.solver {
            Solver::ClosedForm => linear,
            Solver::RungeKutta => {
                Tensor::cat(vec![integrate_rotor(&strengths, &batch.support), linear.narrow(1, 2, SLOT_COUNT - 2)], 1)
            }
        };
        amplitudes * gains.exp()
    }
}

/// The 1× and 2× amplitudes of x″ + 2ζω x′ + ω² (x + κ x³) = ω² (e cos θ + a cos 2θ), over one revolution that starts
/// from the linear steady state.
fn integrate_rotor(strengths: &Tensor<2>, support: &Tensor<2>) -> Tensor<2> {
    let get_strength = |mechanism| {
        strengths.clone().narrow(1, find_factor_index(mechanism).expect("the rotor's factors are listed"), 1)
    };
    let forces = [(1.0f32, get_strength(Mechanism::Imbalance)), (2.0, get_strength(Mechanism::Misalignment))];
    let (natural_order, damping) = (support.clone().narrow(1, 0, 1), support.clone().narrow(1, 1, 1));
    let (stiffness, damping_coefficient) = (natural_order.clone().square(), damping * natural_order * 2.0);
    let [(x1, v1), (x2, v2)] = forces.clone().map(|(order, force)| {
        let (real, imaginary) = (stiffness.clone() - order * order, damping_coefficient.clone() * order);
        let scale = force * stiffness.clone() / (real.clone().square() + imaginary.clone().square());
        (scale.clone() * real, scale * imaginary * order)
    });
    // Normalised by the response amplitude, so that a large fault cannot make the integration unstable.
    let squared_amplitude = x1.clone().square() + v1.clone().square() + x2.clone().square() + v2.clone().square() + 1.0;
    let hardening = get_strength(Mechanism::Looseness).tanh() * HARDENING / squared_amplitude;
    let acceleration = |angle: f32, x: Tensor<2>, v: Tensor<2>| {
        let force = forces[0].1.clone() * angle.cos() + forces[1].1.clone() * (2.0 * angle).cos();
        stiffness.clone() * (force - x.clone() * (hardening.clone() * x.square() + 1.0))
            - damping_coefficient.clone() * v
    };
    let (step, mut state, mut trajectory) = (TAU / STEPS_PER_REVOLUTION as f32, (x1 + x2, v1 + v2), Vec::new());
    for index in 0..STEPS_PER_REVOLUTION {
        trajectory.push(state.0.clone());
        state = step_runge_kutta(state, index as f32 * step, step, acceleration);
    }
    let compute_power = |basis_function: fn(f32) -> f32| {
        let basis: Vec<f32> = (0..STEPS_PER_REVOLUTION)
            .flat_map(|index| {
                [1.0, 2.0].map(|order| basis_function(order * index as f32 * step) * 2.0 / STEPS_PER_REVOLUTION as f32)
            })
            .collect();
        Tensor::cat(trajectory.clone(), 1)
            .matmul(Tensor::<1>::from_floats(&basis[..], &strengths.device()).reshape([STEPS_PER_REVOLUTION, 2]))
            .square()
    };
    (compute_power(f32::cos) + compute_power(f32::sin) + 1e-10).sqrt()
}
