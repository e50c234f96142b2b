//! What a hit has to show for itself: its snippet, and how strongly it matches.

use std::ops::Range;

use hermes_text::Term;

use super::analysis::Kind;
use super::{Analysis, Statistics};

const SNIPPET_BYTES: usize = 400;

/// One message in a thousand is as rare as a term need be.
const MAX_RARITY: f32 = 7.0;

/// How much of a query's subject each probe stands for. Those that sum to 1 cover it.
pub(super) fn shares(analysis: &Analysis, statistics: &Statistics) -> Vec<f32> {
    // A young history is counted as if it had some more messages, none of them with the term.
    let messages = statistics.messages as f32 + 50.0;
    let rarity = |holders: u64| (1.0 + messages / (holders as f32 + 1.0)).ln().min(MAX_RARITY);
    let rare = rarity(1);
    let weights = analysis.probes.iter().zip(&statistics.holders).map(|(probe, &holders)| {
        probe.subject
            * match (holders, probe.kind) {
                (0, Kind::Pair) => 0.0,
                // Nobody has said it, so it is as likely a turn of phrase as the subject.
                (0, _) => 0.7 * rare,
                _ => rarity(holders),
            }
    });
    let weights: Vec<f32> = weights.collect();
    let total: f32 = weights.iter().sum();
    // A long message is about several things, and one common word is about nothing.
    let enough = total.min((total * 2.0 * rare).sqrt()).max(0.8 * rare);
    weights.iter().map(|weight| weight / enough).collect()
}

pub(super) struct Evidence {
    pub(super) strength: f32,
    /// The bytes that match, each with the probe that it matches.
    spans: Vec<(Range<usize>, usize)>,
}

impl Evidence {
    pub(super) fn gather(text: &str, analysis: &Analysis, shares: &[f32]) -> Self {
        let terms: Vec<Term> = hermes_text::terms(text).collect();
        let (mut strength, mut spans) = (0.0, Vec::new());
        for (index, probe) in analysis.probes.iter().enumerate().filter(|(_, p)| p.is_text()) {
            let before = spans.len();
            spans.extend(probe.occurrences(&terms).take(50).map(|span| (span, index)));
            strength += if spans.len() > before { shares[index] } else { 0.0 };
        }
        if !analysis.literals.is_empty() {
            let lower = text.to_ascii_lowercase();
            for literal in &analysis.literals {
                let found = lower.find(&literal.written.to_ascii_lowercase());
                spans.extend(found.map(|at| (at..at + literal.written.len(), usize::MAX)));
            }
        }
        spans.sort_by_key(|(span, _)| span.start);
        Self { strength: strength.min(1.0), spans }
    }

    /// The stretch of `text` with the most different matches, and the matches within it.
    pub(super) fn snippet(&self, text: &str) -> (String, Vec<Range<usize>>) {
        let variety = |from: usize| {
            let reach = self.spans[from].0.start + SNIPPET_BYTES * 2 / 3;
            let near = self.spans[from..].iter().take_while(|(span, _)| span.start < reach);
            let mut probes: Vec<usize> = near.map(|(_, probe)| *probe).collect();
            probes.sort_unstable();
            probes.dedup();
            probes.len()
        };
        let first = (0..self.spans.len()).rev().max_by_key(|&from| variety(from));
        let wanted = first.map_or(0, |first| self.spans[first].0.start);
        let start =
            wanted.saturating_sub(SNIPPET_BYTES / 4).min(text.len().saturating_sub(SNIPPET_BYTES));
        let (start, end) =
            (text.floor_char_boundary(start), text.ceil_char_boundary(start + SNIPPET_BYTES));
        let (opening, closing) =
            (if start > 0 { "…" } else { "" }, if end < text.len() { "…" } else { "" });

        let mut highlights: Vec<Range<usize>> = Vec::new();
        for (span, _) in
            self.spans.iter().filter(|(span, _)| span.start >= start && span.end <= end)
        {
            let span = span.start - start + opening.len()..span.end - start + opening.len();
            match highlights.last_mut() {
                Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
                _ => highlights.push(span),
            }
        }
        ([opening, &text[start..end], closing].concat(), highlights)
    }
}
