//! A rotor on its supports, M x″ + C x′ + K x = F(t), with time measured in radians of the shaft.

use std::ops::{Add, Mul};

/// One step of the classical four-stage Runge-Kutta method for x″ = acceleration(angle, x, x′). It is generic over
/// scalars and training's tensors.
pub fn step_runge_kutta<T>((x, v): (T, T), angle: f32, step: f32, acceleration: impl Fn(f32, T, T) -> T) -> (T, T)
where
    T: Clone + Add<Output = T> + Mul<f32, Output = T>,
{
    let compute_stage = |fraction: f32, (dx, dv): &(T, T)| {
        let (x, v) = (x.clone() + dx.clone() * (fraction * step), v.clone() + dv.clone() * (fraction * step));
        (v.clone(), acceleration(angle + fraction * step, x, v))
    };
    let first = (v.clone(), acceleration(angle, x.clone(), v.clone()));
    let second = compute_stage(0.5, &first);
    let third = compute_stage(0.5, &second);
    let fourth = compute_stage(1.0, &third);
    let mean = |a: T, b: T, c: T, d: T| (a + (b + c) * 2.0 + d) * (step / 6.0);
    (x + mean(first.0, second.0, third.0, fourth.0), v + mean(first.1, second.1, third.1, fourth.1))
}

/// Support stiffness and damping, as a natural frequency and a damping ratio.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Support {
    pub natural_hz: f32,
    pub damping: f32,
}

impl Support {
    /// The dynamic amplification |K / (K − MΩ² + iCΩ)| at `hz`, relative to a static force.
    pub fn compute_gain(self, hz: f32) -> f32 {
        let r = hz / self.natural_hz;
        1.0 / (1.0 - r * r).hypot(2.0 * self.damping * r)
    }

    /// Fits the 1× displacement of an imbalance, proportional to Ω² times the gain, to `points` of (Hz, dB). Returns
    /// `None` unless 5 or more points span a speed ratio of 1.3 and a resonance cuts the squared error fourfold.
    pub fn fit_resonance(points: &[(f32, f32)]) -> Option<Self> {
        let (low, high) = points.iter().fold((f32::MAX, 0.0f32), |(low, high), (hz, _)| (low.min(*hz), high.max(*hz)));
        if points.len() < 5 || high < 1.3 * low {
            return None;
        }
        let compute_squared_error = |support: Self| {
            let errors: Vec<_> =
                points.iter().map(|(hz, db)| db - 20.0 * (hz * hz * support.compute_gain(*hz)).log10()).collect();
            let mean = errors.iter().sum::<f32>() / errors.len() as f32;
            errors.iter().map(|error| (error - mean).powi(2)).sum::<f32>()
        };
        let natural_frequencies = (0..80).map(|step| 0.7 * low * (2.0 * high / (0.7 * low)).powf(step as f32 / 79.0));
        let grid = natural_frequencies
            .flat_map(|natural_hz| [0.02, 0.04, 0.07, 0.1, 0.15, 0.25].map(|damping| Self { natural_hz, damping }));
        let (best, error) =
            grid.map(|support| (support, compute_squared_error(support))).min_by(|a, b| a.1.total_cmp(&b.1))?;
        (4.0 * error < compute_squared_error(Self { natural_hz: f32::INFINITY, damping: 0.0 })).then_some(best)
    }
}

#[cfg(test)]
mod tests {
    use std::f32::consts::TAU;

    use super::*;

    #[test]
    fn integration_converges_to_closed_form() {
        for (natural, harmonic) in [(2.6f32, 1.0), (2.6, 2.0), (0.7, 1.0)] {
            let support = Support { natural_hz: natural, damping: 0.1 };
            let force =
                |angle: f32, x: f32, v: f32| natural.powi(2) * ((harmonic * angle).cos() - x) - 0.2 * natural * v;
            let (mut state, mut peak) = ((0.0, 0.0), 0.0f32);
            for step in 0..128 * 40 {
                state = step_runge_kutta(state, (step % 128) as f32 * TAU / 128.0, TAU / 128.0, force);
                peak = if step < 128 * 39 { 0.0 } else { peak.max(state.0) };
            }
            assert!((peak / support.compute_gain(harmonic) - 1.0).abs() < 0.005, "{peak}");
        }
    }

    #[test]
    fn resonance_fit_requires_sufficient_speed_range() {
        let expected = Support { natural_hz: 22.0, damping: 0.07 };
        let points = |speeds: &[f32]| {
            speeds
                .iter()
                .map(|hz| (*hz, 20.0 * (hz * hz * expected.compute_gain(*hz)).log10() - 90.0))
                .collect::<Vec<_>>()
        };
        let actual = Support::fit_resonance(&points(&[10.0, 14.0, 18.0, 21.0, 24.0, 28.0])).unwrap();
        assert!((actual.natural_hz - 22.0).abs() < 0.4 && actual.damping == 0.07, "{actual:?}");
        assert_eq!(Support::fit_resonance(&points(&[24.0, 24.2, 24.4, 24.6, 24.8])), None);
    }
}
