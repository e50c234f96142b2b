use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::output::clean;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(crate) const MAGENTA: Style = AnsiColor::Magenta.on_default();
pub(super) const CYAN: Style = AnsiColor::Cyan.on_default();

/// One line of styled text. Its text never holds a control character.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Line {
    spans: Vec<(Style, String)>,
    /// How far its further rows are indented when it is wrapped.
    pub hang: usize,
    /// Left for the terminal to wrap, so that it can be copied in one piece.
    pub verbatim: bool,
}

impl Line {
    pub(crate) fn new(style: Style, text: &str) -> Self {
        Self::default().and(style, text)
    }

    pub(crate) fn and(mut self, style: Style, text: &str) -> Self {
        self.push(style, text);
        self
    }

    /// Indents further rows to where the line ends so far.
    pub(crate) fn hanging(mut self) -> Self {
        self.hang = self.width();
        self
    }

    pub(crate) fn push(&mut self, style: Style, text: &str) {
        let text = clean(text).replace('\t', "    ").replace('\n', " ");
        match self.spans.last_mut() {
            Some((last, joined)) if *last == style => joined.push_str(&text),
            _ => self.spans.push((style, text)),
        }
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.spans.extend(other.spans);
    }

    pub(crate) fn width(&self) -> usize {
        self.spans.iter().map(|(_, text)| text.width()).sum()
    }

    pub(crate) fn paint(&self, color: bool) -> String {
        let paint = |(style, text): &(Style, String)| match color {
            true => format!("{style}{text}{style:#}"),
            false => text.clone(),
        };
        self.spans.iter().map(paint).collect()
    }

    /// Rows of at most `width` cells, broken at spaces and between wide characters.
    pub(crate) fn wrap(&self, width: usize) -> Vec<Self> {
        let width = width.max(2);
        let hang = if self.hang * 2 < width { self.hang } else { 0 };
        let chars: Vec<_> =
            self.spans.iter().flat_map(|(style, text)| text.chars().map(|c| (*style, c))).collect();
        let mut rows = Vec::new();
        let mut rest = chars.as_slice();
        loop {
            let indent = if rows.is_empty() { 0 } else { hang };
            let (taken, after) = rest.split_at(row_length(rest, width - indent));
            let mut row = Self::new(PLAIN, &" ".repeat(indent));
            for run in taken.chunk_by(|a, b| a.0 == b.0) {
                row.spans.push((run[0].0, run.iter().map(|(_, c)| c).collect()));
            }
            rows.push(row);
            rest = &after[after.iter().take_while(|(_, c)| *c == ' ').count()..];
            if rest.is_empty() {
                return rows;
            }
        }
    }
}

/// How many of `chars` go into a row with this much room: at least one, if there are any.
fn row_length(chars: &[(Style, char)], room: usize) -> usize {
    let (mut used, mut last_break) = (0, 0);
    for (at, &(_, c)) in chars.iter().enumerate() {
        // The emoji selector widens the character before it.
        let cells = if c == '\u{FE0F}' { 1 } else { c.width().unwrap_or(0) };
        if c == ' ' || cells == 2 && c.is_alphabetic() {
            last_break = at;
        }
        used += cells;
        if used > room {
            return if last_break * 3 > at { last_break } else { at.max(1) };
        }
    }
    chars.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_fit_any_width_and_lose_nothing() {
        let text = "some words, 东京会议改到星期四。☀️ and averyveryverylongword 🍵";
        let line = Line::new(BOLD, "• ").hanging().and(PLAIN, text);
        for width in 2..50 {
            let rows = line.wrap(width);
            assert!(rows.iter().all(|row| row.width() <= width), "{width}");
            let joined: String = rows.iter().map(|row| row.paint(false)).collect();
            assert_eq!(joined.replace(' ', ""), format!("•{text}").replace(' ', ""));
        }
        assert_eq!(line.wrap(12)[1].paint(false), "  words, 东");
    }

    #[test]
    fn controls_do_not_survive() {
        let line = Line::new(PLAIN, "a\x1b[2J\u{9b}1m\r\x07\u{202E}b");
        assert_eq!(line.paint(true), "a[2J1mb");
    }
}
