//! Search of the in-memory store, which reads every message.

use std::convert::Infallible;

use futures::FutureExt;
use hermes_types::{MessageId, Role, Scope, SessionId};

use super::{Session, Sessions};
use crate::sessions::search::{
    Corpus, Document, Entry, Facts, Filter, Match, Probe, Scorer, Search, Statistics, Unindexed,
    Window,
};
use crate::{SearchHit, SessionInfo, StoredMessage};

pub(super) fn search(sessions: &Sessions, scope: &Scope, mut search: Search) -> Vec<SearchHit> {
    let live = search.query().outside_context_of.as_ref().and_then(|id| sessions.by_id.get(id));
    let context_start = live.and_then(|session| session.rows.iter().find(|row| row.in_context));
    let filter = Filter::new(scope, search.query(), context_start.map(|row| row.stored.id));
    let mut corpus = Scan { sessions, read: Unindexed::default() };
    let steps = async {
        search.find(&mut corpus, &filter).await?;
        search.rank(&mut corpus, &filter, None).await
    };
    steps.now_or_never().and_then(Result::ok).unwrap_or_default()
}

struct Scan<'a> {
    sessions: &'a Sessions,
    read: Unindexed,
}

fn said(session: &Session) -> impl DoubleEndedIterator<Item = &StoredMessage> {
    session.rows.iter().filter(|row| row.in_transcript).map(|row| &row.stored)
}

impl<'a> Scan<'a> {
    fn admitted(&self, filter: &Filter) -> impl Iterator<Item = (Facts, Document<'a>)> {
        let sessions = self.sessions.by_id.values();
        let all = sessions.flat_map(|s| said(s).map(|stored| (Facts::of(&s.info, stored), stored)));
        let admitted = all.filter(|(facts, _)| filter.admits(facts));
        admitted.map(|(facts, stored)| (facts, Document::of(&stored.message)))
    }
}

impl Corpus for Scan<'_> {
    type Error = Infallible;

    async fn survey(
        &mut self,
        probes: &[Probe],
        filter: &Filter,
    ) -> Result<Statistics, Infallible> {
        let mut read = Unindexed::default();
        self.admitted(filter).for_each(|(facts, document)| read.add(facts, &document, probes));
        self.read = read;
        Ok(self.read.statistics(probes.len()))
    }

    async fn matches(
        &mut self,
        scorer: &Scorer,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Match>, Infallible> {
        Ok(self.read.matches(scorer, filter, limit))
    }

    async fn containing(
        &mut self,
        text: &str,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Facts>, Infallible> {
        let text = text.to_lowercase();
        let found = self.admitted(filter).filter(|(_, d)| d.text.to_lowercase().contains(&text));
        let mut found: Vec<Facts> = found.map(|(facts, _)| facts).collect();
        found.sort_by_key(|facts| std::cmp::Reverse(facts.id));
        found.truncate(limit);
        Ok(found)
    }

    async fn windows(
        &mut self,
        ids: &[MessageId],
        reach: usize,
    ) -> Result<Vec<Window>, Infallible> {
        let window = |session: &Session, id: MessageId| {
            let entry = |stored: &StoredMessage| Entry {
                facts: Facts::of(&session.info, stored),
                stored: stored.clone(),
            };
            let spoken = || {
                said(session)
                    .filter(|s| s.message.role != Role::Tool && !s.message.own_text().is_empty())
            };
            let asked = entry(said(session).find(|stored| stored.id == id)?);
            let mut entries: Vec<_> =
                spoken().rev().filter(|s| s.id < id).take(reach).map(entry).collect();
            entries.reverse();
            let center = entries.len();
            entries.push(asked);
            entries.extend(spoken().filter(|stored| stored.id > id).take(reach).map(entry));
            Some(Window { session: session.info.id.clone(), entries, center })
        };
        let sessions = || self.sessions.by_id.values();
        Ok(ids.iter().filter_map(|&id| sessions().find_map(|s| window(s, id))).collect())
    }

    async fn session(&mut self, id: &SessionId) -> Result<Option<SessionInfo>, Infallible> {
        Ok(self.sessions.by_id.get(id).map(|session| session.info.clone()))
    }
}
