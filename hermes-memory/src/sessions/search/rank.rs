//! Ranking.
//!
//! A message's own score is BM25, scaled so that the best is 1, plus its closeness in meaning. The
//! best of those are the seeds. For a question, each seed and the messages beside it are then
//! scored with their surroundings, since a reply seldom repeats the words that it answers.

use std::collections::{HashMap, HashSet};

use hermes_types::{MessageId, Scope, SessionId};

use super::analysis::{Kind, Shape};
use super::corpus::{Nearest, best};
use super::evidence::{self, Evidence};
use super::{Analysis, Corpus, Document, Entry, Filter, Match, SearchHit, SearchQuery, Statistics};
use crate::MemoryError;
use crate::sessions::rules::hash;

/// BM25's saturation and length normalisation.
const K1: f32 = 1.2;
const B: f32 = 0.5;

/// What a message gains from those 2 and 1 before it, and 1 and 2 after.
const NEIGHBOURS: [f32; 4] = [0.25, 0.5, 0.3, 0.25];
/// What it gains from the best message of its session.
const SESSION: f32 = 0.5;
/// A message that only asks matches a question well, and answers nothing.
const ASKS: f32 = 0.7;
/// The factors for being by a speaker whom the query names, and for having a literal verbatim.
const BY_SPEAKER: f32 = 1.7;
const VERBATIM: f32 = 2.0;
/// What each standard deviation of closeness in meaning adds, beyond the first half.
const MEANING: f32 = 0.25;

const MIN_SEEDS: usize = 40;
/// Only the rarest so many probes of a long query are looked up.
const MAX_SCORED: usize = 32;

/// Scores the probes of one query.
#[derive(Debug, Default)]
pub(crate) struct Scorer {
    weights: Vec<f32>,
    average_length: f32,
}

impl Scorer {
    /// What `count` occurrences of a probe are worth in a message of `length` terms.
    pub(crate) fn score(&self, probe: usize, count: u32, length: u32) -> f32 {
        let (count, length) = (count as f32, length as f32 / self.average_length.max(1.0));
        self.weight(probe) * count * (K1 + 1.0) / (count + K1 * (1.0 - B + B * length))
    }

    /// One occurrence is worth in proportion to `1 / (1 + length * this)`.
    #[cfg(feature = "postgres")]
    pub(crate) fn cost_of_length(&self) -> f32 {
        K1 * B / (1.0 + K1 * (1.0 - B)) / self.average_length.max(1.0)
    }

    /// A probe of no weight need not be looked up.
    pub(crate) fn weight(&self, probe: usize) -> f32 {
        self.weights.get(probe).copied().unwrap_or(0.0)
    }

    /// Whether it asks for no words, so that every message matches.
    pub(crate) fn is_blank(&self) -> bool {
        self.weights.is_empty()
    }
}

/// One search, in two steps, between which the caller may embed the query.
#[derive(Debug)]
pub(crate) struct Search {
    scope: Scope,
    query: SearchQuery,
    analysis: Analysis,
    /// The probes that turned out to name a speaker.
    speakers: Vec<usize>,
    shares: Vec<f32>,
    matches: Vec<Match>,
}

struct Candidate {
    session: SessionId,
    entry: Entry,
    /// The own scores of its neighbours, as in [`NEIGHBOURS`].
    beside: [f32; 4],
    score: f32,
}

impl Search {
    /// Returns `None` when nothing can be found, so that the store need not be touched.
    pub(crate) fn new(scope: &Scope, query: &SearchQuery) -> Result<Option<Self>, MemoryError> {
        query.check()?;
        let analysis = Analysis::of(query);
        let hopeless = query.limit == 0 || query.min_strength > 0.0 && !analysis.has_subject();
        Ok((!hopeless).then(|| Self {
            scope: scope.clone(),
            query: query.clone(),
            analysis,
            speakers: Vec::new(),
            shares: Vec::new(),
            matches: Vec::new(),
        }))
    }

    pub(crate) fn query(&self) -> &SearchQuery {
        &self.query
    }

