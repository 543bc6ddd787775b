//! Validation of single keys. Errors carry the key's span in the source text.

use std::ops::Range;
use std::time::Duration;

use toml::Spanned;

use super::keys::{DurationValue, Key};
use crate::find_closest_name;

/// 1,000 Julian years. Multiples of it stay within the ranges of `Duration` and `Time`.
pub const MAX_DURATION: Duration = Duration::from_secs(1000 * 31_557_600);

/// A byte range in the fleet file, and the error message.
pub struct ValidationError(pub Range<usize>, pub String);

pub type Validated<T> = Result<T, ValidationError>;

pub fn require<T>(key: &Spanned<T>, condition: bool, message: &str) -> Validated<()> {
    if condition { Ok(()) } else { Err(ValidationError(key.span(), message.to_owned())) }
}

/// The value of an optional `key`, or the error `message` if `is_valid` is false for it.
pub fn validate_key<T: Clone>(key: &Key<T>, is_valid: impl Fn(&T) -> bool, message: &str) -> Validated<Option<T>> {
    key.as_ref().map(|key| require(key, is_valid(key.get_ref()), message).map(|()| key.get_ref().clone())).transpose()
}

pub fn validate_positive(key: &Key<f64>, name: &str) -> Validated<Option<f64>> {
    validate_key(key, |value| value.is_finite() && *value > 0.0, &format!("`{name}` must be a number above zero"))
}

pub fn validate_duration(key: &Key<DurationValue>, name: &str) -> Validated<Option<Duration>> {
    let message = format!("`{name}` must be at most 1,000 years");
    Ok(validate_key(key, |value| value.0 <= MAX_DURATION, &message)?.map(|value| value.0))
}

pub fn is_strictly_increasing(values: &[f64]) -> bool {
    values.iter().all(|value| value.is_finite()) && values.is_sorted_by(|a, b| a < b)
}

/// The error for a `name` of the given `category` that is not among `candidates`.
pub fn describe_unknown_name<'a>(
    name: &Spanned<String>,
    category: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> ValidationError {
    let candidates: Vec<_> = candidates.collect();
    let hint = match find_closest_name(name.get_ref(), candidates.iter().copied()) {
        Some(closest) => format!("did you mean `{closest}`?"),
        None if candidates.is_empty() => "declare it first".to_owned(),
        None => format!("declare it, or use one of: {}", candidates.join(", ")),
    };
    ValidationError(name.span(), format!("there is no {category} `{}`; {hint}", name.get_ref()))
}
