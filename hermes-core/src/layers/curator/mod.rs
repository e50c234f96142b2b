//! The curator, which keeps the skills that the agent wrote few and fit.

mod report;
mod run;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use hermes_memory::SessionQuery;
use hermes_skills::{Ageing, SkillError, SkillErrorKind, Skills};
use hermes_types::{Message, Notice, Scope};

pub use report::CuratorReport;

use crate::layer::{Layer, TurnReport};
use crate::turn::TurnContext;
use crate::{Agent, AgentBuilder, AgentError};

const HOUR: Duration = Duration::from_secs(60 * 60);

/// When and how the agent's own skills are tended.
///
/// A run saves a snapshot, ages unused skills, and lets a model patch, merge or archive the rest.
/// It touches only unpinned skills that the agent alone wrote, and deletes nothing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Curator {
    /// The time between runs. The default is 7 days.
    pub interval: Duration,
    /// For how long the agent must have been idle. The default is 2 hours.
    pub min_idle: Duration,
    /// When unused skills become stale, and are archived.
    pub ageing: Ageing,
    /// The most model calls of the review. The default is 8, and 0 leaves the review out.
    pub max_model_calls: u32,
    /// Where each run gets a folder with `REPORT.md` and `run.json`. By default, nowhere.
    pub report_dir: Option<PathBuf>,
}

impl Default for Curator {
    fn default() -> Self {
        Self {
            interval: 7 * 24 * HOUR,
            min_idle: 2 * HOUR,
            ageing: Ageing::default(),
            max_model_calls: 8,
            report_dir: None,
        }
    }
}

impl Curator {
    /// Sets [`interval`](Self::interval).
    pub fn with_interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// Sets [`min_idle`](Self::min_idle).
    pub fn with_min_idle(self, min_idle: Duration) -> Self {
        Self { min_idle, ..self }
    }

    /// Sets [`ageing`](Self::ageing).
    pub fn with_ageing(self, ageing: Ageing) -> Self {
        Self { ageing, ..self }
    }

    /// Sets [`max_model_calls`](Self::max_model_calls).
    pub fn with_max_model_calls(self, max_model_calls: u32) -> Self {
        Self { max_model_calls, ..self }
    }

    /// Sets [`report_dir`](Self::report_dir).
    pub fn with_report_dir(self, report_dir: impl Into<PathBuf>) -> Self {
        Self { report_dir: Some(report_dir.into()), ..self }
    }

    /// Runs now, whether or not a run is due. The review is made by `reviewer`'s model, and left
    /// out without one. On [`Skills::dry_run`] it reports what it would do, and writes nothing.
    pub async fn run(
        &self,
        skills: &Skills,
        reviewer: Option<&Agent>,
    ) -> Result<CuratorReport, AgentError> {
        let report = run::run(self, skills, reviewer, None).await?;
        report.ok_or_else(|| AgentError::invalid("another run of the curator came first"))
    }

    /// If a run is due, when the last one was. The very first check only starts the clock.
    async fn due(&self, agent: &Agent, skills: &Skills) -> Result<Option<SystemTime>, SkillError> {
        let (state, now) = (skills.curator_state().await?, agent.now());
        let Some(last_run) = state.last_run_at else {
            skills.update_curator_state(|state| _ = state.last_run_at.get_or_insert(now)).await?;
            return Ok(None);
        };
        let since = |then: SystemTime| now.duration_since(then).unwrap_or_default();
        let is_idle =
            |last: Option<SystemTime>| last.is_none_or(|last| since(last) >= self.min_idle);
        // A rollback also takes back the record of the run, which must not simply be repeated.
        let is_due = !state.paused
            && since(last_run) > self.interval
            && is_idle(skills.last_activity().await?)
            && is_idle(last_message(agent).await)
            && skills.last_rollback().await?.is_none_or(|last| since(last) > self.interval);
        Ok(is_due.then_some(last_run))
    }
}

/// When any program that shares the session store last wrote a message.
async fn last_message(agent: &Agent) -> Option<SystemTime> {
    let sessions = agent.sessions()?.list(&Scope::Shared, &SessionQuery::default()).await.ok()?;
    sessions
        .iter()
        .filter(|session| session.message_count > 0)
        .map(|session| session.last_active)
        .max()
}

struct CuratorLayer {
    curator: Curator,
    /// A turn found a run due. It starts when a turn ends, so that it does not compete with one.
    pending: std::sync::Mutex<Option<SystemTime>>,
    warned: AtomicBool,
}

impl AgentBuilder {
    /// Adds the curator. There is no timer: a turn that comes after a long enough pause finds a
    /// run due, and the run follows that turn in the background. See also [`Agent::curate_if_due`].
    pub fn curator(self, curator: Curator) -> Self {
        self.with_layer(CuratorLayer { curator, pending: None.into(), warned: false.into() })
    }
}

impl Agent {
    /// Runs the curator if the agent has one and a run is due. A long-lived program calls this
    /// now and then. Of several processes that share the skills, one does the run.
    pub async fn curate_if_due(&self) -> Result<Option<CuratorReport>, AgentError> {
        let (Some(layer), Some(skills)) = (self.layer::<CuratorLayer>(), self.skills()) else {
            return Ok(None);
        };
        match layer.curator.due(self, &skills).await? {
            Some(last_run) => run::run(&layer.curator, &skills, Some(self), Some(last_run)).await,
            None => Ok(None),
        }
    }
}

fn note_activity(agent: &Agent, skills: Skills) {
    agent.spawn(async move {
        if let Err(error) = skills.note_activity().await {
            tracing::debug!(%error, "the agent's activity was not noted");
        }
    });
}

fn did_not_run(error: impl fmt::Display) -> Notice {
    Notice::Warning(format!("The curator did not run: {error}"))
}

#[async_trait]
impl Layer for CuratorLayer {
    fn check(&self, agent: &Agent) -> Result<(), AgentError> {
        agent.require_skills("the curator").map(drop)
    }

    async fn before_turn(&self, turn: &Arc<TurnContext>, _: &Message) -> Option<String> {
        let agent = &turn.session.agent;
        let skills = agent.skills().filter(|_| !turn.session.is_subagent())?;
        match self.curator.due(agent, &skills).await {
            Ok(None) => {}
            Ok(due) => *crate::lock(&self.pending) = due,
            Err(error)
                if error.kind() == SkillErrorKind::Corrupt && turn.session.user.is_owner() =>
            {
                if !self.warned.swap(true, Ordering::Relaxed) {
                    turn.notify(did_not_run(error));
                }
            }
            Err(error) => tracing::debug!(%error, "the curator could not check its records"),
        }
        note_activity(agent, skills);
        None
    }

    async fn after_turn(&self, turn: &Arc<TurnContext>, _: &TurnReport<'_>) {
        let session = turn.session.clone();
        let Some(skills) = session.agent.skills().filter(|_| !session.is_subagent()) else {
            return;
        };
        note_activity(&session.agent, skills.clone());
        let Some(last_run) = crate::lock(&self.pending).take() else { return };
        let curator = self.curator.clone();
        turn.session.agent.spawn(async move {
            let notice =
                match run::run(&curator, &skills, Some(&session.agent), Some(last_run)).await {
                    Ok(Some(report)) if report.is_eventful() => {
                        Notice::Learnt(format!("The curator ran: {}", report.summary()))
                    }
                    Ok(_) => return,
                    Err(error) => did_not_run(error),
                };
            match session.user.is_owner() {
                true => session.notify(notice),
                false => tracing::info!(?notice, "the curator ran after a guest's turn"),
            }
        });
    }
}