    /// The first step: finds messages by their words.
    pub(crate) async fn find<C: Corpus>(
        &mut self,
        corpus: &mut C,
        filter: &Filter,
    ) -> Result<(), C::Error> {
        let statistics = corpus.survey(&self.analysis.probes, filter).await?;
        let scorer = self.weigh(&statistics);
        self.shares = evidence::shares(&self.analysis, &statistics);
        let known =
            self.shares.iter().zip(&statistics.holders).filter(|(_, holders)| **holders > 0);
        if known.map(|(share, _)| share).sum::<f32>() < self.query.min_strength {
            return Ok(());
        }
        let pool = if self.query.per_session.is_some() || self.query.distinct { 2000 } else { 200 }
            .max(self.seeds());
        if !scorer.is_blank() {
            self.matches = corpus.matches(&scorer, filter, pool).await?;
        }
        if let Some(period) = &self.analysis.period {
            // "What did we talk about yesterday?" asks for a time, and for no words.
            let by_words = self.analysis.has_subject();
            let (times, mut within) = (period.times(by_words), filter.clone());
            within.time = times.start.max(filter.time.start)..times.end.min(filter.time.end);
            let scorer = if by_words { scorer } else { Scorer::default() };
            let dated = corpus.matches(&scorer, &within, self.seeds()).await?;
            if !by_words && self.analysis.shape == Shape::Prose && !dated.is_empty() {
                self.matches.clear();
            }
            self.include(dated);
        }
        let by_terms_alone =
            self.analysis.shape != Shape::Exact && !self.analysis.probes.is_empty();
        if !by_terms_alone && self.query.min_strength == 0.0 {
            self.find_verbatim(corpus, filter).await?;
        }
        let top = self.matches.iter().map(|found| found.score).fold(f32::MIN_POSITIVE, f32::max);
        self.matches.iter_mut().for_each(|found| found.score /= top);
        Ok(())
    }

    /// Looks for strings that terms cannot express: symbols, and parts of words.
    async fn find_verbatim<C: Corpus>(
        &mut self,
        corpus: &mut C,
        filter: &Filter,
    ) -> Result<(), C::Error> {
        let score = self.matches.first().map_or(1.0, |top| top.score);
        for literal in self.analysis.literals.clone().iter().filter(|literal| literal.beyond_terms)
        {
            let found = corpus.containing(&literal.written, filter, self.seeds() / 2).await?;
            let ids: HashSet<MessageId> = found.iter().map(|facts| facts.id).collect();
            self.include(
                found.into_iter().map(|facts| Match { facts, score: score * 0.3 * facts.prior() }),
            );
            for found in self.matches.iter_mut().filter(|found| ids.contains(&found.facts.id)) {
                found.score += score * 0.3 * found.facts.prior();
            }
        }
        Ok(())
    }

    fn include(&mut self, more: impl IntoIterator<Item = Match>) {
        let known: HashSet<MessageId> = self.matches.iter().map(|found| found.facts.id).collect();
        self.matches.extend(more.into_iter().filter(|found| !known.contains(&found.facts.id)));
    }

    fn seeds(&self) -> usize {
        let least = if self.analysis.shape == Shape::Keywords { 0 } else { MIN_SEEDS };
        least.max(self.query.limit * 2)
    }

    fn weigh(&mut self, statistics: &Statistics) -> Scorer {
        let (probes, holders) = (&mut self.analysis.probes, &statistics.holders);
        // A label such as `Note: ` opens a few of the messages that have the word. A name opens many.
        self.speakers = (1..probes.len())
            .filter(|&at| probes[at].kind == Kind::Speaker)
            .filter(|&at| holders[at] > 0 && holders[at] * 3 >= holders[at - 1])
            .collect();
        let is_name = |at: usize| self.speakers.contains(&at) || self.speakers.contains(&(at + 1));
        let names_only = !(0..probes.len())
            .any(|at| !is_name(at) && holders[at] > 0 && probes[at].subject > 0.0);
        let mut weights = Vec::new();
        for (at, probe) in probes.iter_mut().enumerate() {
            let (all, holders) = (statistics.messages.max(holders[at]) as f32, holders[at] as f32);
            let rarity = (1.0 + (all - holders + 0.5) / (holders + 0.5)).ln();
            // A name in a tenth of the messages says who spoke, and little of what was said.
            let is_label = is_name(at) && !names_only && (!probe.is_text() || holders > all / 10.0);
            let unused = holders == 0.0 || is_label || !probe.is_text() && !is_name(at);
            weights.push(if unused { 0.0 } else { probe.weight * rarity });
            if is_name(at) && holders == 0.0 {
                probe.subject = 0.0;
            }
        }
        let mut sorted = weights.clone();
        sorted.sort_unstable_by(|a, b| b.total_cmp(a));
        let least = sorted.get(MAX_SCORED - 1).copied().unwrap_or(0.0);
        weights.iter_mut().filter(|weight| **weight < least).for_each(|weight| *weight = 0.0);
        Scorer { weights, average_length: statistics.average_length }
    }

