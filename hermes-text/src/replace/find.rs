//! Finding a quote in text that it does not match byte for byte.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

/// A simplified copy of a text, with the way back to the original.
pub(super) struct Folded<'a> {
    text: Cow<'a, str>,
    /// For each byte of `text`, and for its end, the offset in the original. Empty if they are equal.
    offsets: Vec<usize>,
}

impl<'a> Folded<'a> {
    /// `text` with `\r\n` as `\n`.
    pub(super) fn line_ends(text: &'a str) -> Self {
        if !text.contains("\r\n") {
            return Self { text: text.into(), offsets: Vec::new() };
        }
        Self::with(text, |previous, c, rest| match c {
            '\r' if rest.starts_with('\n') => Some('\n'),
            '\n' if previous == Some('\r') => None,
            _ => Some(c),
        })
    }

    /// `text` with each run of white space as one space, and with plain punctuation.
    pub(super) fn spacing(text: &'a str) -> Self {
        Self::with(text, |previous, c, _| match c {
            _ if c.is_whitespace() => (!previous.is_some_and(char::is_whitespace)).then_some(' '),
            '‘' | '’' | '‚' | '′' => Some('\''),
            '“' | '”' | '„' | '″' => Some('"'),
            '‐'..='―' | '−' => Some('-'),
            _ => Some(c),
        })
    }

    fn with(original: &str, fold: impl Fn(Option<char>, char, &str) -> Option<char>) -> Self {
        let (mut text, mut offsets, mut previous) = (String::new(), Vec::new(), None);
        for (offset, c) in original.char_indices() {
            if let Some(folded) = fold(previous, c, &original[offset + c.len_utf8()..]) {
                text.push(folded);
                offsets.resize(text.len(), offset);
            }
            previous = Some(c);
        }
        offsets.push(original.len());
        Self { text: text.into(), offsets }
    }

    /// Where `needle` is in the original. A match that overlaps a lone one is included, so that
    /// `aa` is not taken to be unique in `aaa`.
    pub(super) fn find(&self, needle: &str) -> Vec<Range<usize>> {
        let mut starts: Vec<_> = self.text.match_indices(needle).map(|(at, _)| at).collect();
        if let [only] = starts[..] {
            let next = self.text.ceil_char_boundary(only + 1);
            starts.extend(self.text[next..].find(needle).map(|at| next + at));
        }
        let original = |at: usize| self.offsets.get(at).copied().unwrap_or(at);
        starts.into_iter().map(|at| original(at)..original(at + needle.len())).collect()
    }
}

/// `text` as [`Folded::spacing`] has it, and trimmed.
pub(super) fn fold(text: &str) -> String {
    Folded::spacing(text.trim()).text.into_owned()
}

/// The indexes at which `quoted` occurs in `lines`, in the strictest of three forms that occurs at
/// all: exactly, but for trailing space, or but for all spacing and typographic punctuation. Line
/// ends never count.
pub fn find_lines(lines: &[&str], quoted: &[&str]) -> Vec<usize> {
    let forms: [fn(&str) -> Cow<'_, str>; 3] = [
        |line| line.trim_end_matches(['\r', '\n']).into(),
        |line| line.trim_end().into(),
        |line| fold(line).into(),
    ];
    let found = |form: fn(&str) -> Cow<'_, str>| {
        let lines: Vec<_> = lines.iter().map(|line| form(line)).collect();
        let quoted: Vec<_> = quoted.iter().map(|line| form(line)).collect();
        let windows = lines.windows(quoted.len()).enumerate();
        windows.filter(|(_, window)| *window == quoted).map(|(at, _)| at).collect::<Vec<_>>()
    };
    if quoted.is_empty() {
        return Vec::new();
    }
    forms.into_iter().map(found).find(|found| !found.is_empty()).unwrap_or_default()
}

/// The line of `text`, with its number, that is most like the first misquoted line of `quote`.
pub(super) fn closest_line(text: &str, quote: &str) -> Option<(usize, String)> {
    let short = |line: &str| line.trim().chars().take(200).collect::<String>();
    let present: HashSet<_> = text.lines().map(str::trim).collect();
    let wrong = short(quote.lines().map(str::trim).find(|line| !present.contains(line))?);
    text.lines()
        .take(50_000)
        .enumerate()
        .map(|(index, line)| (strsim::sorensen_dice(&short(line), &wrong), index, line))
        .filter(|(score, ..)| *score >= 0.5)
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, index, line)| (index + 1, short(line)))
}
