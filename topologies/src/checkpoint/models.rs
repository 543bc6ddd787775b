//! The model versions of an output. Each is a model directory under `models/`, and one may be pinned.

use runout_fleet::{Error, Name, Result};
use runout_model::Model;
use runout_storage::Store;

const PIN_KEY: &str = "models/pinned";

pub fn save_model(store: &Store, model: &Model) -> Result<()> {
    model.to_files().into_iter().try_for_each(|(name, bytes)| {
        store.put_if_absent(&format!("models/{}/{name}", model.card.version), bytes.into()).map(drop)
    })
}

pub fn load_model(store: &Store, version: &str) -> Result<Model> {
    let directory = format!("models/{version}");
    let read = |name: &str| {
        store
            .get(&format!("{directory}/{name}"))
            .map_err(|error| error.to_string())?
            .map(Vec::from)
            .ok_or(format!("{name} is missing"))
    };
    Model::from_files(read).map_err(|error| Error::damaged(store.format_path(&directory), error))
}

/// While a version is pinned it serves, and no fine-tuning is done.
pub fn get_pinned_version(store: &Store) -> Result<Option<Name>> {
    Ok(store.get(PIN_KEY)?.map(|bytes| String::from_utf8_lossy(&bytes).trim().into()))
}

pub fn set_pinned_version(store: &Store, version: Option<&str>) -> Result<()> {
    version.map_or_else(|| store.delete(PIN_KEY), |version| store.put(PIN_KEY, version.to_owned().into()))
}
