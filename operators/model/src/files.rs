//! Encodes, versions and loads the files of a model directory.

use std::error::Error;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use runout_fleet::Name;

use crate::bearing_network::BearingNetwork;
use crate::schema::{self, CARD_FILE, MODEL_FORMAT, WEIGHTS_FILE};
use crate::view::VIEW_VERSION;
use crate::{Model, ModelError, conversion};

const BUILT_IN_CARD: &[u8] = include_bytes!("../built-in/card.json");
const BUILT_IN_WEIGHTS: &[u8] = include_bytes!("../built-in/weights.msgpack");

static BUILT_IN: LazyLock<Arc<Model>> = LazyLock::new(|| {
    Arc::new(Model::decode_files(BUILT_IN_CARD, BUILT_IN_WEIGHTS).expect("the built-in model is valid"))
});

fn compute_version(weights_bytes: &[u8]) -> Name {
    format!("{:012x}", xxhash_rust::xxh3::xxh3_64(weights_bytes) >> 16).into()
}

impl Model {
    pub fn built_in() -> Arc<Self> {
        BUILT_IN.clone()
    }

    pub fn get_bearing_network(&self) -> &BearingNetwork {
        self.bearing_network.as_ref().or_else(|| BUILT_IN.bearing_network.as_ref()).expect("the built-in model has one")
    }

    fn encode_weights(&self) -> Vec<u8> {
        rmp_serde::to_vec_named(&schema::Weights::from(self)).expect("the weights schema is serialisable")
    }

    /// Sets the card's format and version. Call it after the last change to the weights.
    pub fn assign_version(mut self) -> Self {
        self.card.format = MODEL_FORMAT;
        self.card.view_version = VIEW_VERSION;
        self.card.version = compute_version(&self.encode_weights());
        self
    }

    /// The names and contents of the model's files, in write order: the card marks the directory as complete.
    pub fn to_files(&self) -> [(&'static str, Vec<u8>); 2] {
        let mut card_bytes =
            serde_json::to_vec_pretty(&schema::Card::from(&self.card)).expect("the card schema is serialisable");
        card_bytes.push(b'\n');
        [(WEIGHTS_FILE, self.encode_weights()), (CARD_FILE, card_bytes)]
    }

    /// `read` returns the contents of the file with the given name.
    pub fn from_files<E: Into<Box<dyn Error + Send + Sync>>>(
        read: impl Fn(&str) -> Result<Vec<u8>, E>,
    ) -> Result<Self, ModelError> {
        let read_file = |file_name: &'static str| {
            read(file_name).map_err(|cause| ModelError::Read { file_name, cause: cause.into() })
        };
        Self::decode_files(&read_file(CARD_FILE)?, &read_file(WEIGHTS_FILE)?)
    }

    pub fn load(directory: &Path) -> Result<Self, ModelError> {
        Self::from_files(|file_name| std::fs::read(directory.join(file_name)))
            .map_err(|cause| ModelError::Directory { path: directory.to_owned(), cause: Box::new(cause) })
    }

