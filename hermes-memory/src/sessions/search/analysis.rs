//! What a query asks for.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use hermes_text::{Term, fold, is_unspaced, terms};

use super::SearchQuery;
use super::dates::Period;
use super::document::speaker_term;

/// Of a longer query, the terms at its two ends are used.
const MAX_TERMS: usize = 96;
const MAX_LITERALS: usize = 8;

/// Words with which people ask about the past, which the answer is unlikely to share.
const ASKING: &str = "\
    name call tell remember recall remind know mention say talk discuss ask answer reply kind type \
    sort thing like use get go ever recently earlier ago last previous time please give show need \
    want think let one word short brief briefly exactly conversation chat back happen way \
    名字 叫 请 问 说 聊 讨论 之前 以前 上次 记 还 来着 名前 教 覚 이름 뭐";

/// Those of them that are the subject when people ask about themselves and nothing else.
const PERSONAL: &str = "name call like use need want 名字 叫 名前 이름";
const FIRST_PERSON: [&str; 8] = ["i", "my", "we", "our", "我", "私", "내", "제"];

/// Words that are no subject at all, in just these forms: `that works`, but `I work`.
const SMALL_TALK: &str = "\
    hi hello hey bye goodbye thanks thank thx ty cheers welcome sorry ok okay yes yeah yep yup nope \
    sure right fine good great cool nice perfect awesome excellent wonderful amazing wow oh ah hmm \
    lol haha morning afternoon evening night day lot really well sounds looks works worked makes sense \
    appreciate appreciated help helps helped helpful continue proceed ahead next stop see later try \
    brilliant fantastic lovely alright cheerio worries bunch \
    gracias hola merci bonjour danke hallo obrigado grazie ciao спасибо привет \
    谢谢 謝謝 多谢 感谢 非常 你好 好的 再见 早上好 晚安 哈哈 嗯 哦 对 行 太棒 辛苦 继续 明白 收到 没问题 \
    ありがとうございます こんにちは おはよう 了解 はい 감사합니다 고마워요 안녕하세요 네";

/// One thing to look up: a term, or several in a row.
#[derive(Clone, Debug)]
pub(crate) struct Probe {
    /// Never empty.
    pub(crate) terms: Vec<String>,
    /// Where the query has it.
    pub(crate) span: Range<usize>,
    pub(super) kind: Kind,
    /// How much it counts in ranking, before its rarity does.
    pub(super) weight: f32,
    /// How much it says of what the query is about.
    pub(super) subject: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// One character of an unspaced script.
    Character,
    /// Two of them, which may or may not be a word.
    Pair,
    Phrase,
    /// The probe before this one, as the name of who is speaking.
    Speaker,
}

impl Probe {
    /// Where it occurs among the terms of a text.
    pub(super) fn occurrences<'a>(
        &'a self,
        text: &'a [Term],
    ) -> impl Iterator<Item = Range<usize>> {
        let starts = text.iter().enumerate().filter(|(_, term)| term.text == self.terms[0]);
        starts.filter_map(|(at, first)| {
            let (mut end, mut later) = (first.span.end, text[at..].iter());
            for (offset, wanted) in self.terms.iter().enumerate().skip(1) {
                let next = later.find(|term| term.position >= first.position + offset)?;
                end = (next.text == *wanted).then_some(next.span.end)?;
            }
            Some(first.span.start..end)
        })
    }

    /// Whether it is looked for in the text, and not in the speaker's name.
    pub(crate) fn is_text(&self) -> bool {
        self.kind != Kind::Speaker
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// One path, id or quoted phrase: a hit has it.
    Exact,
    /// A hit has at least one of the words.
    Keywords,
    /// A question or a sentence: the answer may be in the message next to the one that matches.
    Prose,
}

/// A string that is meant as it is written.
#[derive(Clone, Debug)]
pub(super) struct Literal {
    pub(super) written: String,
    pub(super) folded: String,
    /// Whether terms alone might miss it: it has symbols or digits, or may be part of a word.
    pub(super) beyond_terms: bool,
}

#[derive(Debug)]
pub(crate) struct Analysis {
    pub(super) probes: Vec<Probe>,
    pub(super) literals: Vec<Literal>,
    pub(super) shape: Shape,
    pub(super) period: Option<Period>,
}

