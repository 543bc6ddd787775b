//! Means that are `None` for an empty input.

pub fn compute_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

pub fn compute_true_fraction(flags: impl IntoIterator<Item = bool>) -> Option<f64> {
    compute_mean(flags.into_iter().map(|flag| f64::from(u8::from(flag))))
}
