//! `hermes profile`

use std::path::PathBuf;

use hermes_home::{Home, HomeDir, Imported, NewProfile, Profiles};
use serde::Serialize;

use super::backup::{report, warn_of_database};
use crate::context::Context;
use crate::failure::Outcome;
use crate::output;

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
    /// List the profiles (the default)
    List,
    /// Show one profile
    Show { name: String },
    /// Use a profile from now on, when no -p is given
    Use { name: String },
    /// Make a profile: a whole home that shares nothing with the others
    Create {
        name: String,
        /// Copy the current profile's config, .env, SOUL.md, notes and skills
        #[arg(long)]
        clone: bool,
        /// Copy everything but its conversations and logs
        #[arg(long)]
        clone_all: bool,
        /// Copy from this profile
        #[arg(long, value_name = "NAME")]
        clone_from: Option<String>,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        // The original's flags. Here no profile gets a wrapper script or bundled skills.
        #[arg(long, hide = true)]
        no_alias: bool,
        #[arg(long, hide = true)]
        no_skills: bool,
    },
    /// Make a profile with another's config, .env, SOUL.md, notes and skills
    Clone { from: String, to: String },
    /// Give a profile another name
    Rename { from: String, to: String },
    /// Write a profile to a tar.gz file, without its .env
    Export {
        name: String,
        /// [default: NAME.tar.gz]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Make a profile from an exported one
    Import {
        archive: PathBuf,
        /// [default: the name it was exported under]
        #[arg(long)]
        name: Option<String>,
    },
    /// Remove a profile with all its memory
    Delete {
        name: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Serialize)]
struct Row {
    name: String,
    active: bool,
    path: PathBuf,
    model: Option<String>,
    description: Option<String>,
    /// Why the profile cannot be read.
    error: Option<String>,
}

pub(crate) fn run(args: Args, context: &Context) -> Outcome {
    // Not through the active profile, so that a missing one can be replaced.
    let profiles = HomeDir::from_env()?.profiles();
    let done = match args.action.unwrap_or(Action::List) {
        Action::List => {
            let rows = profiles
                .list()?
                .iter()
                .map(|name| row(&profiles, name, context))
                .collect::<Outcome<Vec<_>>>()?;
            if args.json {
                return output::json(&rows);
            }
            output::table(
                ["name", "active", "model", "description"],
                rows.into_iter().map(|row| {
                    let about = row.error.or(row.description).unwrap_or_default();
                    [
                        row.name,
                        if row.active { "*" } else { "" }.into(),
                        row.model.unwrap_or_default(),
                        about,
                    ]
                }),
            );
            return Ok(());
        }
        Action::Show { name } => {
            return output::fields(&row(&profiles, &name, context)?, args.json);
        }
        Action::Use { name } => {
            profiles.set_active(&name).map(|()| format!("Now using the profile {name}"))?
        }
        Action::Create { name, clone, clone_all, clone_from, description, .. } => {
            let mut new = NewProfile::default();
            new.clone_from = match clone_from {
                None if clone || clone_all => Some(context.dir()?.profile_name()),
                named => named,
            };
            (new.clone_all, new.description) = (clone_all, description);
            create(&profiles, &name, &new)?
        }
        Action::Clone { from, to } => {
            let mut new = NewProfile::default();
            new.clone_from = Some(from);
            create(&profiles, &to, &new)?
        }
        Action::Rename { from, to } => {
            profiles.rename(&from, &to).map(|()| format!("Renamed {from} to {to}"))?
        }
        Action::Export { name, output } => {
            warn_of_database(&profiles.get(&name)?, "is not in the archive");
            let archive = output.unwrap_or_else(|| format!("{name}.tar.gz").into());
            format!(
                "Saved {} files in {}, without .env",
                report(profiles.export(&name, &archive)?),
                archive.display()
            )
        }
        Action::Import { archive, name } => {
            let Imported { name, notes, .. } = profiles.import(archive, name.as_deref())?;
            notes.iter().for_each(output::warn);
            format!(
                "Imported the profile {name}. It runs what its config and skills say, so read them first."
            )
        }
        Action::Delete { name, yes } => {
            let dir = profiles.get(&name)?;
            warn_of_database(&dir, "stays there until you drop its schema");
            output::confirm(
                &format!("Delete {} with all its memory, for good?", dir.path().display()),
                yes,
            )?;
            profiles.delete(&name).map(|()| format!("Deleted the profile {name}"))?
        }
    };
    output::done(done, args.json)
}

fn create(profiles: &Profiles, name: &str, new: &NewProfile) -> Outcome<String> {
    report(profiles.create(name, new)?);
    let next = if new.clone_from.is_some() { "" } else { " setup" };
    Ok(format!("Created {}. Next: hermes -p {name}{next}", profiles.get(name)?.path().display()))
}

fn row(profiles: &Profiles, name: &str, context: &Context) -> Outcome<Row> {
    let dir = profiles.get(name)?;
    let model = Home::open(dir.path()).and_then(|home| home.config().get("model.default"));
    let description = profiles.description(name);
    Ok(Row {
        name: dir.profile_name(),
        active: context.dir().is_ok_and(|current| current == dir),
        path: dir.path().into(),
        error: model.as_ref().err().or(description.as_ref().err()).map(ToString::to_string),
        model: model.ok().flatten(),
        description: description.ok().flatten(),
    })
}
