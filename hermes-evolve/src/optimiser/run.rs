//! The loop of one search.

use std::collections::HashSet;

use fastrand::Rng;
use serde::Serialize;

use super::scorer::Scorer;
use super::{Optimiser, merge, pareto};
use crate::checkpoint::{Answer, fingerprint};
use crate::meter::CapReached;
use crate::{
    Candidate, Evaluation, EvolveError, EvolveErrorKind, Progress, Reflection, Search, Stop, Texts,
};

/// Rewrites between two validations.
const MAX_STEPS: usize = 3;
const MAX_FAILED_REFLECTIONS: u32 = 4;
/// Reflections in a row that may give nothing new to evaluate.
const MAX_BARREN_REFLECTIONS: u32 = 20;
/// Gains below this are rounding.
const EPSILON: f64 = 1e-9;

pub(super) struct Run<'a, 'e, E> {
    settings: &'a Optimiser,
    scorer: &'a mut Scorer<'e, E>,
    train: &'a [E],
    validation: Vec<&'a E>,
    rng: Rng,
    pool: Vec<Candidate>,
    /// For each candidate, which of its texts is rewritten next.
    turns: Vec<usize>,
    /// What is left of this pass over the training examples.
    epoch: Vec<usize>,
    tried_merges: HashSet<Texts>,
    merges: u32,
    reflections: u32,
    failed_reflections: u32,
    failed_in_a_row: u32,
    barren_in_a_row: u32,
    /// Minibatches in a row that had nothing to learn from.
    perfect_in_a_row: usize,
    refusal: Option<String>,
    refusals: Vec<String>,
}

impl<'a, 'e, E: Serialize + Sync> Run<'a, 'e, E> {
    pub(super) fn new(
        settings: &'a Optimiser,
        scorer: &'a mut Scorer<'e, E>,
        train: &'a [E],
        validation: &'a [E],
    ) -> Self {
        Self {
            settings,
            scorer,
            train,
            validation: validation.iter().collect(),
            rng: Rng::with_seed(settings.seed),
            pool: Vec::new(),
            turns: Vec::new(),
            epoch: Vec::new(),
            tried_merges: HashSet::new(),
            merges: 0,
            reflections: 0,
            failed_reflections: 0,
            failed_in_a_row: 0,
            barren_in_a_row: 0,
            perfect_in_a_row: 0,
            refusal: None,
            refusals: Vec::new(),
        }
    }

    pub(super) async fn search(mut self, seed: Texts) -> Result<Search, EvolveError> {
        self.add_seed(seed).await?;
        let stop = loop {
            if let Some(stop) = self.reason_to_stop() {
                break stop;
            }
            match self.step().await {
                Err(error) if error.kind() == EvolveErrorKind::CapReached => break Stop::Cap,
                other => other?,
            }
        };
        // Stopping for lack of anything new means little if the evaluator has stopped answering.
        if stop == Stop::Stalled && self.scorer.seems_down() {
            return Err(self.scorer.outage());
        }
        Ok(Search {
            candidates: self.pool,
            stop,
            metric_calls: self.scorer.calls,
            left_out: self.scorer.left_out(),
            reflections: self.reflections,
            failed_reflections: self.failed_reflections,
            refusals: self.refusals,
        })
    }

    fn reason_to_stop(&self) -> Option<Stop> {
        let epoch = self.train.len().div_ceil(self.settings.minibatch);
        if self.pool.iter().any(|candidate| self.is_perfect(candidate.score)) {
            Some(Stop::Perfect)
        } else if self.failed_in_a_row >= MAX_FAILED_REFLECTIONS {
            Some(Stop::FailedReflections)
        } else if self.reflections >= self.settings.max_reflections {
            Some(Stop::Reflections)
        } else if self.barren_in_a_row >= MAX_BARREN_REFLECTIONS
            || self.perfect_in_a_row >= epoch * 4 * self.pool.len()
        {
            Some(Stop::Stalled)
        } else {
            None
        }
    }

    fn is_perfect(&self, score: f64) -> bool {
        score >= self.settings.perfect_score - EPSILON
    }

    async fn step(&mut self) -> Result<(), EvolveError> {
        if self.mutate().await? && self.merges < self.settings.max_merges {
            self.merge().await?;
        }
        Ok(())
    }

