//! GEPA over any named texts and any evaluator.

mod merge;
mod pareto;
mod run;
mod scorer;
mod search;

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde::Serialize;

pub(crate) use self::scorer::Scorer;
pub use self::search::{Candidate, Search, Stop};
use crate::progress::Listener;
use crate::{Checkpoint, Evaluator, EvolveError, Progress, Reflector, Texts};

type Check = dyn Fn(Texts) -> BoxFuture<'static, Result<(), String>> + Send + Sync;

/// Searches for texts that score higher.
///
/// Each round draws a parent from those that lead on some validation example, runs it on a few
/// training examples, and has one of its texts rewritten from the traces. A child that does better
/// on those examples is scored on all validation examples, and may be merged with another line.
/// With many validation examples, up to three rewrites are made before that scoring. No texts are
/// evaluated twice on one example.
#[derive(Clone)]
#[must_use]
pub struct Optimiser {
    reflector: Arc<dyn Reflector>,
    max_metric_calls: u64,
    max_reflections: u32,
    max_merges: u32,
    minibatch: usize,
    concurrency: usize,
    perfect_score: f64,
    seed: u64,
    checkpoint: Checkpoint,
    check: Arc<Check>,
    listener: Listener,
}

impl Optimiser {
    /// An optimiser that calls its evaluator at most `max_metric_calls` times. A
    /// [`Meter`](crate::Meter) around the models caps their requests and cost as well.
    pub fn new(reflector: impl Reflector + 'static, max_metric_calls: u64) -> Self {
        Self {
            reflector: Arc::new(reflector),
            max_metric_calls,
            max_reflections: u32::MAX,
            max_merges: 5,
            minibatch: 3,
            concurrency: 4,
            perfect_score: 1.0,
            seed: 0,
            checkpoint: Checkpoint::default(),
            check: Arc::new(|_| Box::pin(async { Ok(()) })),
            listener: Arc::new(|_| {}),
        }
    }

    /// Caps the calls of the reflector.
    pub fn with_max_reflections(self, max_reflections: u32) -> Self {
        Self { max_reflections, ..self }
    }

    /// Caps the accepted merges. The default is 5. With one text there is nothing to merge.
    pub fn with_max_merges(self, max_merges: u32) -> Self {
        Self { max_merges, ..self }
    }

    /// Sets how many training examples a reflection sees. The default is 3.
    pub fn with_minibatch(self, minibatch: usize) -> Self {
        Self { minibatch, ..self }
    }

    /// Sets how many evaluations run at once. The default is 4. It does not change the result.
    pub fn with_concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Sets the highest possible score. The default is 1; use infinity if there is none.
    pub fn with_perfect_score(self, perfect_score: f64) -> Self {
        Self { perfect_score, ..self }
    }

    /// Seeds its random choices. The default is 0.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Records the run there, and resumes what is recorded.
    pub fn with_checkpoint(self, checkpoint: Checkpoint) -> Self {
        Self { checkpoint, ..self }
    }

    /// Refuses rewrites before anything is spent on them. Later reflections are told the reason.
    pub fn with_check<F>(self, check: impl Fn(Texts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        Self { check: Arc::new(move |texts| Box::pin(check(texts))), ..self }
    }

    /// Reports each step. The function must not block.
    pub fn with_progress(self, listener: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Self { listener: Arc::new(listener), ..self }
    }

    /// Improves on `seed`. Reflection sees only `train`; `validation` ranks the candidates.
    /// Examples are told apart by their JSON.
    ///
    /// A cap ends the search with its best so far. It is an error only if the seed cannot be scored.
    pub async fn run<E: Serialize + Sync>(
        &self,
        seed: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        train: &[E],
        validation: &[E],
        evaluator: &dyn Evaluator<E>,
    ) -> Result<Search, EvolveError> {
        let seed = seed.into_iter().map(|(name, text)| (name.into(), text.into())).collect();
        // The default checkpoint is this run's own: the next may have another evaluator.
        let checkpoint = self.checkpoint.for_one_run();
        let settings = Self { checkpoint, ..self.clone() };
        let mut scorer = Scorer::new(&settings, evaluator);
        let search = settings.search(seed, train, validation, &mut scorer).await;
        search.inspect_err(|_| settings.checkpoint.forget_failures())
    }

    pub(crate) async fn search<E: Serialize + Sync>(
        &self,
        seed: Texts,
        train: &[E],
        validation: &[E],
        scorer: &mut Scorer<'_, E>,
    ) -> Result<Search, EvolveError> {
        let fault = if seed.is_empty() {
            "there is no text to improve"
        } else if train.is_empty() || validation.is_empty() {
            "at least one training and one validation example are needed"
        } else if self.minibatch == 0 || self.concurrency == 0 {
            "the minibatch and the concurrency must be above zero"
        } else if self.perfect_score.is_nan() {
            "the perfect score must be a number"
        } else if self.max_metric_calls < validation.len() as u64 {
            "the cap on metric calls must allow one for each validation example"
        } else {
            return run::Run::new(self, scorer, train, validation).search(seed).await;
        };
        Err(EvolveError::invalid(fault))
    }
}

impl fmt::Debug for Optimiser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Optimiser")
            .field("max_metric_calls", &self.max_metric_calls)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
