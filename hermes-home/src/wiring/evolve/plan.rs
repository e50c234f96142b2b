//! Running a prepared evolution, saving its report and proposing its result.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use hermes_core::skills::{Author, Outcome, SkillFiles};
use hermes_evolve::{Checkpoint, Estimate, Evolution, Meter, Progress, Report, Spent};
use hermes_files::{FileLock, create_private_dir, write_atomic};
use serde::Serialize;

use super::git::Repository;
use super::{SOUL, blocking, failed};
use crate::{Home, HomeError, HomeErrorKind};

/// A run that is ready to start. It displays as what the user should know before agreeing to it.
#[derive(Debug)]
pub struct EvolvePlan {
    pub(super) home: Home,
    pub(super) evolution: Evolution,
    pub(super) meter: Meter,
    pub(super) estimate: Estimate,
    pub(super) test_command: Option<String>,
    pub(super) repository: Option<Repository>,
    /// What decides how the agent of a rollout works.
    pub(super) settings: serde_json::Value,
    /// Whether its commands run unconfined on this machine.
    pub(super) on_host: bool,
    pub(super) restart: bool,
}

/// A run that has ended, with or without a proposal.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Evolved {
    /// What it found.
    pub report: Report,
    /// The folder with `report.md`, the plot, the cases and the traces.
    pub folder: PathBuf,
    /// The id of the entry among the skills' proposals.
    pub proposal: Option<String>,
    /// The git branch that holds the change.
    pub branch: Option<String>,
    /// The address of that branch's pull request.
    pub pull_request: Option<String>,
}

impl EvolvePlan {
    /// What it may take.
    pub fn estimate(&self) -> &Estimate {
        &self.estimate
    }

    fn folder(&self) -> PathBuf {
        self.home.dir().join("evolve").join(self.evolution.subject().slug())
    }

    fn checkpoint(&self) -> Result<PathBuf, HomeError> {
        let fingerprint = self.evolution.fingerprint(&self.settings).map_err(failed)?;
        Ok(self.folder().join(format!("checkpoint-{fingerprint}.jsonl")))
    }

    /// Runs it, or goes on with the same run if that was stopped. The skill itself is never changed.
    pub async fn run(
        self,
        on_progress: impl Fn(&Progress, Spent) + Send + Sync + 'static,
    ) -> Result<Evolved, HomeError> {
        let file = self.checkpoint()?;
        create_private_dir(self.folder()).map_err(HomeError::file)?;
        if self.restart {
            forget(&file)?;
        }
        let (checkpoint, meter) = (Checkpoint::open(&file).map_err(failed)?, self.meter.clone());
        let evolution = self.evolution.clone().with_checkpoint(checkpoint.clone());
        let evolution = evolution.with_progress(move |step| on_progress(step, meter.spent()));
        let report = evolution.run().await.map_err(|error| {
            let error = failed(error);
            let message = format!("{error}. What was done is saved; the same command resumes it");
            HomeError::new(error.kind(), self.home.redact_text(&message))
        })?;

        let folder = self.save(&report)?;
        let mut evolved =
            Evolved { report, folder, proposal: None, branch: None, pull_request: None };
        if let Some(text) = evolved.report.improved.clone() {
            self.propose(&text, &mut evolved).await.map_err(|error| {
                let folder = evolved.folder.display();
                HomeError::new(
                    error.kind(),
                    format!("{error}; the report and diff are in {folder}"),
                )
            })?;
        }
        let traces = evolved.folder.join("traces.jsonl");
        let kept = match evolved.report.capped {
            true => fs::copy(&file, &traces).map(drop),
            false => fs::rename(&file, &traces),
        };
        kept.map_err(|error| HomeError::io("write", &traces, error))?;
        drop(checkpoint);
        let _ = fs::remove_file(file.with_added_extension("lock"));
        Ok(evolved)
    }

    fn save(&self, report: &Report) -> Result<PathBuf, HomeError> {
        let now = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string();
        let names = [now.clone()].into_iter().chain((2..).map(|number| format!("{now}-{number}")));
        let folder = names.map(|name| self.folder().join(name)).find(|folder| !folder.exists());
        let folder = folder.unwrap_or_default();
        let line = |case| serde_json::to_string(case).map(|line| line + "\n");
        let cases = report.cases.iter().map(line).collect::<Result<String, _>>();
        create_private_dir(&folder).map_err(HomeError::file)?;
        for (name, text) in [
            ("report.md", self.markdown(report)),
            ("scores.svg", report.to_svg()),
            ("cases.jsonl", cases.map_err(HomeError::other)?),
        ] {
            write_atomic(folder.join(name), text).map_err(HomeError::file)?;
        }
        Ok(folder)
    }

