//! `hermes model`

use hermes_home::{Home, ModelChoice, RunOptions};
use serde_json::json;

use super::setup;
use crate::context::Context;
use crate::failure::Outcome;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The model to use from now on; `list` for the provider's models, `show` for the current one
    model: Option<String>,
    /// Switch to this provider as well
    #[arg(long)]
    provider: Option<String>,
    /// The server's address
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    let mut choice = ModelChoice::default();
    (choice.provider, choice.base_url) = (args.provider, args.base_url);
    let is_bare = choice == ModelChoice::default();
    match args.model.as_deref() {
        Some("list") => list(home, &choice, args.json).await,
        None if is_bare && output::can_prompt() && !args.json => {
            setup::model(home, choice, true, true).await
        }
        None | Some("show") if is_bare => show(home, args.json),
        _ => {
            choice.model = args.model;
            save(home, &choice)?;
            let home = home.reload()?;
            warn_if_unlisted(&home).await?;
            show(&home, args.json)
        }
    }
}

pub(crate) fn save(home: &Home, choice: &ModelChoice) -> Outcome {
    if let Some(name) = home.choose_model(choice)? {
        output::note(format_args!(
            "The earlier settings are kept; `hermes model --provider {name}` goes back."
        ));
    }
    Ok(())
}

fn show(home: &Home, as_json: bool) -> Outcome {
    let options = RunOptions::default();
    let model = home.provider(&options)?.model().name;
    output::fields(&json!({"model": model, "provider": home.provider_name(&options)?}), as_json)
}

pub(crate) async fn list(home: &Home, choice: &ModelChoice, as_json: bool) -> Outcome {
    let models = home.list_models(choice).await?;
    if as_json {
        let rows = models
            .iter()
            .map(|model| json!({"name": model.name, "context_length": model.context_length}));
        return output::json(&rows.collect::<Vec<_>>());
    }
    let context =
        |tokens: Option<u32>| tokens.map(|tokens| output::count(tokens.into())).unwrap_or_default();
    output::table(
        ["name", "context"],
        models.into_iter().map(|model| [model.name, context(model.context_length)]),
    );
    Ok(())
}

/// Only a warning: services also accept names that they do not list, and may be down just now.
async fn warn_if_unlisted(home: &Home) -> Outcome {
    let name = home.provider(&RunOptions::default())?.model().name;
    match home.list_models(&ModelChoice::default()).await {
        Ok(models) if models.iter().any(|model| model.name.starts_with(&name)) => {}
        Ok(_) => {
            output::warn(format_args!("the provider does not list {name}; see `hermes model list`"))
        }
        Err(error) => {
            output::warn(format_args!("saved, but the model could not be checked: {error}"))
        }
    }
    Ok(())
}
