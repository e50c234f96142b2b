//! Cases from real conversations.

use std::collections::HashSet;

use hermes_core::memory::{SessionQuery, SessionStore};
use hermes_core::skills::Skills;
use hermes_core::types::text::preview;
use hermes_core::types::{Message, Role, Scope};
use hermes_screen::mask_secrets;
use serde_json::Value;

use super::cases::{MAX_FIELD_BYTES, drop_repeats};
use crate::{Case, CaseSource, EvolveError, Subject};

const MAX_SESSIONS: usize = 1000;
const MAX_CASES: usize = 200;

const RUBRIC: &str = "The answer does what the request asks, correctly and completely, and claims \
    nothing that its steps do not support.";

impl Subject {
    /// Up to 200 requests for which this skill was used, from the owner's last 1,000 conversations.
    /// For a `SOUL.md`, the first request of each. Whatever looks like a secret is masked.
    ///
    /// The user's next message goes into the rubric, since it is often a correction. Guests'
    /// conversations are never read: what is learnt from a case reaches every user.
    pub async fn cases_from_sessions(
        &self,
        store: &dyn SessionStore,
        skills: &Skills,
    ) -> Result<Vec<Case>, EvolveError> {
        let uses = match self.files {
            Some(_) => skills.evidence(self.name()).await.map_err(EvolveError::store)?,
            None => Vec::new(),
        };
        let recorded: HashSet<_> = uses.into_iter().map(|one| one.observed.session).collect();
        let (scope, mut query) = (Scope::owner(), SessionQuery::default());
        query.limit = MAX_SESSIONS;
        let mut cases = Vec::new();
        for session in store.list(&scope, &query).await.map_err(EvolveError::store)? {
            let stored = store.transcript(&scope, &session.id).await.map_err(EvolveError::store)?;
            let messages: Vec<_> = stored.into_iter().map(|stored| stored.message).collect();
            let turns: Vec<_> = messages.chunk_by(|_, next| !is_request(next)).collect();
            let is_use = |&at: &usize| turns[at].iter().any(|message| self.is_loaded_by(message));
            let mut used: Vec<_> = (0..turns.len()).filter(is_use).collect();
            // A preloaded skill leaves no mark in the messages.
            if used.is_empty() && (self.files.is_none() || recorded.contains(&session.id)) {
                used.push(0);
            }
            let request = |at: usize| turns.get(at)?.first().filter(|first| is_request(first));
            cases.extend(used.into_iter().filter_map(|at| case(request(at)?, request(at + 1))));
            drop_repeats(&mut cases);
            if cases.len() >= MAX_CASES {
                break;
            }
        }
        cases.truncate(MAX_CASES);
        Ok(cases)
    }

    fn is_loaded_by(&self, message: &Message) -> bool {
        let names_it = |arguments: &str| {
            let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
            arguments["name"].as_str().and_then(|name| name.rsplit('/').next())
                == self.name().rsplit('/').next()
        };
        message.tool_calls().any(|call| call.name == "skill_view" && names_it(&call.arguments))
            || message.role == Role::User
                && message.text().contains(&format!("<skill name=\"{}\">", self.name()))
    }
}

fn is_request(message: &Message) -> bool {
    message.role == Role::User && !message.own_text().trim().is_empty()
}

fn case(request: &Message, next: Option<&Message>) -> Option<Case> {
    let input = mask_secrets(request.own_text().trim()).into_owned();
    let mut rubric = RUBRIC.to_owned();
    if let Some(next) = next {
        rubric += &format!(
            " After an earlier answer the user wrote the following. If it is a correction, the \
             answer must not need it; if not, ignore it.\n{}",
            preview(&mask_secrets(&next.own_text()), 2000)
        );
    }
    let fits = input.len() <= MAX_FIELD_BYTES;
    fits.then(|| Case { source: CaseSource::Session, ..Case::new(input).with_rubric(rubric) })
}
