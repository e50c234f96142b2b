//! Context lengths and list prices of well-known models, so that neither needs a request.
//!
//! The figures are those of the `genai-prices` 0.4.0 data set. A price that varies with the date
//! or the time of day is left out.

use hermes_types::Usage;

use crate::Price;

/// What is known about one model.
#[derive(Debug)]
pub(crate) struct Known {
    /// With `-` for `.`, and without a date.
    name: &'static str,
    /// The service whose prices these are.
    pub vendor: &'static str,
    pub context_length: u32,
    /// Input, output, cache read and cache write.
    price: Option<[f64; 4]>,
    /// A longer prompt costs twice as much, and its reply half as much again.
    long_prompt: Option<u64>,
    /// Takes a thinking budget in place of an effort.
    pub thinking_budget: bool,
}

const fn model(vendor: &'static str, name: &'static str, context_length: u32) -> Known {
    Known { name, vendor, context_length, price: None, long_prompt: None, thinking_budget: false }
}

const fn claude(name: &'static str, context: u32, input: f64, output: f64, read: f64) -> Known {
    Known { price: Some([input, output, read, input * 1.25]), ..model("anthropic", name, context) }
}

const fn gpt(name: &'static str, context: u32, input: f64, output: f64, read: f64) -> Known {
    Known { price: Some([input, output, read, input * 1.25]), ..model("openai", name, context) }
}

const fn gemini(name: &'static str, input: f64, output: f64, read: f64) -> Known {
    Known { price: Some([input, output, read, input]), ..model("gemini", name, MILLION) }
}

const MILLION: u32 = 1_000_000;

static MODELS: &[Known] = &[
    claude("claude-3-7-sonnet", 200_000, 3.0, 15.0, 0.3).with_budget(),
    claude("claude-haiku-4-5", 200_000, 1.0, 5.0, 0.1).with_budget(),
    claude("claude-sonnet-4", 200_000, 3.0, 15.0, 0.3).with_budget(),
    claude("claude-sonnet-4-0", 200_000, 3.0, 15.0, 0.3).with_budget(),
    claude("claude-sonnet-4-5", 200_000, 3.0, 15.0, 0.3).with_budget().dearer_over(200_000),
    claude("claude-sonnet-4-6", MILLION, 3.0, 15.0, 0.3),
    claude("claude-sonnet-5", MILLION, 2.0, 10.0, 0.2),
    claude("claude-sonnet-5-5", MILLION, 2.0, 10.0, 0.1),
    claude("claude-opus-4", 200_000, 15.0, 75.0, 1.5).with_budget(),
    claude("claude-opus-4-0", 200_000, 15.0, 75.0, 1.5).with_budget(),
    claude("claude-opus-4-1", 200_000, 15.0, 75.0, 1.5).with_budget(),
    claude("claude-opus-4-5", 200_000, 5.0, 25.0, 0.5).with_budget(),
    claude("claude-opus-4-6", MILLION, 5.0, 25.0, 0.5),
    claude("claude-opus-4-7", MILLION, 5.0, 25.0, 0.5),
    claude("claude-opus-4-8", MILLION, 5.0, 25.0, 0.5),
    claude("claude-opus-5", MILLION, 5.0, 25.0, 0.5),
    claude("claude-opus-5-5", MILLION, 4.0, 20.0, 0.2),
    claude("claude-fable-5", MILLION, 10.0, 50.0, 1.0),
    claude("claude-fable-5-1", MILLION, 10.0, 50.0, 0.25),
    claude("claude-fable-5-2", MILLION, 8.0, 40.0, 0.2),
    model("anthropic", "claude-haiku-5-5", MILLION),
    gpt("gpt-4o", 128_000, 2.5, 10.0, 1.25),
    gpt("gpt-4o-2024-05-13", 128_000, 5.0, 15.0, 5.0),
    gpt("gpt-4o-mini", 128_000, 0.15, 0.6, 0.075),
    gpt("gpt-4-1", MILLION, 2.0, 8.0, 0.5),
    gpt("gpt-4-1-mini", MILLION, 0.4, 1.6, 0.1),
    gpt("gpt-4-1-nano", MILLION, 0.1, 0.4, 0.025),
    gpt("o3-mini", 200_000, 1.1, 4.4, 0.55),
    gpt("o4-mini", 200_000, 1.1, 4.4, 0.275),
    gpt("gpt-5", 400_000, 1.25, 10.0, 0.125),
    gpt("gpt-5-mini", 400_000, 0.25, 2.0, 0.025),
    gpt("gpt-5-nano", 400_000, 0.05, 0.4, 0.005),
    gpt("gpt-5-1", 400_000, 1.25, 10.0, 0.125),
    gpt("gpt-5-2", 400_000, 1.75, 14.0, 0.175),
    gpt("gpt-5-3-codex", 400_000, 1.75, 14.0, 0.175),
    gpt("gpt-5-4", 1_050_000, 2.5, 15.0, 0.25).dearer_over(272_000),
    gpt("gpt-5-4-mini", 400_000, 0.75, 4.5, 0.075),
    gpt("gpt-5-4-nano", 400_000, 0.2, 1.25, 0.02),
    gpt("gpt-5-5", MILLION, 5.0, 30.0, 0.5).dearer_over(272_000),
    gpt("gpt-6-astra", 1_050_000, 10.0, 50.0, 1.0).dearer_over(272_000),
    gpt("gpt-6-luna", 1_050_000, 0.1, 0.5, 0.01).dearer_over(272_000),
    gpt("gpt-6-sol", 1_050_000, 2.0, 10.0, 0.2).dearer_over(272_000),
    gpt("gpt-6-1-sol", 1_050_000, 2.0, 10.0, 0.1).dearer_over(272_000),
    gpt("gpt-6-1-terra", 1_050_000, 1.0, 5.0, 0.05).dearer_over(272_000),
    gpt("gpt-6-2-astra", 1_050_000, 8.0, 40.0, 0.4).dearer_over(272_000),
    gpt("gpt-6-2-sol", 1_050_000, 2.0, 10.0, 0.1).dearer_over(272_000),
    gpt("gpt-6-3-astra", 1_050_000, 8.0, 40.0, 0.4).dearer_over(272_000),
    model("openai", "o3", 200_000),
    model("openai", "gpt-5-6-luna", 1_050_000),
    model("openai", "gpt-5-6-sol", 1_050_000),
    model("openai", "gpt-5-6-terra", 1_050_000),
    gemini("gemini-2-5-flash-lite", 0.1, 0.4, 0.01),
    gemini("gemini-3-1-flash-lite", 0.25, 1.5, 0.025),
    gemini("gemini-3-5-flash", 1.5, 9.0, 0.15),
    gemini("gemini-3-5-flash-lite", 0.3, 2.5, 0.03),
    model("gemini", "gemini-2-5-flash", 1_048_576),
    model("gemini", "gemini-3-flash-preview", MILLION),
    model("gemini", "gemini-3-6-flash", MILLION),
    model("gemini", "gemini-3-7-flash", MILLION),
    model("gemini", "gemini-3-8-flash", MILLION),
    model("deepseek", "deepseek-flash", MILLION),
    model("deepseek", "deepseek-v4-flash", MILLION),
    model("deepseek", "deepseek-v4-pro", MILLION),
];

