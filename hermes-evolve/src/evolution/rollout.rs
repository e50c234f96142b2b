//! Running a candidate through the agent loop, in a home and a workspace that are thrown away.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use hermes_core::skills::{SkillFiles, SkillFolder};
use hermes_core::tools::{CommandOutput, EnvError, Shell, ShellCommand, Shells};
use hermes_core::{Agent, Message, Outcome, SessionId, TurnEnd, UserId};
use hermes_files::FileError;
use hermes_screen::mask_secrets;
use tempfile::TempDir;

use super::{Evolution, TEXT, metric};
use crate::meter::CapReached;
use crate::text::shorten;
use crate::{Case, Evaluation, Evaluator, EvolveError, Metric, Texts};

const MAX_STEP_BYTES: usize = 1500;

/// The folders of one rollout. They are removed when it ends.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// A stand-in for the agent's home. Its `skills/` holds the candidate, and nothing else.
    pub home: PathBuf,
    /// An empty folder for the agent to work in.
    pub workspace: PathBuf,
}

impl Trial {
    /// A trial in these folders, for a test of what sets an agent up for one. It creates neither.
    pub fn new(home: impl Into<PathBuf>, workspace: impl Into<PathBuf>) -> Self {
        Self { home: home.into(), workspace: workspace.into() }
    }
}

/// An agent with a candidate's text.
struct Stage {
    agent: Agent,
    session: SessionId,
    /// The workspace, where it had to be made on another machine.
    remote_folder: Option<String>,
    _folder: TempDir,
}

impl Stage {
    async fn new(evolution: &Evolution, text: &str) -> Result<Self, EvolveError> {
        let failed = |error| EvolveError::store(format!("cannot make a scratch folder: {error}"));
        let folder = tempfile::Builder::new().prefix("hermes-evolve-").tempdir().map_err(failed)?;
        let trial = Trial::new(folder.path().join("home"), folder.path().join("work"));
        let skills = trial.home.join("skills");
        fs::create_dir_all(&skills)
            .and_then(|()| fs::create_dir(&trial.workspace))
            .map_err(failed)?;

        let subject = &evolution.subject;
        let mut builder = Agent::builder(evolution.task.clone());
        if let Some(files) = subject.files_with(text) {
            write_files(&skills.join(subject.slug()), &files)?;
            let library = SkillFolder::open(skills).map_err(EvolveError::store)?;
            builder = builder.skills(library).preload_skills([subject.slug()]);
        }
        builder = (evolution.setup)(builder, trial).await.map_err(EvolveError::invalid)?;
        if subject.files.is_none() {
            builder = builder.soul(text);
        }
        let session = SessionId::new(format!("evolve-{:016x}", fastrand::u64(..)));
        let mut stage =
            Self { agent: builder.build()?, session, remote_folder: None, _folder: folder };
        let info = stage.agent.shells().map(|shells| shells.info());
        if info.is_some_and(|info| !info.on_host && info.persistent) {
            let shell = stage.shell().await?;
            let made = shell.run(r#"folder=$(mktemp -d) && cd "$folder""#).await.map_err(down)?;
            if made.exit_code != 0 {
                return Err(EvolveError::unavailable(format!("no workspace: {}", made.text)));
            }
            stage.remote_folder = Some(shell.cwd());
        }
        Ok(stage)
    }

    fn shells(&self) -> Result<&Shells, EvolveError> {
        let missing = || EvolveError::invalid("a command needs an agent with an environment");
        self.agent.shells().ok_or_else(missing)
    }

    async fn shell(&self) -> Result<Shell, EvolveError> {
        self.shells()?.shell(&UserId::owner(), &self.session).await.map_err(down)
    }

    fn workspace(&self, shell: &Shell) -> String {
        self.remote_folder.clone().unwrap_or_else(|| shell.start_folder().into())
    }

    /// Runs a command in a shell of its own, which the agent has not been able to change.
    async fn run(&self, command: ShellCommand) -> Result<CommandOutput, EvolveError> {
        let shells = self.shells()?;
        let shell = shells.shell(&UserId::owner(), &"check".into()).await.map_err(down)?;
        let mut output = shell.run(command).await.map_err(down)?;
        output.text = shells.mask(&output.text).into_owned();
        Ok(output)
    }

    async fn close(self) {
        if let Some(folder) = &self.remote_folder
            && let Err(error) = self.run(format!("rm -rf -- {}", Shell::quote(folder)).into()).await
        {
            tracing::warn!(%error, folder, "a scratch folder was not removed");
        }
        self.agent.settle().await;
        if let Err(error) = self.agent.close_env().await {
            tracing::warn!(%error, "a rollout's workspace did not close");
        }
    }
}

fn down(error: EnvError) -> EvolveError {
    EvolveError::unavailable(error)
}

fn write_files(folder: &Path, files: &SkillFiles) -> Result<(), EvolveError> {
    for (path, file) in files.iter() {
        if !Path::new(path).components().all(|part| matches!(part, std::path::Component::Normal(_)))
        {
            return Err(EvolveError::invalid(format!("`{path}` is not within the skill's folder")));
        }
        let path = folder.join(path);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(&path, file.bytes())?;
            #[cfg(unix)]
            if file.is_executable() {
                fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
            }
            Ok(())
        };
        write().map_err(|error| EvolveError::store(FileError::io("write", &path, error)))?;
    }
    Ok(())
}

