//! Scores messages that no index holds, by reading them.

use super::{Document, Facts, Filter, Match, Probe, Scorer, Statistics};

#[derive(Debug, Default)]
pub(crate) struct Unindexed {
    messages: Vec<Counted>,
}

#[derive(Debug)]
struct Counted {
    facts: Facts,
    length: u32,
    /// How often each probe occurs.
    counts: Vec<u32>,
}

impl Unindexed {
    pub(crate) fn add(&mut self, facts: Facts, document: &Document, probes: &[Probe]) {
        let terms: Vec<_> = hermes_text::terms(&document.text).collect();
        if terms.is_empty() {
            return;
        }
        let speaker = document.speaker_terms();
        let count = |probe: &Probe| {
            probe.occurrences(&terms).count() as u32 + u32::from(speaker.contains(&probe.terms[0]))
        };
        let counts = probes.iter().map(count).collect();
        self.messages.push(Counted { facts, length: terms.len() as u32, counts });
    }

    pub(crate) fn statistics(&self, probes: usize) -> Statistics {
        let holders = |probe| self.messages.iter().filter(|m| m.counts[probe] > 0).count() as u64;
        let terms: f32 = self.messages.iter().map(|message| message.length as f32).sum();
        Statistics {
            messages: self.messages.len() as u64,
            average_length: terms / self.messages.len().max(1) as f32,
            holders: (0..probes).map(holders).collect(),
        }
    }

    /// See [`Corpus::matches`](super::Corpus::matches).
    pub(crate) fn matches(&self, scorer: &Scorer, filter: &Filter, limit: usize) -> Vec<Match> {
        let admitted = self.messages.iter().filter(|message| filter.admits(&message.facts));
        let scored = admitted.map(|Counted { facts, length, counts }| {
            let scores = counts.iter().enumerate().map(|(p, &n)| scorer.score(p, n, *length));
            let score: f32 = if scorer.is_blank() { 1.0 } else { scores.sum() };
            Match { facts: *facts, score: score * facts.prior() }
        });
        let mut matches = scored.filter(|found| found.score > 0.0).collect();
        super::corpus::best(&mut matches, limit);
        matches
    }
}
