//! The subcommands of `hermes skills` that reach other people's skills.

use std::path::Path;

use hermes_core::skills::hub::{Fetched, Hub, InstallOptions, Offers, Tap, Update, UpdateOptions};
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Search the skills that can be installed
    Search {
        #[arg(required = true)]
        query: Vec<String>,
        /// How many to list at most
        #[arg(long, default_value_t = 20)]
        limit: usize,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the skills that can be installed
    Browse {
        /// List only the identifiers that begin like this, such as lobehub
        #[arg(long)]
        source: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Download a skill and show it with its scan, without installing it
    Inspect {
        /// OWNER/REPO/SKILL, a git URL with #SKILL, or a folder
        identifier: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Scan a skill and install it
    Install {
        /// OWNER/REPO/SKILL, a git URL with #SKILL, or a folder
        identifier: String,
        /// The category to put it in
        #[arg(long)]
        category: Option<String>,
        /// Another name for it
        #[arg(long)]
        name: Option<String>,
        /// Install it although the scan calls for caution
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        _yes: Yes,
    },
    /// Update one installed skill, or all. A skill that you edited gets a proposal instead
    Update {
        name: Option<String>,
        /// Update although the scan calls for caution
        #[arg(long)]
        force: bool,
    },
    /// Archive an installed skill
    Uninstall {
        name: String,
        #[command(flatten)]
        _yes: Yes,
    },
    /// List, add and remove the repositories whose skills are listed
    Tap {
        #[command(subcommand)]
        command: Option<TapCommand>,
        /// Print JSON
        #[arg(long, global = true)]
        json: bool,
    },
}

/// Scripts for the original pass this. Nothing here asks, as all of it can be undone.
#[derive(clap::Args)]
pub(crate) struct Yes {
    #[arg(short = 'y', long = "yes", hide = true)]
    _yes: bool,
}

#[derive(clap::Subcommand)]
pub(crate) enum TapCommand {
    /// List the taps
    List,
    /// Add OWNER/REPO[/PATH], a git URL or a folder
    Add { repo: String },
    /// Remove a tap. Its installed skills stay
    #[command(alias = "rm")]
    Remove { repo: String },
}

pub(crate) async fn run(command: Command, hub: &Hub) -> Outcome {
    match command {
        Command::Search { query, limit, json } => {
            list(hub.search(&query.join(" "), limit).await?, json)
        }
        Command::Browse { source, json } => {
            let mut all = hub.browse().await?;
            all.offers.retain(|offer| {
                offer.identifier.starts_with(source.as_deref().unwrap_or_default())
            });
            list(all, json)
        }
        Command::Inspect { identifier, json } => {
            inspect(&hub.fetch(&explicit(identifier)).await?, json)
        }
        Command::Install { identifier, category, name, force, .. } => {
            let fetched = hub.fetch(&explicit(identifier)).await?;
            let mut options = InstallOptions::default();
            (options.category, options.name, options.force) = (category, name, force);
            let path = hub.install(&fetched, &options).await?;
            fetched.findings().iter().for_each(output::warn);
            output::line(format!("Installed `{path}` from {}.", fetched.package().identifier));
            Ok(())
        }
        Command::Update { name, force } => update(hub, name, force).await,
        Command::Uninstall { name, .. } => {
            hub.uninstall(&name).await?;
            output::line(format!(
                "Archived `{name}`. Install it again, or keep it as your own with: hermes curator restore {name}"
            ));
            Ok(())
        }
        Command::Tap { command, json } => tap(hub, command.unwrap_or(TapCommand::List), json).await,
    }
}

/// `a/b` is a repository on GitHub, unless there is such a folder here.
fn explicit(identifier: String) -> String {
    let place = Path::new(identifier.split('#').next().unwrap_or_default());
    if place.is_relative() && place.is_dir() { format!("./{identifier}") } else { identifier }
}

fn list(Offers { offers, failures, .. }: Offers, json: bool) -> Outcome {
    failures.iter().for_each(output::warn);
    if json {
        output::json(&offers)?;
    } else if offers.is_empty() {
        output::line("No skill was found.");
    } else {
        output::table(
            ["identifier", "description"],
            offers.iter().map(|offer| [offer.identifier.clone(), offer.description.clone()]),
        );
    }
    if offers.is_empty() && !failures.is_empty() {
        Err(Failure::new("not every source could be listed"))
    } else {
        Ok(())
    }
}

fn inspect(fetched: &Fetched, json: bool) -> Outcome {
    let (package, manifest) = (fetched.package(), fetched.package().manifest());
    let mut facts = json!({
        "name": manifest.name,
        "description": manifest.description,
        "identifier": package.identifier,
        "commit": package.commit,
        "trust": package.trust,
        "scan": fetched.verdict(),
        "files": package.files.iter().map(|(path, _)| path).collect::<Vec<_>>(),
    });
    if json {
        facts["findings"] = json!(fetched.findings());
        facts["content"] = json!(package.files.main_text());
        return output::json(&facts);
    }
    output::fields(&facts, false)?;
    fetched.findings().iter().for_each(output::line);
    output::line(format!("\n{}", package.files.main_text().trim_end()));
    Ok(())
}

async fn update(hub: &Hub, name: Option<String>, force: bool) -> Outcome {
    let names = match name {
        Some(name) => vec![name],
        None => hub.installed().await?,
    };
    if names.is_empty() {
        output::line("No skill was installed from a source.");
    }
    let mut failures = Vec::new();
    let mut options = UpdateOptions::default();
    options.force = force;
    for name in names {
        match hub.update(&name, &options).await {
            Ok(Update::Installed) => output::line(format!("Updated `{name}`.")),
            Ok(Update::Proposed(proposal)) => output::line(format!(
                "`{name}` has your edits, and was left as it is. To see the new version: hermes skills proposals show {}",
                proposal.id
            )),
            Ok(_) => output::line(format!("`{name}` is up to date.")),
            Err(error) => failures.push(format!("`{name}` was not updated: {error}")),
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(Failure::new(failures.join("\n"))) }
}

async fn tap(hub: &Hub, command: TapCommand, json: bool) -> Outcome {
    match command {
        TapCommand::List if json => output::json(&hub.taps().await?)?,
        TapCommand::List => output::table(
            ["repository", "path"],
            hub.taps().await?.into_iter().map(|tap| [tap.repo, tap.path]),
        ),
        TapCommand::Add { repo } => {
            let tap = Tap::parse(&explicit(repo))?;
            let state = if hub.add_tap(&tap).await? { "is now" } else { "already was" };
            output::done(format!("{} {state} a tap.", tap.repo), json)?;
        }
        TapCommand::Remove { repo } if hub.remove_tap(&explicit(repo.clone())).await? => {
            output::done(format!("Removed the tap {repo}."), json)?;
        }
        TapCommand::Remove { repo } => {
            return Err(Failure::new(format!("{repo} is not a tap; see `hermes skills tap list`")));
        }
    }
    Ok(())
}