    /// The text to embed, if meaning matters to this query. Speakers' names are left out, since
    /// they would draw it towards every message that mentions them.
    pub(crate) fn text_to_embed(&self) -> Option<String> {
        if self.analysis.shape == Shape::Exact || !self.analysis.has_subject() {
            return None;
        }
        let (text, mut kept, mut done) = (&self.query.text, String::new(), 0);
        for name in self.speakers.iter().map(|&at| &self.analysis.probes[at].span) {
            kept.push_str(text.get(done..name.start).unwrap_or_default());
            let owned = ["'s", "’s"].iter().find(|end| text[name.end..].starts_with(**end));
            done = done.max(name.end + owned.map_or(0, |end| end.len()));
        }
        Some(kept + &text[done..]).filter(|text| text.contains(char::is_alphanumeric))
    }

    /// The second step: ranks what was found, and what is near in meaning.
    pub(crate) async fn rank<C: Corpus>(
        &mut self,
        corpus: &mut C,
        filter: &Filter,
        nearest: Option<Nearest>,
    ) -> Result<Vec<SearchHit>, C::Error> {
        let closeness = nearest.map(|nearest| self.fuse(nearest)).unwrap_or_default();
        let reach = if self.analysis.shape == Shape::Prose { 2 } else { 0 };
        let own: HashMap<_, _> = self.matches.iter().map(|m| (m.facts.id, m.score)).collect();
        let mut candidates: HashMap<MessageId, Candidate> = HashMap::new();
        for window in corpus.windows(&self.choose_seeds(), reach).await? {
            let scores: Vec<f32> = (window.entries.iter())
                .map(|entry| own.get(&entry.facts.id).copied().unwrap_or(0.0))
                .collect();
            for (at, entry) in window.entries.into_iter().enumerate() {
                if !filter.admits(&entry.facts) {
                    continue;
                }
                let candidate = candidates.entry(entry.facts.id).or_insert_with(|| Candidate {
                    session: window.session.clone(),
                    entry,
                    beside: [0.0; 4],
                    score: 0.0,
                });
                for (beside, offset) in candidate.beside.iter_mut().zip([-2, -1, 1, 2]) {
                    let score = at.checked_add_signed(offset).and_then(|near| scores.get(near));
                    *beside = beside.max(score.copied().unwrap_or(0.0));
                }
            }
        }
        let mut session_best: HashMap<u64, f32> = HashMap::new();
        for found in &self.matches {
            let top = session_best.entry(found.facts.session).or_default();
            *top = top.max(found.score);
        }
        let mut candidates: Vec<Candidate> = candidates.into_values().collect();
        for candidate in &mut candidates {
            let facts = candidate.entry.facts;
            let own = own.get(&facts.id).copied().unwrap_or(0.0);
            let session = session_best.get(&facts.session).copied().unwrap_or(0.0);
            candidate.score = self.score(candidate, own, session);
        }
        let key = |candidate: &Candidate| candidate.entry.facts.id;
        candidates.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then(key(b).cmp(&key(a))));
        self.hits(corpus, candidates, &closeness).await
    }

    /// Adds closeness in meaning to the matches. Returns it on the scale of a hit's strength.
    fn fuse(&mut self, Nearest { matches: mut near, sample }: Nearest) -> HashMap<MessageId, f32> {
        // Models differ in what cosine unrelated texts have, so it is measured. A small history
        // is padded with texts that are a little less alike than its least alike.
        let floor = sample.iter().copied().fold(1.0, f32::min);
        let padding = 20_usize.saturating_sub(sample.len());
        let cosines = || sample.iter().copied().chain(std::iter::repeat_n(floor - 0.3, padding));
        let count = cosines().count() as f32;
        let mean = cosines().sum::<f32>() / count;
        let deviation =
            (cosines().map(|c| (c - mean).powi(2)).sum::<f32>() / count).sqrt().max(0.02);
        let closeness = |cosine: f32| {
            ((cosine - mean.max(0.0)) / (1.0 - mean.max(0.0)).max(0.02)).clamp(0.0, 1.0)
        };
        let strengths = near.iter().map(|m| (m.facts.id, closeness(m.score))).collect();

        let known: HashMap<_, _> =
            self.matches.iter().zip(0..).map(|(m, at)| (m.facts.id, at)).collect();
        near.retain(|found| known.contains_key(&found.facts.id) || closeness(found.score) > 0.1);
        for Match { facts, score } in near {
            let score = MEANING * ((score - mean) / deviation - 0.5).max(0.0) * facts.prior();
            match known.get(&facts.id).and_then(|&at: &usize| self.matches.get_mut(at)) {
                Some(found) => found.score += score,
                None if score > 0.0 => self.matches.push(Match { facts, score }),
                None => {}
            }
        }
        strengths
    }

    fn choose_seeds(&self) -> Vec<MessageId> {
        let mut seeds = self.matches.clone();
        seeds.iter_mut().for_each(|seed| seed.score = self.dated(seed.score, seed.facts.time));
        best(&mut seeds, usize::MAX);
        let mut quota = Quota::new(self.query.per_session.map(|hits| hits.saturating_add(3)));
        // Repeats of one text have one score, so most of them need not be read to be left out.
        let mut alike = Quota::new(self.query.distinct.then_some(self.query.limit));
        let allowed = (seeds.iter()).filter(|seed| {
            alike.take(seed.score.to_bits().into()) && quota.take(seed.facts.session)
        });
        allowed.take(self.seeds()).map(|seed| seed.facts.id).collect()
    }

    fn dated(&self, score: f32, time: u64) -> f32 {
        let affinity = self.analysis.period.as_ref().map_or(0.0, |period| period.affinity(time));
        (score + 0.3 * affinity) * (1.0 + affinity)
    }

    fn score(&self, candidate: &Candidate, own: f32, session_best: f32) -> f32 {
        let document = Document::of(&candidate.entry.stored.message);
        let mut score = own;
        if self.analysis.shape == Shape::Prose {
            score *= if document.text.trim_end().ends_with(['?', '？']) { ASKS } else { 1.0 };
            score += candidate.beside.iter().zip(NEIGHBOURS).map(|(a, b)| a * b).sum::<f32>();
            score += SESSION * session_best;
        }
        score = self.dated(score, candidate.entry.facts.time);
        if !self.speakers.is_empty() {
            let speaker = document.speaker_terms();
            let named = |&at: &usize| speaker.contains(&self.analysis.probes[at].terms[0]);
            score *= if self.speakers.iter().any(named) { BY_SPEAKER } else { 1.0 };
        }
        if !self.analysis.literals.is_empty() {
            let text = hermes_text::fold(&document.text);
            let present =
                self.analysis.literals.iter().filter(|l| text.contains(&l.folded)).count();
            let share = present as f32 / self.analysis.literals.len() as f32;
            score *= 1.0 + (VERBATIM - 1.0) * share;
        }
        score
    }

    async fn hits<C: Corpus>(
        &self,
        corpus: &mut C,
        candidates: Vec<Candidate>,
        closeness: &HashMap<MessageId, f32>,
    ) -> Result<Vec<SearchHit>, C::Error> {
        let (mut hits, mut sessions) = (Vec::new(), HashMap::new());
        let mut quota = Quota::new(self.query.per_session);
        let mut alike = Quota::new(self.query.distinct.then_some(1));
        for Candidate { session, entry: Entry { facts, stored }, score, .. } in candidates {
            if hits.len() == self.query.limit {
                break;
            }
            let text = Document::of(&stored.message).text;
            if self.query.distinct && !alike.take(hash(&text)) {
                continue;
            }
            let evidence = Evidence::gather(&text, &self.analysis, &self.shares);
            let strength = evidence.strength.max(closeness.get(&facts.id).copied().unwrap_or(0.0));
            if strength < self.query.min_strength || !quota.take(facts.session) {
                continue;
            }
            if !sessions.contains_key(&session) {
                sessions.insert(session.clone(), corpus.session(&session).await?);
            }
            let info = sessions.get(&session).cloned().flatten();
            if let Some(info) = info.filter(|info| self.scope.covers(&info.user)) {
                let (snippet, highlights) = evidence.snippet(&text);
                hits.push(SearchHit {
                    snippet,
                    highlights,
                    score,
                    strength,
                    ..SearchHit::new(info, stored)
                });
            }
        }
        if self.query.context > 0 {
            let ids: Vec<MessageId> = hits.iter().map(|hit| hit.message.id).collect();
            for window in corpus.windows(&ids, self.query.context).await? {
                let mut before: Vec<_> = window.entries.into_iter().map(|e| e.stored).collect();
                let mut after = before.split_off(window.center);
                let id = after.remove(0).id;
                if let Some(hit) = hits.iter_mut().find(|hit| hit.message.id == id) {
                    (hit.before, hit.after) = (before, after);
                }
            }
        }
        Ok(hits)
    }
}

/// Lets through a limited number with each key.
struct Quota {
    most: usize,
    taken: HashMap<u64, usize>,
}

impl Quota {
    fn new(most: Option<usize>) -> Self {
        Self { most: most.unwrap_or(usize::MAX), taken: HashMap::new() }
    }

    fn take(&mut self, key: u64) -> bool {
        let taken = self.taken.entry(key).or_default();
        *taken += 1;
        *taken <= self.most
    }
}
