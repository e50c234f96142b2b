//! The `cronjob` tool.

use async_trait::async_trait;
use hermes_core::types::text::preview;
use hermes_core::types::{ToolErrorKind, ToolOutput, ToolPolicy, ToolSpec, from_arguments};
use hermes_core::{Tool, ToolContext, ToolError};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::error::quoted;
use crate::record::Names;
use crate::{Chat, CronError, CronErrorKind, Job, JobSpec, Jobs, LocalTime};

pub(crate) const NAME: &str = "cronjob";
const ACTIONS: [&str; 7] = ["create", "list", "update", "pause", "resume", "remove", "run"];
/// The original's arguments that would let a model choose what runs unwatched, and on what.
const BY_HAND: [&str; 6] =
    ["script", "no_agent", "workdir", "model", "enabled_toolsets", "context_from"];
const MAX_LISTED: usize = 100;

impl Jobs {
    /// The `cronjob` tool, in the toolset of that name.
    ///
    /// It acts for the session's user, and new jobs report to the session's [`Chat`]. In a group
    /// it knows only that group's jobs.
    pub fn tool(&self) -> impl Tool + use<> {
        CronTool(self.clone())
    }
}

struct CronTool(Jobs);

#[derive(Deserialize)]
struct Arguments {
    action: Option<String>,
    #[serde(alias = "id")]
    job_id: Option<String>,
    schedule: Option<String>,
    prompt: Option<String>,
    name: Option<String>,
    #[serde(alias = "time_zone", alias = "tz")]
    timezone: Option<String>,
    deliver: Option<Names>,
    #[serde(alias = "skill")]
    skills: Option<Names>,
    repeat: Option<Value>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[async_trait]
impl Tool for CronTool {
    fn spec(&self) -> ToolSpec {
        let text = |description: &str| json!({"type": "string", "description": description});
        // A small model writes little but what is required, and picks the action better once it has
        // written the task. So these two come first and are required, though a call may omit them.
        let parameters = json!({
            "type": "object",
            "properties": {
                "schedule": text("Such as `every monday at 5:30pm`, `every 2h` or cron `30 17 * * 1-5`; once: `in 45m`, `2030-01-31T09:00`"),
                "prompt": text("The task, complete in itself"),
                "action": {"type": "string", "enum": ACTIONS},
                "timezone": text("IANA name, if the user names a place or zone. Do not convert the time"),
                "job_id": text("Of an existing job"),
                "name": {"type": "string"},
                "deliver": text("Omit for this chat; or `local`, `telegram:CHAT_ID`"),
                "skills": {"type": "array", "items": {"type": "string"}},
                "repeat": {"type": "integer", "description": "Omit unless the user gives a count"},
            },
            "required": ["schedule", "prompt", "action"],
        });
        let description = "Schedule a task or reminder, or manage those (then leave schedule and \
            prompt empty, unless they change). The result of each run is sent to the user.";
        ToolSpec::new(NAME, description, parameters)
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::default().with_toolset(NAME)
    }

    async fn call(
        &self,
        mut arguments: Value,
        context: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        // Models fill in the arguments that they have no use for.
        if let Some(fields) = arguments.as_object_mut() {
            fields.retain(|_, value| {
                !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty())
            });
        }
        let call = Call { jobs: self.0.for_user(context.user()), chat: context.extension() };
        match call.run(from_arguments(arguments)?).await {
            Ok(result) => Ok(result.into()),
            Err(error) => Err(match error.kind() {
                CronErrorKind::Invalid | CronErrorKind::NotFound => {
                    ToolError::invalid_arguments(error)
                }
                CronErrorKind::Denied => ToolError::denied(error),
                _ if context.user().is_owner() => ToolError::failed(error),
                // It names the owner's files.
                _ => ToolError::new(ToolErrorKind::Failed, "jobs are out of order; tell the owner")
                    .with_source(error),
            }),
        }
    }
}

/// `at 6pm` of `at 6pm New York time`.
fn without_place(schedule: &str) -> &str {
    let Some(rest) = schedule.trim_end().strip_suffix(" time") else { return schedule };
    let is_place = |word: &str| word.starts_with(char::is_uppercase) && !is_of_a_time(word);
    let mut rest = rest.trim_end();
    while let Some((before, _)) = rest.rsplit_once(' ').filter(|(_, word)| is_place(word)) {
        rest = before.trim_end();
    }
    rest
}

fn is_of_a_time(word: &str) -> bool {
    matches!(word, "AM" | "PM") || word.trim_end_matches('s').ends_with("day")
}

