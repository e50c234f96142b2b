//! `hermes backup` and `hermes import`

use std::path::PathBuf;

use hermes_home::{Copied, Home, HomeDir, HomeErrorKind};

use crate::context::Context;
use crate::failure::Outcome;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct BackupArgs {
    /// The zip file to write, or a folder for it [default: ~/hermes-backup-TIME.zip]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct ImportArgs {
    /// A file that `hermes backup` wrote
    archive: PathBuf,
    /// Replace existing files without asking. They are kept below backups/
    #[arg(short, long, visible_short_alias = 'y', alias = "yes")]
    force: bool,
}

pub(crate) fn backup(args: BackupArgs, context: &Context) -> Outcome {
    let mut archive = args.output.or_else(std::env::home_dir).unwrap_or_else(|| ".".into());
    if archive.is_dir() {
        let now = hermes_files::system_time_zone().to_datetime(jiff::Timestamp::now());
        archive.push(format!("hermes-backup-{}.zip", now.strftime("%Y-%m-%d-%H%M%S")));
    }
    let files = report(context.whole_dir()?.backup(&archive)?);
    output::line(format_args!("Saved {files} files in {}", archive.display()));
    output::note("It holds your keys: keep it private.");
    warn_of_database(&context.whole_dir()?, "is not in the backup; use pg_dump");
    Ok(())
}

/// For commands that work on a home's files alone.
pub(super) fn warn_of_database(dir: &HomeDir, consequence: &str) {
    if Home::open(dir.path()).is_ok_and(|home| home.uses_database()) {
        output::warn(format_args!("what this home keeps in PostgreSQL {consequence}"));
    }
}

pub(crate) fn import(args: ImportArgs, context: &Context) -> Outcome {
    let dir = context.whole_dir()?;
    let copied = match dir.import(&args.archive, args.force) {
        Err(clash) if clash.kind() == HomeErrorKind::AlreadyExists => {
            output::confirm(&format!("Careful: {clash}. Go on?"), false)?;
            dir.import(&args.archive, true)?
        }
        other => other?,
    };
    output::line(format_args!("Restored {} files to {}", report(copied), dir.path().display()));
    Ok(())
}

/// Prints what deserves a look, and returns the number of files.
pub(super) fn report(copied: Copied) -> usize {
    copied.notes.iter().for_each(output::warn);
    if let Some(folder) = copied.replaced_in {
        output::note(format_args!("The files that were replaced are in {}", folder.display()));
    }
    copied.files
}
