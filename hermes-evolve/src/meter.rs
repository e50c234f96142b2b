//! Counting and capping model requests.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::StreamExt;
use hermes_core::Provider;
use hermes_core::providers::{
    ChatEvent, ChatRequest, ChatStream, ModelInfo, ProviderError, ProviderErrorKind,
};
use hermes_core::types::Usage;
use hermes_core::types::text::estimate_tokens;
use serde::{Deserialize, Serialize};

use crate::{Checkpoint, EvolveError, EvolveErrorKind, lock};

const KEY: &str = "spent";
/// How long a reply is taken to be before it is made, unless the request allows less.
const ASSUMED_REPLY_TOKENS: u32 = 1000;

/// Counts the requests of every model that it [wraps](Self::wrap), and refuses those past its caps.
/// Clones share the count. The default one has no caps.
///
/// A request is sent only if there is room for it, and for those under way, at the higher of two
/// figures: its estimate from the model's price, and the dearest request to that model so far.
#[derive(Clone, Default)]
pub struct Meter {
    max_calls: Option<u64>,
    max_cost_usd: Option<f64>,
    ledger: Arc<Mutex<Ledger>>,
}

/// What a run has used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Spent {
    /// Model requests, failed ones included.
    pub calls: u64,
    /// Prompt tokens.
    pub input_tokens: u64,
    /// Generated tokens.
    pub output_tokens: u64,
    /// US dollars, of the requests whose cost is known.
    pub cost_usd: f64,
    /// Answered requests whose cost is unknown.
    pub unpriced_calls: u64,
    /// Requests that ended without a whole answer.
    pub failed_calls: u64,
    /// Answers of a judge that could not be read.
    pub unreadable_grades: u64,
}

impl fmt::Display for Spent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} model requests, ", self.calls)?;
        match self.unpriced_calls {
            0 => write!(f, "${:.4}", self.cost_usd),
            _ if self.cost_usd == 0.0 => f.write_str("cost unknown"),
            unpriced => write!(f, "${:.4} and {unpriced} requests of unknown cost", self.cost_usd),
        }
    }
}

#[derive(Default)]
struct Ledger {
    spent: Spent,
    /// The highest cost of one request, by model.
    dearest: BTreeMap<String, f64>,
    /// The expected cost of the requests under way.
    under_way: f64,
    /// Calls and dollars that are kept for later.
    held_back: (u64, f64),
    refusals: u64,
    checkpoint: Checkpoint,
}

impl Ledger {
    fn save(&self) {
        if let Err(error) = self.checkpoint.set(KEY, &(&self.spent, &self.dearest)) {
            tracing::warn!(%error, "what was spent is not saved");
        }
    }
}

/// The cause of a refusal, by which it is known under any wrapper.
#[derive(Debug, thiserror::Error)]
#[error("the cap on calls or cost is reached")]
pub(crate) struct CapReached;

impl From<CapReached> for EvolveError {
    fn from(cap: CapReached) -> Self {
        Self::new(EvolveErrorKind::CapReached, cap.to_string())
    }
}

impl Meter {
    /// A meter that counts, and has no caps.
    pub fn new() -> Self {
        Self::default()
    }

    /// Caps the requests. Set it before wrapping a model.
    pub fn with_max_calls(self, calls: u64) -> Self {
        Self { max_calls: Some(calls), ..self }
    }

    /// Caps the cost, as far as the models report it. Set it before wrapping a model.
    pub fn with_max_cost_usd(self, cost: f64) -> Self {
        Self { max_cost_usd: Some(cost), ..self }
    }

    /// `model`, with each request counted. Put a `Retry` around it, so that each attempt counts.
    pub fn wrap(&self, model: impl Provider + 'static) -> Arc<dyn Provider> {
        Arc::new(Metered { model: Arc::new(model), meter: self.clone() })
    }

    /// Goes on from the count in `checkpoint`, and keeps it there, so that the caps hold across
    /// the processes of one run.
    pub fn resume(&self, checkpoint: &Checkpoint) {
        let mut ledger = lock(&self.ledger);
        if let Some(saved) = checkpoint.get(KEY) {
            (ledger.spent, ledger.dearest) = saved;
        }
        ledger.checkpoint = checkpoint.clone();
    }

    /// What has been used so far.
    pub fn spent(&self) -> Spent {
        lock(&self.ledger).spent.clone()
    }

    /// The cap on requests.
    pub fn max_calls(&self) -> Option<u64> {
        self.max_calls
    }

    /// The cap on cost.
    pub fn max_cost_usd(&self) -> Option<f64> {
        self.max_cost_usd
    }

