//! Scoring texts on an example.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::EvolveError;

/// The texts that are optimised together, by name.
pub type Texts = BTreeMap<String, String>;

/// How some texts did on one example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// Higher is better. It must be finite.
    pub score: f64,
    /// What happened: the input, the steps and the answer.
    pub trace: String,
    /// Why it got this score. Reflection learns from this, so be specific.
    pub feedback: String,
}

impl Evaluation {
    /// A score with its reason.
    pub fn new(score: f64, feedback: impl Into<String>) -> Self {
        Self { score, trace: String::new(), feedback: feedback.into() }
    }

    /// Says what happened.
    pub fn with_trace(mut self, trace: impl Into<String>) -> Self {
        self.trace = trace.into();
        self
    }
}

/// Runs a system with some texts on an example of type `E`, and scores it. One call is one
/// *metric call*. A function of `(Texts, E)` that returns a future is one too.
#[async_trait]
pub trait Evaluator<E: Sync>: Send + Sync {
    /// If the texts are not to blame for a failure, return an error of the kind
    /// [`Unavailable`](crate::EvolveErrorKind::Unavailable), not a low score.
    async fn evaluate(&self, texts: &Texts, example: &E) -> Result<Evaluation, EvolveError>;
}

#[async_trait]
impl<E, F, Work> Evaluator<E> for F
where
    E: Clone + Send + Sync,
    F: Fn(Texts, E) -> Work + Send + Sync,
    Work: Future<Output = Result<Evaluation, EvolveError>> + Send,
{
    async fn evaluate(&self, texts: &Texts, example: &E) -> Result<Evaluation, EvolveError> {
        self(texts.clone(), example.clone()).await
    }
}
