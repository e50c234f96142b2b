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

async fn quickstart() -> Result<(), BoxError> {
    let model = choose_model().await?;
    let folder = tempfile::tempdir()?;
    let folder = folder.path();

    println!("\n1. The model reads a file through a tool.");
    std::fs::write(folder.join("notes.txt"), "The release date is 14 March.\n")?;
    let agent = build_agent(model.clone(), folder).await?;
    let question = r#"Read the file "./notes.txt" and tell me the release date."#;
    let answer = ask(&agent, &["read_file"], question).await?;
    check(answer.contains("14"), "the answer does not give the date that is in the file")?;

    println!("\n2. It is told a fact, and saves it.");
    ask(&agent, &["memory"], "Save this to memory: the office cat is called Biscuit.").await?;
    let notes = ["MEMORY.md", "USER.md"].map(|name| folder.join("memories").join(name));
    let mut notes = notes.iter().filter_map(|file| std::fs::read_to_string(file).ok());
    check(notes.any(|text| text.contains("Biscuit")), "the fact is not in the notes")?;
    drop(agent);

    println!("\n3. A new agent, built from the same folder, knows it in a new session.");
    let agent = build_agent(model, folder).await?;
    let answer = ask(&agent, &[], "What is the office cat called?").await?;
    check(answer.contains("Biscuit"), "the answer does not come from memory")?;

    println!("\nAll three steps passed.");
    Ok(())
}

/// An agent that works in `folder`, and keeps its notes there.
async fn build_agent(model: Arc<dyn Provider>, folder: &Path) -> Result<Agent, BoxError> {
    let agent = Agent::builder(model)
        .memory(FileMemory::open(folder.join("memories"))?)
        .env(LocalEnv::new(folder))
        .temperature(0.0)
        .budget(Budget::calls(6));
    Ok(agent.build()?)
}

/// One turn in a new session, shown as it happens. A small model does best with few tools.
async fn ask(agent: &Agent, tools: &[&str], message: &str) -> Result<String, BoxError> {
    println!("   you: {message}");
    let session = agent.session().only_tools(tools.iter().copied()).start().await?;
    let mut turn = session.stream(message);
    let mut is_speaking = false;
    while let Some(event) = turn.next().await {
        match event? {
            Event::Text(text) => {
                let label = if std::mem::replace(&mut is_speaking, true) { "" } else { " agent: " };
                print!("{label}{text}");
                std::io::stdout().flush()?;
            }
            Event::Replied(_) | Event::Restart if std::mem::take(&mut is_speaking) => println!(),
            Event::ToolStarted(call) => println!("  tool: {} {}", call.name, call.arguments),
            Event::ToolFinished { result, .. } => {
                println!("        {}", preview(&result.content, 100))
            }
            Event::Done(outcome) if outcome.end == TurnEnd::Complete => return Ok(outcome.text),
            Event::Done(outcome) => return Err(outcome.end.to_string().into()),
            _ => {}
        }
    }
    Err("the turn ended without an answer".into())
}

fn check(passed: bool, otherwise: &str) -> Result<(), String> {
    if passed { Ok(()) } else { Err(format!("the model failed this step: {otherwise}")) }
}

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
