//! `evolve`: improving a skill or `SOUL.md` of this home, and proposing the result.

mod git;
mod models;
mod options;
mod plan;
mod trial;

use hermes_core::tools::Verdict;
use hermes_evolve::{Case, Evolution, EvolveError, EvolveErrorKind, Meter, Metric, Subject};

pub(super) use self::options::KEYS;
use self::options::Settings;
pub use self::options::{EvolveOptions, EvolveSource};
pub use self::plan::{EvolvePlan, Evolved};
use crate::{Health, Home, HomeError, HomeErrorKind};

const SOUL: &str = "SOUL.md";
/// The size of a set that a model makes up, or fills up.
const SYNTHESISED: usize = 30;

impl Home {
    /// Prepares to improve the skill of this name, or `SOUL.md`. No model is called yet.
    pub async fn evolve(
        &self,
        name: &str,
        options: &EvolveOptions,
    ) -> Result<EvolvePlan, HomeError> {
        let settings = Settings::read(self, options)?;
        let serious = self.check_config().into_iter().filter(|it| it.health >= Health::Warning);
        serious.for_each(|check| self.warn(check.message));
        let skills = self.skills()?;
        let (subject, file) = match skills.find(name).await {
            Err(_) if is_soul(name) => self.soul_subject()?,
            Ok(_) if name == SOUL => self.soul_subject()?,
            Err(error) => return Err(HomeError::new(HomeErrorKind::NotFound, error.to_string())),
            Ok(skill) => {
                if let Some(why) = &skill.unavailable {
                    return Err(HomeError::invalid(format!("`{}` is {why}", skill.id)));
                }
                let files = skills.files_of(&skill).await.map_err(HomeError::other)?;
                (Subject::skill(skill.id, files), skill.dir.map(|dir| dir.join("SKILL.md")))
            }
        };
        let (cases, synthesised) = self.cases(&subject, options).await?;
        let test_command = self.test_command(&subject, options)?;

        let meter = Meter::new().with_max_calls(settings.max_calls);
        let meter = meter.with_max_cost_usd(settings.max_cost_usd);
        let [task, reflection, judge] = models::build(self, options, &meter)?;
        let mut evolution = Evolution::new(subject, task)
            .with_reflection_model(reflection)
            .with_judge_model(judge)
            .with_meter(meter.clone())
            .with_metric(options.metric.clone())
            .with_cases(cases)
            .with_synthesis(synthesised)
            .with_max_rounds(settings.max_rounds)
            .with_concurrency(settings.concurrency)
            .with_seed(options.seed);
        if let Some(command) = &test_command {
            evolution = evolution.with_test_command(command);
        }
        let (home, run) = (self.clone(), settings.run);
        trial::validate(self, &run)?;
        let (settings, on_host) = (trial::settings(self, &run)?, trial::is_on_host(self, &run)?);
        evolution = evolution.with_setup(move |builder, trial| {
            let (home, run) = (home.clone(), run.clone());
            async move { Ok(trial::complete(&home, run, builder, &trial).await?) }
        });

        let mut repository = None;
        if let Some(file) = file.filter(|_| options.pull_request) {
            let home = self.clone();
            repository = blocking(move || git::Repository::holding(&home, &file)).await?;
        }
        let estimate = evolution.estimate().map_err(failed)?;
        Ok(EvolvePlan {
            home: self.clone(),
            evolution,
            meter,
            estimate,
            test_command,
            repository,
            settings,
            on_host,
            restart: options.restart,
        })
    }

    fn soul_subject(&self) -> Result<(Subject, Option<std::path::PathBuf>), HomeError> {
        let (text, file) = (super::agent::soul(self)?, self.dir().join(SOUL));
        if text.trim().is_empty() {
            let message = format!("{} is missing or empty; write a first version", file.display());
            return Err(HomeError::new(HomeErrorKind::NotFound, message));
        }
        Ok((Subject::soul(text), Some(file)))
    }

    /// The cases at hand, and the number to which a model is to fill them up.
    async fn cases(
        &self,
        subject: &Subject,
        options: &EvolveOptions,
    ) -> Result<(Vec<Case>, usize), HomeError> {
        let is_exact = options.metric == Metric::Exact;
        let may_synthesise = match &options.source {
            EvolveSource::File(file) => {
                return Ok((Case::read_all(file, &options.metric).map_err(failed)?, 0));
            }
            EvolveSource::Sessions if is_exact => {
                let message = "conversations hold no expected answers; use a judge or a command";
                return Err(HomeError::invalid(message));
            }
            EvolveSource::Sessions => false,
            EvolveSource::Auto if !is_exact => true,
            EvolveSource::Auto | EvolveSource::Synthetic => return Ok((Vec::new(), SYNTHESISED)),
        };
        let (store, skills) = (self.sessions().await?, self.skills()?);
        let mut cases = subject.cases_from_sessions(&*store, &skills).await.map_err(failed)?;
        for case in &mut cases {
            case.input = self.redact_text(&case.input);
            case.rubric = case.rubric.as_deref().map(|rubric| self.redact_text(rubric));
        }
        let synthesised = if may_synthesise && cases.len() < Case::MIN { SYNTHESISED } else { 0 };
        Ok((cases, synthesised))
    }

    /// A skill may come from anywhere, so its own command is held to the approval rules.
    fn test_command(
        &self,
        subject: &Subject,
        options: &EvolveOptions,
    ) -> Result<Option<String>, HomeError> {
        if options.test_command.is_some() || subject.name() == SOUL {
            return Ok(options.test_command.clone());
        }
        let manifest = hermes_core::skills::Manifest::parse(subject.text(), subject.name());
        let Some(command) = manifest.test_command else { return Ok(None) };
        let reason = match super::tools::approvals_of(self)?.judge(&command) {
            Verdict::Allow => return Ok(Some(command)),
            Verdict::Ask { reason, .. } | Verdict::Deny { reason, .. } => reason,
            _ => "not allowed".into(),
        };
        Err(HomeError::invalid(format!(
            "the skill's test command, `{command}`, is not run unasked ({reason}); if you trust it, \
             give it with --test-command"
        )))
    }
}

fn is_soul(name: &str) -> bool {
    name.eq_ignore_ascii_case(SOUL) || name.eq_ignore_ascii_case("soul")
}

pub(super) fn validate(home: &Home) -> Result<(), HomeError> {
    Settings::read(home, &EvolveOptions::default()).map(drop)
}

fn failed(error: EvolveError) -> HomeError {
    let kind = match error.kind() {
        EvolveErrorKind::Invalid => HomeErrorKind::Invalid,
        EvolveErrorKind::Conflict => HomeErrorKind::Conflict,
        EvolveErrorKind::Denied => HomeErrorKind::Denied,
        EvolveErrorKind::Corrupt => HomeErrorKind::Corrupt,
        EvolveErrorKind::Store | EvolveErrorKind::Unavailable => HomeErrorKind::Unavailable,
        _ => HomeErrorKind::Other,
    };
    HomeError::new(kind, error.to_string()).with_source(error)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, HomeError> {
    tokio::task::spawn_blocking(work).await.map_err(HomeError::other)
}
