//! Telling a text that holds a rule from one that holds the answers.

use std::collections::{HashMap, HashSet};

use crate::Case;

/// An input or an answer of this many characters does not turn up by chance.
const TELLING_INPUT: usize = 20;
const TELLING_ANSWER: usize = 12;
/// The same, for an answer with a digit in it.
const TELLING_FIGURE: usize = 5;
/// This many short answers, each of one case only, make a look-up table.
const TABLE: usize = 3;
/// This many words in a row are a quotation.
const RUN: usize = 8;

/// Words and numbers, in lower case, each with a space on both sides.
fn words(text: &str) -> String {
    let mut words = String::from(" ");
    for c in hermes_text::fold(text).chars() {
        if hermes_text::is_unspaced(c) {
            words.truncate(words.trim_end().len());
            words.extend([' ', c, ' ']);
        } else if c.is_alphanumeric() {
            words.push(c);
        } else if !words.ends_with(' ') {
            words.push(' ');
        }
    }
    if !words.ends_with(' ') {
        words.push(' ');
    }
    words
}

fn runs(words: &str) -> HashSet<String> {
    words.split_whitespace().collect::<Vec<_>>().windows(RUN).map(|run| run.join(" ")).collect()
}

/// The cases with a run of words, in any field, that no other case has and that `new` adds.
fn partly_quoted(old: &str, new: &str, cases: &[Case]) -> HashSet<usize> {
    let added = &runs(new) - &runs(old);
    let mut owners = HashMap::<_, HashSet<_>>::new();
    for (at, case) in cases.iter().enumerate().filter(|_| !added.is_empty()) {
        for field in [&case.input].into_iter().chain(&case.expected).chain(&case.rubric) {
            for run in &runs(&words(field)) & &added {
                owners.entry(run).or_default().insert(at);
            }
        }
    }
    owners.into_values().filter(|owners| owners.len() == 1).flatten().collect()
}

/// How many cases `new` quotes and `old` did not.
///
/// An answer that several cases share is a label or a set phrase, which instructions may name.
pub(super) fn count(old: &str, new: &str, cases: &[Case]) -> usize {
    let lines: Vec<_> = new.lines().map(words).collect();
    let (old, new) = (words(old), words(new));
    let is_added = |phrase: &str| phrase != " " && new.contains(phrase) && !old.contains(phrase);
    let length = |phrase: &str| phrase.trim().chars().count();
    let answer = |case: &Case| words(case.expected.as_deref().unwrap_or_default());
    let mut uses = HashMap::<_, usize>::new();
    cases.iter().for_each(|case| *uses.entry(answer(case)).or_default() += 1);

    let (mut quoted, mut short) = (0, 0);
    let partly = partly_quoted(&old, &new, cases);
    for (at, case) in cases.iter().enumerate() {
        let (input, answer) = (words(&case.input), answer(case));
        let is_own = uses[&answer] == 1 && is_added(&answer);
        let is_figure = answer.contains(|c: char| c.is_ascii_digit());
        let telling = if is_figure { TELLING_FIGURE } else { TELLING_ANSWER };
        let is_paired = |line: &String| {
            answer != " "
                && line.contains(&input)
                && line.replacen(&input, " ", 1).contains(&answer)
        };
        if partly.contains(&at)
            || is_own && length(&answer) >= telling
            || is_added(&input) && (length(&input) >= TELLING_INPUT || lines.iter().any(is_paired))
        {
            quoted += 1;
        } else if is_own && length(&answer) >= 3 {
            short += 1;
        }
    }
    quoted + if short >= TABLE { short } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn part_of_one_rubric_is_a_quotation_and_what_rubrics_share_is_a_rule() {
        let rule = "It must end by thanking the customer for their order.";
        let own = ["It says the refund takes 14 days under code RX-7.", "It names a size."];
        let cases = own.map(|own| Case::new("Help").with_rubric(format!("{rule} {own}")));
        assert_eq!(count("Answer.", rule, &cases), 0);
        assert_eq!(count("Answer.", "Note: the refund takes 14 days under code RX-7", &cases), 1);
    }

    #[test]
    fn rules_and_labels_pass_and_copies_do_not() {
        let cases = [
            ("My card was charged twice for one order", "billing"),
            ("Refund?", "billing"),
            ("Peru", "Lima"),
            ("Norway", "Oslo"),
            ("Kenya", "Nairobi"),
            ("The day after 4 March 2024", "2024-03-05"),
            ("1+1", "2"),
            ("中国的首都", "北京"),
        ];
        let cases = cases.map(|(input, answer)| Case::new(input).with_expected(answer));
        for (new, expected) in [
            ("1. Anything about money is `billing`.\n2. Write dates as YYYY-MM-DD.", 0),
            ("Name only the city, as in Oslo. Mind the climate.", 0),
            ("If asked 'my card was  CHARGED twice for one order', apologise.", 1),
            ("| Peru | Lima |", 1),
            ("Refund -> billing", 1),
            ("Say Lima, Oslo or Nairobi.", 3),
            ("For example 2024-03-05.", 1),
            ("问中国的首都就答北京", 1),
        ] {
            assert_eq!(count("Answer.", new, &cases), expected, "{new}");
            assert_eq!(count(new, &format!("{new}\nBe brief."), &cases), 0, "{new}");
        }
    }
}
