//! The task, reflection and judge models, each under the meter.

use std::num::NonZeroU32;
use std::sync::Arc;

use async_trait::async_trait;
use hermes_core::Provider;
use hermes_core::providers::{ChatRequest, ChatStream, ModelInfo, ProviderError};
use hermes_evolve::Meter;

use crate::{Home, HomeError};

/// The model of `auxiliary.evolve_ROLE`, else the main one. It has no fallback, since scores from
/// two models could not be compared.
pub(super) fn build(
    home: &Home,
    role: &str,
    name: Option<String>,
    meter: &Meter,
) -> Result<impl Provider + 'static, HomeError> {
    let (config, section) = (home.config(), format!("auxiliary.evolve_{role}"));
    let max_tokens = config.get::<NonZeroU32>(&format!("{section}.max_tokens"))?;
    let of_main = if role == "task" { config.get("model.max_tokens")? } else { None };
    Ok(Tuned {
        model: crate::wiring::model::wrapped(home, &section, name, &|model| meter.wrap(model))?,
        temperature: config.get("model.temperature")?,
        max_tokens: max_tokens.or(of_main).map(u32::from),
    })
}

/// Puts the config's settings into each request, as the embedded model has none of its own.
struct Tuned {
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
