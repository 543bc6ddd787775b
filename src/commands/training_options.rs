//! The training options of `train`, `evaluate` and `ablate`. They are parsed in every build.

use runout_model::{DeviceChoice, Solver};

#[derive(clap::Args)]
#[cfg_attr(not(feature = "training"), allow(dead_code))]
pub struct TrainingOptions {
    /// auto, cpu or wgpu. Auto selects a GPU if there is one, and never a software driver
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Training steps of each network [default: 600 on an archive; on the simulator 12000, and 6000 for bearings]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    pub steps: Option<u32>,
    /// How the rotor factor is solved: closed-form, or runge-kutta, which also models a loose support
    #[arg(long, default_value = "closed-form")]
    pub solver: Solver,
    /// Disable the physics losses, for comparison
    #[arg(long)]
    pub no_physics: bool,
}
