//! The routes that are not OpenAI's.

pub(super) mod about;
pub(super) mod chat;
pub(super) mod jobs;
pub(super) mod notes;
pub(super) mod proposals;
pub(super) mod runs;
pub(super) mod search;
pub(super) mod sessions;
pub(super) mod skills;
pub(super) mod stats;
pub(super) mod versions;
