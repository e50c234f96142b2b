//! How much a skill is used. The stored form is the original's `.usage.json` entry.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Where a skill is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkillState {
    /// In use.
    #[default]
    Active,
    /// Unused for a while. It is still offered, and a use makes it active again.
    Stale,
    /// Put away.
    Archived,
}

impl SkillState {
    /// `active`, `stale` or `archived`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Stale => "stale",
            Self::Archived => "archived",
        }
    }
}

/// The counters and marks of one skill.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SkillUsage {
    /// Where it is in its life.
    pub state: SkillState,
    /// Pinned skills stay in the catalog, and the agent cannot change or archive them.
    pub pinned: bool,
    /// How often it was loaded.
    pub use_count: u64,
    /// How often it was changed.
    pub patch_count: u64,
    /// When it was last loaded.
    #[serde(with = "crate::time::optional")]
    pub last_used_at: Option<SystemTime>,
    /// When it was first recorded.
    #[serde(with = "crate::time::optional")]
    pub created_at: Option<SystemTime>,
    /// When it was archived.
    #[serde(with = "crate::time::optional")]
    pub archived_at: Option<SystemTime>,
    /// The skill that it was merged into.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub absorbed_into: Option<String>,
    pub(crate) view_count: u64,
    pub(crate) created_by: Option<String>,
    #[serde(with = "crate::time::optional")]
    pub(crate) last_viewed_at: Option<SystemTime>,
    #[serde(with = "crate::time::optional")]
    pub(crate) last_patched_at: Option<SystemTime>,
    #[serde(with = "crate::time::optional", skip_serializing_if = "Option::is_none")]
    pub(crate) restored_at: Option<SystemTime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) archived_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) archived_to: Option<String>,
    #[serde(flatten)]
    pub(crate) other: Map<String, Value>,
}

impl SkillUsage {
    /// When it was last used, changed or restored, else when it was made.
    pub fn last_active_at(&self) -> Option<SystemTime> {
        [self.last_used_at, self.last_viewed_at, self.last_patched_at, self.restored_at]
            .into_iter()
            .flatten()
            .max()
            .or(self.created_at)
    }

    /// Whether the agent created it. A person may have edited it since.
    pub fn is_agent_created(&self) -> bool {
        self.created_by.as_deref() == Some("agent")
            || self.other.get("agent_created") == Some(&Value::Bool(true))
    }

    /// Gives the skill to a person, also in the eyes of the original's curator.
    pub(crate) fn disown(&mut self) {
        self.created_by = None;
        self.other.remove("agent_created");
    }
}
