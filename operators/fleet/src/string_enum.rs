//! Enums with a fixed string for each variant.

/// An enum whose variants have fixed names in files, tables and messages.
pub trait StringEnum: Copy + PartialEq + 'static {
    const VARIANTS: &'static [Self];

    fn as_str(self) -> &'static str;

    /// Parses a variant name case-insensitively, accepting a space or hyphen for an underscore.
    fn parse_variant(text: &str) -> Result<Self, UnknownVariant> {
        let normalize = |text: &str| text.trim().to_lowercase().replace([' ', '-'], "_");
        let exact_match = Self::VARIANTS.iter().find(|variant| variant.as_str() == text);
        exact_match
            .or_else(|| Self::VARIANTS.iter().find(|variant| normalize(variant.as_str()) == normalize(text)))
            .copied()
            .ok_or_else(|| {
                let choices = Self::VARIANTS.iter().map(|variant| variant.as_str()).collect::<Vec<_>>().join(", ");
                UnknownVariant { text: text.to_owned(), choices }
            })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{text}` is not one of: {choices}")]
pub struct UnknownVariant {
    text: String,
    choices: String,
}

/// Declares a [`StringEnum`] enum that serialises, prints and parses as the given strings.
#[macro_export]
macro_rules! string_enum {
    ($(#[$outer:meta])* $name:ident { $($(#[$inner:meta])* $variant:ident = $string:literal),+ $(,)? }) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$inner])* #[serde(rename = $string)] $variant),+ }

        impl $crate::StringEnum for $name {
            const VARIANTS: &'static [Self] = &[$(Self::$variant),+];

            fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $string),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad($crate::StringEnum::as_str(*self))
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::UnknownVariant;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $crate::StringEnum::parse_variant(text)
            }
        }
    };
}

/// The candidate most similar to `input` by edit distance, if its similarity is at least 0.6.
pub fn find_closest_name<'a>(input: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let compute_similarity =
        |name: &str| strsim::normalized_damerau_levenshtein(&input.to_lowercase(), &name.to_lowercase());
    let best =
        candidates.into_iter().map(|name| (compute_similarity(name), name)).max_by(|a, b| a.0.total_cmp(&b.0))?;
    (best.0 >= 0.6).then_some(best.1)
}
