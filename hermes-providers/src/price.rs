//! What tokens cost.

use hermes_types::Usage;

/// A model's prices, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Price {
    /// Prompt tokens that no cache served or stored.
    pub input: f64,
    /// Generated tokens, reasoning included.
    pub output: f64,
    /// Prompt tokens read from a cache.
    pub cache_read: f64,
    /// Prompt tokens written to a cache.
    pub cache_write: f64,
}

impl Price {
    /// Prices where cached tokens cost the same as other prompt tokens.
    pub const fn new(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: input, cache_write: input }
    }

    /// Sets the prices of reading from and writing to the cache.
    pub const fn with_cache(self, cache_read: f64, cache_write: f64) -> Self {
        Self { cache_read, cache_write, ..self }
    }

    /// The cost of `usage` in US dollars.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        let millionths = usage.input_tokens.saturating_sub(cached) as f64 * self.input
            + usage.cache_read_tokens as f64 * self.cache_read
            + usage.cache_write_tokens as f64 * self.cache_write
            + usage.output_tokens as f64 * self.output;
        millionths / 1e6
    }
}
