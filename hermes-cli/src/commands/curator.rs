//! `hermes curator`

use hermes_core::Curator;
use hermes_core::skills::{Author, Skill, Skills};
use hermes_home::{Home, RunOptions};

use super::skills::{report, status, to_json};
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the last run, and the skills that the curator may touch
    Status,
    /// Show how much each skill is used
    Usage {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Run now: save a snapshot, age unused skills, and let the model review the rest
    Run {
        /// Report what would be done, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Include the model's review even if `curator.consolidate` is off
        #[arg(long, conflicts_with = "no_review")]
        consolidate: bool,
        /// Apply the ageing rules only
        #[arg(long)]
        no_review: bool,
    },
    /// Stop it from starting by itself
    Pause,
    /// Let it start by itself again
    Resume,
    /// Keep a skill in the catalog, and safe from the agent and the curator
    Pin { name: String },
    /// Undo a pin
    Unpin { name: String },
    /// Move a skill to the archive
    Archive { name: String },
    /// Bring a skill back from the archive
    Restore { name: String },
    /// List the archived skills
    ListArchived,
    /// Save a snapshot of the skills folder
    Backup,
    /// Put the skills folder back as it was at a snapshot: by default, before the last run
    Rollback {
        /// List the snapshots
        #[arg(long, conflicts_with = "id")]
        list: bool,
        /// The snapshot to go back to
        #[arg(long)]
        id: Option<String>,
        /// Accepted for scripts. Nothing is asked, as a rollback can itself be undone
        #[arg(short, long, hide = true)]
        yes: bool,
    },
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    let skills = home.skills()?;
    match args.command.unwrap_or(Command::Status) {
        Command::Status => show_status(home, &skills).await?,
        Command::Usage { json: true } => {
            output::json(&skills.list().await?.skills.iter().map(to_json).collect::<Vec<_>>())?;
        }
        Command::Usage { json: false } => usage(&skills.list().await?.skills),
        Command::Run { dry_run, consolidate, no_review } => {
            let mut curator = home.curator()?;
            if consolidate || no_review {
                curator.max_model_calls =
                    if no_review { 0 } else { Curator::default().max_model_calls };
            }
            run_now(home, &curator, &if dry_run { skills.dry_run() } else { skills }).await?;
        }
        command @ (Command::Pause | Command::Resume) => {
            let paused = matches!(command, Command::Pause);
            skills.update_curator_state(|state| state.paused = paused).await?;
            output::line(if paused { "The curator is paused." } else { "The curator is on." });
        }
        Command::Pin { name } => {
            skills.set_pinned(&name, true).await?;
            output::line(format!("Pinned `{name}`."));
        }
        Command::Unpin { name } => {
            skills.set_pinned(&name, false).await?;
            output::line(format!("Unpinned `{name}`."));
        }
        Command::Archive { name } => {
            report(&name, &skills.archive(&name, &Author::person()).await?)
        }
        Command::Restore { name } => {
            output::line(format!("Restored `{name}` to skills/{}.", skills.restore(&name).await?));
        }
        Command::ListArchived => {
            let rows = skills.archived().await?.skills.into_iter().map(|skill| {
                let when = skill.usage.archived_at.map(output::time).unwrap_or_default();
                [skill.id, when, skill.usage.absorbed_into.unwrap_or_default()]
            });
            output::table(["NAME", "ARCHIVED", "MERGED INTO"], rows);
        }
        Command::Backup => {
            output::line(format!("Saved snapshot {}.", skills.snapshot("manual").await?.id))
        }
        Command::Rollback { list: true, .. } => {
            let rows = skills.snapshots().await?.into_iter();
            let rows = rows.map(|one| [one.id, output::time(one.created_at), one.reason]);
            output::table(["ID", "WHEN", "REASON"], rows);
        }
        Command::Rollback { id, .. } => {
            let done = skills.restore_snapshot(id.as_deref()).await?;
            update_jobs(home, &skills).await?;
            output::line(format!("The skills are as they were at snapshot {}.", done.restored.id));
            output::line(format!("To undo: hermes curator rollback --id {}", done.replaced.id));
        }
    }
    Ok(())
}

/// Has the jobs name the skills that took the place of theirs.
#[cfg_attr(not(feature = "full"), allow(unused_variables))]
async fn update_jobs(home: &Home, skills: &Skills) -> Outcome {
    #[cfg(feature = "full")]
    if !skills.is_dry_run()
        && let Err(error) = home.jobs().await?.follow_merges(skills).await
    {
        output::warn(format!("the jobs' skills were not brought up to date: {error}"));
    }
    Ok(())
}

async fn run_now(home: &Home, curator: &Curator, skills: &Skills) -> Outcome {
    let mut reviewer = None;
    if curator.max_model_calls > 0 {
        match home.agent(&RunOptions::default()).await {
            Ok(agent) => reviewer = Some(agent),
            Err(error) => output::warn(format!("only the ageing rules are applied: {error}")),
        }
    }
    let report = curator.run(skills, reviewer.as_ref()).await?;
    update_jobs(home, skills).await?;
    output::line(&report);
    if let Some(path) = &report.path {
        output::note(format!("Saved in {}", path.display()));
    }
    if report.problems.is_empty() { Ok(()) } else { Err(Failure::new(report.problems.join("; "))) }
}

async fn show_status(home: &Home, skills: &Skills) -> Outcome {
    skills.check_records().await?;
    let (curator, state) = (home.curator()?, skills.curator_state().await?);
    output::line(match (home.config().get("curator.enabled")?, state.paused) {
        (Some(false), _) => "Curator:   off (curator.enabled)",
        (_, true) => "Curator:   paused",
        _ => "Curator:   on",
    });
    match state.last_run_at.filter(|_| state.run_count > 0) {
        Some(last) => {
            let summary = state.last_run_summary.as_deref().unwrap_or("it did not finish");
            output::line(format!(
                "Last run:  {} (run {}): {summary}",
                output::time(last),
                state.run_count
            ));
        }
        None => output::line("Last run:  never"),
    }
    let last = state.last_run_at.max(skills.last_rollback().await?);
    if let Some(next) = last.and_then(|last| last.checked_add(curator.interval)) {
        let hours = curator.min_idle.as_secs_f64() / 3600.0;
        output::line(format!(
            "Next run:  after {}, once idle for {hours} hours",
            output::time(next)
        ));
    }
    if let Some(path) = &state.last_report_path {
        output::line(format!("Report:    {path}"));
    }
    let all = skills.list().await?.skills;
    let mut shown = Vec::new();
    for skill in &all {
        if skill.usage.pinned || skills.is_agents(skill).await.unwrap_or(false) {
            shown.push(skill.clone());
        }
    }
    let pinned = shown.iter().filter(|skill| skill.usage.pinned).count();
    let (tended, archived) = (shown.len() - pinned, skills.archived().await?.skills.len());
    output::line(format!(
        "Skills:    {} in all, {tended} tended, {pinned} pinned, {archived} archived",
        all.len()
    ));
    if !shown.is_empty() {
        output::line("");
        usage(&shown);
    }
    Ok(())
}

fn usage(skills: &[Skill]) {
    let rows = skills.iter().map(|skill @ Skill { id, usage, .. }| {
        let last = usage.last_active_at().map(output::time).unwrap_or_default();
        [
            id.clone(),
            status(skill),
            usage.use_count.to_string(),
            usage.patch_count.to_string(),
            last,
        ]
    });
    output::table(["NAME", "STATE", "USES", "CHANGES", "LAST ACTIVE"], rows);
}
