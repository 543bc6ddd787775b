use std::f64::consts::TAU;

use rand::{RngExt, SeedableRng};
use runout_signal::{ENVELOPE_BANDS, Spectrum, Transforms, WhitenedSpectrum};

use super::*;
use crate::axis::compute_log;

const RATE_HZ: f64 = 8192.0;
const SHAFT_HZ: f64 = 24.0;
const OUTER_RACE: Candidate = Candidate { kind: Kind::OuterRace, order: 3.58, spacing: 1.0 };
const INNER_RACE: Candidate = Candidate { kind: Kind::InnerRace, order: 5.42, spacing: 1.0 };

/// Shaft harmonics, and noise with bursts at `burst_order` of the shaft.
fn simulate_spectrum(seed: u64, sample_count: usize, burst_order: f64, depth: f64, ramp: f64) -> Spectrum {
    let (mut rng, duration) = (rand::rngs::Xoshiro256PlusPlus::seed_from_u64(seed), sample_count as f64 / RATE_HZ);
    let samples = (0..sample_count).map(|index| {
        let time = index as f64 / RATE_HZ;
        let angle = SHAFT_HZ * time * (1.0 + ramp * (time / duration - 1.0) / 2.0);
        let gain = 1.0 + depth * f64::from((burst_order * angle).fract() < 0.1);
        let tones: f64 = (1..=6).map(|harmonic| 0.3 * (TAU * f64::from(harmonic) * angle).sin()).sum();
        (tones + gain * rng.sample::<f64, _>(rand_distr::StandardNormal)) as f32
    });
    Spectrum::compute(&mut Transforms::default(), samples.collect(), RATE_HZ).unwrap()
}

/// Accumulates half-second captures, which hold 12 revolutions.
fn accumulate_captures(capture_count: u64, burst_order: f64, depth: f64, prior: SpeedPrior) -> Tracker {
    let (mut tracker, transforms) = (Tracker::default(), &mut Transforms::default());
    for seed in 0..capture_count {
        let spectrum = simulate_spectrum(seed, 4096, burst_order, depth, 0.0);
        let whitened = WhitenedSpectrum::from_spectrum(&spectrum).unwrap();
        let envelopes: Vec<_> = (0..ENVELOPE_BANDS.len())
            .map(|band| whitened.compute_envelope(transforms, band, MAX_ORDER * prior.stated_hz, None))
            .collect();
        tracker.add_capture(&OrderSpectra::measure(&spectrum, &envelopes, prior.stated_hz, &[100.0], prior));
    }
    tracker
}

fn find_strongest(tracker: &Tracker, described: &[Candidate], prior: &SpeedPrior) -> Explanation {
    tracker
        .explain_evidence(described, prior, &[1.0])
        .into_iter()
        .max_by(|a, b| a.fit.log_ratio.total_cmp(&b.fit.log_ratio))
        .unwrap()
}

#[test]
fn logarithm_matches_the_library() {
    for value in (-300..300).map(|step| (step as f32 / 13.0).exp()) {
        assert!((compute_log(value) - value.ln()).abs() < 1e-5, "{value}");
    }
}

#[test]
fn evidence_accumulates_over_short_captures() {
    let prior = SpeedPrior::from_report(SHAFT_HZ);
    let [first, last] = [1, 12]
        .map(|count| find_strongest(&accumulate_captures(count, 3.58, 0.5, prior), &[OUTER_RACE, INNER_RACE], &prior));
    assert!(
        last.candidate == OUTER_RACE && last.fit.log_ratio > first.fit.log_ratio + 10.0,
        "{} {}",
        first.fit.log_ratio,
        last.fit.log_ratio
    );
    assert_eq!(last.view.len(), SLIP_COUNT * VIEW_WIDTH);
    assert!(
        find_strongest(&accumulate_captures(12, 3.58, 0.0, prior), &[OUTER_RACE, INNER_RACE], &prior).fit.log_ratio
            < 8.0
    );
}

#[test]
fn speed_is_recovered_from_a_wrong_nameplate() {
    let prior = SpeedPrior::from_nameplate(1.05 * SHAFT_HZ);
    let mut tracker = accumulate_captures(8, 3.58, 0.7, prior);
    tracker.update_speed(&[OUTER_RACE, INNER_RACE], &prior);
    assert!((tracker.get_shaft_hz(&prior) / SHAFT_HZ - 1.0).abs() < 0.006);
    assert_eq!(find_strongest(&tracker, &[OUTER_RACE, INNER_RACE], &prior).candidate, OUTER_RACE);
}

#[test]
fn free_comb_finds_an_undescribed_order_and_a_baseline_explains_it() {
    let prior = SpeedPrior::from_report(SHAFT_HZ);
    let mut tracker = accumulate_captures(8, 4.37, 0.7, prior);
    let fit = find_strongest(&tracker, &[], &prior).fit;
    assert!((fit.order / 4.37 - 1.0).abs() < 0.01 && fit.log_ratio > 20.0, "{} {}", fit.order, fit.log_ratio);
    tracker.baseline = Some(tracker.accumulator.levels.clone());
    assert!(find_strongest(&tracker, &[], &prior).fit.log_ratio < 1.0);
}

#[test]
fn ramp_is_found_only_where_there_is_one() {
    let find_variation = |ramp| {
        find_ramp(&mut Transforms::default(), &simulate_spectrum(1, 32_768, 3.58, 1.0, ramp), SHAFT_HZ)
            .map(|track| track.compute_variation(4.0))
    };
    assert!((find_variation(0.05).unwrap() - 0.05 * 7.0 / 8.0).abs() < 0.006 && find_variation(0.0).is_none());
}
