//! What a run reports while it works.

use std::fmt;
use std::sync::Arc;

/// One step of a run. It displays as a line for a person.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// A part of the work begins.
    #[non_exhaustive]
    Stage {
        /// What it is.
        text: String,
    },
    /// An evaluation ended.
    #[non_exhaustive]
    Evaluated {
        /// How many metric calls have now been made.
        calls: u64,
    },
    /// A candidate was scored on the validation examples. The first is the seed.
    #[non_exhaustive]
    Scored {
        /// Its place among the candidates.
        index: usize,
        /// Its mean score.
        score: f64,
    },
    /// A rewrite was dropped.
    #[non_exhaustive]
    Dropped {
        /// Why.
        reason: String,
    },
    /// An evaluation or a reflection gave no answer.
    #[non_exhaustive]
    Failed {
        /// Why.
        reason: String,
    },
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stage { text } => f.write_str(text),
            Self::Evaluated { calls } => write!(f, "{calls} rollouts done"),
            Self::Scored { index: 0, score } => {
                write!(f, "The current text scores {score:.3} on validation")
            }
            Self::Scored { index, score } => {
                write!(f, "Candidate {index} scores {score:.3} on validation")
            }
            Self::Dropped { reason } => write!(f, "Dropped a rewrite: {reason}"),
            Self::Failed { reason } => write!(f, "No answer, so not scored: {reason}"),
        }
    }
}

pub(crate) type Listener = Arc<dyn Fn(&Progress) + Send + Sync>;
