//! The model that the examples run on. In your own program, name one directly, as in
//! `HttpProvider::from_env("anthropic/claude-sonnet-4-5")`.

use std::sync::Arc;

use hermes_core::Provider;
use hermes_core::types::BoxError;
use hermes_home::{Home, HomeDir, RunOptions};

/// The model that your Hermes home or an API key in the environment selects, or else the embedded
/// one. It says which. A broken configuration is an error.
pub(crate) async fn model() -> Result<Arc<dyn Provider>, BoxError> {
    let home = Home::open(HomeDir::locate(None)?.path())?;
    match home.provider(&RunOptions::default()) {
        Ok(model) => {
            println!("Model: {}, from your configuration.", model.model().name);
            Ok(model)
        }
        #[cfg(feature = "embedded")]
        Err(error) if error.kind() == hermes_home::HomeErrorKind::NotSetUp => embedded(&home).await,
        Err(error) => Err(error.into()),
    }
}

#[cfg(feature = "embedded")]
async fn embedded(home: &Home) -> Result<Arc<dyn Provider>, BoxError> {
    use hermes_core::providers::Embedded;

    let name = Embedded::DEFAULT_MODEL;
    println!("Model: {name}, embedded, since no provider is configured.");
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
