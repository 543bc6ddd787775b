use std::sync::LazyLock;

use burn::tensor::Tensor;
use runout_model::network::HIDDEN_SIZE;
use runout_model::view::{FACTOR_COUNT, FACTORS, Factor, LATENT_COUNT, SLOT_COUNT};
use runout_model::{DeviceChoice, Example, Model, Solver};
use runout_simulator::Variety;

use crate::batch::{Batch, TrainingSample};
use crate::device::read_values;
use crate::factor_graph::FactorGraph;
use crate::loss::{compute_loss, compute_residuals};
use crate::network::{Network, create_parameters};
use crate::*;

const NO_PROGRESS: ProgressCallback = &|_, _, _| {};

static EXAMPLES: LazyLock<Vec<Example>> = LazyLock::new(|| simulate_examples(77, 12, Variety::Wide, NO_PROGRESS));

fn create_batch(device: &TrainingDevice, examples: &[Example]) -> Batch {
    let samples: Vec<_> = examples
        .iter()
        .map(|example| TrainingSample { view: &example.view, gates: [(0.3, 1.0); FACTOR_COUNT], adapter_index: 1 })
        .collect();
    Batch::new(device, &samples.iter().collect::<Vec<_>>())
}

fn create_adapter() -> Vec<f32> {
    (0..HIDDEN_SIZE).map(|index| (index as f32).sin() / 10.0).collect()
}

fn load_built_in_network(device: &TrainingDevice) -> Network {
    Network::from_parameters(&create_parameters(
        device,
        &Model::built_in().layers,
        &[vec![0.0; HIDDEN_SIZE], create_adapter()],
    ))
}

fn assert_close(actual: f32, expected: f32, tolerance: f32) {
    assert!((actual - expected).abs() <= tolerance * (1.0 + expected.abs()), "expected {expected}, got {actual}");
}

#[test]
fn inference_kernel_matches_burn() {
    let (device, mut model) = (TrainingDevice::cpu(), (*Model::built_in()).clone());
    model.adapters.insert("asset".into(), create_adapter());
    let (network, batch, graph) = (
        load_built_in_network(&device),
        create_batch(&device, &EXAMPLES),
        FactorGraph::new(&device, Solver::ClosedForm),
    );
    let encoded = network.encode(&batch);
    let predicted =
        graph.predict(&batch, encoded.latents.clone(), encoded.gates.clone(), network.layers.gains.1.clone());
    let (misfits, latents, gates) = (
        read_values(compute_residuals(&graph, &batch, predicted)),
        read_values(encoded.latents),
        read_values(encoded.gates),
    );
    for (index, Example { view, .. }) in EXAMPLES.iter().enumerate() {
        let encoding = model.encode("asset", view);
        (0..LATENT_COUNT)
            .for_each(|latent| assert_close(encoding.latents[latent], latents[index * LATENT_COUNT + latent], 1e-3));
        for factor in 0..FACTOR_COUNT {
            assert_close(encoding.gates[factor], gates[index * FACTOR_COUNT + factor], 1e-3);
            assert_close(
                encoding.compute_misfit(view, &model.layers.gains.bias, factor).unwrap_or(0.0),
                misfits[index * FACTOR_COUNT + factor],
                1e-3,
            );
        }
    }
}

/// An example in which every slot is observable, on a rotor that runs near its resonance.
fn create_observable_example() -> Example {
    let mut example = EXAMPLES[0].clone();
    let support = runout_physics::dynamics::Support { natural_hz: 2.6, damping: 0.1 };
    example.view.support = [support.natural_hz, support.damping];
    example.view.observed = (0..SLOT_COUNT).map(|slot| 1.0 + (slot % 5) as f32).collect();
    example.view.template =
        (0..SLOT_COUNT).map(|slot| if slot < 2 { support.compute_gain(slot as f32 + 1.0) } else { 0.5 }).collect();
    example
}

fn compute_misfits(device: &TrainingDevice, solver: Solver, latents: Tensor<2>) -> Tensor<2> {
    let (graph, batch) = (FactorGraph::new(device, solver), create_batch(device, &[create_observable_example()]));
    let (gates, gains) = (
        device.create_tensor(vec![0.8; FACTOR_COUNT], [1, FACTOR_COUNT]),
        device.create_tensor(vec![0.0; SLOT_COUNT], [1, SLOT_COUNT]),
    );
    compute_residuals(&graph, &batch, graph.predict(&batch, latents, gates, gains))
}

#[test]
fn factor_gradients_match_finite_differences() {
    let (device, point) =
        (TrainingDevice::cpu(), (0..LATENT_COUNT).map(|index| 0.4 + 0.05 * index as f32).collect::<Vec<_>>());
    for solver in [Solver::ClosedForm, Solver::RungeKutta] {
        let evaluate_perturbed = |latent: usize, step: f32| {
            let mut point = point.clone();
            point[latent] += step;
            read_values(compute_misfits(&device, solver, device.create_tensor(point, [1, LATENT_COUNT])))
        };
        let differences: Vec<_> = (0..LATENT_COUNT)
            .map(|latent| (evaluate_perturbed(latent, 0.01), evaluate_perturbed(latent, -0.01)))
            .collect();
        for (factor, Factor { mechanism, .. }) in FACTORS.iter().enumerate() {
            let latents = device.create_tensor(point.clone(), [1, LATENT_COUNT]).require_grad();
            let gradient = read_values(
                latents
                    .grad(&compute_misfits(&device, solver, latents.clone()).narrow(1, factor, 1).sum().backward())
                    .unwrap(),
            );
            assert!(
                gradient[factor].abs() > 0.01,
                "the gradient of {mechanism} with respect to its latent is near zero"
            );
            differences.iter().zip(gradient).for_each(|((above, below), analytic)| {
                assert_close((above[factor] - below[factor]) / 0.02, analytic, 2e-3)
            });
        }
    }
}