    /// An example on which the seed has no score takes no further part.
    async fn add_seed(&mut self, texts: Texts) -> Result<(), EvolveError> {
        let evaluations = self.scorer.score(&texts, &self.validation).await?;
        let scored = self.validation.iter().zip(evaluations);
        let scores: Vec<_>;
        (self.validation, scores) =
            scored.filter_map(|(&example, found)| Some((example, found?.score))).unzip();
        if scores.is_empty() {
            return Err(self.scorer.outage());
        }
        self.push(texts, Vec::new(), scores);
        Ok(())
    }

    /// Where a child has no score, it is taken to be no different from its first parent.
    async fn add(&mut self, texts: Texts, parents: Vec<usize>) -> Result<(), EvolveError> {
        let evaluations = self.scorer.score(&texts, &self.validation).await?;
        if evaluations.iter().all(Option::is_none) {
            return Err(self.scorer.outage());
        }
        let scores = evaluations.iter().zip(&self.pool[parents[0]].scores);
        let scores = scores.map(|(found, &inherited)| score_or(found, inherited)).collect();
        self.push(texts, parents, scores);
        Ok(())
    }

    fn push(&mut self, texts: Texts, parents: Vec<usize>, scores: Vec<f64>) {
        self.turns.push(parents.iter().map(|&parent| self.turns[parent]).max().unwrap_or(0));
        let candidate = Candidate::new(texts, parents, scores, self.scorer.calls);
        self.tell(Progress::Scored { index: self.pool.len(), score: candidate.score });
        self.pool.push(candidate);
    }

    fn tell(&self, progress: Progress) {
        (self.scorer.listener)(&progress);
    }

    fn drop_rewrite(&self, reason: &str) -> Result<Option<Texts>, EvolveError> {
        self.tell(Progress::Dropped { reason: reason.into() });
        Ok(None)
    }

