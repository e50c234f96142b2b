//! `hermes status`

use hermes_core::types::Scope;
use hermes_home::{Home, RunOptions};
use serde_json::{Value, json};

use crate::context::Context;
use crate::failure::Outcome;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The original's flag. Everything is always shown
    #[arg(long, hide = true)]
    all: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    let options = RunOptions::default();
    let status = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "profile": home.dir().profile_name(),
        "home": home.path(),
        "storage": if home.uses_database() { "postgres" } else { "files" },
        "provider": home.provider_name(&options).ok(),
        "model": or_problem(home.provider(&options).map(|provider| provider.model().name).map_err(Into::into)),
        "backend": or_problem(backend(home)),
        "approvals": or_problem(approvals(home)),
        "memory_provider": home.config().get::<String>("memory.provider")?,
        "skills": or_problem(async { Ok(home.skills()?.list().await?.skills.len()) }.await),
        "last_session": or_problem(last_session(home).await),
        "in_env_file": home.env().in_file().map(|(name, _)| name).collect::<Vec<_>>(),
    });
    home.volume_warning().into_iter().for_each(output::warn);
    output::fields(&status, args.json)
}

/// One broken part does not hide the others.
fn or_problem(value: Outcome<impl Into<Value>>) -> Value {
    value.map_or_else(|failure| format!("problem: {}", failure.message).into(), Into::into)
}

async fn last_session(home: &Home) -> Outcome<Option<String>> {
    if !home.may_have_sessions() {
        return Ok(None);
    }
    let latest = home.sessions().await?.list(&Scope::owner(), &Default::default()).await?;
    Ok(latest
        .first()
        .map(|session| format!("{} ({})", session.id, output::time(session.last_active))))
}

fn backend(home: &Home) -> Outcome<String> {
    let info = home.shells(&RunOptions::default())?.info().clone();
    Ok(if info.confined { format!("{}, in the sandbox", info.name) } else { info.name })
}

fn approvals(home: &Home) -> Outcome<String> {
    Ok(if home.asks_for_approval()? { "on" } else { "off" }.into())
}
