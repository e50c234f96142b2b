//! A job in JSON: the original's record, with our keys added where they are set.

use hermes_core::UserId;
use hermes_core::types::text::preview;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::job::{Tracking, is_id};
use crate::{Chat, Job, LocalTime, Schedule};

/// The version of what is under the key `scheduler`.
const VERSION: u32 = 1;
/// How the id of a record that has none starts.
pub(crate) const STAND_IN: &str = "bad-";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    id: Option<String>,
    name: Option<String>,
    prompt: Option<String>,
    skills: Option<Names>,
    skill: Option<String>,
    model: Option<String>,
    provider: Option<String>,
    base_url: Option<String>,
    script: Option<String>,
    no_agent: Option<bool>,
    context_from: Option<Names>,
    schedule: Option<Schedule>,
    schedule_display: Value,
    repeat: Option<Repeat>,
    enabled: Option<bool>,
    state: Value,
    paused_at: Option<LocalTime>,
    paused_reason: Option<String>,
    created_at: Option<LocalTime>,
    next_run_at: Option<LocalTime>,
    last_run_at: Option<LocalTime>,
    last_status: Option<String>,
    last_error: Option<String>,
    last_delivery_error: Option<String>,
    deliver: Option<Names>,
    origin: Option<Chat>,
    enabled_toolsets: Option<Names>,
    workdir: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timezone: Option<String>,
    /// Not `user`, which something else may have put in the original's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    guest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_turns: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scheduler: Option<Versioned>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// A list of strings, or one string.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub(crate) enum Names {
    One(String),
    Many(Vec<String>),
}

