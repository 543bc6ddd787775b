//! Adam over a list of tensors.

use burn::optim::{Adam, AdamConfig, AdamState, Optimizer};
use burn::tensor::Tensor;

pub struct Optimiser<const D: usize> {
    adam: Adam,
    pub parameters: Vec<Tensor<D>>,
    states: Vec<Option<AdamState<D>>>,
}

impl<const D: usize> Optimiser<D> {
    pub fn new(parameters: Vec<Tensor<D>>) -> Self {
        let states = parameters.iter().map(|_| None).collect();
        let adam = AdamConfig::new().with_beta_2(0.99).with_epsilon(1e-8).build();
        Self { adam, parameters: parameters.into_iter().map(Tensor::require_grad).collect(), states }
    }

    /// `get_weight_decay` returns the decoupled weight decay for an index into `parameters`.
    pub fn step(&mut self, loss: &Tensor<1>, learning_rate: f64, get_weight_decay: impl Fn(usize) -> f64) {
        let mut gradients = loss.backward();
        for (index, (parameter, state)) in self.parameters.iter_mut().zip(&mut self.states).enumerate() {
            if let Some(gradient) = parameter.grad_remove(&mut gradients) {
                let (updated, next_state) = self.adam.step(
                    learning_rate,
                    parameter.clone().inner() * (1.0 - learning_rate * get_weight_decay(index)),
                    gradient,
                    state.take(),
                );
                (*parameter, *state) = (Tensor::from_inner(updated).require_grad(), next_state);
            }
        }
    }
}
