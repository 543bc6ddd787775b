//! Scores a model on examples, using the inference kernel.

use std::collections::BTreeMap;

use runout_model::{Example, Model};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ModelScores {
    /// Counted over labelled factors.
    pub true_positives: usize,
    pub false_negatives: usize,
    pub false_positives: usize,
    /// The mean over the examples and their observable factors.
    pub misfit: f64,
}

impl ModelScores {
    pub fn compute<'a>(model: &Model, examples: impl IntoIterator<Item = &'a Example>) -> Self {
        let (mut scores, mut misfit_count) = (Self::default(), 0);
        for Example { asset, view, faults, .. } in examples {
            let encoding = model.encode(asset, view);
            for (factor, fault) in faults.iter().enumerate() {
                let is_active = view.scores[factor].map(|score| model.apply_gate(factor, score, &encoding) >= 1.0);
                match is_active.zip(*fault) {
                    Some((true, true)) => scores.true_positives += 1,
                    Some((false, true)) => scores.false_negatives += 1,
                    Some((true, false)) => scores.false_positives += 1,
                    _ => {}
                }
                if let Some(misfit) = encoding.compute_misfit(view, &model.layers.gains.bias, factor) {
                    (scores.misfit, misfit_count) = (scores.misfit + f64::from(misfit), misfit_count + 1);
                }
            }
        }
        Self { misfit: scores.misfit / f64::from(misfit_count.max(1)), ..scores }
    }

    pub fn compute_f1(&self) -> Option<f64> {
        (self.true_positives + self.false_negatives > 0).then(|| {
            2.0 * self.true_positives as f64
                / (2 * self.true_positives + self.false_negatives + self.false_positives) as f64
        })
    }

    /// Inserts the scores into `card_scores`, with `prefix` before each key.
    pub fn insert_into(&self, prefix: &str, card_scores: &mut BTreeMap<String, f64>) {
        card_scores.insert(format!("{prefix}misfit"), self.misfit);
        card_scores.extend(self.compute_f1().map(|f1| (format!("{prefix}f1"), f1)));
    }
}
