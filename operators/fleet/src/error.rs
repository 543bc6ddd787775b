//! The error type of every crate that does I/O. Its variant says whose fault a failure is, and whether to retry.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user's fault, and permanent: the input, options or credentials must change.
    #[error("{0}")]
    Usage(String),
    /// The environment's fault, and transient: a disk, bucket, broker or peer failed or did not respond.
    #[error("{0}")]
    Unavailable(String),
    /// The storage's fault, and permanent: stored data differs from what was written.
    #[error("{0}")]
    Damaged(String),
    /// Another process has taken over the output. This process must not retry, but a new run may.
    #[error("another runout process has taken over {0}; this one stops so that nothing is written twice")]
    Fenced(String),
    /// A defect in runout. A new run resumes from the last checkpoint.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    pub fn usage(subject: impl Display, cause: impl Display) -> Self {
        Self::Usage(format!("{subject}: {cause}"))
    }

    pub fn unavailable(subject: impl Display, cause: impl Display) -> Self {
        Self::Unavailable(format!("{subject}: {cause}"))
    }

    pub fn damaged(subject: impl Display, cause: impl Display) -> Self {
        Self::Damaged(format!("{subject} is damaged: {cause}"))
    }

    /// Whether repeating the failed operation in this process may succeed.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    /// Whether a restart fails in the same way until an operator intervenes.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Usage(_) | Self::Damaged(_))
    }
}
