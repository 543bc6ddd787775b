//! Errors from opening a device, training and fine-tuning.

use crate::ModelScores;

/// The requested device is unavailable. It is a usage error.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DeviceError {
    #[error("--device wgpu is unavailable: this binary was built without the `wgpu` feature; use --device cpu")]
    WgpuFeatureDisabled,
    #[error("no Vulkan, Metal or DirectX adapter was found ({cause}); use --device cpu")]
    NoAdapter { cause: String },
}

#[derive(Debug, thiserror::Error)]
pub enum TrainingError {
    #[error("training diverged: the held-out loss or a weight is not finite")]
    Diverged,
}

/// Why a fine-tuning round produced no model. The serving model stays active, and a later round may succeed.
#[derive(Debug, thiserror::Error)]
pub enum TuningError {
    #[error("only {count} recent examples are usable, and fine-tuning needs {min_count}")]
    TooFewExamples { count: usize, min_count: usize },
    #[error("some recent frames are corrupt: an input is out of range or not finite")]
    CorruptExamples,
    #[error("cannot start the simulation thread: {0}")]
    ThreadPool(#[from] rayon::ThreadPoolBuildError),
    #[error(transparent)]
    Training(#[from] TrainingError),
    #[error("the candidate's held-out misfit is {candidate_misfit:.4}, and the serving model's is {serving_misfit:.4}")]
    NoImprovement { candidate_misfit: f64, serving_misfit: f64 },
    #[error(
        "on the regression set the candidate has {} true and {} false positives, and the serving model has {} and {}",
        .candidate.true_positives,
        .candidate.false_positives,
        .serving.true_positives,
        .serving.false_positives
    )]
    Regression { candidate: ModelScores, serving: ModelScores },
    #[error("the candidate would change {flip_count} recent diagnoses")]
    DiagnosesChanged { flip_count: u32 },
    #[error("the candidate attenuates evidence that may be a developing fault")]
    EvidenceAttenuated,
}
