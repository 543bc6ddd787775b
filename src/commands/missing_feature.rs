//! Stands in for `train` and `ablate` in a build without the `training` feature.

use anyhow::Result;

use crate::options::missing_feature_error;

#[derive(clap::Args)]
pub struct MissingFeature {
    #[arg(hide = true, allow_hyphen_values = true, trailing_var_arg = true)]
    _arguments: Vec<String>,
}

impl MissingFeature {
    pub fn run(self) -> Result<()> {
        Err(missing_feature_error("this command", "training"))
    }
}
