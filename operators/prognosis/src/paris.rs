//! Remaining life with no failure history: a Bayesian filter of a Paris-law damage state.
//!
//! Damage a is vibration energy over its commissioning value. With y = ln(RMS / baseline), da/dN = C a^(m/2) becomes
//! dy/dN = c e^(p y), where p = m − 2. Spalls grow in bursts, so y is taken to rise in steps at that mean rate. A gamma
//! prior on c is then conjugate, and all that a hypothesis on m must remember is its exposure, the integral of
//! e^(p y) dN. N is any measure of use; nothing here counts frames or names a unit of time.

/// From linear growth of the RMS, through exponential, to growth that runs away. Bearing steel is near 3.
const EXPONENTS: [f64; 5] = [1.0, 2.0, 3.0, 4.0, 5.0];
const EXPONENT_PRIOR: (f64, f64) = (3.0, 1.0);
/// RMS over the baseline's at failure. Test rigs stop near ten times.
pub const FAILURE_LEVEL: f64 = 9.0;
/// The logistic scale of the failure level's logarithm: nine failures in ten are within a factor of 2.1 of it.
const LEVEL_SCALE: f64 = 0.25;
const LEVEL_QUANTILES: [f64; 5] = [0.1, 0.3, 0.5, 0.7, 0.9];
/// Independent bursts in each e-fold of RMS: how much evidence a rise is, however many frames saw it.
const BURSTS: f64 = 4.0;
/// Before any growth is seen, failure is expected after this share of the age at onset, with the weight of two bursts.
const PRIOR: (f64, f64) = (0.35, 2.0);
/// The spread of ln(life) for growth that follows no Paris law.
const MISFIT: f64 = 0.3;
/// The level's time constant, as shares of the use since onset and of all use.
const SMOOTHING: (f64, f64) = (0.05, 0.002);
/// A spall's edges wear smooth and the RMS falls back, but damage does not: this share of the fall is kept.
const HEALING: f64 = 0.75;
const HIGHEST: f64 = 7.0;

#[derive(Clone, Debug, Default)]
pub struct ParisFilter {
    pub used: Option<f64>,
    pub onset: Option<f64>,
    pub recent: [f64; 2],
    /// y smoothed, its highest since the onset, and its value at the onset.
    pub level: f64,
    pub peak: f64,
    pub start: f64,
    pub exposure: [f64; 5],
}

/// The logarithm of the remaining use is normal, with this mean and the sum of these variances.
#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    pub mean: f64,
    /// From the bursts still to come, and growth outside the law.
    pub state: f64,
    /// From C, m and the failure level.
    pub parameters: f64,
}

/// Load-weighted hours for log RMS to grow from `from` to `to` at unit growth rate.
fn integrate_growth_time(p: f64, from: f64, to: f64) -> f64 {
    if p == 0.0 { to - from } else { ((-p * from).exp() - (-p * to).exp()) / p }
}

/// The mean and variance of the logarithm of a gamma variable of unit rate: digamma and trigamma, to about 1%.
fn log_gamma_moments(shape: f64) -> (f64, f64) {
    ((shape + 0.5).ln() - 1.0 / shape + 1.0 / (24.0 * (shape + 0.5).powi(2)), 1.0 / (shape + 0.5) + 1.0 / shape.powi(2))
}

impl ParisFilter {
    pub fn get_damage(&self) -> f64 {
        self.level + HEALING * (self.peak - self.level)
    }

    /// The first running frame with `degrading` set is the onset, and one without it forgets the onset.
    pub fn update(&mut self, used: f64, y: f64, degrading: bool) {
        let step = self.used.replace(used).map_or(0.0, |before| (used - before).max(0.0));
        let mut three = [self.recent[0], self.recent[1], y.clamp(0.0, HIGHEST)];
        self.recent = [three[1], three[2]];
        // The median of three: one knock is not damage.
        three.sort_by(f64::total_cmp);
        let (before, since) = (self.get_damage(), self.onset.map_or(0.0, |onset| used - onset));
        if step > 0.0 {
            self.level -= (three[1] - self.level) * (-step / (SMOOTHING.0 * since + SMOOTHING.1 * used)).exp_m1();
        }
        if self.onset.is_some() && degrading {
            self.peak = self.peak.max(self.level);
            let middle = (before + self.get_damage()) / 2.0;
            self.exposure
                .iter_mut()
                .zip(EXPONENTS)
                .for_each(|(exposure, m)| *exposure += step * ((m - 2.0) * middle).exp());
        } else {
            (self.peak, self.start, self.exposure) = (self.level, self.level, [0.0; 5]);
            self.onset = Some(used).filter(|used| degrading && *used > 0.0);
        }
    }

