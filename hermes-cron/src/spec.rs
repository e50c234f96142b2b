//! What a person sets of a job, and the checks on it.

use std::path::{Component, Path};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::error::quoted;
use crate::record::default_name;
use crate::{Chat, CronError, CronErrorKind, Job, LocalTime, Schedule, delivery};

const MAX_PROMPT_CHARS: usize = 20_000;
const MAX_SETTING_CHARS: usize = 1000;
const MAX_NAME_CHARS: usize = 200;
const MAX_LIST: usize = 20;

/// The settings of a new job, or the changes to one. What is `None` stays as it is, and an empty
/// text, an empty list or a zero goes back to the default.
///
/// The settings from `model` on are the owner's alone.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct JobSpec {
    /// When it runs. A new job needs one.
    ///
    /// | Text | Runs |
    /// |---|---|
    /// | `0 9 * * 1-5`, `@daily`, `every weekday at 9am` | by the clock |
    /// | `every 2h` | at that interval |
    /// | `30m`, `2030-01-31T09:00`, `tomorrow at 9am` | once |
    pub schedule: Option<String>,
    /// What the agent is asked, in up to 20,000 characters. A job needs this, a skill or a script.
    pub prompt: Option<String>,
    /// What people call it. By default, the start of the prompt.
    pub name: Option<String>,
    /// The IANA time zone of the schedule. A new job gets the [default](crate::Jobs::with_time_zone).
    pub timezone: Option<String>,
    /// Where the output goes: `local` (it is only saved), `origin`, `all`, a platform's home channel
    /// (`telegram`), a chat (`telegram:42`, `telegram:42:THREAD`), or several of these with commas.
    /// The default is `origin` if there is one, else `local`.
    pub deliver: Option<String>,
    /// The chat that it is made in. It is never read from JSON, since a guest's job may write there.
    #[serde(skip)]
    pub origin: Option<Chat>,
    /// The skills that each run loads.
    pub skills: Option<Vec<String>>,
    /// After how many runs it is removed.
    pub repeat: Option<u32>,
    /// False pauses it, and true resumes it.
    pub enabled: Option<bool>,
    /// The ids of this user's jobs whose latest output joins the prompt.
    pub context_from: Option<Vec<String>>,
    /// Its own model.
    pub model: Option<String>,
    /// Its own provider.
    pub provider: Option<String>,
    /// Its own toolsets.
    #[serde(alias = "enabled_toolsets")]
    pub toolsets: Option<Vec<String>>,
    /// Its own working directory, an absolute path.
    pub workdir: Option<String>,
    /// A file in the [scripts folder](crate::Scheduler::with_scripts), whose output joins the prompt.
    pub script: Option<String>,
    /// Makes the script's output the result, with no model call.
    pub no_agent: Option<bool>,
    /// Its own limit on the model calls of a run.
    pub max_turns: Option<u32>,
    /// Its own limit on the seconds of a run.
    pub timeout_seconds: Option<u32>,
}

impl JobSpec {
    /// The least that a new job needs.
    pub fn new(schedule: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self { schedule: Some(schedule.into()), prompt: Some(prompt.into()), ..Self::default() }
    }

    /// Sets the [`timezone`](Self::timezone).
    pub fn with_time_zone(self, name: impl Into<String>) -> Self {
        Self { timezone: Some(name.into()), ..self }
    }

    /// Sets where to [`deliver`](Self::deliver).
    pub fn with_deliver(self, targets: impl Into<String>) -> Self {
        Self { deliver: Some(targets.into()), ..self }
    }

    /// Sets the [`origin`](Self::origin).
    pub fn with_origin(self, chat: Chat) -> Self {
        Self { origin: Some(chat), ..self }
    }

    /// Changes `job`, which is then sound. After an error it is half changed.
    pub(crate) fn apply(
        &self,
        job: &mut Job,
        now: Timestamp,
        home: &TimeZone,
    ) -> Result<(), CronError> {
        if job.is_from_newer_version() {
            job.require_sound()?;
        }
        if let Some(key) = job.unreadable_keys().into_iter().find(|key| !self.mends(key)) {
            return Err(CronError::invalid(format!(
                "the `{key}` of job {} is unreadable, and this edit would lose it; set it as well, \
                mend it where it is stored, or remove the job",
                job.id
            )));
        }
        self.apply_settings(job)?;
        self.apply_times(job, now, home)?;
        (job.problem, job.damaged) = (None, None);
        self.check(job)
    }

