//! The choices for one run, and the `evolve` section behind them.

use std::num::NonZeroU64;
use std::path::PathBuf;

use hermes_evolve::Metric;

use crate::{Home, HomeError, RunOptions};

pub(in crate::wiring) const KEYS: &[&str] = &[
    "evolve.max_calls",
    "evolve.max_cost_usd",
    "evolve.max_rounds",
    "evolve.max_turns",
    "evolve.concurrency",
    "evolve.toolsets",
    "auxiliary.*.max_tokens",
    "auxiliary.*.price",
];

/// Choices for [`Home::evolve`]. What is `None` is taken from the config.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EvolveOptions {
    /// Where the cases come from.
    pub source: EvolveSource,
    /// How answers are scored.
    pub metric: Metric,
    /// What each candidate must pass, in place of the skill's `test_command`.
    pub test_command: Option<String>,
    /// The cap on model requests of every kind, retries included.
    pub max_calls: Option<u64>,
    /// The cap on their cost.
    pub max_cost_usd: Option<f64>,
    /// The cap on rewrites.
    pub max_rounds: Option<u64>,
    /// How many rollouts run at once.
    pub concurrency: Option<u64>,
    /// The toolsets of the agent in a rollout.
    pub toolsets: Option<Vec<String>>,
    /// The agent's model in a rollout.
    pub task_model: Option<String>,
    /// The model that rewrites the text and makes up cases.
    pub reflection_model: Option<String>,
    /// The model that grades.
    pub judge_model: Option<String>,
    /// Seeds the split and the search.
    pub seed: u64,
    /// Whether a file that git tracks gets a branch and a pull request. It does by default.
    pub pull_request: bool,
    /// Drops the checkpoint of an unfinished run.
    pub restart: bool,
}

impl Default for EvolveOptions {
    fn default() -> Self {
        Self {
            source: EvolveSource::default(),
            metric: Metric::default(),
            test_command: None,
            max_calls: None,
            max_cost_usd: None,
            max_rounds: None,
            concurrency: None,
            toolsets: None,
            task_model: None,
            reflection_model: None,
            judge_model: None,
            seed: 0,
            pull_request: true,
            restart: false,
        }
    }
}

/// Where the cases of a run come from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EvolveSource {
    /// Conversations, filled up by a model if there are too few.
    #[default]
    Auto,
    /// A file of JSON lines.
    File(PathBuf),
    /// The owner's conversations in which the skill was used.
    Sessions,
    /// A model makes them all up.
    Synthetic,
}

pub(super) struct Settings {
    pub max_calls: u64,
    pub max_cost_usd: f64,
    pub max_rounds: u32,
    pub concurrency: usize,
    pub run: RunOptions,
}

impl Settings {
    pub(super) fn read(home: &Home, options: &EvolveOptions) -> Result<Self, HomeError> {
        let config = home.config();
        let refuse = |name: &str, is_given: bool, problem: String| match is_given {
            true => HomeError::invalid(format!("--{}: {problem}", name.replace('_', "-"))),
            false => config.invalid(&format!("evolve.{name}"), problem),
        };
        let count = |name: &str, given: Option<u64>, default: u64, max: u64| {
            let configured = config.get::<NonZeroU64>(&format!("evolve.{name}"))?.map(u64::from);
            match given.or(configured).unwrap_or(default) {
                count if (1..=max).contains(&count) => Ok(count),
                _ => {
                    Err(refuse(name, given.is_some(), format!("expected a number from 1 to {max}")))
                }
            }
        };
        let cost = options.max_cost_usd.or(config.get("evolve.max_cost_usd")?).unwrap_or(10.0);
        if !(cost > 0.0 && cost.is_finite()) {
            let name = if options.max_cost_usd.is_some() { "max_cost" } else { "max_cost_usd" };
            let problem = "expected US dollars, above zero".into();
            return Err(refuse(name, options.max_cost_usd.is_some(), problem));
        }
        Ok(Self {
            max_calls: count("max_calls", options.max_calls, 2000, 10_000_000)?,
            max_cost_usd: cost,
            max_rounds: count("max_rounds", options.max_rounds, 20, 10_000)? as u32,
            concurrency: count("concurrency", options.concurrency, 4, 64)? as usize,
            run: RunOptions {
                toolsets: options.toolsets.clone().or(config.get("evolve.toolsets")?),
                max_turns: Some(count("max_turns", None, 20, 1000)? as u32),
                ..RunOptions::default()
            },
        })
    }
}
