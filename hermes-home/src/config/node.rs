//! A YAML document as a tree that remembers where each value was written.

use std::collections::HashMap;
use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};
use serde_json::Value;

use super::path::Step;
use super::scalar;

const MAX_DEPTH: usize = 64;
/// Counts each use of an alias in full, so that nested aliases cannot exhaust memory.
const MAX_EXPANDED_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub kind: Kind,
    pub line: usize,
    pub span: Range<usize>,
    /// A collection written one item a line, right here: not in brackets and not by an alias.
    pub block: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    /// Only a `plain` (unquoted) scalar can be a null, a boolean or a number.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub key: String,
    pub line: usize,
    /// `None` for an entry that came in through a `<<` merge key.
    pub key_span: Option<Range<usize>>,
    pub value: Node,
}

#[derive(Debug)]
pub(super) struct SyntaxError {
    pub line: usize,
    pub message: String,
}

impl Node {
    /// Parses a document whose top level is a map. An empty document is an empty map.
    pub(super) fn parse(text: &str) -> Result<Self, SyntaxError> {
        let mut tree = TreeBuilder::default();
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| {
                tree.explain(text, error.marker().line(), error.kind().to_string())
            })?;
            tree.push(text, event, span)?;
        }
        match tree.root {
            Some(root @ Self { kind: Kind::Map(_), .. }) => Ok(root),
            Some(root) if !root.is_null() => {
                Err(SyntaxError::new(root.line, "expected `key: value` lines"))
            }
            _ => Ok(Self { kind: Kind::Map(Vec::new()), line: 1, span: 0..0, block: true }),
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar { text, plain: true } if scalar::is_null(text))
    }

    pub(super) fn entries(&self) -> &[Entry] {
        if let Kind::Map(entries) = &self.kind { entries } else { &[] }
    }

    pub(super) fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    pub(super) fn child(&self, step: &Step) -> Option<&Self> {
        match &self.kind {
            Kind::List(items) => items.get(step.index()?),
            _ => self.entry(step.as_str()).map(|entry| &entry.value),
        }
    }

    pub(super) fn find(&self, path: &[Step]) -> Option<&Self> {
        path.iter().try_fold(self, Self::child)
    }

    pub(super) fn to_json(&self) -> Value {
        match &self.kind {
            Kind::Scalar { text, plain: true } => scalar::resolve(text),
            Kind::Scalar { text, .. } => text.as_str().into(),
            Kind::List(items) => items.iter().map(Self::to_json).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect()
            }
        }
    }

    /// Roughly the memory that a copy takes, and how deeply it nests.
    fn weigh(&self) -> (usize, usize) {
        let add = |(bytes, depth): (usize, usize), (more, below): (usize, usize)| {
            (bytes + more, depth.max(below + 1))
        };
        let own = (size_of::<Entry>(), 0);
        match &self.kind {
            Kind::Scalar { text, .. } => (own.0 + text.len(), 0),
            Kind::List(items) => items.iter().map(Self::weigh).fold(own, add),
            Kind::Map(entries) => entries.iter().fold(own, |(bytes, depth), entry| {
                add((bytes + entry.key.len(), depth), entry.value.weigh())
            }),
        }
    }
}

