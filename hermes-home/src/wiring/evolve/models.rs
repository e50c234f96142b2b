//! The task, reflection and judge models, each under the meter.

use std::num::NonZeroU32;
use std::sync::Arc;

use async_trait::async_trait;
use hermes_core::Provider;
use hermes_core::providers::{ChatRequest, ChatStream, ModelInfo, ProviderError};
use hermes_evolve::Meter;

use crate::{EvolveOptions, Home, HomeError};

/// The task, reflection and judge models. They have no fallbacks, since scores from two models
/// could not be compared.
pub(super) fn build(
    home: &Home,
    options: &EvolveOptions,
    meter: &Meter,
) -> Result<[Tuned; 3], HomeError> {
    let sections = [
        ("auxiliary.evolve_task", options.task_model.as_deref()),
        ("auxiliary.evolve_reflection", options.reflection_model.as_deref()),
        ("auxiliary.evolve_judge", options.judge_model.as_deref()),
    ];
    let models = crate::wiring::model::wrapped(home, &sections, &|model| meter.wrap(model))?;
    let config = home.config();
    let tuned = |at: usize, max_tokens: Option<NonZeroU32>| {
        let own = config.get(&format!("{}.max_tokens", sections[at].0))?;
        Ok::<_, HomeError>(Tuned {
            model: models[at].clone(),
            temperature: config.get("model.temperature")?,
            max_tokens: own.or(max_tokens).map(u32::from),
        })
    };
    Ok([tuned(0, config.get("model.max_tokens")?)?, tuned(1, None)?, tuned(2, None)?])
}

/// Puts the config's settings into each request, as the embedded model has none of its own.
pub(super) struct Tuned {
    model: Arc<dyn Provider>,
    temperature: Option<f64>,
    max_tokens: Option<u32>,
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl Provider for Tuned {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        let mut request = request.clone();
        request.temperature = request.temperature.or(self.temperature);
        request.max_tokens = request.max_tokens.or(self.max_tokens);
        self.model.stream(&request).await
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
