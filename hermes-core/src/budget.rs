//! The one budget of a user message, and the meter that the agent and its sub-agents share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use hermes_types::Usage;
use serde::Serialize;
use tokio::time::Instant;

use crate::{AgentError, lock};

/// What one user message may use, across the agent, its sub-agents and compression.
///
/// The model is warned when little is left. When a limit is reached, one last call with tool calls
/// turned off asks for a summary. That call is inside `model_calls`, but comes on top of the other
/// limits, which are checked between calls.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Budget {
    /// Model calls. The default is 90. A provider's own retries of one call are not counted.
    pub model_calls: u32,
    /// Input and output tokens together, as the provider reports them.
    pub tokens: Option<u64>,
    /// US dollars, where the provider knows its prices.
    pub cost_usd: Option<f64>,
    /// Time since the turn began. Reaching it also interrupts the running reply or tool.
    pub time: Option<Duration>,
}

impl Default for Budget {
    fn default() -> Self {
        Self::calls(90)
    }
}

impl Budget {
    /// A budget of model calls alone.
    pub fn calls(model_calls: u32) -> Self {
        Self { model_calls, tokens: None, cost_usd: None, time: None }
    }

    /// Caps the tokens.
    pub fn with_tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// Caps the cost.
    pub fn with_cost_usd(self, cost: f64) -> Self {
        Self { cost_usd: Some(cost), ..self }
    }

    /// Caps the time.
    pub fn with_time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), AgentError> {
        let positive = self.model_calls > 0
            && self.tokens != Some(0)
            && self.cost_usd.is_none_or(|cost| cost > 0.0)
            && self.time != Some(Duration::ZERO);
        positive.then_some(()).ok_or_else(|| {
            AgentError::invalid(format!("every limit of a budget must be above zero: {self:?}"))
        })
    }
}

/// The part of a [`Budget`] that ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// [`Budget::model_calls`].
    ModelCalls,
    /// [`Budget::tokens`].
    Tokens,
    /// [`Budget::cost_usd`].
    Cost,
    /// [`Budget::time`].
    Time,
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::ModelCalls => "model calls",
            Self::Tokens => "tokens",
            Self::Cost => "cost",
            Self::Time => "time",
        })
    }
}

/// The share of a limit at which the model is warned.
const LOW: f64 = 0.8;

/// One agent's draw on the budget. A sub-agent's meter also draws on all of its ancestors'.
///
/// Each meter holds one call back for its closing summary, so that no agent can use up another's.
pub(crate) struct Meter {
    ledger: Arc<Mutex<Vec<Account>>>,
    /// Indexes into the ledger, from the root's account to this meter's own.
    lineage: Vec<usize>,
    own: usize,
}

struct Account {
    budget: Budget,
    started: Instant,
    calls: u32,
    /// Closing calls that this agent and its running descendants hold back.
    held: u32,
    holds_own: bool,
    usage: Usage,
    /// Unlike `usage.cost_usd`, this keeps counting after a call whose price is unknown.
    known_cost: f64,
}

impl Account {
    fn new(budget: Budget) -> Self {
        Self {
            budget,
            started: Instant::now(),
            calls: 0,
            held: 1,
            holds_own: true,
            usage: Usage::default(),
            known_cost: 0.0,
        }
    }

    /// The first limit of which `share` or more is used.
    fn reached(&self, share: f64) -> Option<Limit> {
        let Budget { model_calls, tokens, cost_usd, time } = self.budget;
        [
            (Limit::ModelCalls, f64::from(self.calls + self.held), Some(f64::from(model_calls))),
            (Limit::Tokens, self.usage.total_tokens() as f64, tokens.map(|tokens| tokens as f64)),
            (Limit::Cost, self.known_cost, cost_usd),
            (
                Limit::Time,
                self.started.elapsed().as_secs_f64(),
                time.map(|time| time.as_secs_f64()),
            ),
        ]
        .into_iter()
        .find_map(|(limit, used, cap)| (used >= cap? * share).then_some(limit))
    }
}

impl Meter {
    pub(crate) fn new(budget: Budget) -> Self {
        Self { ledger: Arc::new(Mutex::new(vec![Account::new(budget)])), lineage: vec![0], own: 0 }
    }

    /// A meter for a sub-agent that may use `budget` at most, if one call is left for it.
    pub(crate) fn child(&self, budget: Budget) -> Result<Self, Limit> {
        let mut ledger = lock(&self.ledger);
        self.check(&ledger, 1.0)?;
        self.lineage.iter().for_each(|&index| ledger[index].held += 1);
        let own = ledger.len();
        ledger.push(Account::new(budget));
        Ok(Self { ledger: self.ledger.clone(), lineage: [&self.lineage[..], &[own]].concat(), own })
    }

    fn check(&self, ledger: &[Account], share: f64) -> Result<(), Limit> {
        self.lineage.iter().find_map(|&index| ledger[index].reached(share)).map_or(Ok(()), Err)
    }

    /// Starts the clock, and gives the time at which it runs out.
    pub(crate) fn start(&self) -> Option<Instant> {
        let account = &mut lock(&self.ledger)[self.own];
        account.started = Instant::now();
        account.started.checked_add(account.budget.time?)
    }

    /// Takes one ordinary call.
    pub(crate) fn take(&self) -> Result<(), Limit> {
        let mut ledger = lock(&self.ledger);
        self.check(&ledger, 1.0)?;
        self.lineage.iter().for_each(|&index| ledger[index].calls += 1);
        Ok(())
    }

    /// Takes the call that was held back.
    pub(crate) fn take_closing(&self) {
        self.release(1);
    }

    /// Gives the call that was held back to the other agents.
    pub(crate) fn finish(&self) {
        self.release(0);
    }

    fn release(&self, calls: u32) {
        let mut ledger = lock(&self.ledger);
        if std::mem::take(&mut ledger[self.own].holds_own) {
            for &index in &self.lineage {
                ledger[index].held -= 1;
                ledger[index].calls += calls;
            }
        }
    }

    /// Counts what a call used. Returns a cap that cannot be applied, as the call did not report it.
    pub(crate) fn record(&self, usage: Usage) -> Option<Limit> {
        let mut ledger = lock(&self.ledger);
        for &index in &self.lineage {
            ledger[index].usage += usage;
            ledger[index].known_cost += usage.cost_usd.unwrap_or(0.0);
        }
        let budget = ledger[0].budget;
        let tokens =
            (budget.tokens.is_some() && usage.total_tokens() == 0).then_some(Limit::Tokens);
        tokens.or((budget.cost_usd.is_some() && usage.cost_usd.is_none()).then_some(Limit::Cost))
    }

    /// A limit of which little is left.
    pub(crate) fn low(&self) -> Option<Limit> {
        self.check(&lock(&self.ledger), LOW).err()
    }

    /// How many ordinary calls are left.
    pub(crate) fn calls_left(&self) -> u32 {
        let ledger = lock(&self.ledger);
        let left = |account: &Account| {
            account.budget.model_calls.saturating_sub(account.calls + account.held)
        };
        self.lineage.iter().map(|&index| left(&ledger[index])).min().unwrap_or(0)
    }

    /// The calls and the usage of this agent and its descendants.
    pub(crate) fn spent(&self) -> (u32, Usage) {
        let account = &lock(&self.ledger)[self.own];
        (account.calls, account.usage)
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.finish();
    }
}
