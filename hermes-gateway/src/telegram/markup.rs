//! Markdown to Telegram's HTML, in parts that each fit one message.
//!
//! The text is styled first and cut afterwards, so every part is whole: a code block that spans a
//! cut is closed and opened again, and no cut falls inside an escape.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// In UTF-16 units, after the markup has been parsed.
const MAX_UNITS: usize = 4096;
const MAX_ENTITIES: usize = 100;
const MAX_URL_BYTES: usize = 2048;
const MAX_INDENT: usize = 8;

#[derive(Clone, PartialEq)]
enum Style {
    /// A tag without attributes.
    Plain(&'static str),
    Link(String),
    /// With its language.
    Block(String),
}

const CODE: Style = Style::Plain("code");
const QUOTE: Style = Style::Plain("blockquote");

impl Style {
    fn tags(&self) -> (String, String) {
        match self {
            Self::Plain(name) => (format!("<{name}>"), format!("</{name}>")),
            Self::Link(url) => {
                (format!("<a href=\"{}\">", escape(url).replace('"', "&quot;")), "</a>".into())
            }
            Self::Block(language) if language.is_empty() => ("<pre>".into(), "</pre>".into()),
            Self::Block(language) => {
                (format!("<pre><code class=\"language-{language}\">"), "</code></pre>".into())
            }
        }
    }
}

/// Text, and for each run of it where it ends and how it looks.
#[derive(Default)]
struct Styled {
    text: String,
    runs: Vec<(usize, Vec<Style>)>,
    /// What applies to the next text. It holds no style twice.
    open: Vec<Style>,
    /// Line breaks that are written only if more text follows.
    breaks: usize,
}

impl Styled {
    fn push(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let mut styles = self.open.clone();
        // Code may not be bold and so on, and links and code may not hold each other.
        if styles.iter().any(|style| matches!(style, Style::Link(_))) {
            styles.retain(|style| *style != CODE);
        } else if styles.iter().any(|style| *style == CODE || matches!(style, Style::Block(_))) {
            styles
                .retain(|style| matches!(style, Style::Block(_)) || [CODE, QUOTE].contains(style));
        }
        if let Some((_, before)) = self.runs.last().filter(|_| self.breaks > 0) {
            let is_quoted = before.contains(&QUOTE) && styles.contains(&QUOTE);
            self.append(&"\n".repeat(self.breaks), Vec::from_iter(is_quoted.then_some(QUOTE)));
        }
        self.breaks = 0;
        self.append(text, styles);
    }

    fn append(&mut self, text: &str, styles: Vec<Style>) {
        self.text.push_str(text);
        match self.runs.last_mut() {
            Some((end, last)) if *last == styles => *end = self.text.len(),
            _ => self.runs.push((self.text.len(), styles)),
        }
    }

    fn push_as(&mut self, style: Style, text: &str) {
        self.open.push(style);
        self.push(text);
        self.open.pop();
    }

    fn part_by(&mut self, lines: usize) {
        self.breaks = self.breaks.max(lines);
    }

    /// The runs from the byte `start` on, each with its own start.
    fn runs_from(&self, start: usize) -> impl Iterator<Item = (usize, usize, &[Style])> {
        let runs = &self.runs[self.runs.partition_point(|(end, _)| *end <= start)..];
        runs.iter()
            .scan(start, |at, (end, styles)| Some((std::mem::replace(at, *end), *end, &styles[..])))
    }

    /// Where a part that begins at `start` must end at the latest.
    fn limit(&self, start: usize) -> usize {
        let (mut units, mut entities, mut before) = (0, 0, &[][..]);
        for (from, to, styles) in self.runs_from(start) {
            entities += styles.len() - shared(before, styles);
            before = styles;
            for (at, c) in self.text[from..to].char_indices() {
                units += c.len_utf16();
                if units > MAX_UNITS || entities > MAX_ENTITIES {
                    return from + at;
                }
            }
        }
        self.text.len()
    }

    /// Where it had best end: after a paragraph, a line or a word, or at least a whole symbol.
    fn cut(&self, start: usize) -> usize {
        let limit = self.limit(start);
        if limit == self.text.len() {
            return limit;
        }
        let half = self.text.ceil_char_boundary(start + (limit - start) / 2 + 1).min(limit);
        let after = |gap: &str| self.text[half..limit].rfind(gap).map(|at| half + at + gap.len());
        let is_joined = |at: &usize| {
            let modifies = |c| matches!(c, '\u{200d}' | '\u{fe0f}' | '\u{300}'..='\u{36f}' | '\u{1f3fb}'..='\u{1f3ff}');
            self.text[..*at].ends_with('\u{200d}') || self.text[*at..].starts_with(modifies)
        };
        let mut boundaries = (half..=limit).rev().filter(|at| self.text.is_char_boundary(*at));
        let gap = ["\n\n", "\n", " "].into_iter().find_map(after);
        gap.or_else(|| boundaries.find(|at| !is_joined(at))).unwrap_or(limit)
    }