impl Known {
    const fn with_budget(self) -> Self {
        Self { thinking_budget: true, ..self }
    }

    const fn dearer_over(self, tokens: u64) -> Self {
        Self { long_prompt: Some(tokens), ..self }
    }

    /// The entry for a model, whose name may have a router's `vendor/` before it and a date after it.
    pub(crate) fn find(model: &str) -> Option<&'static Self> {
        let name = model.rsplit('/').next()?.to_ascii_lowercase().replace('.', "-");
        let is_date = |rest: &str| {
            rest == "-latest"
                || (rest.starts_with("-20")
                    && rest.bytes().all(|b| b.is_ascii_digit() || b == b'-'))
        };
        MODELS
            .iter()
            .filter(|known| {
                name.strip_prefix(known.name).is_some_and(|rest| rest.is_empty() || is_date(rest))
            })
            .max_by_key(|known| known.name.len())
    }

    /// The vendor's list price for a prompt that is not long.
    pub(crate) fn price(&self) -> Option<Price> {
        let [input, output, read, write] = self.price?;
        Some(Price::new(input, output).with_cache(read, write))
    }

    /// The vendor's list price for `usage`.
    pub(crate) fn cost(&self, usage: &Usage) -> Option<f64> {
        let [input, output, read, write] = self.price?;
        let is_long = self.long_prompt.is_some_and(|limit| usage.input_tokens > limit);
        let (prompt, reply) = if is_long { (2.0, 1.5) } else { (1.0, 1.0) };
        let price = Price::new(input * prompt, output * reply);
        Some(price.with_cache(read * prompt, write * prompt).cost(usage))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dated_name_is_found_but_a_relative_is_not() {
        let found = |name| Known::find(name).map(|known| known.name);
        assert_eq!(found("claude-sonnet-4-5-20250929"), Some("claude-sonnet-4-5"));
        assert_eq!(found("anthropic/claude-sonnet-4.5"), Some("claude-sonnet-4-5"));
        assert_eq!(found("gpt-4o-2024-05-13"), Some("gpt-4o-2024-05-13"));
        assert_eq!(found("gpt-5-pro"), None);
        assert_eq!(found("claude-opus-4-9"), None);
    }

    #[test]
    fn a_long_prompt_costs_more() {
        let cost = |input| Known::find("gpt-5.5").unwrap().cost(&Usage::new(input, 100_000));
        assert_eq!((cost(200_000), cost(400_000)), (Some(4.0), Some(8.5)));
    }
}
