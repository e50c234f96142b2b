//! Turns text into the terms that a search index stores and a query looks for.

mod recent;
mod words;

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Changes whenever [`terms`] would give another result. An index that stores terms records it,
/// and is rebuilt when it differs.
pub const TERMS_VERSION: u32 = 1;

/// A longer word, such as a run of base64, is known by its first so many bytes.
const MAX_TERM_BYTES: usize = 64;

/// One unit of search.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Term {
    /// The term: in lower case, without accents, and stemmed.
    pub text: String,
    /// The bytes of the input that it came from.
    pub span: Range<usize>,
    /// Counts words, and characters of unspaced scripts. A pair shares its first character's.
    pub position: usize,
    /// Whether it is a stop word, such as `the` or `的`, which says nothing about the topic.
    pub stop: bool,
}

/// Every term of `text`, in order, stop words included.
///
/// A word gives one term. Scripts that are written without spaces (Chinese, Japanese, Thai and
/// others), and Korean, give a term for each character and one for each adjacent pair.
///
/// ```
/// let terms: Vec<_> = hermes_text::terms("Cafés in 北京").map(|term| term.text).collect();
/// assert_eq!(terms, ["cafe", "in", "北", "北京", "京"]);
/// ```
pub fn terms(text: &str) -> impl Iterator<Item = Term> + '_ {
    Terms { text, at: 0, position: 0, ready: VecDeque::new() }
}

/// The distinct terms of `text` that say what it is about, in order of first appearance.
///
/// ```
/// assert_eq!(hermes_text::keywords("Who bought the trains? Trains!"), ["buy", "train"]);
/// ```
pub fn keywords(text: &str) -> Vec<String> {
    let mut seen = HashSet::new();
    let topical = terms(text).filter(|term| !term.stop).map(|term| term.text);
    topical.filter(|term| seen.insert(term.clone())).collect()
}

/// `text` in lower case, without accents, and with full-width and ligature forms made plain.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let mut folded = String::with_capacity(text.len());
    for letter in text.nfkd().flat_map(char::to_lowercase).filter(|&c| !is_accent(c)).nfc() {
        match letter {
            'ß' => folded.push_str("ss"),
            'æ' => folded.push_str("ae"),
            'œ' => folded.push_str("oe"),
            'ø' => folded.push('o'),
            'ł' => folded.push('l'),
            'đ' => folded.push('d'),
            'ı' => folded.push('i'),
            'ς' => folded.push('σ'),
            other => folded.push(other),
        }
    }
    folded
}

/// Whether `c` is of a script in which [`terms`] gives characters and pairs in place of words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{0e00}'..='\u{0eff}'     // Thai, Lao
        | '\u{1000}'..='\u{109f}'   // Myanmar
        | '\u{1100}'..='\u{11ff}'   // Hangul jamo
        | '\u{1780}'..='\u{17ff}'   // Khmer
        | '\u{3005}'..='\u{3007}'   // 々, 〆, 〇
        | '\u{3040}'..='\u{31ff}'   // kana, bopomofo
        | '\u{3400}'..='\u{9fff}'   // Han
        | '\u{ac00}'..='\u{d7ff}'   // Hangul
        | '\u{f900}'..='\u{faff}'   // Han, compatibility forms
        | '\u{ff66}'..='\u{ffdc}'   // half-width kana and Hangul
        | '\u{20000}'..='\u{3ffff}' // Han, supplementary planes
    ) && c.is_alphanumeric()
}

/// Marks that writers leave out at will. The vowel signs of Indic scripts are not among them.
fn is_accent(c: char) -> bool {
    matches!(c, '\u{0300}'..='\u{036f}' | '\u{fe00}'..='\u{fe0f}')
        || matches!(c, '\u{0591}'..='\u{05c7}' | '\u{064b}'..='\u{065f}') && is_combining_mark(c)
}

/// Whether `c` is part of the character before it.
fn is_attached(c: char) -> bool {
    !c.is_ascii()
        && (is_combining_mark(c) || matches!(c, '\u{1160}'..='\u{11ff}' | '\u{ff9e}' | '\u{ff9f}'))
}

struct Terms<'a> {
    text: &'a str,
    at: usize,
    position: usize,
    ready: VecDeque<Term>,
}

impl Iterator for Terms<'_> {
    type Item = Term;

    fn next(&mut self) -> Option<Term> {
        loop {
            if let Some(term) = self.ready.pop_front() {
                return Some(term);
            }
            let mut rest = self.text[self.at..].char_indices();
            let (skipped, first) = rest.find(|(_, c)| c.is_alphanumeric())?;
            let start = self.at + skipped;
            if is_unspaced(first) {
                self.character(start);
            } else {
                self.word(start);
            }
            self.position += 1;
        }
    }
}

