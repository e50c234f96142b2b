//! `hermes setup`. A first chat takes at most four answers: provider, address, key and model.

use dialoguer::{FuzzySelect, Input, MultiSelect, Password, Select};
use hermes_home::{Home, ModelChoice, Offer};

use super::config::read_secret;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::output;

const BACKENDS: [&str; 6] = ["local", "docker", "ssh", "singularity", "modal", "daytona"];
/// What a backend cannot do without: a variable of `.env`, and whether it is a secret.
const BACKEND_NEEDS: &[(&str, &str, bool)] = &[
    ("ssh", "TERMINAL_SSH_HOST", false),
    ("ssh", "TERMINAL_SSH_USER", false),
    ("modal", "MODAL_TOKEN_ID", false),
    ("modal", "MODAL_TOKEN_SECRET", true),
    ("daytona", "DAYTONA_API_KEY", true),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to ask about [default: model]
    part: Option<Part>,
    /// Such as openrouter, anthropic, openai, gemini, ollama, embedded or custom
    #[arg(long)]
    provider: Option<String>,
    /// The model's name
    #[arg(short, long)]
    model: Option<String>,
    /// The server's address
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The API key; `-` reads it from stdin, which keeps it out of the shell's history
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// Save without calling the model first
    #[arg(long)]
    no_check: bool,
    /// Where commands run
    #[arg(long, value_parser = BACKENDS)]
    backend: Option<String>,
    /// The toolsets to offer
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    toolsets: Option<Vec<String>>,
    /// A Telegram bot's token; `-` reads it from stdin
    #[arg(long, value_name = "TOKEN")]
    telegram_token: Option<String>,
    /// The Telegram users who may talk to the bot: you, and then any guests
    #[arg(long, value_name = "ID,ID", value_delimiter = ',')]
    telegram_users: Option<Vec<u64>>,
    /// Never ask: take what was detected, or fail
    #[arg(long)]
    non_interactive: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Model,
    Terminal,
    Tools,
    #[value(alias = "gateway")]
    Telegram,
    All,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    let ask = output::can_prompt() && !args.non_interactive;
    let secret = |text: Option<String>, name| {
        text.map(|text| if text == "-" { read_secret(name) } else { Ok(text) }).transpose()
    };
    let mut choice = ModelChoice::default();
    (choice.provider, choice.model, choice.base_url) = (args.provider, args.model, args.base_url);
    choice.key = secret(args.api_key, "API key")?.map(|key| key.trim().into());
    let token = secret(args.telegram_token, "Bot token")?;
    token.as_deref().map_or(Ok(()), check_bot_token).map_err(Failure::usage)?;

    let named = |part| args.part == Some(part) || args.part == Some(Part::All);
    let for_telegram = token.is_some() || args.telegram_users.is_some();
    let for_other_parts =
        args.part.is_some() || args.backend.is_some() || args.toolsets.is_some() || for_telegram;
    if named(Part::Model) || choice != ModelChoice::default() || !for_other_parts {
        model(home, choice, ask, !args.no_check).await?;
    }
    if named(Part::Terminal) || args.backend.is_some() {
        terminal(home, args.backend, ask)?;
    }
    if named(Part::Tools) || args.toolsets.is_some() {
        tools(home, args.toolsets, ask)?;
    }
    if named(Part::Telegram) || for_telegram {
        telegram(home, token, args.telegram_users, ask)?;
    }
    home.volume_warning().into_iter().for_each(output::warn);
    let hermes = crate::context::command_for(home.dir());
    output::line(format_args!(
        "Run `{hermes}` to chat. `{hermes} setup all` also covers the backend, tools and Telegram."
    ));
    Ok(())
}

