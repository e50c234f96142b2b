//! Ranked search over names, tags and descriptions (BM25).

use hermes_text::{keywords, terms};

use crate::{Manifest, Skill, SkillIndex};

const MAX_QUERY_BYTES: usize = 2000;
const MAX_QUERY_TERMS: usize = 64;
const NAME_WEIGHT: f32 = 3.0;
const LABEL_WEIGHT: f32 = 2.0;
const K1: f32 = 1.2;
const B: f32 = 0.5;

struct Hit<'a, T> {
    skill: &'a T,
    score: f32,
    /// How many of the query's terms it has, and whether its whole name is among them.
    matched: usize,
    is_named: bool,
}

impl SkillIndex {
    /// The skills that best match `query`, best first.
    pub fn search(&self, query: &str, limit: usize) -> Vec<&Skill> {
        best(&self.skills, query, limit)
    }

    /// The few skills that clearly bear on a user's message. One word in common is not enough,
    /// unless it is the skill's name, so small talk gets none.
    pub fn suggest(&self, message: &str, limit: usize) -> Vec<&Skill> {
        let mut hits = rank(&self.skills, message);
        hits.retain(|hit| hit.matched >= 2 || hit.is_named);
        let best = hits.first().map_or(0.0, |hit| hit.score);
        let good = hits.into_iter().take_while(|hit| hit.score * 2.0 >= best);
        good.take(limit).map(|hit| hit.skill).collect()
    }

    /// The skill whose name and description share most of their words with `wanted`'s, if any.
    pub fn near_duplicate(&self, wanted: &Manifest) -> Option<&Skill> {
        let about = |manifest: &Manifest| format!("{} {}", manifest.name, manifest.description);
        let ours = keywords(&about(wanted));
        self.search(&about(wanted), 3).into_iter().find(|skill| {
            let theirs = keywords(&about(&skill.manifest));
            let shared = ours.iter().filter(|word| theirs.contains(word)).count();
            shared * 10 >= (ours.len() + theirs.len()) * 3
        })
    }
}

/// What a query is matched against.
pub(crate) trait Described {
    fn manifest(&self) -> &Manifest;

    fn category(&self) -> Option<&String> {
        None
    }
}

impl Described for Skill {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn category(&self) -> Option<&String> {
        self.category.as_ref()
    }
}

/// The items that best match `query`, best first.
pub(crate) fn best<'a, T: Described>(items: &'a [T], query: &str, limit: usize) -> Vec<&'a T> {
    rank(items, query).into_iter().take(limit).map(|hit| hit.skill).collect()
}

fn rank<'a, T: Described>(items: &'a [T], query: &str) -> Vec<Hit<'a, T>> {
    let query = &query[..query.floor_char_boundary(MAX_QUERY_BYTES)];
    let mut wanted = keywords(query);
    wanted.truncate(MAX_QUERY_TERMS);
    if wanted.is_empty() {
        return Vec::new();
    }
    let counter = Counter::new(&wanted, query);
    let length = |skill: &T| (skill.manifest().description.len() + 40) as f32;
    let total = items.len() as f32;
    let average = items.iter().map(length).sum::<f32>() / total;
    let counts: Vec<_> = items.iter().map(|skill| counter.count(skill)).collect();
    let rarity: Vec<_> = (0..wanted.len())
        .map(|term| {
            let with = counts.iter().filter(|counts| counts[term] > 0.0).count() as f32;
            (1.0 + (total - with + 0.5) / (with + 0.5)).ln()
        })
        .collect();
    let mut hits = Vec::new();
    for (skill, counts) in items.iter().zip(&counts) {
        let matched = counts.iter().filter(|count| **count > 0.0).count();
        if matched == 0 {
            continue;
        }
        let damping = K1 * (1.0 - B + B * length(skill) / average);
        let scores = counts.iter().zip(&rarity).map(|(n, rarity)| rarity * n / (n + damping));
        let is_named = counts.iter().any(|count| *count >= NAME_WEIGHT)
            && terms(&skill.manifest().name).all(|term| wanted.contains(&term.text));
        let score = scores.sum::<f32>() * if is_named { 1.5 } else { 1.0 };
        hits.push(Hit { skill, score, matched, is_named });
    }
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits
}

/// Counts a query's terms in a skill. Stemming every word of every description would be most of
/// the cost of a turn, so only words that begin like one of the query's are stemmed.
struct Counter<'a> {
    wanted: &'a [String],
    beginnings: Vec<[u8; 3]>,
    has_unspaced: bool,
}

fn beginning(word: &str) -> [u8; 3] {
    let mut letters = word.bytes().map(|byte| byte.to_ascii_lowercase());
    [(); 3].map(|()| letters.next().unwrap_or_default())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

impl<'a> Counter<'a> {
    fn new(wanted: &'a [String], query: &str) -> Self {
        let typed = words(query).filter(|word| terms(word).any(|term| wanted.contains(&term.text)));
        let beginnings = wanted.iter().map(String::as_str).chain(typed).map(beginning).collect();
        Self { wanted, beginnings, has_unspaced: query.contains(hermes_text::is_unspaced) }
    }

    fn count(&self, skill: &impl Described) -> Vec<f32> {
        let mut counts = vec![0.0; self.wanted.len()];
        let mut add = |text: &str, weight: f32| {
            let text = &text[..text.floor_char_boundary(4096)];
            for word in words(text).filter(|word| self.may_match(word)) {
                for term in terms(word) {
                    if let Some(index) = self.wanted.iter().position(|one| *one == term.text) {
                        counts[index] += weight;
                    }
                }
            }
        };
        add(&skill.manifest().name, NAME_WEIGHT);
        add(&skill.manifest().description, 1.0);
        for label in skill.manifest().tags.iter().chain(skill.category()) {
            add(label, LABEL_WEIGHT);
        }
        counts
    }

    fn may_match(&self, word: &str) -> bool {
        match word.is_ascii() {
            true => self.beginnings.contains(&beginning(word)),
            false => self.has_unspaced || !word.chars().all(hermes_text::is_unspaced),
        }
    }
}