    /// Gives nothing before the onset.
    pub fn forecast(&self, failure_level: f64) -> Option<Forecast> {
        let (onset, failure, y) = (self.onset?, failure_level.ln(), self.get_damage());
        let rise = (y - self.start).max(0.0);
        let shape = PRIOR.1 + BURSTS * rise;
        // Under each m, c is Gamma(shape, rate). The prior makes every m take the same time from baseline to failure.
        let hypotheses: [(f64, f64, f64); 5] = std::array::from_fn(|at| {
            let p = EXPONENTS[at] - 2.0;
            let prior = PRIOR.1 * PRIOR.0 * onset / integrate_growth_time(p, 0.0, failure);
            let rate = prior + BURSTS * self.exposure[at];
            let fit = BURSTS * p * rise * (self.start + rise / 2.0) + PRIOR.1 * prior.ln() - shape * rate.ln();
            (p, rate, fit - 0.5 * ((EXPONENTS[at] - EXPONENT_PRIOR.0) / EXPONENT_PRIOR.1).powi(2))
        });
        let best = hypotheses.iter().map(|hypothesis| hypothesis.2).fold(f64::MIN, f64::max);
        // Equally likely failure levels, among those that the machine has not already survived.
        let survived = ((self.peak - failure) / LEVEL_SCALE).exp();
        let levels =
            LEVEL_QUANTILES.map(|quantile| failure + LEVEL_SCALE * ((survived + quantile) / (1.0 - quantile)).ln());
        let (c_mean, c_variance) = log_gamma_moments(shape);
        let [mut total, mut sum, mut squares, mut state] = [0.0; 4];
        for (p, rate, evidence) in hypotheses {
            let weight = (evidence - best).exp();
            for level in levels {
                // The use to come is a sum of waits for bursts, which is about gamma. The last is always still to come.
                let way = integrate_growth_time(p, y, level);
                let waits = 1.0 + BURSTS * way * way / integrate_growth_time(2.0 * p, y, level);
                let (wait_mean, wait_variance) = log_gamma_moments(waits);
                let log = (way * rate / waits).ln() + wait_mean - c_mean;
                total += weight;
                sum += weight * log;
                squares += weight * log * log;
                state += weight * wait_variance;
            }
        }
        let mean = sum / total;
        Some(Forecast {
            mean,
            state: state / total + MISFIT * MISFIT,
            parameters: (squares / total - mean * mean).max(0.0) + c_variance,
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use runout_simulator::{Growth, create_rng, sample_log_uniform};

    use super::*;

    /// Lives of two months to two years, seen every six hours, with failure levels of 4 to 20 times the baseline.
    fn measure_coverage(growth: impl Fn(&mut runout_simulator::SimulationRng) -> Growth) -> f64 {
        let shares = (0..100).map(|life| {
            let rng = &mut create_rng(5, life);
            let (end, level, growth) =
                (sample_log_uniform(rng, 1500.0, 17_000.0), sample_log_uniform(rng, 4.0, 20.0), growth(rng));
            let (begins, mut filter, mut counts) =
                (end * rng.random_range(0.4..0.9), ParisFilter::default(), (0.0, 0.0));
            for hours in (1..).map(|frame| 6.0 * f64::from(frame)).take_while(|hours| *hours < end) {
                let ratio = if hours < begins {
                    1.0
                } else {
                    growth.compute_level((hours - begins) / (end - begins), 1.0, level)
                };
                filter.update(hours, ratio.ln() + rng.random_range(-0.1..0.1), ratio > 1.2);
                if let Some(Forecast { mean, state, parameters }) = filter.forecast(FAILURE_LEVEL) {
                    let inside = ((end - hours).ln() - mean).abs() <= 1.6449 * (state + parameters).sqrt();
                    counts = (counts.0 + f64::from(u8::from(inside)), counts.1 + 1.0);
                }
            }
            counts.0 / counts.1
        });
        shares.sum::<f64>() / 100.0
    }

    #[test]
    fn interval_covers_other_growth_laws() {
        let found = [
            measure_coverage(|_| Growth::Linear),
            measure_coverage(|rng| Growth::Steps(rng.random_range(3.0..8.0))),
            measure_coverage(|rng| Growth::Paris(rng.random_range(1.3..1.9))),
            measure_coverage(|rng| Growth::Paris(rng.random_range(2.1..4.5))),
        ];
        println!("coverage of linear, stepwise, power-law and Paris growth: {found:.3?}");
        assert!(found.iter().all(|share| *share >= 0.85), "{found:?}");
    }
}