    fn decode_files(card_bytes: &[u8], weights_bytes: &[u8]) -> Result<Self, ModelError> {
        let card: schema::Card = serde_json::from_slice(card_bytes).map_err(ModelError::InvalidCard)?;
        if !(1..=MODEL_FORMAT).contains(&card.format) || card.view_version != VIEW_VERSION {
            return Err(ModelError::UnsupportedFormat { format: card.format, view_version: card.view_version });
        }
        let actual = compute_version(weights_bytes);
        if *actual != *card.version {
            return Err(ModelError::VersionMismatch { expected: card.version.into(), actual });
        }
        let weights = rmp_serde::from_slice(weights_bytes).map_err(ModelError::InvalidWeights)?;
        let model = conversion::load_model(card, weights);
        model.validate()?;
        Ok(model)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::LifeHeadError;
    use crate::life::LifeHead;

    const FIXTURE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/format-1/model");

    fn load_fixture() -> Model {
        Model::load(Path::new(FIXTURE_DIRECTORY)).unwrap()
    }

    fn encode_and_decode(model: Model) -> Result<Model, ModelError> {
        let [(_, weights_bytes), (_, card_bytes)] = model.assign_version().to_files();
        Model::decode_files(&card_bytes, &weights_bytes)
    }

    /// The error from loading the fixture after `modify` was applied to its life head.
    fn get_life_head_error(modify: fn(&mut LifeHead)) -> LifeHeadError {
        let mut model = load_fixture();
        modify(Arc::make_mut(model.life_heads.values_mut().next().unwrap()));
        match encode_and_decode(model).err() {
            Some(ModelError::InvalidLifeHead { cause, .. }) => cause,
            other => panic!("expected InvalidLifeHead, got {other:?}"),
        }
    }

    #[test]
    fn built_in_model_is_under_2_mb_and_keeps_its_version() {
        let model = Model::built_in();
        assert!(model.to_files().iter().map(|(_, bytes)| bytes.len()).sum::<usize>() < 2_000_000);
        assert_eq!((*model).clone().assign_version(), *model);
    }

    #[test]
    fn format_1_fixture_reencodes_byte_for_byte() {
        let model = load_fixture();
        assert!(!model.life_heads.is_empty() && !model.priors.is_empty());
        for (file_name, bytes) in model.to_files() {
            let expected = std::fs::read(Path::new(FIXTURE_DIRECTORY).join(file_name)).unwrap();
            assert!(bytes == expected, "{file_name} differs");
        }
    }

    #[test]
    fn flipped_bit_is_a_version_mismatch() {
        let mut weights_bytes = BUILT_IN_WEIGHTS.to_vec();
        weights_bytes[5000] ^= 1;
        assert!(matches!(Model::decode_files(BUILT_IN_CARD, &weights_bytes), Err(ModelError::VersionMismatch { .. })));
    }

    #[test]
    fn newer_format_is_rejected() {
        let mut model = (*Model::built_in()).clone();
        model.card.format = MODEL_FORMAT + 1;
        let [(_, weights_bytes), (_, card_bytes)] = model.to_files();
        assert!(matches!(Model::decode_files(&card_bytes, &weights_bytes), Err(ModelError::UnsupportedFormat { .. })));
    }

    #[test]
    fn encoder_layer_of_wrong_size_is_rejected() {
        let mut model = (*Model::built_in()).clone();
        model.layers.mix.bias.pop();
        assert!(matches!(encode_and_decode(model), Err(ModelError::InvalidEncoder)));
    }

    #[test]
    fn life_head_with_wrong_length_is_rejected() {
        let modifications: [fn(&mut LifeHead); 8] = [
            |head| head.input_names.push("extra".into()),
            |head| head.normaliser.floors.push(None),
            |head| head.normaliser.regimes[0].conditions.push(0.0),
            |head| head.normaliser.regimes[0].baselines.clear(),
            |head| head.change_scales.push(1.0),
            |head| head.directions.push(Vec::new()),
            |head| head.feature_moments[1].clear(),
            |head| head.members[0][2][1].weights.push(0.0),
        ];
        for modify in modifications {
            assert!(matches!(get_life_head_error(modify), LifeHeadError::WrongLength { .. }));
        }
    }

    #[test]
    fn life_head_with_empty_field_is_rejected() {
        let modifications: [fn(&mut LifeHead); 5] = [
            |head| head.normaliser.regimes.clear(),
            |head| head.members.clear(),
            |head| head.members[0][0].clear(),
            |head| head.members[0][0][0].bias.clear(),
            |head| head.error_quantiles.clear(),
        ];
        for modify in modifications {
            assert!(matches!(get_life_head_error(modify), LifeHeadError::Empty { .. }));
        }
    }
}
