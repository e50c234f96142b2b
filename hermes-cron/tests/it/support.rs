//! A simulated clock, a mailbox, and a scheduler on a scripted model.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::types::{BoxError, CancelToken, Role};
use hermes_core::{Agent, AgentBuilder, async_trait, tool_fn};
use hermes_cron::{
    Chat, Delivery, InMemoryJobs, Job, JobSpec, JobStore, Jobs, LocalTime, Report, Run, RunStatus,
    Scheduler,
};
use serde_json::json;

/// 09:00 UTC on a Friday.
pub(crate) const FRIDAY: &str = "2030-01-04T09:00:00Z";

#[derive(Clone)]
pub(crate) struct Clock(Arc<Mutex<SystemTime>>);

impl Clock {
    pub(crate) fn at(time: &str) -> Self {
        Self(Arc::new(time.parse::<LocalTime>().unwrap().system_time().into()))
    }

    pub(crate) fn set(&self, time: &str) {
        *self.0.lock().unwrap() = time.parse::<LocalTime>().unwrap().system_time();
    }

    pub(crate) fn advance(&self, minutes: u64) {
        *self.0.lock().unwrap() += Duration::from_mins(minutes);
    }

    pub(crate) fn jobs(&self, store: impl JobStore + 'static) -> Jobs {
        let clock = self.clone();
        Jobs::new(store).with_clock(move || *clock.0.lock().unwrap())
    }
}

#[derive(Default)]
pub(crate) struct Mailbox {
    reports: Mutex<Vec<Report>>,
    pub(crate) is_down: AtomicBool,
    pub(crate) is_stuck: AtomicBool,
    pub(crate) is_closed_to_guests: AtomicBool,
}

impl Mailbox {
    pub(crate) fn reports(&self) -> Vec<Report> {
        self.reports.lock().unwrap().clone()
    }
}

#[async_trait]
impl Delivery for Mailbox {
    async fn deliver(&self, report: &Report) -> Result<(), BoxError> {
        if self.is_down.load(Ordering::SeqCst) {
            return Err("502 Bad Gateway".into());
        }
        self.reports.lock().unwrap().push(report.clone());
        if self.is_stuck.load(Ordering::SeqCst) {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    async fn is_owners_alone(&self, target: &hermes_cron::Target) -> bool {
        *target == hermes_cron::Target::Chat(chat())
    }

    async fn admits(&self, _: &Job) -> Result<bool, BoxError> {
        if self.is_down.load(Ordering::SeqCst) {
            return Err("the pairings cannot be read".into());
        }
        Ok(!self.is_closed_to_guests.load(Ordering::SeqCst))
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Nothing {}

/// The model answers `Done: PROMPT`. For the prompt `slow` it first waits for `gate`.
pub(crate) struct World {
    pub(crate) clock: Clock,
    pub(crate) jobs: Jobs,
    pub(crate) model: ScriptedProvider,
    pub(crate) mailbox: Arc<Mailbox>,
    pub(crate) gate: CancelToken,
}

impl World {
    pub(crate) fn new() -> Self {
        Self::on(InMemoryJobs::new())
    }

    pub(crate) fn on(store: impl JobStore + 'static) -> Self {
        let model = ScriptedProvider::from_fn(|request| {
            let prompt = request.messages.iter().find(|message| message.role == Role::User);
            match &*prompt.unwrap().text() {
                "slow" if request.messages.len() == 1 => ScriptedReply::call("wait", json!({})),
                prompt => ScriptedReply::text(format!("Done: {prompt}")),
            }
        });
        let clock = Clock::at(FRIDAY);
        Self {
            jobs: clock.jobs(store),
            clock,
            model,
            mailbox: Arc::default(),
            gate: CancelToken::new(),
        }
    }

    pub(crate) fn saying(replies: impl IntoIterator<Item = impl Into<ScriptedReply>>) -> Self {
        Self { model: ScriptedProvider::new(replies), ..Self::new() }
    }

    pub(crate) fn builder(&self) -> AgentBuilder {
        let gate = self.gate.clone();
        let wait = tool_fn("wait", "Waits.", move |_: Nothing, _| {
            let gate = gate.clone();
            async move {
                gate.cancelled().await;
                Ok("open")
            }
        });
        Agent::builder(self.model.clone()).tool(wait).tool(self.jobs.tool())
    }

    pub(crate) fn scheduler(&self) -> Scheduler {
        self.scheduler_of(self.builder())
    }

    pub(crate) fn scheduler_of(&self, agent: AgentBuilder) -> Scheduler {
        Scheduler::new(self.jobs.clone(), agent.build().unwrap())
            .with_delivery(self.mailbox.clone())
    }

    /// A job that reports to [`chat`].
    pub(crate) async fn add(&self, schedule: &str, prompt: &str) -> Job {
        self.jobs.create(JobSpec::new(schedule, prompt).with_origin(chat())).await.unwrap()
    }

    pub(crate) async fn tick_after(&self, minutes: u64) -> Vec<Run> {
        self.clock.advance(minutes);
        self.scheduler().tick().await.unwrap()
    }

    /// Newest first.
    pub(crate) async fn statuses(&self, job: &Job) -> Vec<RunStatus> {
        let runs = self.jobs.history(Some(&job.id), 100).await.unwrap();
        runs.iter().map(|run| run.status).collect()
    }

    pub(crate) async fn next_run(&self, job: &Job) -> String {
        self.jobs.get(&job.id).await.unwrap().next_run_at.unwrap().to_string()
    }
}

pub(crate) fn chat() -> Chat {
    Chat::new("telegram", "1001")
}

pub(crate) fn spec(value: serde_json::Value) -> JobSpec {
    serde_json::from_value(value).unwrap()
}

pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(2), waiting).await.unwrap();
}