    /// The next training examples of a shuffled pass over them all.
    fn minibatch(&mut self) -> Vec<&'a E> {
        let mut batch = Vec::new();
        while batch.len() < self.settings.minibatch.min(self.train.len()) {
            match self.epoch.pop() {
                Some(index) if batch.contains(&index) => {}
                Some(index) => batch.push(index),
                None => {
                    self.epoch.extend(0..self.train.len());
                    self.rng.shuffle(&mut self.epoch);
                }
            }
        }
        let train = self.train;
        batch.into_iter().map(|index| &train[index]).collect()
    }

    fn has_room_for(&self, calls: usize) -> bool {
        self.scorer.calls + (calls + self.validation.len()) as u64 <= self.scorer.max_calls
    }

    /// Builds on one parent. Returns whether that gave a new candidate.
    ///
    /// Validation is most of the cost. Where it takes as much as several rewrites do, that many are
    /// tried, each on the last that was accepted, before it is paid for.
    async fn mutate(&mut self) -> Result<bool, EvolveError> {
        // A child that could not be validated would be paid for in vain.
        if !self.has_room_for(1) {
            return Err(CapReached.into());
        }
        let parent = pareto::choose(&self.pool, &mut self.rng);
        let cost = 2 * self.settings.minibatch.min(self.train.len());
        let mut child = None;
        for _ in 0..(self.validation.len() / cost).clamp(1, MAX_STEPS) {
            let texts = child.clone().unwrap_or_else(|| self.pool[parent].texts.clone());
            child = self.rewrite(parent, texts).await?.or(child);
            if self.perfect_in_a_row > 0
                || self.reason_to_stop().is_some()
                || !self.has_room_for(cost)
            {
                break;
            }
        }
        let Some(child) = child else { return Ok(false) };
        self.perfect_in_a_row = 0;
        self.add(child, vec![parent]).await.map(|()| true)
    }

    /// `texts` with one of them rewritten, if that does better on the next minibatch.
    async fn rewrite(
        &mut self,
        parent: usize,
        mut texts: Texts,
    ) -> Result<Option<Texts>, EvolveError> {
        let batch = self.minibatch();
        let found = self.scorer.score(&texts, &batch).await?;
        let (batch, before): (Vec<_>, Vec<_>) =
            batch.into_iter().zip(found).filter_map(|(example, it)| Some((example, it?))).unzip();
        if before.iter().all(|evaluation| self.is_perfect(evaluation.score)) {
            self.perfect_in_a_row += 1;
            return Ok(None);
        }
        self.perfect_in_a_row = 0;

        let name = texts.keys().nth(self.turns[parent]).cloned().unwrap_or_default();
        self.turns[parent] = (self.turns[parent] + 1) % texts.len();
        let mut reflection = Reflection::new(&name, texts.clone(), before.clone());
        reflection.refusal.clone_from(&self.refusal);
        self.barren_in_a_row += 1;
        let Some(text) = self.reflect(&reflection).await? else { return Ok(None) };
        let is_unchanged = text.trim() == reflection.text().trim();
        texts.insert(name, text);
        if is_unchanged || self.pool.iter().any(|known| known.texts == texts) {
            return self.drop_rewrite("it is not new");
        }
        if let Err(reason) = (self.settings.check)(texts.clone()).await {
            self.refusal = Some(reason.clone());
            self.refusals.push(reason.clone());
            return self.drop_rewrite(&reason);
        }
        let calls = self.scorer.calls;
        let is_better = self.beats(&texts, &batch, &before).await?;
        if self.scorer.calls > calls {
            self.barren_in_a_row = 0;
        }
        if !is_better {
            return self.drop_rewrite("it did no better on the examples that it was written from");
        }
        Ok(Some(texts))
    }

    async fn reflect(&mut self, reflection: &Reflection) -> Result<Option<String>, EvolveError> {
        let key = fingerprint(&(reflection, self.settings.seed, self.reflections))?;
        let reflect = async {
            match self.settings.reflector.reflect(reflection).await {
                Err(error) if error.kind() == EvolveErrorKind::Unavailable => {
                    Ok(Answer::Failed(error.to_string()))
                }
                other => other.map(|new| Answer::Given(new.text)),
            }
        };
        let answer = self.scorer.checkpoint.remember(&format!("reflection/{key}"), reflect).await?;
        self.reflections += 1;
        let reason = match answer {
            Answer::Given(text) => {
                self.failed_in_a_row = 0;
                return Ok(Some(text));
            }
            Answer::Failed(reason) => reason,
        };
        self.failed_reflections += 1;
        self.failed_in_a_row += 1;
        if self.failed_in_a_row >= MAX_FAILED_REFLECTIONS && self.pool.len() == 1 {
            return Err(EvolveError::unavailable(format!(
                "{MAX_FAILED_REFLECTIONS} reflections in a row failed, the last with: {reason}"
            )));
        }
        self.tell(Progress::Failed { reason: format!("a reflection: {reason}") });
        Ok(None)
    }

    /// Whether the sum over `batch` is strictly higher than `before`. Examples that were perfect
    /// can only lower it, so they are run only if the others have gained.
    async fn beats(
        &mut self,
        texts: &Texts,
        batch: &[&E],
        before: &[Evaluation],
    ) -> Result<bool, EvolveError> {
        let mut gain = 0.0;
        for was_perfect in [false, true] {
            let part = batch.iter().zip(before).map(|(&example, old)| (example, old.score));
            let (examples, old): (Vec<_>, Vec<_>) =
                part.filter(|&(_, old)| self.is_perfect(old) == was_perfect).unzip();
            let new = self.scorer.score(texts, &examples).await?;
            gain += new.iter().zip(old).map(|(new, old)| score_or(new, old) - old).sum::<f64>();
            if gain <= EPSILON {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn merge(&mut self) -> Result<(), EvolveError> {
        if self.pool.iter().any(|candidate| self.is_perfect(candidate.score)) {
            return Ok(());
        }
        let found = merge::find(&self.pool, &self.tried_merges, &mut self.rng);
        let Some(merge::Merge { parents, texts, trial }) = found else { return Ok(()) };
        self.tried_merges.insert(texts.clone());
        if let Err(reason) = (self.settings.check)(texts.clone()).await {
            return self.drop_rewrite(&reason).map(drop);
        }
        let examples: Vec<_> = trial.iter().map(|&at| self.validation[at]).collect();
        let found = self.scorer.score(&texts, &examples).await?;
        let holds_up = |&parent: &usize| {
            let old = trial.iter().map(|&at| self.pool[parent].scores[at]);
            found.iter().zip(old).map(|(new, old)| score_or(new, old) - old).sum::<f64>() > -EPSILON
        };
        if !parents.iter().all(holds_up) {
            return self.drop_rewrite("the merge did worse than a parent").map(drop);
        }
        self.merges += 1;
        self.add(texts, parents.into()).await
    }
}

fn score_or(evaluation: &Option<Evaluation>, otherwise: f64) -> f64 {
    evaluation.as_ref().map_or(otherwise, |evaluation| evaluation.score)
}
