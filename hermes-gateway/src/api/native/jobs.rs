//! Scheduled jobs.

use hermes_cron::{JobSpec, Jobs};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Result;
use crate::api::call::{Call, Json, Query};
use crate::api::error::ApiError;
use crate::api::reply::{DONE, Done};

/// How many coming and past runs are listed.
const NEXT_RUNS: usize = 5;
const PAST_RUNS: usize = 20;

#[derive(Serialize, JsonSchema)]
struct Job {
    id: String,
    name: String,
    prompt: String,
    /// The guest whose it is, or null for the owner.
    user: Option<String>,
    /// As the original stores it: its `kind`, and that kind's fields.
    schedule: serde_json::Value,
    schedule_display: String,
    timezone: String,
    /// `scheduled`, `paused`, `running`, `completed` or `error`.
    state: &'static str,
    enabled: bool,
    paused_reason: Option<String>,
    deliver: String,
    skills: Vec<String>,
    repeat: Repeat,
    next_run_at: Option<String>,
    /// The next few times at which it is due.
    next_runs: Vec<String>,
    last_run_at: Option<String>,
    last_status: Option<String>,
    last_error: Option<String>,
    last_delivery_error: Option<String>,
    /// What is wrong with its stored record.
    problem: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Repeat {
    /// After how many runs it is removed.
    times: Option<u32>,
    completed: u32,
}

impl Job {
    fn of(jobs: &Jobs, job: hermes_cron::Job) -> Self {
        Self {
            next_runs: jobs.upcoming(&job, NEXT_RUNS).iter().map(ToString::to_string).collect(),
            timezone: jobs.time_zone_of(&job),
            schedule: serde_json::to_value(&job).unwrap_or_default()["schedule"].take(),
            state: job.state(),
            user: job.user.name().map(Into::into),
            schedule_display: job.schedule.to_string(),
            repeat: Repeat { times: job.repeat, completed: job.completed },
            next_run_at: job.next_run_at.map(|time| time.to_string()),
            last_run_at: job.last_run_at.map(|time| time.to_string()),
            id: job.id,
            name: job.name,
            prompt: job.prompt,
            enabled: job.enabled,
            paused_reason: job.paused_reason,
            deliver: job.deliver,
            skills: job.skills,
            last_status: job.last_status,
            last_error: job.last_error,
            last_delivery_error: job.last_delivery_error,
            problem: job.problem,
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct JobRun {
    id: String,
    status: String,
    started_at: String,
    finished_at: Option<String>,
    error: Option<String>,
    delivery_error: Option<String>,
    session_id: Option<String>,
    /// Markdown. Only in `last_output`.
    output: Option<String>,
}

impl From<hermes_cron::Run> for JobRun {
    fn from(run: hermes_cron::Run) -> Self {
        Self {
            id: run.id,
            status: run.status.to_string(),
            started_at: run.started_at.to_string(),
            finished_at: run.finished_at.map(|time| time.to_string()),
            error: run.error,
            delivery_error: run.delivery_error,
            session_id: run.session.map(|id| id.to_string()),
            output: run.output,
        }
    }
}

fn jobs(call: &Call) -> Result<Jobs> {
    let jobs = call.state.jobs.as_ref().ok_or_else(|| ApiError::not_configured("scheduler"))?;
    Ok(jobs.for_user(&call.user))
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct JobFilter {
    /// Also the paused and finished jobs.
    include_disabled: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct JobListing {
    jobs: Vec<Job>,
    /// When a scheduler last looked for due jobs. Without one, none runs.
    last_tick_at: Option<String>,
}

pub(in crate::api) async fn list(
    call: Call,
    Query(filter): Query<JobFilter>,
) -> Result<Json<JobListing>> {
    let handle = jobs(&call)?;
    let mut all = handle.list().await?;
    all.retain(|job| job.enabled || filter.include_disabled == Some(true));
    let jobs = all.into_iter().map(|job| Job::of(&handle, job)).collect();
    Ok(Json(JobListing {
        jobs,
        last_tick_at: handle.last_tick().await?.map(|time| time.to_string()),
    }))
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct JobDetail {
    job: Job,
    /// Its last runs, newest first.
    runs: Vec<JobRun>,
    /// The newest run that has an output.
    last_output: Option<JobRun>,
}

pub(in crate::api) async fn get(call: Call, (): ()) -> Result<Json<JobDetail>> {
    let jobs = jobs(&call)?;
    let job = jobs.get(call.id()).await?;
    let runs =
        jobs.history(Some(&job.id), PAST_RUNS).await?.into_iter().map(JobRun::from).collect();
    let last_output = jobs.last_output(&job.id).await?.map(JobRun::from);
    Ok(Json(JobDetail { job: Job::of(&jobs, job), runs, last_output }))
}

/// A new job needs `schedule` and `prompt`. In a change, what is left out stays as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(example = serde_json::json!({"schedule": "0 9 * * 1-5", "prompt": "Sum up the news."}))]
pub(in crate::api) struct JobRequest {
    name: Option<String>,
    /// Such as `0 9 * * 1-5`, `every 2h`, `30m` or `2030-01-31T09:00`.
    schedule: Option<String>,
    prompt: Option<String>,
    /// The IANA time zone of the schedule.
    timezone: Option<String>,
    /// Where the output goes, such as `local` or `telegram`.
    deliver: Option<String>,
    /// The skills that each run loads.
    skills: Option<Vec<String>>,
    /// One skill, in place of `skills`.
    skill: Option<String>,
    /// After how many runs it is removed.
    repeat: Option<u32>,
    enabled: Option<bool>,
}

impl From<JobRequest> for JobSpec {
    fn from(request: JobRequest) -> Self {
        let mut spec = Self::default();
        (spec.name, spec.schedule, spec.prompt) = (request.name, request.schedule, request.prompt);
        (spec.timezone, spec.deliver) = (request.timezone, request.deliver);
        (spec.skills, spec.repeat, spec.enabled) = (
            request.skills.or(request.skill.map(|one| vec![one])),
            request.repeat,
            request.enabled,
        );
        spec
    }
}

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct OneJob {
    job: Job,
}

fn one(jobs: &Jobs, job: hermes_cron::Job) -> Result<Json<OneJob>> {
    Ok(Json(OneJob { job: Job::of(jobs, job) }))
}

pub(in crate::api) async fn create(
    call: Call,
    Json(request): Json<JobRequest>,
) -> Result<Json<OneJob>> {
    let jobs = jobs(&call)?;
    one(&jobs, jobs.create(request.into()).await?)
}

pub(in crate::api) async fn update(
    call: Call,
    Json(request): Json<JobRequest>,
) -> Result<Json<OneJob>> {
    let jobs = jobs(&call)?;
    one(&jobs, jobs.edit(call.id(), request.into()).await?)
}

pub(in crate::api) async fn pause(call: Call, (): ()) -> Result<Json<OneJob>> {
    let jobs = jobs(&call)?;
    one(&jobs, jobs.pause(call.id()).await?)
}

pub(in crate::api) async fn resume(call: Call, (): ()) -> Result<Json<OneJob>> {
    let jobs = jobs(&call)?;
    one(&jobs, jobs.resume(call.id()).await?)
}

pub(in crate::api) async fn run(call: Call, (): ()) -> Result<Json<OneJob>> {
    let jobs = jobs(&call)?;
    one(&jobs, jobs.trigger(call.id()).await?)
}

pub(in crate::api) async fn delete(call: Call, (): ()) -> Result<Json<Done>> {
    jobs(&call)?.remove(call.id()).await?;
    Ok(DONE)
}