impl Terms<'_> {
    /// Where the run ends that begins with the character at `start` and goes on while `more`.
    fn end_of(&self, start: usize, more: impl Fn(char) -> bool) -> usize {
        let mut rest = self.text[start..].char_indices().skip(1);
        rest.find(|&(_, c)| !more(c)).map_or(self.text.len(), |(offset, _)| start + offset)
    }

    fn word(&mut self, start: usize) {
        self.at = self.end_of(start, |c| {
            c.is_ascii_alphanumeric()
                || !c.is_ascii() && !is_unspaced(c) && (c.is_alphanumeric() || is_attached(c))
        });
        let word = fold(&self.text[start..self.at]);
        let negated = word.ends_with('n')
            && ["'t", "’t"].iter().any(|end| self.text[self.at..].starts_with(end));
        let (term, stop) = if negated { (word, true) } else { recent::term(word, term_of) };
        self.push(term, start..self.at, stop);
    }

    fn character(&mut self, start: usize) {
        self.at = self.end_of(start, is_attached);
        let first = fold(&self.text[start..self.at]);
        let first_stops = words::is_stop_character(&first);
        let alone = first_stops || first.chars().all(|c| matches!(c, 'ぁ'..='ゖ' | 'ー'));
        self.push(first.clone(), start..self.at, alone);
        if self.text[self.at..].starts_with(is_unspaced) {
            let end = self.end_of(self.at, is_attached);
            let second = fold(&self.text[self.at..end]);
            let both_stop = first_stops && words::is_stop_character(&second);
            let pair = first + &second;
            let stop = both_stop || words::is_stop_word(&pair);
            self.push(pair, start..end, stop);
        }
    }

    fn push(&mut self, mut text: String, span: Range<usize>, stop: bool) {
        text.truncate(text.floor_char_boundary(MAX_TERM_BYTES));
        if !text.is_empty() {
            self.ready.push_back(Term { text, span, position: self.position, stop });
        }
    }
}

/// A folded word's term, and whether it is a stop word.
fn term_of(word: String) -> (String, bool) {
    if words::is_stop_word(&word) { (word, true) } else { (stem(word), false) }
}

/// Stems by the most common language of the word's script. Ids and numbers stay whole.
fn stem(word: String) -> String {
    if word.len() > MAX_TERM_BYTES || word.bytes().any(|byte| byte.is_ascii_digit()) {
        return word;
    }
    let algorithm = match word.chars().next() {
        Some('a'..='z') => Algorithm::English,
        Some('а'..='я') => Algorithm::Russian,
        Some('\u{0621}'..='\u{064a}') => Algorithm::Arabic,
        _ => return word,
    };
    Stemmer::create(algorithm).stem(words::base_form(&word)).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn forms_of_one_word_meet() {
        for (one, other) in [
            ("Running", "ran"),
            ("children", "child"),
            ("Zürich", "ZURICH"),
            ("cafe\u{301}", "café"),
            ("Straße", "strasse"),
            ("ＡＰＩ", "api"),
            ("книги", "Книга"),
            ("ｶﾞｲﾄﾞ", "ガイド"),
            ("\u{1109}\u{1165}\u{110b}\u{116e}\u{11af}", "서울"),
        ] {
            assert_eq!(keywords(one), keywords(other), "{one}");
            assert!(!keywords(one).is_empty(), "{one}");
        }
    }

    #[test]
    fn different_words_stay_apart() {
        assert_ne!(keywords("カート"), keywords("ガード"));
        assert_ne!(keywords("दिन"), keywords("दान"));
        assert_eq!(keywords("I won't"), [""; 0]);
        assert_eq!(keywords("I won"), ["win"]);
    }

    #[test]
    fn a_short_word_is_found_inside_an_unspaced_sentence() {
        let found = keywords("今天用Rust查了北京的天气");
        for term in ["北京", "天气", "rust"] {
            assert!(found.iter().any(|found| found == term), "{term}");
        }
        assert!(!found.iter().any(|found| found == "的"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_gives_bounded_terms_with_valid_spans(text in "(\\PC|[а-яء-ي]{1,9}|\\pM){0,40}") {
            for term in terms(&text) {
                prop_assert!(text.get(term.span).is_some());
                prop_assert!((1..=MAX_TERM_BYTES).contains(&term.text.len()));
            }
        }
    }
}
