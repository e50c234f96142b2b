//! The one way to an evaluator: cached, counted, capped and concurrent.

use std::collections::{BTreeMap, HashMap};

use futures::StreamExt;
use serde::Serialize;

use crate::checkpoint::{Answer, fingerprint};
use crate::meter::CapReached;
use crate::progress::Listener;
use crate::{Checkpoint, Evaluation, Evaluator, EvolveError, EvolveErrorKind, Progress, Texts};

const TRIES: usize = 2;
/// This many failures in a row are an outage, not bad luck.
const MAX_FAILURES: u32 = 16;

pub(crate) struct Scorer<'a, E> {
    evaluator: &'a dyn Evaluator<E>,
    pub(super) checkpoint: Checkpoint,
    pub(super) listener: Listener,
    concurrency: usize,
    pub(super) max_calls: u64,
    /// Metric calls. Those that a checkpoint answers count too, so a replay takes the same steps.
    pub(crate) calls: u64,
    /// `None` was left out.
    known: HashMap<String, Option<Evaluation>>,
    failures_in_a_row: u32,
    last_failure: String,
}

impl<'a, E: Serialize + Sync> Scorer<'a, E> {
    pub(crate) fn new(optimiser: &super::Optimiser, evaluator: &'a dyn Evaluator<E>) -> Self {
        Self {
            evaluator,
            checkpoint: optimiser.checkpoint.clone(),
            listener: optimiser.listener.clone(),
            concurrency: optimiser.concurrency,
            max_calls: optimiser.max_metric_calls,
            calls: 0,
            known: HashMap::new(),
            failures_in_a_row: 0,
            last_failure: String::new(),
        }
    }

    pub(crate) fn left_out(&self) -> u64 {
        self.known.values().filter(|evaluation| evaluation.is_none()).count() as u64
    }

    /// The evaluation of each example, or `None` where there is none after a second try.
    /// Nothing is started unless the cap has room for all of them.
    pub(crate) async fn score(
        &mut self,
        texts: &Texts,
        examples: &[&E],
    ) -> Result<Vec<Option<Evaluation>>, EvolveError> {
        let texts_key = fingerprint(texts)?;
        let key = |example| Ok(format!("evaluation/{texts_key}/{}", fingerprint(example)?));
        let keys = examples.iter().map(key).collect::<Result<Vec<_>, EvolveError>>()?;
        let mut wanted: BTreeMap<_, _> = keys.iter().zip(examples.iter().copied()).collect();
        wanted.retain(|key, _| !self.known.contains_key(*key));
        for attempt in 0..TRIES {
            if self.calls + wanted.len() as u64 > self.max_calls {
                if attempt == 0 {
                    return Err(CapReached.into());
                }
                break;
            }
            self.attempt(texts, &wanted, attempt).await?;
            wanted.retain(|key, _| !matches!(self.known.get(*key), Some(Some(_))));
        }
        Ok(keys.iter().map(|key| self.known.get(key).cloned().flatten()).collect())
    }

    async fn attempt(
        &mut self,
        texts: &Texts,
        wanted: &BTreeMap<&String, &E>,
        attempt: usize,
    ) -> Result<(), EvolveError> {
        let (evaluator, checkpoint) = (self.evaluator, &self.checkpoint.clone());
        let mut work = Vec::new();
        for (&key, &example) in wanted {
            let evaluate = async move {
                match evaluator.evaluate(texts, example).await {
                    Ok(evaluation) if evaluation.score.is_finite() => Ok(Answer::Given(evaluation)),
                    Ok(Evaluation { score, .. }) => {
                        Ok(Answer::Failed(format!("a score of {score}")))
                    }
                    Err(error) if error.kind() == EvolveErrorKind::Unavailable => {
                        Ok(Answer::Failed(error.to_string()))
                    }
                    Err(error) => Err(error),
                }
            };
            let stored = format!("{key}/{attempt}");
            work.push(async move { (key, checkpoint.remember(&stored, evaluate).await) });
        }
        let mut answers = futures::stream::iter(work).buffer_unordered(self.concurrency);
        let mut outcome = Ok(());
        while let Some((key, answer)) = answers.next().await {
            match answer {
                Ok(answer) => self.take(key, answer)?,
                // Those under way are paid for, so they may finish.
                Err(error) if error.kind() == EvolveErrorKind::CapReached => outcome = Err(error),
                Err(error) => return Err(error),
            }
        }
        outcome
    }

    fn take(&mut self, key: &str, answer: Answer<Evaluation>) -> Result<(), EvolveError> {
        self.calls += 1;
        let evaluation = match answer {
            Answer::Given(evaluation) => {
                self.failures_in_a_row = 0;
                Some(evaluation)
            }
            Answer::Failed(reason) => {
                self.failures_in_a_row += 1;
                (self.listener)(&Progress::Failed { reason: reason.clone() });
                self.last_failure = reason;
                None
            }
        };
        self.known.insert(key.into(), evaluation);
        (self.listener)(&Progress::Evaluated { calls: self.calls });
        if self.failures_in_a_row >= MAX_FAILURES { Err(self.outage()) } else { Ok(()) }
    }

    /// Whether more than one example has failed since the last score.
    pub(super) fn seems_down(&self) -> bool {
        self.failures_in_a_row as usize > TRIES
    }

    pub(crate) fn outage(&self) -> EvolveError {
        let last = &self.last_failure;
        EvolveError::unavailable(format!("too many evaluations failed, the last with: {last}"))
    }
}
