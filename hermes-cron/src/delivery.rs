//! Where a job's output goes, and the trait that takes it there.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_core::UserId;
use hermes_core::types::BoxError;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::error::quoted;
use crate::{CronError, Job};

/// A chat on some platform.
///
/// Attach one to a session with [`SessionBuilder::extension`](hermes_core::SessionBuilder), and the
/// jobs that are made in that session report to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Chat {
    /// The platform, such as `telegram`.
    pub platform: String,
    /// The platform's id for the chat.
    #[serde(deserialize_with = "id")]
    pub chat_id: String,
    /// What people call it.
    pub chat_name: Option<String>,
    /// A thread or topic in it.
    #[serde(default, deserialize_with = "optional_id")]
    pub thread_id: Option<String>,
    /// Whether several people read it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_group: bool,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

fn optional_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Number(number) => Ok(Some(number.to_string())),
        other => Option::deserialize(other).map_err(serde::de::Error::custom),
    }
}

fn id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    optional_id(deserializer)?.ok_or_else(|| serde::de::Error::missing_field("chat_id"))
}

impl Chat {
    /// A private chat.
    pub fn new(platform: impl Into<String>, chat_id: impl Into<String>) -> Self {
        Self {
            platform: platform.into(),
            chat_id: chat_id.into(),
            chat_name: None,
            thread_id: None,
            is_group: false,
            unknown: Map::new(),
        }
    }

    /// Sets the thread or topic.
    pub fn with_thread(self, id: impl Into<String>) -> Self {
        Self { thread_id: Some(id.into()), ..self }
    }

    /// Sets the name.
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { chat_name: Some(name.into()), ..self }
    }

    /// Marks it as one that several people read.
    pub fn in_group(self) -> Self {
        Self { is_group: true, ..self }
    }

    /// The original does not mark its groups, but Telegram's ids do.
    pub(crate) fn is_private(&self) -> bool {
        !(self.is_group || self.platform == "telegram" && self.chat_id.starts_with('-'))
    }

    fn is_same_place(&self, other: &Self) -> bool {
        (&self.platform, &self.chat_id, &self.thread_id)
            == (&other.platform, &other.chat_id, &other.thread_id)
    }
}

/// A place to send a [`Report`] to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// One chat.
    Chat(Chat),
    /// The home channel of this platform.
    Home(String),
    /// The home channel of every platform.
    All,
    /// Wherever the owner can be reached. If that is nowhere, it is no error.
    Owner,
}

/// A job's output, or the news that it failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// A chat should get only the first report with this key. A scheduler that takes over from a
    /// dead one offers its report again.
    pub key: String,
    /// Where it goes. A chat that several of these stand for should get it once.
    pub to: Vec<Target>,
    /// The text, in Markdown. A model wrote it, so it is untrusted.
    pub text: String,
    /// On whose behalf it is sent.
    pub user: UserId,
}

impl Report {
    /// A report on behalf of the owner.
    pub fn new(key: impl Into<String>, to: Vec<Target>, text: impl Into<String>) -> Self {
        Self { key: key.into(), to, text: text.into(), user: UserId::owner() }
    }
}

/// Takes reports to people. The gateway is one.
#[async_trait]
pub trait Delivery: Send + Sync {
    /// Sends a report, or keeps it where it will be sent from. An error is recorded with the run;
    /// neither the run nor this call is repeated for it.
    async fn deliver(&self, report: &Report) -> Result<(), BoxError>;

    /// Whether the guest who made `job` is still let in. If not, its runs are skipped. An error
    /// fails the run.
    #[allow(unused_variables)]
    async fn admits(&self, job: &Job) -> Result<bool, BoxError> {
        Ok(true)
    }

    /// Whether nobody but the owner reads what goes to `target`. If others may, a job that reports
    /// there runs without the owner's private notes, and the cause of a failure is not sent there.
    #[allow(unused_variables)]
    async fn is_owners_alone(&self, target: &Target) -> bool {
        false
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl<D: Delivery + ?Sized> Delivery for Arc<D> {
    async fn deliver(&self, report: &Report) -> Result<(), BoxError> {
        (**self).deliver(report).await
    }

    async fn admits(&self, job: &Job) -> Result<bool, BoxError> {
        (**self).admits(job).await
    }

    async fn is_owners_alone(&self, target: &Target) -> bool {
        (**self).is_owners_alone(target).await
    }
}

/// The platforms that a job delivers to, other than the one that it was made on.
pub(crate) fn other_platforms(job: &Job) -> Vec<String> {
    let platform = |target| match target {
        Target::Chat(Chat { platform, .. }) | Target::Home(platform) => Some(platform),
        Target::All | Target::Owner => None,
    };
    let all = targets(job).unwrap_or_default().into_iter().filter_map(platform);
    all.filter(|name| job.origin.as_ref().is_none_or(|chat| chat.platform != *name)).collect()
}

/// The places that a job's `deliver` names. A guest's job reaches only the chat that it came from.
pub(crate) fn targets(job: &Job) -> Result<Vec<Target>, CronError> {
    let origin = job.origin.as_ref();
    let mut targets = Vec::new();
    for item in job.deliver.split(',').map(str::trim) {
        let parts: Vec<_> = item.splitn(3, ':').collect();
        let platform = parts[0].to_lowercase();
        let is_word = platform.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        if !is_word
            || parts.iter().any(|part| part.is_empty() || part.contains(char::is_whitespace))
        {
            return Err(CronError::invalid(format!(
                "{} is no place to deliver to; use `origin` (the chat that the job is made in), \
                `local` (only save it), a platform such as `telegram`, or `telegram:CHAT_ID`",
                quoted(item)
            )));
        }
        let here = origin.filter(|chat| platform == "origin" || platform == chat.platform);
        let target = match (platform.as_str(), &parts[1..], here) {
            ("local", [], _) => continue,
            ("all", [], _) => Target::All,
            (_, [], Some(chat)) => Target::Chat(chat.clone()),
            ("origin", [], None) if job.user.is_owner() => Target::Owner,
            ("origin", [], None) => continue,
            (_, [], None) => Target::Home(platform),
            (_, [id, thread @ ..], _) => {
                let named =
                    thread.iter().copied().fold(Chat::new(platform, *id), Chat::with_thread);
                let known = origin.filter(|chat| chat.is_same_place(&named));
                Target::Chat(known.cloned().unwrap_or(named))
            }
        };
        if !job.user.is_owner() && !matches!(&target, Target::Chat(chat) if Some(chat) == origin) {
            return Err(CronError::new(
                crate::CronErrorKind::Denied,
                "a guest's job can report only to the chat that it is made in; leave `deliver` out",
            ));
        }
        if !targets.contains(&target) {
            targets.push(target);
        }
    }
    Ok(targets)
}
