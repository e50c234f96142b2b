//! What a search found.

use std::fmt;

use serde::Serialize;

use crate::Texts;

/// Texts that were scored on every validation example.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// Its texts.
    pub texts: Texts,
    /// The places of those that it came from: none for the seed, and two for a merge.
    pub parents: Vec<usize>,
    /// Its mean score.
    pub score: f64,
    /// Its score on each validation example that the seed has one for.
    pub scores: Vec<f64>,
    /// The metric calls that had been made when it was scored.
    pub metric_calls: u64,
}

impl Candidate {
    pub(super) fn new(texts: Texts, parents: Vec<usize>, scores: Vec<f64>, calls: u64) -> Self {
        let score = scores.iter().sum::<f64>() / scores.len() as f64;
        Self { texts, parents, score, scores, metric_calls: calls }
    }
}

/// The result of [`Optimiser::run`](crate::Optimiser::run).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Search {
    /// The seed, and then each accepted candidate in turn.
    pub candidates: Vec<Candidate>,
    /// Why it ended.
    pub stop: Stop,
    /// Calls of the evaluator.
    pub metric_calls: u64,
    /// Evaluations that gave no score, and were left out.
    pub left_out: u64,
    /// Calls of the reflector.
    pub reflections: u32,
    /// Those that gave no text.
    pub failed_reflections: u32,
    /// The reason for each rewrite that the [check](crate::Optimiser::with_check) refused.
    pub refusals: Vec<String>,
}

impl Search {
    /// The candidate with the highest mean. The earliest wins a tie, so it may be the seed.
    ///
    /// It was chosen for that score, which therefore flatters it. [`Comparison`](crate::Comparison)
    /// on other examples tells whether it is really better.
    pub fn best(&self) -> &Candidate {
        &self.candidates[self.ranking()[0]]
    }

    pub(crate) fn ranking(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.candidates.len()).collect();
        order.sort_by(|&a, &b| self.candidates[b].score.total_cmp(&self.candidates[a].score));
        order
    }
}

/// Why a search ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// A candidate is perfect on the validation examples.
    Perfect,
    /// A cap on calls or cost left no room for another candidate.
    Cap,
    /// It made as many reflections as it may.
    Reflections,
    /// The training examples all pass, or reflection keeps giving nothing new.
    Stalled,
    /// Reflection kept failing, after it had given a candidate.
    FailedReflections,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Perfect => "the validation score was perfect",
            Self::Cap => "the cap on calls or cost was reached",
            Self::Reflections => "all rounds were used",
            Self::FailedReflections => "reflection kept failing",
            Self::Stalled => "there was nothing new to try",
        })
    }
}