#[test]
fn runge_kutta_matches_closed_form_only_without_looseness() {
    let device = TrainingDevice::cpu();
    let solve_both = |looseness: f32| {
        let mut latents = vec![2.0; LATENT_COUNT];
        latents[2] = looseness;
        [Solver::ClosedForm, Solver::RungeKutta].map(|solver| {
            read_values(compute_misfits(&device, solver, device.create_tensor(latents.clone(), [1, LATENT_COUNT])))
        })
    };
    let [closed, integrated] = solve_both(0.0);
    closed.iter().zip(integrated).for_each(|(closed, integrated)| assert_close(integrated, *closed, 1e-3));
    let [closed, integrated] = solve_both(5.0);
    assert!((closed[1] - integrated[1]).abs() > 5e-3);
}

fn create_settings(seed: u64, steps: usize) -> TrainingSettings {
    TrainingSettings { seed, steps, learning_rate: 4e-3, weights: LossWeights::default(), solver: Solver::ClosedForm }
}

#[test]
fn training_is_deterministic_per_seed_and_lowers_misfit() {
    let train = |seed, steps| {
        train_from_scratch(&TrainingDevice::cpu(), &EXAMPLES, &create_settings(seed, steps), NO_PROGRESS).unwrap()
    };
    assert_eq!(train(1, 5), train(1, 5));
    assert_ne!(train(1, 5).layers, train(2, 5).layers);
    assert!(
        ModelScores::compute(&train(1, 150), &*EXAMPLES).misfit
            < 0.7 * ModelScores::compute(&train(1, 1), &*EXAMPLES).misfit
    );
}

#[test]
#[cfg(feature = "wgpu")]
#[ignore = "needs a Vulkan, Metal or DirectX driver"]
fn wgpu_matches_cpu_loss_and_lowers_misfit() {
    let gpu = TrainingDevice::open(DeviceChoice::Wgpu).unwrap();
    let [on_cpu, on_gpu] = [&TrainingDevice::cpu(), &gpu].map(|device| {
        read_values(compute_loss(
            &load_built_in_network(device),
            &FactorGraph::new(device, Solver::ClosedForm),
            &create_batch(device, &EXAMPLES[..64]),
            &LossWeights::default(),
        ))[0]
    });
    assert_close(on_gpu, on_cpu, 1e-4);
    let [before, after] = [1, 12].map(|steps| {
        ModelScores::compute(
            &train_from_scratch(&gpu, &EXAMPLES, &create_settings(1, steps), NO_PROGRESS).unwrap(),
            &*EXAMPLES,
        )
        .misfit
    });
    assert!(after < before, "misfit went from {before} to {after}");
}

#[test]
fn fine_tuning_fits_shifted_fleet_and_rejects_corrupt_examples() {
    let (serving, mut tuner) = (Model::built_in(), FineTuner::new(TrainingDevice::cpu()));
    let labelled = simulate_examples(5, 30, Variety::Heavy, NO_PROGRESS);
    let unlabelled: Vec<_> =
        labelled.iter().map(|example| Example { faults: [None; FACTOR_COUNT], ..example.clone() }).collect();
    let tuned = tuner.fine_tune(&serving, &unlabelled).unwrap();
    let (scores, [before, after]) =
        (&tuned.card.scores, [&*serving, &tuned].map(|model| ModelScores::compute(model, &labelled)));
    println!("{scores:?}, F1 from {:?} to {:?}", before.compute_f1(), after.compute_f1());
    assert!(scores["misfit"] <= 0.7 * scores["parent_misfit"]);
    // A few faults score at the threshold, so any change of weights can flip them.
    assert!(after.compute_f1().unwrap() > before.compute_f1().unwrap() - 0.005);

    let invert_labels = |example: &Example| Example {
        faults: example.faults.map(|fault| fault.map(|fault| !fault)),
        ..example.clone()
    };
    assert!(tuner.fine_tune(&serving, &labelled.iter().map(invert_labels).collect::<Vec<_>>()).is_err());
    let mut corrupt = unlabelled;
    corrupt[7].view.series[3] = f32::NAN;
    assert!(matches!(tuner.fine_tune(&serving, &corrupt), Err(TuningError::CorruptExamples)));
}

#[test]
#[cfg(not(feature = "wgpu"))]
fn without_wgpu_feature_wgpu_is_an_error_and_auto_is_cpu() {
    assert!(matches!(TrainingDevice::open(DeviceChoice::Wgpu), Err(DeviceError::WgpuFeatureDisabled)));
    assert_eq!(TrainingDevice::open(DeviceChoice::Auto).unwrap().name, "cpu");
}