    fn html(&self, start: usize, end: usize) -> String {
        let (mut html, mut before) = (String::new(), &[][..]);
        let runs = self.runs_from(start).take_while(|(from, ..)| *from < end);
        for (from, to, styles) in runs.chain([(end, end, &[][..])]) {
            let kept = shared(before, styles);
            html.extend(before[kept..].iter().rev().map(|style| style.tags().1));
            html.extend(styles[kept..].iter().map(|style| style.tags().0));
            html.push_str(&escape(&self.text[from..to.min(end)]));
            before = styles;
        }
        html
    }
}

fn shared(a: &[Style], b: &[Style]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// What an element that is open has to undo at its end.
#[derive(Default)]
struct Element {
    has_style: bool,
    /// An address that cannot be a link.
    afterwards: String,
}

fn style_of(tag: &Tag<'_>) -> Option<Style> {
    let is_web = |url: &str| {
        let rest =
            ["http://", "https://", "mailto:"].iter().find_map(|start| url.strip_prefix(start));
        rest.is_some_and(|rest| rest.contains('.')) && url.len() <= MAX_URL_BYTES
    };
    Some(match tag {
        Tag::Strong | Tag::Heading { .. } => Style::Plain("b"),
        Tag::Emphasis => Style::Plain("i"),
        Tag::Strikethrough => Style::Plain("s"),
        Tag::BlockQuote(_) => QUOTE,
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } if is_web(dest_url) => {
            Style::Link(dest_url.to_string())
        }
        _ => return None,
    })
}

fn style(markdown: &str) -> Styled {
    let (mut out, mut elements, mut lists) = (Styled::default(), Vec::new(), Vec::new());
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut events = Parser::new_ext(markdown, options).into_offset_iter();
    while let Some((event, source)) = events.next() {
        let block_gap = if lists.is_empty() { 2 } else { 1 };
        match event {
            Event::Start(tag @ (Tag::CodeBlock(_) | Tag::Table(_))) => {
                let is_end = |event: &Event<'_>| *event == Event::End(tag.to_end());
                let inside = events.by_ref().map(|(event, _)| event).take_while(|it| !is_end(it));
                let code: String = inside
                    .filter_map(|event| {
                        if let Event::Text(text) = event { Some(text.into_string()) } else { None }
                    })
                    .collect();
                let (code, info) = match &tag {
                    Tag::CodeBlock(CodeBlockKind::Fenced(info)) => (code.as_str(), info.as_ref()),
                    Tag::CodeBlock(_) => (code.as_str(), ""),
                    _ => (&markdown[source], ""),
                };
                let language =
                    info.chars().take_while(|c| c.is_ascii_alphanumeric() || "+#-".contains(*c));
                out.part_by(1);
                out.push_as(Style::Block(language.take(32).collect()), code.trim_end_matches('\n'));
                out.part_by(block_gap);
            }
            Event::Start(tag) => {
                let same_kind = |a: &Style, b: &Style| {
                    a == b || matches!((a, b), (Style::Link(_), Style::Link(_)))
                };
                let style =
                    style_of(&tag).filter(|new| !out.open.iter().any(|old| same_kind(old, new)));
                let mut element = Element { has_style: style.is_some(), ..Element::default() };
                out.open.extend(style);
                match tag {
                    Tag::List(first) => lists.push(first),
                    Tag::Item => {
                        let indent = "  ".repeat(lists.len().saturating_sub(1).min(MAX_INDENT));
                        let number = lists.last_mut().and_then(Option::as_mut);
                        let number = number.map(|next| std::mem::replace(next, *next + 1));
                        out.part_by(1);
                        out.push(
                            &number.map_or(format!("{indent}• "), |n| format!("{indent}{n}. ")),
                        );
                    }
                    Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                        let text = markdown[source].trim_start_matches('!');
                        if text.starts_with("[]") {
                            out.push(&dest_url);
                        } else if !element.has_style && !text.starts_with('<') {
                            element.afterwards = format!(" ({dest_url})");
                        }
                    }
                    _ => {}
                }
                elements.push(element);
            }
            Event::End(tag) => {
                let element: Element = elements.pop().unwrap_or_default();
                out.open.truncate(out.open.len() - usize::from(element.has_style));
                out.push(&element.afterwards);
                match tag {
                    TagEnd::List(_) => {
                        lists.pop();
                        out.part_by(if lists.is_empty() { 2 } else { 1 });
                    }
                    TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => {
                        out.part_by(block_gap)
                    }
                    _ => {}
                }
            }
            Event::Code(code) => out.push_as(CODE, &code),
            Event::Html(line) => {
                out.push(line.trim_end_matches('\n'));
                out.part_by(1);
            }
            Event::Text(text) | Event::InlineHtml(text) => out.push(&text),
            Event::SoftBreak | Event::HardBreak => out.part_by(1),
            Event::Rule => {
                out.push("———");
                out.part_by(block_gap);
            }
            _ => out.push(&markdown[source]),
        }
    }
    out
}

pub(super) fn render(markdown: &str) -> Vec<String> {
    let mut styled = style(markdown);
    // Such as a link definition alone, which Markdown does not show.
    if styled.text.trim().is_empty() {
        styled.push(markdown.trim());
    }
    let (mut parts, mut start) = (Vec::new(), 0);
    while start < styled.text.len() {
        let end = styled.cut(start);
        if !styled.text[start..end].trim().is_empty() {
            parts.push(styled.html(start, end));
        }
        start = end;
    }
    parts
}

/// One of [`render`]'s parts without its markup. Links' addresses are added while there is room.
pub(super) fn plain(html: &str) -> String {
    let mut pieces = html.split('<');
    let (mut text, mut urls) = (pieces.next().unwrap_or_default().to_owned(), Vec::new());
    for (tag, after) in pieces.filter_map(|piece| piece.split_once('>')) {
        urls.extend(tag.strip_prefix("a href=\"").map(|url| url.trim_end_matches('"')));
        text.push_str(after);
    }
    let unescape = |text: &str| {
        text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
    };
    let mut text = unescape(&text);
    for url in urls.into_iter().map(unescape) {
        if !text.contains(&url) && text.encode_utf16().count() + url.len() < MAX_UNITS {
            text = format!("{text}\n{url}");
        }
    }
    text
}
