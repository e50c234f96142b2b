//! The model that the examples run on. In your own program, name one directly, as in
//! `HttpProvider::from_env("anthropic/claude-sonnet-4-5")`.

use std::sync::Arc;

use hermes_core::Provider;
use hermes_core::types::BoxError;
use hermes_home::{Home, HomeDir, HomeErrorKind, RunOptions};

/// The provider and model to use when there is a key but no configuration.
const BY_KEY: [(&str, &str, &str); 4] = [
    ("ANTHROPIC_API_KEY", "anthropic", "claude-haiku-4-5"),
    ("OPENAI_API_KEY", "openai", "gpt-5-mini"),
    ("GEMINI_API_KEY", "gemini", "gemini-flash-latest"),
    ("OPENROUTER_API_KEY", "openrouter", "anthropic/claude-haiku-4.5"),
];

/// The configured model, or else the embedded one. A broken configuration is an error.
pub(crate) async fn model() -> Result<Arc<dyn Provider>, BoxError> {
    let home = Home::open(HomeDir::locate(None)?.path())?;
    let mut options = RunOptions::default();
    if home.provider(&options).is_err_and(|error| error.kind() == HomeErrorKind::NotSetUp)
        && let Some((_, provider, model)) =
            BY_KEY.iter().find(|(key, ..)| home.env().get(key).is_some_and(|key| !key.is_empty()))
    {
        (options.provider, options.model) = (Some(provider.to_string()), Some(model.to_string()));
    }
    let configured = home.provider(&options);
    home.take_warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    match configured {
        Ok(model) => {
            let (name, provider) = (model.model().name, home.provider_name(&options)?);
            println!("Model: {name}, from the provider `{provider}` that is set up here.");
            Ok(model)
        }
        #[cfg(feature = "embedded")]
        Err(error) if error.kind() == HomeErrorKind::NotSetUp => embedded_model(&home).await,
        Err(error) => Err(error.into()),
    }
}

#[cfg(feature = "embedded")]
async fn embedded_model(home: &Home) -> Result<Arc<dyn Provider>, BoxError> {
    use hermes_core::providers::Embedded;

    let name = Embedded::DEFAULT_MODEL;
    println!("Model: {name}, embedded, since no provider is set up.");
    let hub = home.model_hub().with_progress(|at| {
        if at.total >= 1_000_000 {
            let end = if at.done == at.total { "\n" } else { "" };
            eprint!("\rDownloading: {} of {} MB{end}", at.done / 1_000_000, at.total / 1_000_000);
        }
    });
    let model = Embedded::from_hub(hub, name);
    model.load().await?;
    Ok(Arc::new(model))
}