    /// Whether a record can do without what it had under `key`, once this is applied.
    fn mends(&self, key: &str) -> bool {
        match key {
            "name" => self.name.is_some(),
            "prompt" => self.prompt.is_some(),
            "schedule" => self.schedule.is_some(),
            "timezone" => self.timezone.is_some(),
            "deliver" => self.deliver.is_some(),
            "skill" | "skills" => self.skills.is_some(),
            "repeat" => self.repeat.is_some(),
            "enabled" => self.enabled.is_some(),
            "context_from" => self.context_from.is_some(),
            "model" => self.model.is_some(),
            "provider" => self.provider.is_some(),
            "enabled_toolsets" => self.toolsets.is_some(),
            "workdir" => self.workdir.is_some(),
            "script" => self.script.is_some(),
            "no_agent" => self.no_agent.is_some(),
            "max_turns" => self.max_turns.is_some(),
            "timeout_seconds" => self.timeout_seconds.is_some(),
            "id" | "paused_reason" | "problem" | "scheduler" => true,
            other => other.ends_with("_at") || other.starts_with("last_"),
        }
    }

    fn apply_settings(&self, job: &mut Job) -> Result<(), CronError> {
        let had_default_name = job.name == default_name(&job.prompt);
        if let Some(prompt) = text("prompt", &self.prompt, MAX_PROMPT_CHARS)? {
            job.prompt = prompt.unwrap_or_default();
        }
        for (name, given, setting) in [
            ("model", &self.model, &mut job.model),
            ("provider", &self.provider, &mut job.provider),
            ("workdir", &self.workdir, &mut job.workdir),
            ("script", &self.script, &mut job.script),
        ] {
            *setting = text(name, given, MAX_SETTING_CHARS)?.unwrap_or(setting.take());
        }
        for (given, setting) in
            [(self.max_turns, &mut job.max_turns), (self.timeout_seconds, &mut job.timeout_seconds)]
        {
            *setting = given.or(*setting).filter(|limit| *limit > 0);
        }
        if let Some(skills) = list("skills", &self.skills)? {
            job.tracking.merged_skills.clear();
            job.skills = skills;
        }
        if let Some(ids) = list("context_from", &self.context_from)? {
            job.context_from = ids;
        }
        if let Some(toolsets) = list("toolsets", &self.toolsets)? {
            job.toolsets = Some(toolsets).filter(|toolsets| !toolsets.is_empty());
        }
        job.no_agent = self.no_agent.unwrap_or(job.no_agent);
        job.origin = self.origin.clone().or(job.origin.take());
        if let Some(deliver) = text("deliver", &self.deliver, MAX_SETTING_CHARS)? {
            let default = if job.origin.is_some() { "origin" } else { "local" };
            job.deliver = deliver.unwrap_or(default.into());
        }
        match text("name", &self.name, MAX_NAME_CHARS)? {
            Some(Some(name)) => job.name = name.split_whitespace().collect::<Vec<_>>().join(" "),
            None if !had_default_name => {}
            _ => {
                let mut sources = [&job.prompt].into_iter().chain(&job.skills).chain(&job.script);
                job.name = sources
                    .find(|text| !text.is_empty())
                    .map_or_else(String::new, |text| default_name(text));
            }
        }
        Ok(())
    }