/// Fills the gaps in `choice`, tries it and saves it.
pub(crate) async fn model(home: &Home, mut choice: ModelChoice, ask: bool, check: bool) -> Outcome {
    let is_complete = choice.provider.is_some() && choice.model.is_some();
    let ask = ask && !is_complete;
    let keeps_provider =
        choice != ModelChoice::default() && home.provider_name(&Default::default()).is_ok();
    if choice.provider.is_none() && choice.base_url.is_none() && !keeps_provider {
        let offer = pick_provider(home.offers().await, ask)?;
        (choice.provider, choice.base_url) = (Some(offer.provider), offer.base_url);
    }
    if let Some(offer) =
        choice.provider.as_deref().and_then(|name| home.offer(name)).filter(|_| ask)
    {
        if offer.needs_address && choice.base_url.is_none() {
            let address: String = Input::new()
                .with_prompt("Address, such as http://localhost:8080/v1")
                .interact_text()?;
            choice.base_url = Some(address.trim().into());
        }
        if (offer.needs_key || offer.provider == "custom") && choice.key.is_none() {
            let prompt = if offer.needs_key { "API key" } else { "API key (Enter for none)" };
            let key = Password::new()
                .with_prompt(prompt)
                .allow_empty_password(!offer.needs_key)
                .interact()?;
            choice.key = Some(key.trim()).filter(|key| !key.is_empty()).map(Into::into);
        }
    }
    if choice.model.is_none()
        && (choice.provider.is_some() || choice.base_url.is_some() || !keeps_provider)
    {
        choice.model = Some(pick_model(home, &choice, ask).await?);
    }

    let name = choice.model.as_deref().unwrap_or("the model");
    if check {
        let wait = if choice.provider.as_deref() == Some("embedded") {
            " (the first use downloads it)"
        } else {
            ""
        };
        output::note(format_args!("Trying {name}{wait}…"));
        let tried = home.try_model(&choice).await;
        tried.map_err(|error| {
            Failure::new(format!(
                "{}\nNothing was saved. --no-check saves it untried.",
                Failure::from(error).message
            ))
        })?;
    }
    super::model::save(home, &choice)?;
    output::line(format_args!("Saved {name} in {}", home.dir().config_file().display()));
    Ok(())
}

fn pick_provider(mut offers: Vec<Offer>, ask: bool) -> Outcome<Offer> {
    let label = |offer: &Offer| {
        let found = offer.found.as_ref().map(|found| format!(" ({found})")).unwrap_or_default();
        format!("{:13} {}{found}", offer.provider, offer.title)
    };
    let chosen = if ask {
        choose("Provider (type to filter)", offers.iter().map(label))?
    } else {
        let ready = offers.iter().position(|offer| offer.found.is_some());
        let ready = ready.ok_or_else(|| {
            Failure::usage(
                "found no API key and no Ollama; pass --provider (`embedded` needs no key)",
            )
        })?;
        output::note(format_args!("Using {}", output::one_line(&label(&offers[ready]))));
        ready
    };
    Ok(offers.swap_remove(chosen))
}

async fn pick_model(home: &Home, choice: &ModelChoice, ask: bool) -> Outcome<String> {
    let mut names: Vec<_> = match home.list_models(choice).await {
        Ok(models) => models.into_iter().map(|model| model.name).collect(),
        Err(error) if ask && has_no_list(&error) => Vec::new(),
        Err(error) => return Err(error.into()),
    };
    match names.len() {
        1 => Ok(names.remove(0)),
        0 if ask => Ok(Input::<String>::new().with_prompt("Model").interact_text()?.trim().into()),
        _ if ask => Ok(names.swap_remove(choose("Model (type to filter)", names.iter().cloned())?)),
        _ => Err(Failure::usage(format!(
            "pass --model; the provider lists: {}",
            output::fit(&names.join(", "), 400)
        ))),
    }
}

/// The server answered, but not with a list.
fn has_no_list(error: &hermes_home::HomeError) -> bool {
    use hermes_core::providers::{ProviderError, ProviderErrorKind as Kind};
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<ProviderError>());
    cause.is_some_and(|cause| !matches!(cause.kind(), Kind::Auth | Kind::Transport))
}

fn choose(prompt: &str, labels: impl Iterator<Item = String>) -> Outcome<usize> {
    let labels: Vec<_> = labels.map(|label| output::one_line(&label)).collect();
    let chosen = FuzzySelect::new()
        .with_prompt(prompt)
        .items(labels)
        .default(0)
        .max_length(12)
        .interact_opt()?;
    chosen.ok_or_else(|| Failure::new("nothing was changed"))
}

