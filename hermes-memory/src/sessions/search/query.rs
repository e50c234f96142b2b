//! What is searched for, and what is found.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use hermes_types::{Role, SessionId};

use crate::{MemoryError, MemoryErrorKind, SessionInfo, StoredMessage};

/// A search of past conversations.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SearchQuery {
    /// A question, some keywords, or an exact string such as a path, an id or a `"quoted phrase"`.
    /// No text is a syntax error. It may be up to 16 KiB long.
    pub text: String,
    /// How many hits at most, up to 1,000. The default is 10.
    pub limit: usize,
    /// How many hits at most from any one session.
    pub per_session: Option<usize>,
    /// Whether a text that was said many times is found only once.
    pub distinct: bool,
    /// How many messages to give on each side of a hit, up to 20. The default is none.
    pub context: usize,
    /// Only sessions from this source. `subagent` and `tool` are searched only when named here.
    pub source: Option<String>,
    /// Only messages with one of these roles. Empty means any.
    pub roles: Vec<Role>,
    /// Only messages written at this time or later.
    pub since: Option<SystemTime>,
    /// Only messages written before this time.
    pub until: Option<SystemTime>,
    /// Leaves out what this session still has in its context.
    pub outside_context_of: Option<SessionId>,
    /// Only hits of at least this [`strength`](SearchHit::strength). The default is 0.
    pub min_strength: f32,
    /// The moment from which words such as `yesterday` count.
    pub asked_at: SystemTime,
    /// How long to wait for an embedder before going by words alone. The default is 30 seconds.
    pub embedder_timeout: Duration,
}

impl SearchQuery {
    /// A search with no filters.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            limit: 10,
            per_session: None,
            distinct: false,
            context: 0,
            source: None,
            roles: Vec::new(),
            since: None,
            until: None,
            outside_context_of: None,
            min_strength: 0.0,
            asked_at: SystemTime::now(),
            embedder_timeout: Duration::from_secs(30),
        }
    }

    /// Sets how many hits to give at most.
    pub fn with_limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }

    pub(super) fn check(&self) -> Result<(), MemoryError> {
        let invalid = |message| Err(MemoryError::new(MemoryErrorKind::Invalid, message));
        if self.text.trim().is_empty() {
            return invalid("the query is empty; give some words to search for".to_owned());
        }
        for (what, value, most) in [
            ("the query's length in bytes", self.text.len(), 16 * 1024),
            ("the limit", self.limit, 1000),
            ("the context", self.context, 20),
        ] {
            if value > most {
                return invalid(format!("{what} is {value}, and may be at most {most}"));
            }
        }
        Ok(())
    }
}

/// A message that a search found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SearchHit {
    /// The session that it is in.
    pub session: SessionInfo,
    /// The message.
    pub message: StoredMessage,
    /// The part of it that matches best, or all of a short one.
    pub snippet: String,
    /// The bytes of `snippet` that match, in order.
    pub highlights: Vec<Range<usize>>,
    /// What the hits are ordered by. It means nothing across searches.
    pub score: f32,
    /// How much of the query's subject this message covers, from 0 to 1. Rare words count most,
    /// and small talk not at all. From 0.5 the message is likely to be about the same thing.
    pub strength: f32,
    /// What the user and the assistant said just before it, in order.
    pub before: Vec<StoredMessage>,
    /// What they said just after it.
    pub after: Vec<StoredMessage>,
}

impl SearchHit {
    /// A hit with no snippet, score or context.
    pub fn new(session: SessionInfo, message: StoredMessage) -> Self {
        Self {
            session,
            message,
            snippet: String::new(),
            highlights: Vec::new(),
            score: 0.0,
            strength: 0.0,
            before: Vec::new(),
            after: Vec::new(),
        }
    }

    /// The snippet with each match between `open` and `close`.
    pub fn marked_snippet(&self, open: &str, close: &str) -> String {
        let (mut marked, mut done) = (String::new(), 0);
        for range in &self.highlights {
            let pieces = (self.snippet.get(done..range.start), self.snippet.get(range.clone()));
            if let (Some(plain), Some(matched)) = pieces {
                marked.extend([plain, open, matched, close]);
                done = range.end;
            }
        }
        marked + &self.snippet[done..]
    }
}