pub(super) struct Rollouts(pub(super) Arc<Evolution>);

#[async_trait]
impl Evaluator<Case> for Rollouts {
    async fn evaluate(&self, texts: &Texts, case: &Case) -> Result<Evaluation, EvolveError> {
        let evolution = &*self.0;
        let refusals = evolution.meter.refusals();
        let stage = Stage::new(evolution, &evolution.subject.with_body(&texts[TEXT])).await?;
        let evaluation = evolution.attempt(&stage, case).await;
        stage.close().await;
        // A refusal may have cut a sub-agent or a summary short without failing the turn.
        let is_perfect = evaluation.as_ref().is_ok_and(|evaluation| evaluation.score >= 1.0);
        if evolution.meter.refusals() > refusals && !is_perfect {
            return Err(CapReached.into());
        }
        evaluation
    }
}

impl Evolution {
    async fn attempt(&self, stage: &Stage, case: &Case) -> Result<Evaluation, EvolveError> {
        let session =
            stage.agent.session().id(stage.session.clone()).source("evolve").start().await?;
        let outcome = session.send(case.input.as_str()).await?;
        let trace = trace(case, &session.messages().await, &outcome);
        let trace = match stage.agent.shells() {
            Some(shells) => shells.mask(&trace).into_owned(),
            None => mask_secrets(&trace).into_owned(),
        };
        let evaluation = match &self.metric {
            Metric::Exact => metric::exact(case, &outcome.text),
            Metric::Judge => {
                let question = metric::judge_question(case, &self.subject.purpose(), &trace);
                let grade =
                    metric::judge(&*self.judge, &mask_secrets(&question), &self.meter).await?;
                grade
                    .ok_or_else(|| EvolveError::unavailable("the judge's answer was unreadable"))?
            }
            Metric::Command { command } => {
                let command =
                    ShellCommand::new(metric::with_variables(command, case, &outcome.text))
                        .with_folder(stage.workspace(&stage.shell().await?))
                        .with_input(outcome.text.as_str());
                metric::of_command(&stage.run(command).await?, case)?
            }
        };
        Ok(Evaluation::new(evaluation.score, mask_secrets(&evaluation.feedback)).with_trace(trace))
    }

    /// Runs `command` in a scratch copy of the skill's folder that holds `text`.
    pub(super) async fn run_tests(
        &self,
        command: &str,
        text: &str,
    ) -> Result<CommandOutput, EvolveError> {
        let stage = Stage::new(self, text).await?;
        let run = async {
            let shell = stage.shell().await?;
            let folder = format!("{}/{}", stage.workspace(&shell), self.subject.slug());
            let files = self.subject.files_with(text);
            let files = files.unwrap_or_else(|| SkillFiles::new("").with_file("SOUL.md", text));
            if shell.info().on_host {
                write_files(folder.as_ref(), &files)?;
            } else {
                let files = files.iter().map(|(path, file)| (path.into(), file.bytes().into()));
                shell.replace_folder(&folder, &files.collect::<Vec<_>>()).await.map_err(down)?;
            }
            let command = format!("export HERMES_SKILL_DIR=$PWD\n{command}");
            stage.run(ShellCommand::new(command).with_folder(folder)).await
        };
        let output = run.await;
        stage.close().await;
        output
    }
}

fn trace(case: &Case, messages: &[Message], outcome: &Outcome) -> String {
    let mut trace = format!("Input: {}\n", case.input.trim());
    for message in messages {
        for call in message.tool_calls() {
            let _ =
                writeln!(trace, "Call: {} {}", call.name, shorten(&call.arguments, MAX_STEP_BYTES));
        }
        if let Some(result) = message.tool_result() {
            let label = if result.is_error { "Error" } else { "Result" };
            let _ = writeln!(trace, "{label}: {}", shorten(&result.content, MAX_STEP_BYTES));
        }
    }
    if outcome.end != TurnEnd::Complete {
        let _ = writeln!(trace, "It did not finish: {}.", outcome.end);
    }
    trace + "Answer: " + outcome.text.trim()
}