    /// The next run moves only if the schedule or the zone does, so an edit cannot lose a due run.
    fn apply_times(&self, job: &mut Job, now: Timestamp, home: &TimeZone) -> Result<(), CronError> {
        let old_zone = job.zone(home);
        if let Some(name) = text("timezone", &self.timezone, MAX_NAME_CHARS)? {
            job.timezone = name;
        }
        let zone = job.timezone.as_deref().map_or_else(|| Ok(home.clone()), crate::time::zone)?;
        job.timezone = job.timezone.take().map(|name| zone.iana_name().map_or(name, Into::into));

        let is_new = |text: &&str| !job.schedule.is_readable() || *text != job.schedule.to_string();
        let same_by_the_clock = job.schedule.wall_time(&old_zone).filter(|_| zone != old_zone);
        let schedule = self.schedule.as_deref().filter(is_new).or(same_by_the_clock.as_deref());
        let schedule = schedule.map(|text| Schedule::parse(text, now, &zone)).transpose()?;
        let mut moved = job.problem.is_some() || (zone != old_zone && !job.schedule.is_interval());
        if let Some(schedule) = schedule.filter(|schedule| *schedule != job.schedule) {
            if schedule.is_once() || job.schedule.is_once() {
                (job.repeat, job.completed) = (schedule.is_once().then_some(1), 0);
            }
            (job.schedule, moved) = (schedule, true);
        }
        if !job.schedule.is_readable() {
            return Err(CronError::invalid(
                "the job needs a `schedule`, such as `0 9 * * 1-5`, `every 2h` or `30m`",
            ));
        }
        match self.repeat {
            Some(2..) if job.schedule.is_once() => {
                return Err(CronError::invalid(format!(
                    "`{}` runs only once, so it cannot repeat; for an interval write `every 30m`",
                    job.schedule
                )));
            }
            _ if job.schedule.is_once() => {}
            Some(times @ 1..) if times <= job.completed && job.repeat != Some(times) => {
                return Err(CronError::invalid(format!(
                    "the job has run {} times, so `repeat` must be more than that, or 0 for no end",
                    job.completed
                )));
            }
            Some(times) => job.repeat = Some(times).filter(|times| *times > 0),
            None => {}
        }
        match self.enabled {
            Some(false) if job.enabled => job.paused_at = Some(LocalTime::new(now, &zone)),
            Some(true) if !job.enabled => {
                (job.paused_at, job.paused_reason) = (None, None);
                moved |= job.next_run_at.is_none_or(|next| next.instant <= now);
            }
            _ => {}
        }
        job.enabled = self.enabled.unwrap_or(job.enabled);
        job.next_run_at = match moved {
            true => job.schedule.first(now, &zone),
            false => job.next_run_at.map(|next| LocalTime::new(next.instant, &zone)),
        };
        Ok(())
    }

    /// What the original wrote is checked only where it is being changed.
    fn check(&self, job: &Job) -> Result<(), CronError> {
        if !job.user.is_owner() && job.is_privileged() {
            return Err(CronError::new(
                CronErrorKind::Denied,
                "a guest's job cannot have its own model, toolsets, folder, script or limits",
            ));
        }
        if self.deliver.is_some() {
            delivery::targets(job)?;
        }
        let fault: String = if job.prompt.is_empty()
            && job.skills.is_empty()
            && job.script.is_none()
        {
            "the job needs a `prompt`: what to do at each run".into()
        } else if job.no_agent && job.script.is_none() {
            "a job with no agent needs a script".into()
        } else if let Some(finding) = self.prompt.as_deref().and_then(hermes_screen::screen) {
            format!("the prompt is refused, since nobody watches a job run: {finding}")
        } else if self.workdir.is_some()
            && let Some(dir) = job.workdir.as_ref().filter(|dir| !Path::new(dir).is_absolute())
        {
            format!("the working directory {} must be an absolute path", quoted(dir))
        } else if self.script.is_some()
            && let Some(script) = job.script.as_ref().filter(|script| !is_inside(script))
        {
            format!("the script {} must be named by its path in the scripts folder", quoted(script))
        } else {
            return Ok(());
        };
        Err(CronError::invalid(fault))
    }
}

impl Job {
    pub(crate) fn zone(&self, home: &TimeZone) -> TimeZone {
        let own = self.timezone.as_deref().and_then(|name| hermes_files::time_zone(name.trim()));
        own.unwrap_or_else(|| home.clone())
    }
}

fn is_inside(path: &str) -> bool {
    Path::new(path)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// A setting that is given, trimmed. The inner `None` stands for a blank one.
fn text(
    name: &str,
    given: &Option<String>,
    max: usize,
) -> Result<Option<Option<String>>, CronError> {
    let Some(text) = given.as_deref().map(str::trim) else { return Ok(None) };
    if text.chars().nth(max).is_some() {
        return Err(CronError::invalid(format!("`{name}` has at most {max} characters")));
    }
    Ok(Some((!text.is_empty()).then(|| text.into())))
}

fn list(name: &str, given: &Option<Vec<String>>) -> Result<Option<Vec<String>>, CronError> {
    let Some(given) = given else { return Ok(None) };
    if given.len() > MAX_LIST {
        return Err(CronError::invalid(format!("`{name}` has at most {MAX_LIST} items")));
    }
    let mut items = Vec::new();
    for item in given {
        let item = text(name, &Some(item.clone()), MAX_NAME_CHARS)?.flatten();
        items.extend(item.filter(|item| !items.contains(item)));
    }
    Ok(Some(items))
}
