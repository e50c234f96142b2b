//! `hermes storage`

use std::io::{IsTerminal, Write};

use hermes_home::Home;
use hermes_home::storage::{Direction, Tally, Transfer};
use serde_json::json;

use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::output;

/// So many problems of each kind are shown, unless the output is JSON.
const SHOWN: usize = 10;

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
    /// Show where the agent's state is kept
    Status,
    /// Copy this home into PostgreSQL or back out, and verify the copy. Run it again to resume
    Migrate {
        /// Where the copy goes
        #[arg(long, value_enum, default_value = "postgres")]
        to: Target,
        /// The database [default: storage.url]
        #[arg(long, value_name = "URL")]
        url: Option<String>,
        /// Replace what the target has with other content
        #[arg(long, alias = "force")]
        overwrite: bool,
        /// Accept that the target keeps what the source lacks, even if it was deleted there
        #[arg(long)]
        merge: bool,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Target {
    /// From this home's files into the database
    #[value(aliases = ["postgresql", "database"])]
    Postgres,
    /// From the database into this home's files
    #[value(aliases = ["sqlite", "home", "local"])]
    Files,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    match args.action.unwrap_or(Action::Status) {
        Action::Status => status(home, args.json).await,
        Action::Migrate { to, url, overwrite, merge } => {
            migrate(home, to, url, overwrite, merge, args.json).await
        }
    }
}

async fn status(home: &Home, as_json: bool) -> Outcome {
    let Some(database) = home.database()? else {
        return output::fields(&json!({"storage": "files", "place": home.path()}), as_json);
    };
    let found = database.status().await?;
    let status = json!({
        "storage": "postgres",
        "place": database.to_string(),
        "version": found.version,
        "tls": found.tls,
        "pgvector": found.pgvector,
        "bytes": found.bytes,
    });
    output::fields(&status, as_json)
}

async fn migrate(
    home: &Home,
    to: Target,
    url: Option<String>,
    overwrite: bool,
    merge: bool,
    as_json: bool,
) -> Outcome {
    let database = match url {
        Some(url) => Some(home.database_at(&url)?),
        None => home.database()?,
    };
    let database = database
        .ok_or_else(|| Failure::usage("name the database: set storage.url, or pass --url"))?;
    let (direction, arrow) = match to {
        Target::Postgres => (Direction::IntoDatabase, "->"),
        Target::Files => (Direction::IntoFiles, "<-"),
    };
    output::note(format_args!("{} {arrow} {database}", home.path().display()));
    let mut transfer =
        Transfer::new(direction).with_overwrite(overwrite).with_progress(show_progress);
    let migrated = home.migrate(&database, &mut transfer).await;
    redraw("");
    migrated.map_err(|error| Failure::new(format!("{error}. Run this again to carry on")))?;

    let tallies = transfer.tallies();
    let verified = tallies.iter().all(Tally::is_verified);
    if as_json {
        output::json(&json!({"verified": verified, "parts": tallies}))?;
    } else {
        report(tallies);
    }
    if tallies.iter().any(|tally| !tally.conflicts.is_empty()) {
        return Err(Failure::new(
            "the target has other content for some items; --overwrite replaces it",
        ));
    } else if !verified {
        return Err(Failure::new("some items were not copied; mend them and run this again"));
    }
    let extra: usize = tallies.iter().map(|tally| tally.only_in_target).sum();
    if extra > 0 && !merge {
        return Err(Failure::new(format!(
            "all was copied, but the target also has {extra} items that the source lacks, so what \
             was deleted or revoked would be back. Copy into an empty home or profile, or pass \
             --merge to keep them"
        )));
    }
    output::note(match (to, home.uses_database()) {
        (Target::Postgres, false) => "Verified. Set storage.url to start using the database.",
        (Target::Files, true) => "Verified. Unset storage.url to start using the files.",
        _ => "Verified.",
    });
    Ok(())
}

/// A log gets a line for every thousand.
fn show_progress(tally: &Tally) {
    let line = format!("{}: {} of {}", tally.name, tally.done(), tally.total);
    if !redraw(&line) && (tally.done().is_multiple_of(1000) || tally.done() == tally.total) {
        output::note(line);
    }
}

/// Replaces the last line on a terminal. Returns whether there is one.
fn redraw(line: &str) -> bool {
    let mut stderr = std::io::stderr();
    stderr.is_terminal() && write!(stderr, "\r\x1b[K{line}").is_ok()
}

fn report(tallies: &[Tally]) {
    let row = |tally: &Tally| {
        let hash = if tally.is_verified() {
            format!("{:.12}", tally.source_hash)
        } else {
            "differs".into()
        };
        let [total, copied, present, extra] =
            [tally.total, tally.copied, tally.present, tally.only_in_target].map(|n| n.to_string());
        [tally.name.clone(), total, copied, present, extra, hash]
    };
    output::table(
        ["PART", "ITEMS", "COPIED", "ALREADY THERE", "ONLY IN TARGET", "SHA-256"],
        tallies.iter().map(row),
    );
    for Tally { name, conflicts, failures, .. } in tallies {
        let conflicts = conflicts.iter().map(|key| format!("{key}: the target has other content"));
        let problems: Vec<String> = failures.iter().cloned().chain(conflicts).collect();
        problems
            .iter()
            .take(SHOWN)
            .for_each(|problem| output::warn(format_args!("{name}: {problem}")));
        if problems.len() > SHOWN {
            output::warn(format_args!(
                "{name}: {} more; --json lists them",
                problems.len() - SHOWN
            ));
        }
    }
}