impl SyntaxError {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

#[derive(Default)]
struct TreeBuilder {
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    expanded_bytes: usize,
    root: Option<Node>,
}

/// A collection whose end has not been reached. A map's children alternate key and value.
struct Open {
    node: Node,
    anchor: usize,
    children: Vec<Node>,
}

impl TreeBuilder {
    fn push(&mut self, text: &str, event: Event<'_>, span: Span) -> Result<(), SyntaxError> {
        let line = span.start.line();
        let span = span.byte_range().unwrap_or_default();
        let node = |kind, block| Node { kind, line, span: span.clone(), block };
        let anchor = event.anchor_id().unwrap_or(0);
        match event {
            Event::Scalar { value, style, tag, .. } => {
                let tagged_str = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let plain = matches!(style, ScalarStyle::Plain { .. }) && !tagged_str;
                let mut scalar = node(Kind::Scalar { text: value.into_owned(), plain }, false);
                let written = text.get(span.clone()).unwrap_or_default().trim_end();
                let omitted = matches!(style, ScalarStyle::Plain { implicit: true, .. });
                scalar.span.end = span.start + if omitted { 0 } else { written.len() };
                self.finish(scalar, anchor)
            }
            Event::Alias { anchor_id, .. } => {
                let target = self.anchors.get(&anchor_id);
                let target =
                    target.ok_or_else(|| SyntaxError::new(line, "an alias names itself"))?;
                let (bytes, depth) = target.weigh();
                self.expanded_bytes += bytes;
                if self.expanded_bytes > MAX_EXPANDED_BYTES || depth + self.open.len() > MAX_DEPTH {
                    return Err(SyntaxError::new(line, "its aliases expand to too much data"));
                }
                self.finish(node(target.kind.clone(), false), 0)
            }
            Event::SequenceStart { style, .. } => {
                self.start(node(Kind::List(Vec::new()), style == StructureStyle::Block), anchor)
            }
            Event::MappingStart { style, .. } => {
                self.start(node(Kind::Map(Vec::new()), style == StructureStyle::Block), anchor)
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { mut node, anchor, children }) = self.open.pop() else {
                    return Ok(());
                };
                let last_child = children.iter().map(|child| child.span.end).max();
                node.span.end = last_child.filter(|_| node.block).unwrap_or(span.end);
                node.kind = match node.kind {
                    Kind::Map(_) => Kind::Map(pair_up(children)?),
                    _ => Kind::List(children),
                };
                self.finish(node, anchor)
            }
            _ => Ok(()),
        }
    }

    fn start(&mut self, node: Node, anchor: usize) -> Result<(), SyntaxError> {
        if self.open.len() >= MAX_DEPTH {
            return Err(SyntaxError::new(
                node.line,
                format!("nested over {MAX_DEPTH} levels deep"),
            ));
        }
        self.open.push(Open { node, anchor, children: Vec::new() });
        Ok(())
    }

    fn finish(&mut self, node: Node, anchor: usize) -> Result<(), SyntaxError> {
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match (self.open.last_mut(), &self.root) {
            (Some(parent), _) => parent.children.push(node),
            (None, None) => self.root = Some(node),
            (None, Some(_)) if node.is_null() => {}
            (None, Some(_)) => {
                return Err(SyntaxError::new(
                    node.line,
                    "a second document; remove the `---` above",
                ));
            }
        }
        Ok(())
    }

    /// Adds what the parser's message lacks. It never quotes the file, which may hold keys.
    fn explain(&self, text: &str, line: usize, mut message: String) -> SyntaxError {
        // The parser may blame the line before the one with the tab.
        let mut near = (1..).zip(text.lines()).skip(line.saturating_sub(1)).take(2);
        if let Some((at, _)) = near.find(|(_, it)| it.trim_start_matches(' ').starts_with('\t')) {
            message += &format!("; indent line {at} with spaces, not tabs");
        } else if let Some(at) = text.lines().take(line).position(has_no_break_space) {
            message += &format!("; line {} has a no-break space, so type that line anew", at + 1);
        } else if let Some(open) = self.open.iter().find(|open| !open.node.block) {
            message += &format!("; is the bracket on line {} closed?", open.node.line);
        }
        SyntaxError::new(line.min(text.lines().count()).max(1), message)
    }
}

/// Whether it stands in the indentation or after a key, as in text that was copied from a web page.
fn has_no_break_space(line: &str) -> bool {
    line.trim_start_matches(' ').starts_with('\u{a0}') || line.contains(":\u{a0}")
}

/// As in PyYAML, the last of two equal keys wins, and `<<` supplies the keys that are missing.
fn pair_up(children: Vec<Node>) -> Result<Vec<Entry>, SyntaxError> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut positions = HashMap::new();
    let mut merged = Vec::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let Kind::Scalar { text, plain } = key.kind else {
            return Err(SyntaxError::new(key.line, "a key must be plain text; quote this value"));
        };
        if plain && text == "<<" {
            let sources = if let Kind::List(maps) = &value.kind { maps } else { &vec![value] };
            merged.extend(sources.iter().flat_map(Node::entries).cloned());
            continue;
        }
        let position = *positions.entry(text.clone()).or_insert(entries.len());
        let entry = Entry { key: text, line: key.line, key_span: Some(key.span), value };
        match entries.get_mut(position) {
            Some(earlier) => *earlier = entry,
            None => entries.push(entry),
        }
    }
    for entry in merged {
        if positions.insert(entry.key.clone(), 0).is_none() {
            entries.push(Entry { key_span: None, ..entry });
        }
    }
    Ok(entries)
}
