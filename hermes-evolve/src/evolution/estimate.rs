//! What a run may take, before it starts.

use std::fmt;

use hermes_core::Provider;
use hermes_core::types::Usage;
use hermes_core::types::text::estimate_tokens;
use serde::Serialize;

use super::synthesis::PER_REQUEST;
use crate::{Comparison, Evolution, EvolveError, Metric, Split};

/// The rollouts of a round apart from validation: parent and child on a minibatch.
const ROUND: usize = 6;
/// Assumed for each rollout: one tool call and an answer, on a prompt with the usual tools.
const STEPS: usize = 2;
const PROMPT_TOKENS: usize = 3000;
const REPLY_TOKENS: usize = 300;

/// A rough figure for a run that uses all its rounds, and accepts every other rewrite.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The cases for each purpose. Fewer are used if the caps are tight.
    pub split: Split,
    /// How many of them a model is yet to make up.
    pub to_synthesise: usize,
    /// Model requests, within the cap.
    pub calls: u64,
    /// The fewest requests with which anything could be proposed.
    pub min_calls: u64,
    /// US dollars, within the cap, if every model's price is known.
    pub cost_usd: Option<f64>,
    /// The models.
    pub models: Models,
}

/// The names of a run's models.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Models {
    /// The agent's.
    pub task: String,
    /// The one that rewrites.
    pub reflection: String,
    /// The one that grades.
    pub judge: String,
}

impl Evolution {
    /// Checks the settings and the cases, and estimates the run. It sends nothing.
    pub fn estimate(&self) -> Result<Estimate, EvolveError> {
        self.check()?;
        let count = self.cases.len().max(self.synthesise);
        let (split, to_synthesise) = (Split::of(count), count - self.cases.len());
        let judged = usize::from(self.metric == Metric::Judge);
        let cap = self.meter.max_calls().map_or(usize::MAX, |cap| cap as usize);
        let used = split.within(cap / (STEPS + judged));
        let rounds = self.max_rounds as usize;
        let rollouts = 2 * used.test + used.validation + rounds * (ROUND + used.validation / 2);

        let text = estimate_tokens(self.subject.text());
        let synthesis = to_synthesise.div_ceil(PER_REQUEST);
        let parts: [(&dyn Provider, _, _, _); 4] = [
            (&*self.task, rollouts * STEPS, PROMPT_TOKENS + text, REPLY_TOKENS),
            (&*self.judge, rollouts * judged + 1, PROMPT_TOKENS / 3, REPLY_TOKENS / 2),
            (&*self.reflection, rounds, PROMPT_TOKENS + text, text + REPLY_TOKENS),
            (&*self.reflection, synthesis, REPLY_TOKENS + text, PROMPT_TOKENS),
        ];
        let calls: usize = parts.iter().map(|part| part.1).sum();
        let costs = parts.iter().map(|&(model, calls, input, output)| {
            Some(calls as f64 * model.model().price?.cost(&Usage::new(input as u64, output as u64)))
        });
        let share = calls.min(cap) as f64 / calls as f64;
        let max_cost = self.meter.max_cost_usd().unwrap_or(f64::INFINITY);
        let fewest = 2 * Comparison::MIN_PAIRS + 2 * Split::of(0).validation + ROUND;
        Ok(Estimate {
            split,
            to_synthesise,
            calls: calls.min(cap) as u64,
            min_calls: (fewest * (1 + judged) + synthesis + 5) as u64,
            cost_usd: costs.sum::<Option<f64>>().map(|cost| (cost * share).min(max_cost)),
            models: self.models(),
        })
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { split, calls, models: Models { task, reflection, judge }, .. } = self;
        write!(f, "Cases: {split}")?;
        if self.to_synthesise > 0 {
            write!(f, "; {} of them will be model-made", self.to_synthesise)?;
        }
        writeln!(f, ".\nModels: {task} for the task, {reflection} to reflect, {judge} to judge.")?;
        let needed = Comparison::MIN_PAIRS;
        if split.test < 2 * needed {
            writeln!(
                f,
                "The set is small: a gain shows only if {needed} or more test cases improve."
            )?;
        }
        match self.cost_usd {
            Some(cost) => write!(f, "Estimate: up to about {calls} model calls and ${cost:.2}."),
            None => write!(f, "Estimate: up to about {calls} model calls; the cost is unknown."),
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} train, {} validation, {} test", self.train, self.validation, self.test)
    }
}
