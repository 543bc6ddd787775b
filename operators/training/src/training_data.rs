//! Collects one asset's training data, and builds examples and lives from it using labels and events.

use runout_fleet::{Asset, AssetStatus, Event, EventKind, Label, LearnedParameters, Name, Time};
use runout_model::view::{FACTOR_COUNT, FACTORS};
use runout_model::{Example, View};
use runout_monitor::FrameOutput;
use runout_prognosis::LifeFeatures;

use crate::life::Life;

const MAX_VIEW_FRAMES: usize = 512;
const MAX_LIFE_FRAMES: usize = 1 << 15;

/// An evenly spaced subsample of an unbounded sequence. `stride` doubles whenever `items` reaches its capacity.
struct DecimatedSeries<T> {
    items: Vec<(Time, T)>,
    input_count: usize,
    stride: usize,
}

impl<T> Default for DecimatedSeries<T> {
    fn default() -> Self {
        Self { items: Vec::new(), input_count: 0, stride: 1 }
    }
}

impl<T> DecimatedSeries<T> {
    fn push(&mut self, time: Time, item: T, capacity: usize) {
        if self.input_count.is_multiple_of(self.stride) {
            if self.items.len() == capacity {
                (self.items, self.stride) =
                    (std::mem::take(&mut self.items).into_iter().step_by(2).collect(), 2 * self.stride);
            }
            self.items.push((time, item));
        }
        self.input_count += 1;
    }
}

#[derive(Default)]
pub struct AssetTrainingData {
    views: DecimatedSeries<Vec<View>>,
    frames: DecimatedSeries<LifeFeatures>,
    parameters: Option<LearnedParameters>,
}

impl AssetTrainingData {
    pub fn add_output(&mut self, output: FrameOutput) {
        let Some(time) = output.health.map(|health| health.time) else { return };
        let views: Vec<_> = output
            .encoder_inputs
            .into_iter()
            .map(|input| input.view)
            .filter(|view| view.template.iter().any(|weight| *weight > 0.0))
            .collect();
        if !views.is_empty() {
            self.views.push(time, views, MAX_VIEW_FRAMES);
        }
        output.life_features.into_iter().for_each(|frame| self.frames.push(time, frame, MAX_LIFE_FRAMES));
        self.parameters = output.parameters.or(self.parameters.take());
    }

    /// A label names no component, so it is assigned to the view with the highest score for its factor.
    pub fn build_examples(&self, asset: &Name, labels: &[Label]) -> Vec<Example> {
        let asset_labels: Vec<_> = labels.iter().filter(|label| label.asset == *asset).collect();
        let mut examples = Vec::new();
        for (time, views) in &self.views.items {
            let covering_labels: Vec<_> =
                asset_labels.iter().filter(|label| (label.from..=label.to).contains(time)).collect();
            for view in views {
                let get_label = |factor: usize| match covering_labels
                    .iter()
                    .any(|label| label.faults.contains(&FACTORS[factor].mechanism))
                {
                    true => views.iter().all(|other| other.scores[factor] <= view.scores[factor]).then_some(true),
                    false => (!covering_labels.is_empty()).then_some(false),
                };
                examples.push(Example {
                    asset: asset.clone(),
                    time: *time,
                    view: view.clone(),
                    faults: std::array::from_fn::<_, FACTOR_COUNT, _>(get_label),
                });
            }
        }
        examples
    }

    /// A life ends at its failure, at a replacement, or at the end of the archive. Frames after a failure are dropped.
    pub fn build_lives<'a>(&self, events: impl Iterator<Item = &'a Event>) -> Vec<Life> {
        let failure_times: Vec<_> =
            events.filter(|event| event.event == EventKind::Failed).map(|event| event.time).collect();
        let segments: Vec<_> = self.frames.items.chunk_by(|a, b| a.1.age_hours <= b.1.age_hours).collect();
        let build_life = |(index, segment): (usize, &&[(Time, LifeFeatures)])| {
            let next_start = segments.get(index + 1).map(|next_segment| next_segment[0].0);
            let failure = failure_times
                .iter()
                .find(|time| **time > segment[0].0 && next_start.is_none_or(|next_start| **time <= next_start));
            let frames = &segment[..segment.partition_point(|(time, _)| failure.is_none_or(|failure| time < failure))];
            let (last_time, last) = frames.last().filter(|_| frames.len() > 1)?;
            let end_hours = last.age_hours + failure.map_or(0.0, |failure| failure.hours_since(*last_time) as f32);
            Some(Life {
                frames: frames.iter().map(|(_, frame)| frame.clone()).collect(),
                end_hours,
                has_failed: failure.is_some(),
            })
        };
        segments.iter().enumerate().filter_map(build_life).collect()
    }

    /// A status with the parameters learned during commissioning, from which the machine type's priors are computed.
    pub fn build_status(&self, asset: &Asset) -> AssetStatus {
        let (parameters, lives_hours) =
            self.parameters.clone().map(|learned| (learned.parameters, learned.lives_hours)).unwrap_or_default();
        AssetStatus { parameters, lives_hours, ..AssetStatus::new(asset) }
    }
}