impl Analysis {
    pub(super) fn of(query: &SearchQuery) -> Self {
        let text = query.text.as_str();
        let all: Vec<Term> = terms(text).collect();
        let chunks = chunks(text);
        let literal = |chunk: &Chunk| chunk.is_literal(text);
        let operator = |term: &Term| matches!(&text[term.span.clone()], "OR" | "AND");
        let shape = match &chunks[..] {
            [only] if literal(only) => Shape::Exact,
            _ if all.iter().any(|term| term.stop && !operator(term)) && all.len() > 2 => {
                Shape::Prose
            }
            _ if chunks.len() > 3 && !all.iter().any(operator) => Shape::Prose,
            _ => Shape::Keywords,
        };
        let period = Period::find(text, query.asked_at).filter(|_| shape != Shape::Exact);
        let mut analysis = Self { probes: Vec::new(), literals: Vec::new(), shape, period };
        let is_symbol = |chunk: &&Chunk| !text[chunk.span.clone()].contains(char::is_alphanumeric);
        let literals = chunks.iter().filter(|c| literal(c) && (all.is_empty() || !is_symbol(c)));
        literals.take(MAX_LITERALS).for_each(|chunk| analysis.add_literal(text, chunk));
        if shape != Shape::Exact {
            analysis.add_terms(&all, text);
        }
        analysis
    }

    /// Whether anything in it says what it is about.
    pub(super) fn has_subject(&self) -> bool {
        self.probes.iter().any(|probe| probe.subject > 0.25)
    }

    fn add_literal(&mut self, text: &str, chunk: &Chunk) {
        let written = &text[chunk.span.clone()];
        let mut units: Vec<Term> = terms(written).collect();
        units.dedup_by_key(|term| term.position);
        let is_words = !units.is_empty() && written.chars().all(|c| c.is_alphabetic() || c == ' ');
        let beyond_terms = chunk.starred || !is_words;
        self.literals.push(Literal {
            written: written.into(),
            folded: fold(written),
            beyond_terms,
        });
        let is_subject = units.iter().any(|term| subject_weight(term, written) > 0.0);
        if units.len() > 1 || !units.is_empty() && self.shape == Shape::Exact {
            self.probes.push(Probe {
                terms: units.into_iter().take(MAX_TERMS).map(|term| term.text).collect(),
                span: chunk.span.clone(),
                kind: Kind::Phrase,
                weight: 1.0,
                subject: f32::from(is_subject && self.shape == Shape::Exact),
            });
        }
    }

    fn add_terms(&mut self, all: &[Term], text: &str) {
        let is_pair =
            |term: &Term| term.text.starts_with(is_unspaced) && term.text.chars().count() > 1;
        let around = |at: usize| all[at.saturating_sub(1)..all.len().min(at + 2)].iter();
        let only_stop_words = all.iter().all(|term| term.stop);
        let mut seen = HashSet::new();
        let mut probes = Vec::new();
        for (at, term) in all.iter().enumerate() {
            let kind = match text[term.span.clone()].starts_with(is_unspaced) {
                false => Kind::Word,
                true if is_pair(term) => Kind::Pair,
                true => Kind::Character,
            };
            let mut subject = subject_weight(term, text);
            let mut pairs =
                around(at).filter(|near| is_pair(near) && near.span.contains(&term.span.start));
            let skipped = match kind {
                Kind::Character if self.shape == Shape::Keywords => pairs.next().is_some(),
                Kind::Character => pairs.any(|pair| pair.stop),
                _ => false,
            };
            if (term.stop || skipped) && !only_stop_words || !seen.insert(&term.text) {
                continue;
            }
            if self.period.as_ref().is_some_and(|period| period.span.contains(&term.span.start)) {
                subject = 0.0;
            }
            let share = match kind {
                Kind::Character => 0.5,
                // A pair with a particle in it mostly straddles two words.
                Kind::Pair if around(at).any(|near| near.stop) => 0.3,
                _ => 1.0,
            };
            let weight = share * if subject == 1.0 { 1.0 } else { 0.5 };
            let (terms, span) = (vec![term.text.clone()], term.span.clone());
            probes.push(Probe { terms, span, kind, weight, subject: subject * share });
        }
        promote_personal(&mut probes, all, text);
        if probes.len() > MAX_TERMS {
            probes.drain(MAX_TERMS / 2..probes.len() - MAX_TERMS / 2);
        }
        for probe in probes {
            let terms = vec![speaker_term(&probe.terms[0])];
            let speaker = Probe { terms, kind: Kind::Speaker, subject: 0.0, ..probe.clone() };
            self.probes.extend([probe, speaker]);
        }
    }
}