    /// Lowers the caps by this much, until it is called again.
    pub(crate) fn hold_back(&self, calls: u64, cost_usd: f64) {
        lock(&self.ledger).held_back = (calls, cost_usd);
    }

    pub(crate) fn count_unreadable(&self) {
        let mut ledger = lock(&self.ledger);
        ledger.spent.unreadable_grades += 1;
        ledger.save();
    }

    pub(crate) fn refusals(&self) -> u64 {
        lock(&self.ledger).refusals
    }

    /// Lets go of the checkpoint, and so of its lock.
    pub(crate) fn detach(&self) {
        lock(&self.ledger).checkpoint = Checkpoint::default();
    }

    fn dearest(&self, model: &str) -> f64 {
        lock(&self.ledger).dearest.get(model).copied().unwrap_or(0.0)
    }

    fn admit(&self, expected: f64) -> Result<(), CapReached> {
        let mut ledger = lock(&self.ledger);
        let (calls, cost) = ledger.held_back;
        let calls = ledger.spent.calls.saturating_add(calls);
        let cost = ledger.spent.cost_usd + ledger.under_way + expected + cost;
        if self.max_calls.is_some_and(|cap| calls >= cap)
            || self.max_cost_usd.is_some_and(|cap| cost > cap)
        {
            ledger.refusals += 1;
            return Err(CapReached);
        }
        ledger.spent.calls += 1;
        ledger.under_way += expected;
        ledger.save();
        Ok(())
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meter").field("spent", &self.spent()).finish_non_exhaustive()
    }
}

struct Metered {
    model: Arc<dyn Provider>,
    meter: Meter,
}

/// One request under way. It is booked however it ends.
struct Tab {
    meter: Meter,
    model: String,
    expected: f64,
    usage: Usage,
    finished: bool,
}

impl Tab {
    fn note(&mut self, event: &ChatEvent) {
        match event {
            ChatEvent::Usage(usage) => self.usage = *usage,
            ChatEvent::Finish(_) => self.finished = true,
            _ => {}
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        let cost = self.usage.cost_usd.filter(|cost| cost.is_finite() && *cost >= 0.0);
        let mut ledger = lock(&self.meter.ledger);
        let dearest = ledger.dearest.entry(self.model.clone()).or_default();
        *dearest = dearest.max(cost.unwrap_or(0.0));
        ledger.under_way -= self.expected;
        let spent = &mut ledger.spent;
        spent.input_tokens = spent.input_tokens.saturating_add(self.usage.input_tokens);
        spent.output_tokens = spent.output_tokens.saturating_add(self.usage.output_tokens);
        spent.cost_usd += cost.unwrap_or(0.0);
        spent.unpriced_calls += u64::from(self.finished && cost.is_none());
        spent.failed_calls += u64::from(!self.finished);
        ledger.save();
    }
}

fn assumed_usage(request: &ChatRequest) -> Usage {
    let messages = request.messages.iter().map(|message| match message.tool_result() {
        Some(result) => estimate_tokens(&result.content),
        None => estimate_tokens(&message.text()),
    });
    let tools = request.tools.iter().map(|tool| {
        estimate_tokens(&tool.description) + estimate_tokens(&tool.parameters.to_string())
    });
    let input = estimate_tokens(&request.system) + messages.chain(tools).sum::<usize>();
    let output = request.max_tokens.unwrap_or(u32::MAX).min(ASSUMED_REPLY_TOKENS);
    Usage::new(input as u64, output.into())
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl Provider for Metered {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        let model = self.model();
        let priced = model.price.map_or(0.0, |price| price.cost(&assumed_usage(request)));
        let expected = priced.max(self.meter.dearest(&model.name));
        // No wrapper retries this kind of error, or rests a key for it.
        self.meter.admit(expected).map_err(|cap| {
            ProviderError::new(ProviderErrorKind::BadRequest, cap.to_string()).with_source(cap)
        })?;
        let (meter, model) = (self.meter.clone(), model.name);
        let mut tab = Tab { meter, model, expected, usage: Usage::default(), finished: false };
        let events = self.model.stream(request).await?;
        Ok(ChatStream::new(events.inspect(move |event| event.iter().for_each(|it| tab.note(it)))))
    }

    fn model(&self) -> ModelInfo {
        self.model.model()
    }

    async fn describe(&self) -> Result<ModelInfo, ProviderError> {
        self.model.describe().await
    }

    async fn list_models(&self) -> Result<Vec<ModelInfo>, ProviderError> {
        self.model.list_models().await
    }
}