    fn markdown(&self, report: &Report) -> String {
        self.home.redact_text(&report.to_markdown())
    }

    async fn propose(&self, text: &str, evolved: &mut Evolved) -> Result<(), HomeError> {
        let (subject, skills) = (self.evolution.subject(), self.home.skills()?);
        let name = subject.name();
        let present = if name == SOUL {
            let file = self.home.dir().join(SOUL);
            hermes_files::read_bytes(file, 1 << 20).map_err(HomeError::file)?
        } else {
            let skill = skills.find(name).await.map_err(HomeError::other)?;
            skills.file_of(&skill, SkillFiles::MAIN).await.map_err(HomeError::other)?.bytes().into()
        };
        let present = hermes_files::decode(&present);
        if present.as_str() != subject.text() {
            let message = format!("`{name}` was changed during the run, so nothing is proposed");
            return Err(HomeError::new(HomeErrorKind::Conflict, message));
        }
        let content = present.format().encode(text);
        if let Some(repository) = &self.repository {
            match self.open_pull_request(repository, content.clone(), evolved).await? {
                Ok(()) => return Ok(()),
                Err(why) => self.home.warn(format!("no pull request was opened: {why}")),
            }
        }

        let report = evolved.folder.join("report.md");
        let reason = format!("hermes evolve. {} Report: {}", evolved.report, report.display());
        let author = Author::agent().with_reason(reason).proposing();
        let proposed = match name {
            SOUL => skills.propose_document(SOUL, subject.text(), text, &author).await.map(Some),
            _ => {
                let file = hermes_core::skills::SkillFile::new(content);
                skills.write_file(name, SkillFiles::MAIN, file, &author).await.map(|outcome| {
                    if let Outcome::Proposed(proposal) = outcome { Some(*proposal) } else { None }
                })
            }
        };
        evolved.proposal = proposed.map_err(HomeError::other)?.map(|proposal| proposal.id);
        Ok(())
    }

    async fn open_pull_request(
        &self,
        repository: &Repository,
        content: Vec<u8>,
        evolved: &mut Evolved,
    ) -> Result<Result<(), String>, HomeError> {
        let subject = self.evolution.subject();
        let stamp = evolved.folder.file_name().map(Path::new).unwrap_or(Path::new("new")).display();
        let branch = format!("evolve/{}-{stamp}", subject.slug());
        let title = format!("Improve {}", subject.name());
        let message = format!("{title}\n\n{}\n", evolved.report);
        let (repository, body) = (repository.clone(), self.markdown(&evolved.report));
        let (branch, address) =
            blocking(move || match repository.branch(&branch, &content, &message) {
                Ok(()) => (Some(branch.clone()), repository.pull_request(&branch, &title, &body)),
                Err(why) => (None, Err(why)),
            })
            .await?;
        evolved.branch = branch;
        Ok(address.map(|address| evolved.pull_request = Some(address)))
    }
}

/// A checkpoint that is in use stays, and opening it says so.
fn forget(file: &Path) -> Result<(), HomeError> {
    let lock = FileLock::try_acquire(file.with_added_extension("lock")).map_err(HomeError::file)?;
    match lock.as_ref().map(|_| fs::remove_file(file)) {
        Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => {
            Err(HomeError::io("remove", file, error))
        }
        _ => Ok(()),
    }
}

impl fmt::Display for EvolvePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { estimate, meter, .. } = self;
        let (calls, cost) = (meter.max_calls().unwrap_or(0), meter.max_cost_usd().unwrap_or(0.0));
        writeln!(f, "Evolving `{}`.\n{estimate}", self.evolution.subject().name())?;
        writeln!(f, "Caps: {calls} model calls and ${cost:.2}.")?;
        if estimate.cost_usd.is_none() {
            writeln!(
                f,
                "The cap on cost holds only if the service reports it, or `price` is set."
            )?;
        }
        if calls < estimate.min_calls {
            let needed = estimate.min_calls;
            writeln!(
                f,
                "That is too few to find and test a rewrite, which takes {needed} or more."
            )?;
        }
        if let Some(command) = &self.test_command {
            writeln!(f, "Each candidate must pass: {command}")?;
        }
        if self.on_host {
            writeln!(
                f,
                "The agent's commands run on this machine, many times over; -t limits its tools."
            )?;
        }
        if !self.restart && self.checkpoint().is_ok_and(|file| file.exists()) {
            writeln!(f, "An unfinished run is resumed; what it spent counts towards the caps.")?;
        }
        match &self.repository {
            Some(repository) => {
                let root = repository.root.display();
                write!(f, "An improvement is pushed as a branch of {root}, with a pull request.")
            }
            None => f.write_str("An improvement becomes an entry in `hermes skills proposals`."),
        }
    }
}
