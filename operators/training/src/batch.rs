//! Converts training samples to tensors.

use burn::tensor::{Int, Tensor, TensorData};
use runout_model::View;
use runout_model::view::{CONTEXT_SIZE, FACTOR_COUNT, SERIES_COUNT, SLOT_COUNT, TIME_STEP_COUNT};

use crate::TrainingDevice;

/// The residual weight of a factor labelled absent in a sample with another fault, whose lines leak into its slots.
const ABSENT_FAULT_WEIGHT: f32 = 0.1;

/// A view with its gate targets.
#[derive(Clone)]
pub struct TrainingSample<'a> {
    pub view: &'a View,
    /// Each gate's target and weight.
    pub gates: [(f32, f32); FACTOR_COUNT],
    /// The row of the adapter matrix, where 0 means no adapter.
    pub adapter_index: usize,
}

pub struct Batch {
    pub series: Tensor<3>,
    pub context: Tensor<2>,
    /// ln(1 + amplitude), the scale on which errors are computed.
    pub observed: Tensor<2>,
    pub template: Tensor<2>,
    /// 1 for an observable slot, and otherwise 0.
    pub mask: Tensor<2>,
    pub operating: Tensor<2>,
    pub support: Tensor<2>,
    pub targets: Tensor<2>,
    pub weights: Tensor<2>,
    /// The weight of each factor's residual in the physics loss.
    pub residual_weights: Tensor<2>,
    pub adapters: Tensor<1, Int>,
}

impl Batch {
    pub fn new(device: &TrainingDevice, samples: &[&TrainingSample]) -> Self {
        let sample_count = samples.len();
        let create_matrix = |width: usize, get_row: &dyn Fn(&TrainingSample) -> Vec<f32>| {
            device.create_tensor(samples.iter().flat_map(|sample| get_row(sample)).collect(), [sample_count, width])
        };
        let adapters: Vec<_> = samples.iter().map(|sample| sample.adapter_index as i32).collect();
        Self {
            series: create_matrix(TIME_STEP_COUNT * SERIES_COUNT, &|sample| sample.view.series.clone()).reshape([
                sample_count,
                TIME_STEP_COUNT,
                SERIES_COUNT,
            ]),
            context: create_matrix(CONTEXT_SIZE, &|sample| sample.view.context.clone()),
            observed: create_matrix(SLOT_COUNT, &|sample| {
                sample.view.observed.iter().map(|amplitude| amplitude.ln_1p()).collect()
            }),
            template: create_matrix(SLOT_COUNT, &|sample| sample.view.template.clone()),
            mask: create_matrix(SLOT_COUNT, &|sample| {
                sample.view.template.iter().map(|weight| f32::from(u8::from(*weight > 0.0))).collect()
            }),
            operating: create_matrix(2, &|sample| sample.view.operating.into()),
            support: create_matrix(2, &|sample| sample.view.support.into()),
            targets: create_matrix(FACTOR_COUNT, &|sample| sample.gates.map(|(target, _)| target).into()),
            weights: create_matrix(FACTOR_COUNT, &|sample| sample.gates.map(|(_, weight)| weight).into()),
            residual_weights: create_matrix(FACTOR_COUNT, &|sample| {
                let has_known_fault = sample.gates.contains(&(1.0, 1.0));
                sample
                    .gates
                    .map(|gate| if has_known_fault && gate == (0.0, 1.0) { ABSENT_FAULT_WEIGHT } else { 1.0 })
                    .into()
            }),
            adapters: Tensor::from_data(TensorData::new(adapters, [sample_count]), &device.backend),
        }
    }
}
