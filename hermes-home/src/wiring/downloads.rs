//! Where the in-process models come from, and where they are kept.

#[cfg(not(feature = "embedded"))]
use hermes_core::memory::ModelHub;
#[cfg(feature = "embedded")]
use hermes_core::providers::ModelHub;

use crate::Home;

impl Home {
    /// Hugging Face, with `HF_ENDPOINT` and `HF_TOKEN` if they are set.
    ///
    /// Models are kept in `$HERMES_MODEL_CACHE`, or else in `hermes/models` within
    /// `$XDG_CACHE_HOME` or `~/.cache`. That is outside the home, so profiles share them.
    /// Progress is logged under the target `hermes::download`.
    pub fn model_hub(&self) -> ModelHub {
        let variable = |name| self.env().get(name).filter(|value| !value.is_empty());
        let cache = match variable("HERMES_MODEL_CACHE") {
            Some(cache) => self.resolve_path(cache),
            None => self
                .resolve_path(variable("XDG_CACHE_HOME").unwrap_or("~/.cache"))
                .join("hermes/models"),
        };
        let mut hub = ModelHub::new(cache).with_progress(|at| {
            let (model, megabytes) = (&at.model, at.total / 1_000_000);
            let percent = at.done.saturating_mul(100) / at.total.max(1);
            if megabytes > 0 && percent % 10 == 0 {
                tracing::info!(target: "hermes::download", "{model}: {percent}% of {megabytes} MB");
            }
        });
        if let Some(endpoint) = variable("HF_ENDPOINT") {
            hub = hub.with_base_url(endpoint);
        }
        if let Some(token) = variable("HF_TOKEN") {
            hub = hub.with_key(token);
        }
        hub
    }
}