struct Call<'a> {
    jobs: Jobs,
    chat: Option<&'a Chat>,
}

impl Call<'_> {
    async fn run(&self, arguments: Arguments) -> Result<Value, CronError> {
        let mut action = arguments.action.as_deref().unwrap_or_default().trim().to_lowercase();
        // "Run this task on this schedule", of no job that exists, can only mean a new one.
        if matches!(action.as_str(), "" | "run")
            && (arguments.schedule.is_some() && arguments.prompt.is_some())
            && arguments.job_id.is_none()
            && self.find(&arguments).await.is_err()
        {
            action = "create".into();
        }
        let job = match action.as_str() {
            "create" | "add" => {
                let spec = JobSpec { origin: self.chat.cloned(), ..self.spec(arguments)? };
                self.create(spec).await?
            }
            "list" => return self.list().await,
            "update" | "edit" => {
                let id = self.find(&arguments).await?;
                let spec = self.spec(arguments)?;
                if spec == JobSpec::default() {
                    return Err(CronError::invalid(
                        "give what to change, such as `schedule` or `prompt`",
                    ));
                }
                // A job that is told to report here needs to know where that is.
                let here = spec.deliver.as_ref().is_some_and(|to| to.contains("origin"));
                let origin = self.chat.filter(|_| here).cloned();
                self.jobs.edit(&id, JobSpec { origin, ..spec }).await?
            }
            "pause" => self.jobs.pause(&self.find(&arguments).await?).await?,
            "resume" => self.jobs.resume(&self.find(&arguments).await?).await?,
            "run" => self.jobs.trigger(&self.find(&arguments).await?).await?,
            "remove" | "delete" => {
                let job = self.shown(self.jobs.remove(&self.find(&arguments).await?).await?);
                return Ok(json!({"success": true, "removed": job.id, "name": job.name}));
            }
            _ => {
                return Err(CronError::invalid(format!(
                    "`action` must be one of {}",
                    ACTIONS.join(", ")
                )));
            }
        };
        let (job, mut result) = (self.shown(job), json!({"success": true}));
        let mut fields = self.describe(&job, 3);
        if action == "run" {
            fields.insert("message".into(), "It will run in the background shortly.".into());
        }
        let mut warnings = if job.enabled { self.jobs.warnings(&job).await } else { Vec::new() };
        if job.deliver == "local" && matches!(action.as_str(), "create" | "add") {
            warnings.push(format!(
                "Its output is sent nowhere; `hermes cron history {}` shows it.",
                job.id
            ));
        }
        fields.extend((!warnings.is_empty()).then(|| ("tell_the_user".into(), warnings.into())));
        fields.into_iter().for_each(|(key, value)| result[key] = value);
        Ok(result)
    }

    /// A model that repeats its call gets the job that it has already made.
    async fn create(&self, spec: JobSpec) -> Result<Job, CronError> {
        let draft = self.jobs.draft(spec).await?;
        let is_twin = |job: &Job| {
            (&job.user, &job.prompt, &job.schedule, &job.timezone, &job.name)
                == (&draft.user, &draft.prompt, &draft.schedule, &draft.timezone, &draft.name)
                && (&job.deliver, &job.origin, &job.skills, job.repeat)
                    == (&draft.deliver, &draft.origin, &draft.skills, draft.repeat)
                && job.state() == "scheduled"
        };
        match self.jobs.list().await?.into_iter().find(is_twin) {
            Some(twin) => Ok(twin),
            None => self.jobs.add(draft).await,
        }
    }

    fn spec(&self, arguments: Arguments) -> Result<JobSpec, CronError> {
        let is_set = |value: &Value| ![json!(false), json!([]), json!({})].contains(value);
        if let Some(key) = BY_HAND.iter().find(|key| arguments.other.get(**key).is_some_and(is_set))
        {
            let message =
                format!("leave `{key}` out: only `hermes cron` on the command line sets it");
            return Err(CronError::new(CronErrorKind::Denied, message));
        }
        let repeat = arguments.repeat.map(|times| {
            let count = times.as_i64().or_else(|| times.as_str()?.trim().parse().ok());
            let count = count.or((times == true || times == "forever").then_some(0));
            count.and_then(|count| u32::try_from(count.max(0)).ok()).ok_or_else(|| {
                CronError::invalid("`repeat` is a number of runs; leave it out to run for ever")
            })
        });
        let deliver = arguments.deliver.map(|targets| Vec::from(targets).join(","));
        let deliver = deliver.map(|targets| match targets.to_lowercase().as_str() {
            "origin" | "here" | "me" | "user" | "chat" | "this chat" | "current" => {
                if self.chat.is_some() { "origin" } else { "local" }.into()
            }
            _ => targets,
        });
        Ok(JobSpec {
            schedule: arguments.schedule.map(|text| match arguments.timezone {
                Some(_) => without_place(&text).into(),
                None => text,
            }),
            prompt: arguments.prompt,
            name: arguments.name,
            timezone: arguments.timezone,
            deliver,
            skills: arguments.skills.map(Vec::from),
            repeat: repeat.transpose()?,
            ..JobSpec::default()
        })
    }

    /// The jobs that may be spoken of in this chat.
    async fn visible(&self) -> Result<Vec<Job>, CronError> {
        let mut jobs = self.jobs.list().await?;
        jobs.retain(|job| match (self.chat.filter(|chat| chat.is_group), &job.origin) {
            (Some(here), Some(origin)) => {
                (&origin.platform, &origin.chat_id) == (&here.platform, &here.chat_id)
            }
            (Some(_), None) => false,
            // What a guest wrote is private, and must not steer the owner's agent either.
            (None, _) => job.user == *self.jobs.user(),
        });
        Ok(jobs.into_iter().map(|job| self.shown(job)).collect())
    }

    /// `job` without any text that another user wrote.
    fn shown(&self, mut job: Job) -> Job {
        if job.user != *self.jobs.user() {
            (job.name, job.prompt) = (format!("a job of {}", job.user), String::new());
            job.skills.clear();
        }
        job
    }

    async fn find(&self, arguments: &Arguments) -> Result<String, CronError> {
        let jobs = self.visible().await?;
        let wanted = arguments.job_id.as_ref().or(arguments.name.as_ref()).map(|text| text.trim());
        let is_named =
            |job: &&Job| wanted.is_some_and(|name| name.to_lowercase() == job.name.to_lowercase());
        let named: Vec<_> = jobs.iter().filter(is_named).collect();
        let by_id = jobs.iter().find(|job| Some(job.id.as_str()) == wanted);
        if let Some(job) = by_id.or(named.first().copied().filter(|_| named.len() == 1)) {
            return Ok(job.id.clone());
        }
        let known: Vec<_> =
            jobs.iter().take(20).map(|job| format!("{} ({})", job.id, job.name)).collect();
        let fault = wanted.map_or("`job_id` is missing".into(), |job| {
            format!("{} names no one job", quoted(job))
        });
        let message = match known.is_empty() {
            true => format!("{fault}; there are no jobs yet, and `action: create` makes one"),
            false => format!("{fault}; the ids are {}", known.join(", ")),
        };
        Err(CronError::new(CronErrorKind::NotFound, message))
    }

    async fn list(&self) -> Result<Value, CronError> {
        let jobs = self.visible().await?;
        let entry = |job: &Job| {
            let mut fields = self.describe(job, 1);
            fields.insert("prompt".into(), preview(&job.prompt, 200).into());
            fields
        };
        let listed: Vec<_> = jobs.iter().rev().take(MAX_LISTED).map(entry).collect();
        Ok(json!({"success": true, "count": jobs.len(), "jobs": listed}))
    }

    fn describe(&self, job: &Job, runs: usize) -> Map<String, Value> {
        let times = self.jobs.upcoming(job, runs);
        let with_day = |time: &LocalTime| format!("{} {time}", time.format("%a"));
        // Errors may name the owner's files and services.
        let is_private = job.user.is_owner() && !self.chat.is_some_and(|chat| chat.is_group);
        let error =
            job.problem.as_ref().or(job.last_error.as_ref()).or(job.last_delivery_error.as_ref());
        let fields = [
            ("job_id", json!(job.id)),
            ("name", json!(job.name)),
            ("schedule", json!(job.schedule.to_string())),
            ("timezone", json!(self.jobs.time_zone_of(job))),
            ("state", json!(job.state())),
            ("deliver", json!(job.deliver)),
            ("skills", json!(Some(&job.skills).filter(|skills| !skills.is_empty()))),
            ("runs_left", json!(job.repeat.map(|times| times.saturating_sub(job.completed)))),
            ("next_runs", json!(times.iter().map(with_day).collect::<Vec<_>>())),
            ("last_status", json!(job.last_status)),
            ("error", json!(error.filter(|_| is_private).map(|error| preview(error, 200)))),
        ];
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.into(), value))
            .collect()
    }
}
