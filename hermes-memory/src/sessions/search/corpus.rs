//! What a store supplies to search.

use std::ops::Range;

use hermes_types::{MessageId, Scope, SessionId};

use super::{Facts, Probe, Scorer, SearchQuery};
use crate::sessions::rules::{SUBAGENT, hash};
use crate::{SessionInfo, StoredMessage};

/// The messages of one store, for the length of one search.
pub(crate) trait Corpus {
    type Error;

    /// Counts the messages that hold each probe. It is called first, and once.
    async fn survey(
        &mut self,
        probes: &[Probe],
        filter: &Filter,
    ) -> Result<Statistics, Self::Error>;

    /// The best messages that hold any probe of the survey, by [`Scorer::score`] times
    /// [`Facts::prior`]. With a scorer that [is blank](Scorer::is_blank), the latest messages.
    async fn matches(
        &mut self,
        scorer: &Scorer,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Match>, Self::Error>;

    /// The latest messages that have `text` in them, whatever its case.
    async fn containing(
        &mut self,
        text: &str,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Facts>, Self::Error>;

    /// Each message that still exists, with up to `reach` on each side of it in its session.
    /// Only what the user and the assistant said in words counts as being beside it.
    async fn windows(
        &mut self,
        ids: &[MessageId],
        reach: usize,
    ) -> Result<Vec<Window>, Self::Error>;

    async fn session(&mut self, id: &SessionId) -> Result<Option<SessionInfo>, Self::Error>;
}

#[derive(Debug, Default)]
pub(crate) struct Statistics {
    pub(crate) messages: u64,
    /// Of a message, in terms.
    pub(crate) average_length: f32,
    /// For each probe, how many messages hold it.
    pub(crate) holders: Vec<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Match {
    pub(crate) facts: Facts,
    pub(crate) score: f32,
}

/// Keeps the best `limit` matches, in order. Of equals, the later message wins.
pub(crate) fn best(matches: &mut Vec<Match>, limit: usize) {
    let order =
        |a: &Match, b: &Match| b.score.total_cmp(&a.score).then(b.facts.id.cmp(&a.facts.id));
    if matches.len() > limit {
        matches.select_nth_unstable_by(limit, order);
        matches.truncate(limit);
    }
    matches.sort_unstable_by(order);
}

/// The messages closest in meaning to a query, scored by cosine.
#[derive(Debug, Default)]
pub(crate) struct Nearest {
    pub(crate) matches: Vec<Match>,
    /// The cosines of a fair sample of all messages.
    pub(crate) sample: Vec<f32>,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) facts: Facts,
    pub(crate) stored: StoredMessage,
}

/// Consecutive messages of one session.
#[derive(Debug)]
pub(crate) struct Window {
    pub(crate) session: SessionId,
    pub(crate) entries: Vec<Entry>,
    /// Which of them was asked for.
    pub(crate) center: usize,
}

/// Which messages a search may return.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    pub(crate) user: Option<u64>,
    pub(crate) source: Option<u64>,
    pub(crate) roles: u64,
    pub(crate) time: Range<u64>,
    /// A session, and the first message of its context.
    pub(crate) live: Option<(u64, MessageId)>,
}

impl Filter {
    /// The sources that are searched only when asked for.
    pub(crate) const HIDDEN: [u64; 2] = [hash(SUBAGENT), hash("tool")];

    /// `context_start` is the first message in the context of `query.outside_context_of`.
    pub(crate) fn new(
        scope: &Scope,
        query: &SearchQuery,
        context_start: Option<MessageId>,
    ) -> Self {
        let roles = query.roles.iter().map(|&role| Facts::role_key(role)).reduce(|a, b| a | b);
        Self {
            user: scope.user_id().map(Facts::user_key),
            source: query.source.as_deref().map(hash),
            roles: roles.unwrap_or(u64::MAX),
            time: query.since.map_or(0, Facts::time_key)
                ..query.until.map_or(u64::MAX, Facts::time_key),
            live: query.outside_context_of.as_ref().map(|id| hash(id.as_str())).zip(context_start),
        }
    }

    pub(crate) fn admits(&self, facts: &Facts) -> bool {
        self.user.is_none_or(|user| user == facts.user)
            && self
                .source
                .map_or(!Self::HIDDEN.contains(&facts.source), |source| source == facts.source)
            && self.roles & facts.role != 0
            && self.time.contains(&facts.time)
            && !self.live.is_some_and(|(live, start)| live == facts.session && facts.id >= start)
    }
}
