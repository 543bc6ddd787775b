//! Checks the dimensions of a model, so that inference can index without bounds errors.

use crate::life::{HEAD_COUNT, LifeHead};
use crate::network::{Dense, HIDDEN_SIZE};
use crate::{LifeHeadError, Model, ModelError};

impl Model {
    /// Whether the encoder's layers, adapters and gate exponents have the expected dimensions and finite values.
    pub fn has_valid_encoder(&self) -> bool {
        let is_finite = |values: &[f32]| values.iter().all(|value| value.is_finite());
        self.layers.is_valid()
            && self.bearing_network.as_ref().is_none_or(|network| network.is_valid())
            && self.adapters.values().all(|offsets| offsets.len() == HIDDEN_SIZE && is_finite(offsets))
            && is_finite(&self.gate_exponents)
    }

    pub(crate) fn validate(&self) -> Result<(), ModelError> {
        if !self.has_valid_encoder() {
            return Err(ModelError::InvalidEncoder);
        }
        self.life_heads.iter().try_for_each(|(machine_type, head)| {
            validate_life_head(head)
                .map_err(|cause| ModelError::InvalidLifeHead { machine_type: machine_type.clone(), cause })
        })
    }
}

fn check_length<T>(field: &'static str, items: &[T], expected: usize) -> Result<(), LifeHeadError> {
    let actual = items.len();
    if actual == expected { Ok(()) } else { Err(LifeHeadError::WrongLength { field, actual, expected }) }
}

fn check_not_empty<T>(field: &'static str, items: &[T]) -> Result<(), LifeHeadError> {
    if items.is_empty() { Err(LifeHeadError::Empty { field }) } else { Ok(()) }
}

/// Checks that `layers` map `feature_count` inputs to one output.
fn validate_layers(layers: &[Dense], feature_count: usize) -> Result<(), LifeHeadError> {
    let output_layer = layers.last().ok_or(LifeHeadError::Empty { field: "members[][]" })?;
    let mut input_count = feature_count;
    for layer in layers {
        check_not_empty("members.bias", &layer.bias)?;
        check_length("members.weights", &layer.weights, input_count.saturating_mul(layer.bias.len()))?;
        input_count = layer.bias.len();
    }
    check_length("members.bias", &output_layer.bias, 1)
}

fn validate_life_head(head: &LifeHead) -> Result<(), LifeHeadError> {
    let normaliser = &head.normaliser;
    let (channel_count, condition_count) = (normaliser.floors.len(), normaliser.conditions.len());
    check_length("inputs", &head.input_names, channel_count + condition_count)?;
    for (index, condition) in normaliser.conditions.iter().enumerate() {
        // `f32::clamp` panics on these bounds.
        let (min, max) = (condition.min, condition.max);
        if min.is_nan() || max.is_nan() || min > max {
            return Err(LifeHeadError::InvalidConditionRange { index, min, max });
        }
    }
    check_not_empty("regimes", &normaliser.regimes)?;
    for regime in &normaliser.regimes {
        check_length("regimes.conditions", &regime.conditions, condition_count)?;
        check_length("regimes.usual", &regime.baselines, channel_count)?;
    }
    check_length("changes", &head.change_scales, channel_count)?;
    head.directions.iter().try_for_each(|direction| check_length("directions", direction, channel_count))?;
    check_not_empty("members", &head.members)?;
    (0..HEAD_COUNT).try_for_each(|head_index| {
        let feature_count = head.count_features(head_index);
        check_length("standards", &head.feature_moments[head_index], feature_count)?;
        head.members.iter().try_for_each(|member| validate_layers(&member[head_index], feature_count))
    })?;
    check_not_empty("range", &head.error_quantiles)
}
