//! Lets serde_json skip lists of samples, which it would take longer to validate than they take to parse.

use memchr::memchr3;
use serde_json::value::RawValue;

/// JSON text in which every inner list of bare values is emptied.
pub struct Outline<'a> {
    original: &'a str,
    pub text: String,
    /// Offsets in the outline, each with the number of bytes omitted before it.
    gaps: Vec<(usize, usize)>,
}

impl<'a> Outline<'a> {
    pub fn new(original: &'a str) -> Self {
        let next = |index: usize, third| Some(index + memchr3(b'"', b'[', third, original.as_bytes().get(index..)?)?);
        let (mut text, mut gaps, mut copied) = (String::new(), vec![(0, 0)], 0);
        let (mut index, mut quoted) = (0, false);
        while let Some(position) = next(index, b'\\') {
            index = position + 1;
            match original.as_bytes()[position] {
                b'"' => quoted = !quoted,
                b'\\' => index += 1,
                _ if quoted || position == 0 => {}
                _ => {
                    if let Some(end) = next(index, b']').filter(|end| original.as_bytes()[*end] == b']') {
                        text.push_str(&original[copied..index]);
                        gaps.push((text.len(), end - text.len()));
                        (copied, index) = (end, end);
                    }
                }
            }
        }
        text.push_str(&original[copied..]);
        Self { original, text, gaps }
    }

    /// The whole text of a value that was parsed from the outline.
    pub fn get_original(&self, value: &RawValue) -> &'a str {
        let start = value.get().as_ptr().addr() - self.text.as_ptr().addr();
        let to_original_offset =
            |index: usize| index + self.gaps[self.gaps.partition_point(|gap| gap.0 <= index) - 1].1;
        &self.original[to_original_offset(start)..to_original_offset(start + value.get().len())]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    fn generate_values() -> impl Strategy<Value = Value> {
        let text = || r#"[\[\]{}",\\1é]{0,6}"#;
        let leaf = prop_oneof![Just(Value::Null), any::<i16>().prop_map(Value::from), text().prop_map(Value::from)];
        leaf.prop_recursive(4, 40, 5, move |inner| {
            let object = prop::collection::vec((text(), inner.clone()), 0..4).prop_map(Value::from_iter);
            prop_oneof![prop::collection::vec(inner, 0..5).prop_map(Value::from), object]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn outline_values_equal_those_of_a_full_parse(list in prop::collection::vec(generate_values(), 0..5).prop_map(Value::from)) {
            for original in [format!("{list}"), format!("{list:#}")] {
                let outline = Outline::new(&original);
                let [actual, expected] = [&outline.text, &original].map(|text| serde_json::from_str::<Vec<&RawValue>>(text).unwrap());
                prop_assert!(actual.into_iter().map(|item| outline.get_original(item)).eq(expected.into_iter().map(RawValue::get)));
            }
        }
    }
}
