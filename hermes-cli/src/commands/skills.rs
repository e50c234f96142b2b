//! `hermes skills`

use hermes_core::skills::{self, Author, Proposal, Skill, SkillFiles, SkillOrigin, Skills, Tally};
use serde_json::{Value, json};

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
    /// List the skills, and report any that have a problem
    #[command(alias = "ls")]
    List(ListArgs),
    /// Print a skill, or one of its files
    #[command(alias = "show")]
    View {
        /// The skill's name or path
        name: String,
        /// A file of the skill, such as references/api.md
        file: Option<String>,
    },
    /// List a skill's versions, with who wrote each and how its uses went
    History {
        name: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Compare two versions of a skill: by default, the last two
    Diff { name: String, from: Option<u32>, to: Option<u32> },
    /// Bring back an earlier version of a skill: by default, the one before the last
    Rollback { name: String, version: Option<u32> },
    /// List, show, accept and reject the changes that wait for you
    Proposals {
        #[command(subcommand)]
        command: Option<ProposalCommand>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    #[cfg(feature = "full")]
    #[command(flatten)]
    Hub(super::hub::Command),
}

#[derive(Default, clap::Args)]
struct ListArgs {
    /// List only the best matches for these words
    query: Vec<String>,
    /// List only the skills from here
    #[arg(long, value_enum, default_value_t)]
    source: Source,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Source {
    #[default]
    All,
    Hub,
    Builtin,
    Local,
    External,
}

#[derive(clap::Subcommand)]
enum ProposalCommand {
    /// List the proposals
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a proposal's reason and diff
    Show { id: String },
    /// Make the proposed change
    #[command(alias = "approve")]
    Accept { id: String },
    /// Drop a proposal
    Reject { id: String },
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let skills = context.home()?.skills()?;
    match args.command.unwrap_or_else(|| Command::List(ListArgs::default())) {
        #[cfg(feature = "full")]
        Command::Hub(command) => super::hub::run(command, &context.home()?.hub()?).await,
        Command::List(args) => list(&skills, args).await,
        Command::View { name, file } => view(&skills, &name, file.as_deref()).await,
        Command::History { name, json } => history(&skills, &name, json).await,
        Command::Diff { name, from, to } => {
            let to = match to {
                Some(to) => to,
                None => last_version(&skills, &name).await?,
            };
            let diff = skills.diff(&name, from.map_or_else(|| before(&name, to), Ok)?, to).await?;
            output::line(if diff.is_empty() {
                "The versions are the same."
            } else {
                diff.trim_end()
            });
            Ok(())
        }
        Command::Rollback { name, version } => {
            let version = match version {
                Some(version) => version,
                None => before(&name, last_version(&skills, &name).await?)?,
            };
            report(&name, &skills.rollback(&name, version, &Author::person()).await?);
            Ok(())
        }
        Command::Proposals { command, json } => {
            proposals(&skills, command.unwrap_or(ProposalCommand::List { json }), json).await
        }
    }
}

/// Says what became of a change.
pub(crate) fn report(name: &str, outcome: &skills::Outcome) {
    match outcome {
        skills::Outcome::Saved { version, .. } => {
            output::line(format!("`{name}` is now at version {version}."))
        }
        skills::Outcome::Written => output::line(format!("`{name}` now has the proposed text.")),
        skills::Outcome::Archived => {
            output::line(format!("Archived `{name}`. To undo: hermes curator restore {name}"));
        }
        skills::Outcome::Proposed(proposal) => output::line(proposal),
        _ => output::line(format!("`{name}` is unchanged.")),
    }
}

async fn last_version(skills: &Skills, name: &str) -> Outcome<u32> {
    Ok(skills.history(name).await?.last().map_or(1, |version| version.number))
}

fn before(name: &str, version: u32) -> Outcome<u32> {
    match version {
        0 | 1 => Err(Failure::new(format!("`{name}` has no earlier version"))),
        _ => Ok(version - 1),
    }
}

/// The skill's state, and what keeps the agent from it or from changing it.
pub(crate) fn status(skill: &Skill) -> String {
    let state = skill.unavailable.as_deref().unwrap_or(skill.usage.state.as_str());
    format!("{state}{}", if skill.usage.pinned { ", pinned" } else { "" })
}

pub(crate) fn to_json(skill: &Skill) -> Value {
    json!({
        "name": skill.manifest.name,
        "description": skill.manifest.description,
        "id": skill.id,
        "category": skill.category,
        "path": skill.path,
        "dir": skill.dir.as_ref().map(|dir| dir.display().to_string()),
        "source": skill.origin,
        "available": skill.unavailable.is_none(),
        "state": skill.usage.state,
        "pinned": skill.usage.pinned,
        "agent_created": skill.usage.is_agent_created(),
        "use_count": skill.usage.use_count,
    })
}

async fn list(skills: &Skills, args: ListArgs) -> Outcome {
    let mut index = skills.list().await?;
    index.problems.iter().for_each(output::warn);
    index.skills.retain(|skill| match args.source {
        Source::All => true,
        Source::Hub => skill.origin == SkillOrigin::Installed,
        Source::Builtin => skill.origin == SkillOrigin::BuiltIn,
        Source::Local => skill.origin == SkillOrigin::Local,
        Source::External => skill.origin == SkillOrigin::External,
    });
    let found = match args.query.is_empty() {
        true => index.skills.iter().collect(),
        false => index.search(&args.query.join(" "), 20),
    };
    if args.json {
        return output::json(&found.into_iter().map(to_json).collect::<Vec<_>>());
    }
    if found.is_empty() {
        output::note("No skills found.");
        return Ok(());
    }
    let rows = found.into_iter().map(|skill| {
        let (category, source) =
            (skill.category.clone().unwrap_or_default(), skill.origin.as_str());
        let description =
            output::fit(&output::one_line(&skill.manifest.description), 100).into_owned();
        [skill.id.clone(), category, source.replace('_', "-"), status(skill), description]
    });
    output::table(["NAME", "CATEGORY", "SOURCE", "STATE", "DESCRIPTION"], rows);
    Ok(())
}

async fn view(skills: &Skills, name: &str, file: Option<&str>) -> Outcome {
    let path = file.unwrap_or(SkillFiles::MAIN);
    let file = skills.file_of(&skills.find(name).await?, path).await?;
    let binary =
        || Failure::new(format!("{path} is a binary file of {} bytes", file.bytes().len()));
    output::line(file.text().ok_or_else(binary)?.trim_end());
    Ok(())
}

fn author(author: &Author) -> String {
    match author.user.name() {
        Some(guest) => format!("{} for {guest}", author.kind),
        None => author.kind.to_string(),
    }
}

async fn history(skills: &Skills, name: &str, json: bool) -> Outcome {
    let (versions, uses) = (skills.history(name).await?, skills.evidence(name).await?);
    let with_evidence = versions.iter().map(|version| (version, Tally::of(&uses, version.number)));
    if json {
        let with_tally = |(version, tally)| -> Outcome<Value> {
            let mut value = serde_json::to_value(version)?;
            value["evidence"] = json!(tally);
            Ok(value)
        };
        return output::json(&with_evidence.map(with_tally).collect::<Outcome<Vec<_>>>()?);
    }
    let rows = with_evidence.map(|(version, tally)| {
        let by = &version.author;
        let session = by.session.as_ref().map(ToString::to_string).unwrap_or_default();
        let (number, when) = (version.number.to_string(), output::time(version.created_at));
        [number, when, author(by), session, tally.to_string(), by.reason.clone()]
    });
    output::table(["VERSION", "WHEN", "BY", "SESSION", "EVIDENCE", "REASON"], rows);
    Ok(())
}

fn proposal_json(proposal: &Proposal) -> Value {
    let Proposal { id, skill, author, diff, .. } = proposal;
    json!({"id": id, "skill": skill, "action": proposal.action(), "author": author, "diff": diff})
}

/// The one proposal whose id begins so, or that is for the skill of this name.
fn select<'a>(all: &'a [Proposal], wanted: &str) -> Outcome<&'a Proposal> {
    let by_skill = all.iter().any(|proposal| proposal.skill == wanted);
    let mut found = all.iter().filter(|proposal| match by_skill {
        true => proposal.skill == wanted,
        false => !wanted.is_empty() && proposal.id.starts_with(wanted),
    });
    let hint = "see `hermes skills proposals` for the ids";
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(Failure::new(format!("there is no proposal `{wanted}`; {hint}"))),
        _ => Err(Failure::new(format!("several proposals match `{wanted}`; {hint}"))),
    }
}