/// Whether `text` has no subject at all, as in a greeting or thanks.
pub(crate) fn is_small_talk(text: &str) -> bool {
    terms(text).all(|term| subject_weight(&term, text) == 0.0)
}

/// What a word of [`ASKING`] counts for.
const LIGHT: f32 = 0.2;

/// How much a term of `text` says of its subject.
fn subject_weight(term: &Term, text: &str) -> f32 {
    static CHATTER: LazyLock<HashSet<String>> =
        LazyLock::new(|| terms(SMALL_TALK).map(|term| fold(&SMALL_TALK[term.span])).collect());
    static ASKS: LazyLock<HashSet<String>> =
        LazyLock::new(|| terms(ASKING).map(|term| term.text).collect());
    if term.stop || CHATTER.contains(&fold(&text[term.span.clone()])) {
        0.0
    } else if ASKS.contains(&term.text) {
        LIGHT
    } else {
        1.0
    }
}

/// In "What is my name?", the word that usually only frames a question is all there is.
fn promote_personal(probes: &mut [Probe], all: &[Term], text: &str) {
    let has = |words: &[&str]| all.iter().any(|term| words.contains(&term.text.as_str()));
    let is_question = text.contains(['?', '？']) || has(&["what", "which", "什"]);
    if is_question && has(&FIRST_PERSON) && probes.iter().all(|probe| probe.subject <= 0.3) {
        let personal = hermes_text::keywords(PERSONAL);
        for probe in probes.iter_mut().filter(|probe| personal.contains(&probe.terms[0])) {
            (probe.subject, probe.weight) = (probe.subject / LIGHT, probe.weight * 2.0);
        }
    }
}

/// A quoted phrase, or a run without spaces less the punctuation of the sentence around it.
struct Chunk {
    span: Range<usize>,
    quoted: bool,
    /// It ended in `*`, which asks for words that begin so.
    starred: bool,
}

impl Chunk {
    fn is_literal(&self, text: &str) -> bool {
        let written = &text[self.span.clone()];
        let word = written.strip_suffix("'s").or(written.strip_suffix("’s")).unwrap_or(written);
        let is_word = |c: char| c.is_alphabetic() || !c.is_ascii() && terms(word).nth(1).is_none();
        let is_plain = word.starts_with(char::is_alphabetic) && word.chars().all(is_word);
        self.quoted || self.starred || !is_plain && !written.contains(is_unspaced)
    }
}

fn chunks(text: &str) -> Vec<Chunk> {
    const QUOTES: [(char, char); 4] = [('"', '"'), ('“', '”'), ('`', '`'), ('「', '」')];
    let (mut chunks, mut at) = (Vec::new(), 0);
    loop {
        let rest = text[at..].trim_start();
        at = text.len() - rest.len();
        let quoted = QUOTES.iter().find_map(|&(open, close)| {
            let (inside, _) = rest.strip_prefix(open)?.split_once(close)?;
            (!inside.trim().is_empty()).then_some((open, inside, close))
        });
        if let Some((open, inside, close)) = quoted {
            let start = at + open.len_utf8();
            chunks.push(Chunk { span: start..start + inside.len(), quoted: true, starred: false });
            at = start + inside.len() + close.len_utf8();
            at = text.len() - text[at..].trim_start_matches(['?', '!', '.', ',']).len();
            continue;
        }
        let Some(run) = rest.split_whitespace().next() else { return chunks };
        let opened = run.trim_start_matches(['(', '[', '"', '\'', '¿', '¡']);
        let bare =
            opened.trim_end_matches([')', ']', '"', '\'', '?', '!', '.', ',', ';', ':', '*']);
        let start = at + run.len() - opened.len();
        let span = if bare.is_empty() { at..at + run.len() } else { start..start + bare.len() };
        chunks.push(Chunk { span, quoted: false, starred: run.ends_with('*') });
        at += run.len();
    }
}