impl From<Names> for Vec<String> {
    fn from(names: Names) -> Self {
        let mut names = match names {
            Names::One(name) => vec![name],
            Names::Many(names) => names,
        };
        names.retain(|name| !name.trim().is_empty());
        names
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Repeat {
    times: Option<i64>,
    completed: u32,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Versioned {
    version: u32,
    #[serde(flatten)]
    tracking: Tracking,
}

impl Record {
    /// Reads every field that can be read, and says what is wrong with the others.
    fn salvage(fields: &Map<String, Value>) -> (Self, Vec<String>) {
        if let Ok(record) = Self::deserialize(fields) {
            return (record, Vec::new());
        }
        let (mut sound, mut faults) = (Map::new(), Vec::new());
        for (key, value) in fields {
            match Self::deserialize(json!({key: value})) {
                Ok(_) => drop(sound.insert(key.clone(), value.clone())),
                Err(error) => {
                    faults.push(format!(
                        "`{key}` is unreadable: {}",
                        preview(&error.to_string(), 300)
                    ));
                    // Damage must not make a guest's job the owner's.
                    sound.extend((key == "guest").then(|| (key.clone(), value.to_string().into())));
                }
            }
        }
        (Self::deserialize(&sound).unwrap_or_default(), faults)
    }

    fn fault(&self) -> Option<String> {
        if !self.id.as_deref().is_some_and(is_id) {
            Some("it has no usable `id`".into())
        } else if self.schedule.is_none() {
            Some("it has no `schedule`".into())
        } else if self.scheduler.as_ref().is_some_and(|own| own.version > VERSION) {
            Some("a newer version of Hermes wrote it; upgrade".into())
        } else {
            crate::time::zone(self.timezone.as_deref()?).err().map(|error| error.to_string())
        }
    }
}

impl Job {
    /// A job with nothing set.
    pub(crate) fn blank(id: String) -> Self {
        Self { id, ..Self::from_record(Record::default()) }
    }

    pub(crate) fn from_json(value: &Value) -> Self {
        let fields = match crate::typed::as_meant(value.clone()) {
            Value::Object(fields) => fields,
            other => Map::from_iter([("record".into(), other)]),
        };
        let (record, faults) = Record::salvage(&fields);
        let fault = if faults.is_empty() { record.fault() } else { Some(faults.join("; ")) };
        let mut job = Self::from_record(record);
        if !is_id(&job.id) {
            job.id = stand_in_id(value, 0);
        }
        if let Some(problem) = job.problem.take().or(fault) {
            job.set_damaged(problem, fields);
        }
        job
    }

    pub(crate) fn set_damaged(&mut self, problem: String, mut fields: Map<String, Value>) {
        // These three are shown, and copied to another store, as if they were stored.
        fields.insert("id".into(), self.id.clone().into());
        fields.insert("state".into(), "error".into());
        fields.insert("problem".into(), problem.clone().into());
        (self.problem, self.damaged) = (Some(problem), Some(fields));
    }

    pub(crate) fn unreadable_keys(&self) -> Vec<String> {
        let fields = self.damaged.iter().flatten();
        let faulty =
            fields.filter(|&(key, value)| Record::deserialize(json!({key: value})).is_err());
        faulty.map(|(key, _)| key.clone()).collect()
    }

    pub(crate) fn is_from_newer_version(&self) -> bool {
        let own = self.damaged.as_ref().and_then(|fields| fields.get("scheduler"));
        own.and_then(|own| own["version"].as_u64()).is_some_and(|version| version > VERSION.into())
    }

    fn from_record(record: Record) -> Self {
        let set = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let list = |names: Option<Names>| names.map(Vec::from).filter(|names| !names.is_empty());
        let prompt = record.prompt.unwrap_or_default();
        let repeat = record.repeat.unwrap_or_default();
        Self {
            id: record.id.unwrap_or_default(),
            name: set(record.name).unwrap_or_else(|| default_name(&prompt)),
            prompt,
            user: record.guest.map_or(UserId::owner(), UserId::new),
            schedule: record.schedule.unwrap_or_else(Schedule::unreadable),
            timezone: record.timezone,
            skills: list(record.skills).unwrap_or_else(|| Vec::from_iter(set(record.skill))),
            deliver: list(record.deliver).map_or("local".into(), |targets| targets.join(",")),
            origin: record.origin,
            enabled: record.enabled.unwrap_or(true),
            paused_reason: record.paused_reason,
            repeat: repeat.times.and_then(|times| times.try_into().ok()).filter(|times| *times > 0),
            completed: repeat.completed,
            created_at: record.created_at,
            next_run_at: record.next_run_at,
            last_run_at: record.last_run_at,
            last_status: record.last_status,
            last_error: record.last_error,
            last_delivery_error: record.last_delivery_error,
            model: set(record.model),
            provider: set(record.provider),
            base_url: set(record.base_url),
            toolsets: list(record.enabled_toolsets),
            workdir: set(record.workdir),
            script: set(record.script),
            no_agent: record.no_agent.unwrap_or(false),
            context_from: list(record.context_from).unwrap_or_default(),
            max_turns: record.max_turns.filter(|calls| *calls > 0),
            timeout_seconds: record.timeout_seconds.filter(|seconds| *seconds > 0),
            problem: record.problem,
            paused_at: record.paused_at,
            tracking: record.scheduler.map(|own| own.tracking).unwrap_or_default(),
            unknown: record.unknown,
            unknown_in_repeat: repeat.unknown,
            damaged: None,
        }
    }

    fn to_record(&self) -> Record {
        let (state, job) = (self.resting_state(), self.clone());
        Record {
            id: Some(job.id),
            name: Some(job.name),
            prompt: Some(job.prompt),
            skill: job.skills.first().cloned(),
            skills: Some(Names::Many(job.skills)),
            model: job.model,
            provider: job.provider,
            base_url: job.base_url,
            script: job.script,
            no_agent: Some(job.no_agent),
            context_from: Some(job.context_from).filter(|ids| !ids.is_empty()).map(Names::Many),
            schedule_display: job.schedule.to_string().into(),
            schedule: Some(job.schedule),
            repeat: Some(Repeat {
                times: job.repeat.map(i64::from),
                completed: job.completed,
                unknown: job.unknown_in_repeat,
            }),
            enabled: Some(job.enabled),
            state: state.into(),
            paused_at: job.paused_at,
            paused_reason: job.paused_reason,
            created_at: job.created_at,
            next_run_at: job.next_run_at,
            last_run_at: job.last_run_at,
            last_status: job.last_status,
            last_error: job.last_error,
            last_delivery_error: job.last_delivery_error,
            deliver: Some(Names::One(job.deliver)),
            origin: job.origin,
            enabled_toolsets: job.toolsets.map(Names::Many),
            workdir: job.workdir,
            timezone: job.timezone,
            guest: job.user.name().map(Into::into),
            max_turns: job.max_turns,
            timeout_seconds: job.timeout_seconds,
            scheduler: (job.tracking != Tracking::default())
                .then_some(Versioned { version: VERSION, tracking: job.tracking }),
            problem: job.problem,
            unknown: job.unknown,
        }
    }
}

pub(crate) fn default_name(prompt: &str) -> String {
    let line = prompt.split_whitespace().take(50).collect::<Vec<_>>().join(" ");
    line.chars().take(50).collect::<String>().trim_end().into()
}

/// FNV-1a of the JSON text, which is the same in every process.
pub(crate) fn fingerprint(value: &Value) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    value.to_string().bytes().fold(0xcbf2_9ce4_8422_2325, step)
}

/// An id by which a record that has none of its own can be mended or removed.
pub(crate) fn stand_in_id(record: &Value, attempt: u64) -> String {
    format!("{STAND_IN}{:08x}", (fingerprint(record) >> 32).wrapping_add(attempt))
}

impl Serialize for Job {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.damaged.as_ref().filter(|_| self.problem.is_some()) {
            Some(fields) => fields.serialize(serializer),
            None => self.to_record().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Job {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_json(&Value::deserialize(deserializer)?))
    }
}
