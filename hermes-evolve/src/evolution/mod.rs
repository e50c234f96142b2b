//! Improving an agent's skill or `SOUL.md`: cases, rollouts, gates and a report.

mod cases;
mod estimate;
mod gates;
mod metric;
mod pasted;
mod plot;
mod report;
mod rollout;
mod run;
mod sessions;
mod subject;
mod synthesis;

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use hermes_core::types::BoxError;
use hermes_core::{AgentBuilder, Provider};
use serde::Serialize;

pub use self::cases::{Case, CaseSource, Split};
pub use self::estimate::{Estimate, Models};
pub use self::gates::{Gate, GateResult};
pub use self::metric::Metric;
pub use self::report::Report;
pub use self::rollout::Trial;
pub use self::subject::Subject;
use crate::progress::Listener;
use crate::{Checkpoint, EvolveError, Meter, Progress};

/// The name of the one text that the optimiser is given.
const TEXT: &str = "instructions";
const MAX_SYNTHESISED: usize = 1000;

type Setup =
    dyn Fn(AgentBuilder, Trial) -> BoxFuture<'static, Result<AgentBuilder, BoxError>> + Send + Sync;

/// One attempt to improve a [`Subject`]. It changes nothing: its result is a [`Report`].
///
/// ```no_run
/// use hermes_evolve::{Case, Evolution, Meter, Metric, Subject};
///
/// # async fn run(model: impl hermes_core::Provider + 'static) -> Result<(), hermes_evolve::EvolveError> {
/// let meter = Meter::new().with_max_calls(300).with_max_cost_usd(2.0);
/// let report = Evolution::new(Subject::soul("You answer support mail."), meter.wrap(model))
///     .with_meter(meter)
///     .with_cases(Case::read_all("golden.jsonl", &Metric::Judge)?)
///     .run()
///     .await?;
/// println!("{}", report.to_markdown());
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Evolution {
    subject: Subject,
    task: Arc<dyn Provider>,
    reflection: Arc<dyn Provider>,
    judge: Arc<dyn Provider>,
    meter: Meter,
    metric: Metric,
    cases: Vec<Case>,
    synthesise: usize,
    test_command: Option<String>,
    max_rounds: u32,
    concurrency: usize,
    seed: u64,
    setup: Arc<Setup>,
    checkpoint: Checkpoint,
    listener: Listener,
}

impl Evolution {
    /// Runs the agent on `model`, which also reflects and judges unless others are set.
    pub fn new(subject: Subject, model: impl Provider + 'static) -> Self {
        let model: Arc<dyn Provider> = Arc::new(model);
        Self {
            subject,
            task: model.clone(),
            reflection: model.clone(),
            judge: model,
            meter: Meter::default(),
            metric: Metric::default(),
            cases: Vec::new(),
            synthesise: 0,
            test_command: None,
            max_rounds: 20,
            concurrency: 4,
            seed: 0,
            setup: Arc::new(|builder, _| Box::pin(async { Ok(builder) })),
            checkpoint: Checkpoint::default(),
            listener: Arc::new(|_| {}),
        }
    }

    /// Sets the model that rewrites the text and makes up cases. Use a strong one.
    pub fn with_reflection_model(self, model: impl Provider + 'static) -> Self {
        Self { reflection: Arc::new(model), ..self }
    }

    /// Sets the model that grades answers and checks the purpose.
    pub fn with_judge_model(self, model: impl Provider + 'static) -> Self {
        Self { judge: Arc::new(model), ..self }
    }

    /// Names the meter that has [wrapped](Meter::wrap) the models. The run then fits itself to the
    /// caps, keeps enough back for the gates, and reports what it spent. It wraps nothing itself: a
    /// model that was not wrapped is neither counted nor capped.
    pub fn with_meter(self, meter: Meter) -> Self {
        Self { meter, ..self }
    }

    /// Sets how answers are scored. By default a model judges.
    pub fn with_metric(self, metric: Metric) -> Self {
        Self { metric, ..self }
    }

