//! Token counts and cost.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What one or more model calls used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Prompt tokens, cached ones included.
    pub input_tokens: u64,
    /// Generated tokens, reasoning included.
    pub output_tokens: u64,
    /// The part of `input_tokens` that was read from a cache.
    pub cache_read_tokens: u64,
    /// The part of `input_tokens` that was written to a cache.
    pub cache_write_tokens: u64,
    /// The part of `output_tokens` that was reasoning.
    pub reasoning_tokens: u64,
    /// The cost in US dollars, or `None` when the price of any of the tokens is unknown.
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// Usage with the two totals, and an unknown cost.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Sets the cost.
    pub fn with_cost_usd(mut self, cost: f64) -> Self {
        self.cost_usd = Some(cost);
        self
    }

    /// Input and output tokens together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.cost_usd = match (self.cost_usd, other.cost_usd) {
            (Some(own), Some(more)) => Some(own + more),
            (None, cost) if self.total_tokens() == 0 => cost,
            (cost, None) if other.total_tokens() == 0 => cost,
            _ => None,
        };
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(other.reasoning_tokens);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unpriced_call_makes_the_sum_unknown() {
        let mut sum = Usage::default();
        sum += Usage::new(10, 1).with_cost_usd(0.5);
        sum += Usage::default();
        assert_eq!(sum.cost_usd, Some(0.5));
        sum += Usage::new(10, 1);
        sum += Usage::new(10, 1).with_cost_usd(0.5);
        assert_eq!((sum.total_tokens(), sum.cost_usd), (33, None));
    }
}