fn terminal(home: &Home, backend: Option<String>, ask: bool) -> Outcome {
    let backend = match backend {
        Some(backend) => backend,
        None if ask => BACKENDS[Select::new()
            .with_prompt("Where commands run")
            .items(BACKENDS)
            .default(0)
            .interact()?]
        .into(),
        None => return Err(Failure::usage("pass --backend")),
    };
    for &(_, name, is_secret) in BACKEND_NEEDS
        .iter()
        .filter(|(of, name, _)| *of == backend && home.env().get(name).is_none())
    {
        match (ask, is_secret) {
            (true, true) => home.dir().set_env(name, &read_secret(name)?)?,
            (true, false) => home
                .dir()
                .set_env(name, Input::<String>::new().with_prompt(name).interact_text()?.trim())?,
            (false, _) => output::warn(format_args!("{name} is not set: hermes config set {name}")),
        }
    }
    home.dir().set_config("terminal.backend", backend.as_str())?;
    output::line(format_args!("Commands run on the {backend} backend."));
    Ok(())
}

fn tools(home: &Home, toolsets: Option<Vec<String>>, ask: bool) -> Outcome {
    match toolsets {
        Some(toolsets) => {
            // The first call checks the names; the second leaves only these.
            home.set_toolsets("cli", &toolsets, true)?;
            home.dir().set_config("platform_toolsets.cli", toolsets)?;
        }
        None if ask => {
            let all = home.toolsets("cli")?;
            let items = all.iter().map(|toolset| (&toolset.name, toolset.enabled));
            let prompt = MultiSelect::new().with_prompt("Toolsets (Space toggles)");
            let chosen = prompt.items_checked(items).interact()?;
            // Only what was toggled is written, so entries that are not on this list stay.
            for (at, toolset) in all.iter().enumerate() {
                if toolset.enabled != chosen.contains(&at) {
                    home.set_toolsets(
                        "cli",
                        std::slice::from_ref(&toolset.name),
                        !toolset.enabled,
                    )?;
                }
            }
        }
        None => return Err(Failure::usage("pass --toolsets")),
    }
    let on = home.reload()?.toolsets("cli")?.into_iter().filter(|toolset| toolset.enabled);
    let on: Vec<_> = on.map(|toolset| toolset.name).collect();
    output::line(format_args!("Toolsets: {}", on.join(", ")));
    Ok(())
}

fn telegram(
    home: &Home,
    mut token: Option<String>,
    mut users: Option<Vec<u64>>,
    ask: bool,
) -> Outcome {
    if token.is_none() && users.is_none() {
        if !ask {
            return Err(Failure::usage("pass --telegram-token and --telegram-users"));
        }
        let prompt = Password::new()
            .with_prompt("Telegram bot token from @BotFather (Enter to skip)")
            .allow_empty_password(true);
        let typed = prompt
            .validate_with(
                |typed: &String| if typed.is_empty() { Ok(()) } else { check_bot_token(typed) },
            )
            .interact()?;
        if typed.is_empty() {
            return Ok(());
        }
        (token, users) = (
            Some(typed),
            Some(vec![Input::new().with_prompt("Your numeric Telegram id").interact_text()?]),
        );
    }
    let users = users.map(|users| users.iter().map(u64::to_string).collect::<Vec<_>>().join(","));
    for (name, value) in [("TELEGRAM_BOT_TOKEN", token), ("TELEGRAM_ALLOWED_USERS", users)] {
        value.map_or(Ok(()), |value| home.dir().set_env(name, value.trim()))?;
    }
    output::line(format_args!(
        "Saved the Telegram settings in {}. `hermes gateway run` starts the bot.",
        home.dir().env_file().display()
    ));
    Ok(())
}

fn check_bot_token(token: &str) -> Result<(), &'static str> {
    let is_shaped = token
        .trim()
        .split_once(':')
        .is_some_and(|(id, rest)| id.parse::<u64>().is_ok() && !rest.is_empty());
    if is_shaped { Ok(()) } else { Err("a bot token looks like 123456:ABC-def") }
}
