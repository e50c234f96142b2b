//! `hermes config`

use std::io::{IsTerminal, Read};

use hermes_home::{ConfigEditor, Health, Home, KeyUse};
use serde_json::{Value, json};

use super::doctor;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::output;

const MAX_SECRET_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show config.yaml and the names in .env, with secrets masked (the default)
    Show,
    /// Print one value
    Get {
        /// A dotted key such as agent.max_turns, or a variable of .env
        key: String,
        /// Do not mask secrets
        #[arg(long)]
        reveal: bool,
    },
    /// Change one value, keeping comments, order and unknown keys. A NAME_IN_CAPITALS goes to .env
    Set {
        key: String,
        /// Text, a number, true or false, or a list in brackets. If left out, it is read unseen from stdin
        #[arg(allow_negative_numbers = true)]
        value: Option<String>,
        /// Save it even if the key looks misspelt
        #[arg(long)]
        force: bool,
    },
    /// Remove one value
    Unset { key: String },
    /// Open config.yaml in $VISUAL or $EDITOR, and check it afterwards
    Edit,
    /// Look for mistakes, without calling any service
    Check,
    /// Print the path of config.yaml
    Path,
    /// Print the path of .env
    EnvPath,
}

pub(crate) fn run(args: Args, context: &Context) -> Outcome {
    match args.action.unwrap_or(Action::Show) {
        Action::Show => show(context.home()?, args.json),
        Action::Get { key, reveal } => get(context.home()?, &key, reveal, args.json),
        Action::Set { key, value, force } => set(context.home()?, &key, value, force, args.json),
        Action::Unset { key } => {
            let dir = context.home()?.dir();
            let found = match variable(&key) {
                Some(name) => dir.unset_env(&name)?,
                None => dir.edit_config(|config| config.unset(&key))?,
            };
            if found {
                output::done(format_args!("Removed {key}"), args.json)
            } else {
                Err(not_set(&key))
            }
        }
        Action::Edit => edit(context, args.json),
        Action::Check => check(context.home()?, args.json),
        Action::Path => print_path(&context.dir()?.config_file(), args.json),
        Action::EnvPath => print_path(&context.dir()?.env_file(), args.json),
    }
}

fn print_path(file: &std::path::Path, as_json: bool) -> Outcome {
    if as_json {
        return output::json(&file);
    }
    output::line(file.display());
    Ok(())
}

/// The name in `.env` that `key` stands for, if it is not a config key.
fn variable(key: &str) -> Option<String> {
    let name = key.to_uppercase();
    let is_secret = name.ends_with("_API_KEY") || name.ends_with("_TOKEN");
    (!key.contains(['.', '[']) && (name == key || is_secret)).then_some(name)
}

fn show(home: &Home, as_json: bool) -> Outcome {
    let config = home.redact("", ConfigEditor::read(home.dir())?.get("").unwrap_or_default());
    let names: Vec<_> = home.env().in_file().map(|(name, _)| name).collect();
    if as_json {
        return output::json(
            &json!({"path": home.dir().config_file(), "config": config, "env": names}),
        );
    }
    output::line(format_args!(
        "# {}\n{}",
        home.dir().config_file().display(),
        hermes_home::to_yaml(&config)
    ));
    if !names.is_empty() {
        output::line(format_args!("\n# Set in .env: {}", names.join(", ")));
    }
    Ok(())
}

fn get(home: &Home, key: &str, reveal: bool, as_json: bool) -> Outcome {
    let value = match variable(key) {
        Some(name) => home.env().get(&name).map(Value::from),
        None => home.config().get::<Value>(key)?,
    };
    match value
        .map(|value| if reveal { value } else { home.redact(key, value) })
        .ok_or_else(|| not_set(key))?
    {
        value if as_json => return output::json(&value),
        Value::String(text) => output::line(text),
        value => output::line(hermes_home::to_yaml(&value)),
    }
    Ok(())
}

fn not_set(key: &str) -> Failure {
    Failure::new(match KeyUse::of(key) {
        Ok(KeyUse::Misspelt(meant)) => format!("`{key}` is not set; did you mean `{meant}`?"),
        Ok(KeyUse::Used) => format!("`{key}` is not set, so its default applies"),
        _ => format!("`{key}` is not set"),
    })
}

fn set(home: &Home, key: &str, text: Option<String>, force: bool, as_json: bool) -> Outcome {
    let text = text.map_or_else(|| read_secret(&format!("Value of {key}")), Ok)?;
    if let Some(name) = variable(key) {
        home.dir().set_env(&name, &text)?;
        let file = home.dir().env_file();
        return output::done(format_args!("Saved {name} in {}", file.display()), as_json);
    }
    let value = hermes_home::parse_value(key, &text)?;
    let key = if key == "model" && value.is_string() { "model.default" } else { key };
    match KeyUse::of(key)? {
        KeyUse::Misspelt(meant) if !force => {
            return Err(Failure::usage(format!(
                "unknown key `{key}`; did you mean `{meant}`? --force saves it anyway"
            )));
        }
        KeyUse::Used => {}
        _ => output::warn(format_args!("`{key}` is kept, but this program does not act on it")),
    }
    home.set_checked(key, value.clone())?;
    output::done(format_args!("Set {key} to {}", home.redact(key, value)), as_json)
}

/// One line, unseen at a terminal, so that it stays out of the shell's history.
pub(super) fn read_secret(prompt: &str) -> Outcome<String> {
    let text = if std::io::stdin().is_terminal() {
        dialoguer::Password::new().with_prompt(prompt).interact()?
    } else {
        let mut bytes = Vec::new();
        std::io::stdin().take(MAX_SECRET_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_SECRET_BYTES {
            return Err(Failure::usage("the value is over the limit of 1 MiB"));
        }
        hermes_files::decode(&bytes).into_string()
    };
    let text = text.trim();
    if text.is_empty() { Err(Failure::usage("no value was given")) } else { Ok(text.into()) }
}

fn edit(context: &Context, as_json: bool) -> Outcome {
    let dir = context.dir()?;
    let file = dir.config_file();
    if !file.exists() {
        hermes_files::write_atomic(&file, "")?;
    }
    let named = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    let words = shlex::split(named.as_deref().unwrap_or("vi")).unwrap_or_default();
    let (editor, flags) =
        words.split_first().ok_or_else(|| Failure::new("$EDITOR is not a command"))?;
    let status = std::process::Command::new(editor).args(flags).arg(&file).status();
    let status = status
        .map_err(|error| Failure::new(format!("cannot start {editor}: {error}; set $EDITOR")))?;
    if !status.success() {
        return Err(Failure::new(format!("{editor} ended with {status}")));
    }
    check(&Home::open(dir.path())?, as_json)
}

fn check(home: &Home, as_json: bool) -> Outcome {
    let checks = [home.check_values(), home.check_config()].concat();
    doctor::report(&checks, as_json, Health::Warning)?;
    if !as_json {
        output::line(format_args!("{} is valid.", home.dir().config_file().display()));
    }
    Ok(())
}
