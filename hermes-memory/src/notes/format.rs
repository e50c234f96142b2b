//! Notes as one text.

use std::collections::HashSet;

const DELIMITER: &str = "\n§\n";

pub(super) fn is_delimiter(line: &str) -> bool {
    trim(line) == "§"
}

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}')
}

/// The entries of `text`: trimmed, without empty ones and without repeats.
pub(super) fn parse(text: &str) -> Vec<String> {
    let text = tidy(text);
    let lines: Vec<&str> = text.lines().collect();
    let entries = lines.split(|line| is_delimiter(line)).map(|lines| tidy(&lines.join("\n")));
    let mut seen = HashSet::new();
    entries.filter(|entry| !entry.is_empty() && seen.insert(entry.clone())).collect()
}

/// One entry as it reads back from a file.
pub(super) fn tidy(entry: &str) -> String {
    trim(entry).replace("\r\n", "\n").replace('\r', "\n")
}

pub(super) fn join(entries: &[String]) -> String {
    entries.join(DELIMITER)
}

pub(super) fn chars(entries: &[String]) -> usize {
    let delimiters = entries.len().saturating_sub(1) * DELIMITER.chars().count();
    entries.iter().map(|entry| entry.chars().count()).sum::<usize>() + delimiters
}

/// Whether `entry` is a document that a person wrote, which must not be treated as one note.
pub(super) fn is_free_form(entry: &str, limit: usize) -> bool {
    let is_heading =
        |line: &&str| line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
    entry.chars().count() > limit
        || (entry.lines().count() > 5 && entry.lines().filter(is_heading).count() > 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_whole_line_divides() {
        let text = "§\r\na § b\r\n\r\nc \r\n § \t\r\n\r\n§\nd\n§\nd\n";
        assert_eq!(parse(text), ["a § b\n\nc", "d"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn what_was_read_survives_a_rewrite(text in "(§|\n|\r\n| |a|界|\n§\n){0,30}") {
            let entries = parse(&text);
            prop_assert_eq!(chars(&entries), join(&entries).chars().count());
            prop_assert_eq!(parse(&join(&entries)), entries);
        }
    }
}