    /// Adds cases. One whose input is there already is dropped.
    pub fn with_cases(mut self, cases: impl IntoIterator<Item = Case>) -> Self {
        self.cases.extend(cases);
        cases::drop_repeats(&mut self.cases);
        self
    }

    /// Has the reflection model make up cases until there are this many, 1,000 at most.
    pub fn with_synthesis(self, cases: usize) -> Self {
        Self { synthesise: cases, ..self }
    }

    /// Sets the shell command that each candidate must pass, run in a copy of the skill's folder.
    /// It runs unasked, which is why a skill's own `test_command` is not taken by default.
    pub fn with_test_command(self, command: impl Into<String>) -> Self {
        Self { test_command: Some(command.into()), ..self }
    }

    /// Caps the rewrites. The default is 20.
    pub fn with_max_rounds(self, max_rounds: u32) -> Self {
        Self { max_rounds, ..self }
    }

    /// Sets how many rollouts run at once. The default is 4.
    pub fn with_concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Seeds the split and the search. The default is 0.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Completes the agent of each rollout, which so far has only its model and the candidate.
    /// Give it tools, approval rules and an environment in the [`Trial`]'s workspace, and nothing
    /// that outlives the rollout. Commands, of a metric or a test, need that environment.
    pub fn with_setup<F>(
        self,
        setup: impl Fn(AgentBuilder, Trial) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<AgentBuilder, BoxError>> + Send + 'static,
    {
        Self { setup: Arc::new(move |builder, trial| Box::pin(setup(builder, trial))), ..self }
    }

    /// Records the run there, and resumes what is recorded. Name its file by the
    /// [`fingerprint`](Self::fingerprint).
    pub fn with_checkpoint(self, checkpoint: Checkpoint) -> Self {
        Self { checkpoint, ..self }
    }

    /// Reports each step. The function must not block.
    pub fn with_progress(self, listener: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Self { listener: Arc::new(listener), ..self }
    }

    /// What is to be improved.
    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    /// Stands for all that makes it the same run: the subject, the models, the metric, the cases,
    /// the seed, and whatever `settings` decide how the agent works. The caps are not part
    /// of that, and cases from sessions are kept in the checkpoint.
    pub fn fingerprint(&self, settings: &impl Serialize) -> Result<String, EvolveError> {
        let Self { subject, metric, cases, synthesise, seed, .. } = self;
        let files = subject.files.as_ref().map(|files| files.digest());
        let cases: Vec<_> =
            cases.iter().filter(|case| case.source != CaseSource::Session).collect();
        let run = (self.models(), metric, cases, synthesise, seed, settings);
        crate::checkpoint::fingerprint(&(subject.text(), files, run))
    }

    fn models(&self) -> Models {
        let [task, reflection, judge] =
            [&self.task, &self.reflection, &self.judge].map(|model| model.model().name);
        Models { task, reflection, judge }
    }

    /// Refuses what could not end in a proposal, before anything is spent.
    fn check(&self) -> Result<(), EvolveError> {
        for (case, number) in self.cases.iter().zip(1..) {
            let fault = |fault| EvolveError::invalid(format!("case {number}: {fault}"));
            case.check(&self.metric).map_err(fault)?;
        }
        let (subject, count) = (&self.subject, self.cases.len().max(self.synthesise));
        let flaw = subject.files.as_ref().and_then(|_| gates::front_matter_fault(subject.text()));
        Err(EvolveError::invalid(match flaw {
            Some(flaw) => format!("mend the front matter of `{}` first: {flaw}", subject.name()),
            _ if count < Case::MIN => cases::too_few(count),
            _ if self.synthesise > MAX_SYNTHESISED => "at most 1,000 cases can be made up".into(),
            _ if self.concurrency == 0 || self.max_rounds == 0 => {
                "the concurrency and the rounds must be above zero".into()
            }
            _ => return Ok(()),
        }))
    }
}

impl fmt::Debug for Evolution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evolution").field("subject", &self.subject.name()).finish_non_exhaustive()
    }
}
