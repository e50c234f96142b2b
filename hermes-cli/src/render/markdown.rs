//! Markdown as it streams: each line is final once it ends, so scrollback is never rewritten.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::highlight::code_line;
use super::styled::{BOLD, CYAN, DIM, Line, PLAIN};

/// Only the end of a longer unfinished line is shown, as no more would fit on a screen.
const MAX_PREVIEW_BYTES: usize = 8000;

#[derive(Default)]
pub(crate) struct Markdown {
    unfinished: String,
    /// The marks that opened the current code block, and its language.
    fence: Option<(String, String)>,
    /// Held back until the table ends and its columns can be lined up.
    table: Vec<String>,
}

impl Markdown {
    /// Takes more text, and returns the lines that it completes.
    pub(crate) fn push(&mut self, text: &str) -> Vec<Line> {
        let mut lines = Vec::new();
        for piece in text.split_inclusive('\n') {
            self.unfinished += piece;
            if piece.ends_with('\n') {
                self.end_line(&mut lines);
            }
        }
        lines
    }

    /// Ends the message, and returns what was still held back.
    pub(crate) fn finish(&mut self) -> Vec<Line> {
        let mut lines = Vec::new();
        if !self.unfinished.is_empty() {
            self.end_line(&mut lines);
        }
        lines.extend(table(&std::mem::take(self).table));
        lines
    }

    /// How the part that is not final looks so far.
    pub(crate) fn preview(&self) -> Vec<Line> {
        let start = self.unfinished.len().saturating_sub(MAX_PREVIEW_BYTES);
        let tail = &self.unfinished[self.unfinished.ceil_char_boundary(start)..];
        let mut lines = table(&self.table);
        lines.extend((!tail.is_empty()).then(|| self.render(tail)));
        lines
    }

    fn end_line(&mut self, lines: &mut Vec<Line>) {
        let text = std::mem::take(&mut self.unfinished);
        let (text, trimmed) = (text.trim_end(), text.trim());
        if self.fence.is_none() && trimmed.starts_with('|') && trimmed.ends_with('|') {
            self.table.push(trimmed.into());
            return;
        }
        lines.extend(table(&std::mem::take(&mut self.table)));

        let info = trimmed.trim_start_matches(['`', '~']);
        let marks = &trimmed[..trimmed.len() - info.len()];
        match &self.fence {
            Some((opening, _)) if info.is_empty() && marks.starts_with(opening) => {
                self.fence = None
            }
            None if marks.len() >= 3 && !info.contains('`') => {
                self.fence = Some((marks.into(), info.trim().to_lowercase()));
            }
            _ => return lines.push(self.render(text)),
        }
        lines.push(Line::new(DIM, text));
    }

    fn render(&self, text: &str) -> Line {
        match &self.fence {
            Some((_, language)) => code_line(language, text),
            None => prose(text),
        }
    }
}

fn prose(text: &str) -> Line {
    let body = text.trim_start();
    let mut line = Line::new(PLAIN, &text[..text.len() - body.len()]);
    let mut styles = vec![PLAIN];
    let mut link = None;
    for (event, range) in Parser::new_ext(body, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        let style = styles.last().copied().unwrap_or(PLAIN);
        match event {
            Event::Start(Tag::Item) => {
                let marker = body[range].split_whitespace().next().unwrap_or_default();
                line = line
                    .and(DIM, if marker.len() == 1 { "•" } else { marker })
                    .and(PLAIN, " ")
                    .hanging();
            }
            Event::Start(Tag::BlockQuote(_)) => line = line.and(DIM, "│ ").hanging(),
            Event::Start(Tag::Heading { .. }) => styles.push(BOLD.underline()),
            Event::Start(Tag::Strong) => styles.push(style.bold()),
            Event::Start(Tag::Emphasis) => styles.push(style.italic()),
            Event::Start(Tag::Strikethrough) => styles.push(style.strikethrough()),
            Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough) => {
                styles.pop();
            }
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                link = body[range].ends_with(')').then_some(dest_url);
            }
            // Where a link leads is always in view.
            Event::End(TagEnd::Link | TagEnd::Image) => {
                link.take().into_iter().for_each(|url| line.push(DIM, &format!(" ({url})")));
            }
            Event::Code(code) => line.push(CYAN, &code),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                line.push(style, &text)
            }
            Event::Rule => line.push(DIM, "────────"),
            _ => {}
        }
    }
    // A link definition, say, yields no event.
    if line.paint(false).trim().is_empty() { Line::new(PLAIN, text) } else { line }
}

fn table(rows: &[String]) -> Vec<Line> {
    let is_rule = |row: &&String| row.contains("--") && row.chars().all(|c| "|-: ".contains(c));
    let cells = |row: &String| -> Vec<Line> {
        let inner = row.get(1..row.len() - 1).unwrap_or_default().replace("\\|", "\0");
        let literal = |cell: &str| cell.len() == 1 || cell.starts_with(['>', '#']);
        let cell = |cell: &str| if literal(cell) { Line::new(PLAIN, cell) } else { prose(cell) };
        inner.split('|').map(|text| cell(text.replace('\0', "|").trim())).collect()
    };
    let grid: Vec<_> = rows.iter().filter(|row| !is_rule(row)).map(cells).collect();
    let mut widths = vec![0; grid.iter().map(Vec::len).max().unwrap_or(0)];
    for (column, cell) in grid.iter().flat_map(|row| row.iter().enumerate()) {
        widths[column] = widths[column].max(cell.width());
    }
    let join = |row: Vec<Line>| {
        let mut line = Line::default();
        let mut padding = None;
        for (cell, width) in row.into_iter().zip(&widths) {
            if let Some(padding) = padding.replace(width - cell.width()) {
                line.push(DIM, &format!("{} │ ", " ".repeat(padding)));
            }
            line.append(cell);
        }
        line
    };
    grid.into_iter().map(join).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::styled::{GREEN, MAGENTA};

    const SAMPLE: &str = "# Plan\n\n- **one** and `two`\n  3. [docs](http://x.test/a)\n```python\nif a: # *why*\n\tb = \"**\"\n```\n| 名前 | n |\n|---|--:|\n| a | 10 |\nsnake_case_name 2 * 3 <b>";

    fn render(pieces: impl Iterator<Item = String>) -> Vec<Line> {
        let mut markdown = Markdown::default();
        let mut lines = Vec::new();
        for piece in pieces {
            lines.extend(markdown.push(&piece));
            markdown.preview();
        }
        lines.extend(markdown.finish());
        lines
    }

    #[test]
    fn renders_the_same_however_the_stream_is_split() {
        let lines = render(std::iter::once(SAMPLE.into()));
        assert_eq!(lines, render(SAMPLE.chars().map(String::from)));
        let text: Vec<_> = lines.iter().map(|line| line.paint(false)).collect();
        let wanted = "Plan\n\n• one and two\n  3. docs (http://x.test/a)\n```python\nif a: # *why*\n    b = \"**\"\n```\n名前 │ n\na    │ 10\nsnake_case_name 2 * 3 <b>";
        assert_eq!(text.join("\n"), wanted);
        assert!(lines[5].paint(true).starts_with(&format!("{MAGENTA}if")));
        assert!(lines[6].paint(true).contains(&format!("{GREEN}\"**\"")));
    }
}