async fn proposals(skills: &Skills, command: ProposalCommand, json: bool) -> Outcome {
    let all = skills.proposals().await?;
    match command {
        ProposalCommand::List { json: also } if json || also => {
            output::json(&all.iter().map(proposal_json).collect::<Vec<_>>())?
        }
        ProposalCommand::List { .. } if all.is_empty() => output::note("No proposals wait."),
        ProposalCommand::List { .. } => {
            let rows = all.iter().map(|proposal @ Proposal { id, skill, author: by, .. }| {
                let when = output::time(proposal.created_at);
                [
                    id.clone(),
                    proposal.action().into(),
                    skill.clone(),
                    author(by),
                    when,
                    by.reason.clone(),
                ]
            });
            output::table(["ID", "ACTION", "SKILL", "BY", "WHEN", "REASON"], rows);
            output::note("Next: hermes skills proposals show|accept|reject ID");
        }
        ProposalCommand::Show { id } if json => output::json(&proposal_json(select(&all, &id)?))?,
        ProposalCommand::Show { id } => {
            let proposal @ Proposal { skill, author: by, diff, .. } = select(&all, &id)?;
            output::line(format!("Would {} `{skill}`. By: {}.", proposal.action(), author(by)));
            if !by.reason.is_empty() {
                output::line(format!("Reason: {}", by.reason));
            }
            output::line(format!("\n{}", diff.trim_end()));
        }
        ProposalCommand::Accept { id } => {
            let proposal = select(&all, &id)?;
            report(&proposal.skill, &skills.accept(&proposal.id).await?);
        }
        ProposalCommand::Reject { id } => {
            let proposal = select(&all, &id)?;
            skills.reject(&proposal.id).await?;
            output::line(format!("Rejected the proposal for `{}`.", proposal.skill));
        }
    }
    Ok(())
}
