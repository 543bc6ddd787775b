//! Runs the joint inference of speed and defects for each vibration sensor, and decides when it is due.

use runout_factors::{CELL_STEP, Explanation, MIN_BEARING_ORDER, OrderSpectra, Tracker};
use runout_fleet::Time;
use runout_model::bearing_network::{compute_joint_score, get_threshold_index};
use runout_physics::BearingSite;

use crate::Context;

/// Inference runs on a sensor's first captures, and then on every so many, or after so many seconds.
const EARLY_CAPTURE_NUMBERS: [u64; 5] = [1, 2, 3, 4, 8];
const INFERENCE_CAPTURE_PERIOD: u64 = 16;
const INFERENCE_INTERVAL_SECONDS: f64 = 30.0;
const MIN_BASELINE_CAPTURE_COUNT: u64 = 4;
/// A score is 1 at the threshold, and grows by a factor of e with this many logits.
const LOGITS_PER_SCORE_FOLD: f32 = 2.5;
/// Added to every threshold after commissioning, because monitoring repeats the test thousands of times a year.
const MONITORING_MARGIN: f32 = 1.25;
/// The harmonics whose strength decides which sensor a defect is nearest to.
const LOCATING_HARMONIC_COUNT: u8 = 3;
const MAX_MASKED_HARMONIC: f32 = 8.0;
/// The ratio over its baseline at which a spectrum line that nothing explains is a fault.
const NEW_LINE_RATIO: f32 = 100.0;

/// The result for one defect family, or for one new line.
#[derive(Clone, Debug)]
pub struct Finding {
    pub score: f32,
    pub hz: f32,
    /// As a multiple of the noise floor's.
    pub amplitude: f32,
}

#[derive(Clone, Debug, Default)]
pub struct BearingInference {
    pub tracker: Tracker,
    pub capture_count: u64,
    /// `None` once commissioning has ended, with or without a baseline.
    pub commissioning_end: Option<Time>,
    pub inference_time: Option<Time>,
    /// Of the bearing's shaft, in the newest capture.
    pub shaft_hz: f64,
    /// By the site's candidate.
    pub described: Vec<Finding>,
    pub undescribed: Option<Finding>,
    pub new_line: Option<Finding>,
}

impl BearingInference {
    pub(crate) fn add_capture(&mut self, context: &Context, site: &BearingSite, time: Time, spectra: &OrderSpectra) {
        if self.capture_count == 0 {
            self.commissioning_end = Some(time + context.asset.machine.commissioning);
        }
        let is_commissioned = self
            .commissioning_end
            .take_if(|end| time >= *end && self.capture_count >= MIN_BASELINE_CAPTURE_COUNT)
            .is_some();
        // A defect that is already there must not be learned as normal.
        if is_commissioned && self.described.iter().chain(&self.undescribed).all(|finding| finding.score < 1.0) {
            self.tracker.baseline = Some(self.tracker.accumulator.levels.clone());
        }
        self.tracker.add_capture(spectra);
        self.capture_count += 1;
        let is_due = EARLY_CAPTURE_NUMBERS.contains(&self.capture_count)
            || self.capture_count.is_multiple_of(INFERENCE_CAPTURE_PERIOD)
            || self.inference_time.is_none_or(|last| time.seconds_since(last) >= INFERENCE_INTERVAL_SECONDS);
        if is_due {
            self.tracker.update_speed(&site.candidates, &spectra.prior);
        }
        self.shaft_hz = self.tracker.get_shaft_hz(&spectra.prior);
        if is_due {
            self.inference_time = Some(time);
            self.update_findings(
                context,
                site,
                &self.tracker.explain_evidence(&site.candidates, &spectra.prior, &site.periodic_orders),
            );
        }
    }

    fn update_findings(&mut self, context: &Context, site: &BearingSite, explanations: &[Explanation]) {
        let network = context.model.get_bearing_network();
        let logits =
            network.evaluate_views(&explanations.iter().map(|explanation| &explanation.view[..]).collect::<Vec<_>>());
        let (mut described, mut undescribed) = (Vec::new(), Vec::new());
        for (Explanation { candidate, described_index, fit, .. }, logit) in explanations.iter().zip(logits) {
            let threshold = network.thresholds[get_threshold_index(candidate.kind, !site.candidates.is_empty())];
            let mut margin = compute_joint_score(candidate.kind, logit, fit.log_ratio) - threshold;
            if self.commissioning_end.is_none() {
                margin -= MONITORING_MARGIN;
            }
            if self.is_other_shaft_harmonic(site, fit.order) {
                margin = margin.min(-LOGITS_PER_SCORE_FOLD);
            }
            let (score, amplitude) =
                ((margin / LOGITS_PER_SCORE_FOLD).min(5.0).exp(), self.tracker.measure_comb(fit.order, 1).sqrt());
            let finding = Finding { score, hz: fit.order * self.shaft_hz as f32, amplitude };
            match described_index {
                Some(index) => described.push((index, finding)),
                None => undescribed.extend((site.has_bearing && fit.order >= MIN_BEARING_ORDER).then_some(finding)),
            }
        }
        described.sort_by_key(|(index, _)| *index);
        self.described = described.into_iter().map(|(_, finding)| finding).collect();
        self.undescribed = undescribed.into_iter().max_by(|a, b| a.score.total_cmp(&b.score));
        let new_line = self.tracker.find_new_line(explanations, &site.periodic_orders);
        self.new_line = new_line.map(|(order, ratio)| Finding {
            score: (ratio / NEW_LINE_RATIO).sqrt(),
            hz: order * self.shaft_hz as f32,
            amplitude: ratio.sqrt(),
        });
    }

    /// The network has seen machines with one shaft only, so it cannot tell another shaft's harmonic from a defect.
    fn is_other_shaft_harmonic(&self, site: &BearingSite, order: f32) -> bool {
        let tolerance = (1.0 / self.tracker.accumulator.revolutions).max(2.0 * CELL_STEP * order);
        site.periodic_orders.iter().filter(|periodic| **periodic != 1.0).any(|periodic| {
            let harmonic = (order / periodic).round();
            (1.0..=MAX_MASKED_HARMONIC).contains(&harmonic) && (order - harmonic * periodic).abs() < tolerance
        })
    }

    /// How strongly this sensor shows a comb at `hz`.
    pub(crate) fn measure_comb(&self, hz: f32) -> f32 {
        self.tracker.measure_comb(hz / self.shaft_hz as f32, LOCATING_HARMONIC_COUNT)
    }
}
