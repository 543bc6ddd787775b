//! A bounded sample of recent frames, for fine-tuning.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use runout_fleet::{Event, EventKind, JournalAction, JournalEntry};
use runout_model::Example;
use runout_model::view::{FACTOR_COUNT, find_factor_index};
use runout_monitor::FrameOutput;

use super::sink::Sink;
use crate::message::Output;

const MAX_EXAMPLE_COUNT: usize = 4096;

#[derive(Default)]
struct Samples {
    /// Each with whether a fault was suspected at its time.
    examples: VecDeque<(Example, bool)>,
    /// Since the last round of fine-tuning.
    offered_count: u64,
}

#[derive(Clone, Default)]
pub struct SampleReservoir(Arc<Mutex<Samples>>);

impl SampleReservoir {
    fn lock_samples(&self) -> MutexGuard<'_, Samples> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add_frame(&self, output: &FrameOutput) {
        let Some(health) = output.health.as_ref().filter(|_| !output.encoder_inputs.is_empty()) else { return };
        let Samples { examples, offered_count } = &mut *self.lock_samples();
        for input in &output.encoder_inputs {
            // The acceptance rate falls once it is full, so that it spans the whole round.
            *offered_count += 1;
            if offered_count.is_multiple_of(1 + *offered_count / MAX_EXAMPLE_COUNT as u64) {
                examples.drain(..(examples.len() + 1).saturating_sub(MAX_EXAMPLE_COUNT));
                let example = Example {
                    asset: health.asset.clone(),
                    time: health.time,
                    view: input.view.clone(),
                    faults: [None; FACTOR_COUNT],
                };
                examples.push_back((example, output.is_fault_suspected));
            }
        }
    }

    /// Labels the frames of the episode that `event` confirms or dismisses.
    fn label_examples(&self, event: &Event) {
        let is_present = match event.event {
            EventKind::Failed | EventKind::Replaced => true,
            EventKind::FalseAlarm => false,
            _ => return,
        };
        let Some(factor) = event.mechanism.and_then(find_factor_index) else { return };
        for (example, is_suspected) in &mut self.lock_samples().examples {
            if *is_suspected
                && example.asset == event.asset
                && example.time <= event.time
                && example.view.scores[factor] >= Some(0.5)
            {
                example.faults[factor] = Some(is_present);
            }
        }
    }

    /// The examples for a round of fine-tuning, or none if no frame has arrived since the last round.
    pub fn start_round(&self) -> Vec<Example> {
        let Samples { examples, offered_count } = &mut *self.lock_samples();
        if std::mem::take(offered_count) == 0 {
            Vec::new()
        } else {
            examples.iter().map(|(example, _)| example.clone()).collect()
        }
    }
}

impl Sink for SampleReservoir {
    fn write_output(&mut self, output: Output) -> Option<Output> {
        match &output {
            Output::Frame(frame) => self.add_frame(frame),
            Output::Journal(JournalEntry { what: JournalAction::Event(event), .. }) => self.label_examples(event),
            _ => {}
        }
        Some(output)
    }
}
