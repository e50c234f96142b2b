//! Turns a YAML text into one with a wanted value, by the smallest edits.

use std::ops::Range;

use serde_json::{Map, Value};

use super::node::{Kind, Node};
use super::scalar::{double_quote, quote};

pub(super) fn rewrite(text: &str, root: &Node, wanted: &Value) -> String {
    let mut text = text.to_owned();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    let mut splicer = Splicer { text: &text, edits: Vec::new() };
    match wanted {
        Value::Object(entries) if root.block => splicer.map(root, entries),
        _ if root.entries().is_empty() => {
            splicer.edits.push((root.span.clone(), block(wanted, 0).trim_end().into()));
        }
        _ => splicer.edits.push((root.span.clone(), flow(wanted))),
    }

    // The sort is stable: of two insertions at one place, the more deeply nested came first.
    splicer.edits.sort_by_key(|(range, _)| range.start);
    let (mut result, mut copied) = (String::new(), 0);
    for (range, replacement) in splicer.edits {
        result += text.get(copied..range.start).unwrap_or_default();
        result += &replacement;
        copied = range.end;
    }
    result + text.get(copied..).unwrap_or_default()
}

struct Splicer<'a> {
    text: &'a str,
    edits: Vec<(Range<usize>, String)>,
}

impl Splicer<'_> {
    /// Edits a block collection item by item. Returns false if it must be replaced whole.
    fn collection(&mut self, node: &Node, wanted: &Value) -> bool {
        match (&node.kind, wanted) {
            (Kind::Map(_), Value::Object(entries)) if node.block && !entries.is_empty() => {
                self.map(node, entries);
            }
            (Kind::List(old), Value::Array(items)) if node.block && !items.is_empty() => {
                self.list(node, old, items);
            }
            _ => return false,
        }
        true
    }

    fn map(&mut self, node: &Node, wanted: &Map<String, Value>) {
        let mut indent = 0;
        for entry in node.entries() {
            let Some(key) = &entry.key_span else { continue };
            indent = self.column(key.start);
            let colon = self.text[key.end..].find(':').map_or(key.end, |at| key.end + at + 1);
            match wanted.get(&entry.key) {
                Some(value) => self.value(colon, indent, &entry.value, value),
                None => self.remove(key.start, entry.value.span.end.max(colon)),
            }
        }
        let is_new = |key: &str, value: &Value| {
            node.entry(key)
                .is_none_or(|old| old.key_span.is_none() && old.value.to_json() != *value)
        };
        let added = wanted.iter().filter(|(key, value)| is_new(key, value));
        let added = added.map(|(key, value)| (key.clone(), value.clone())).collect();
        self.append(node, block(&added, indent));
    }

    fn list(&mut self, node: &Node, old: &[Node], wanted: &[Value]) {
        let mut wanted = wanted.iter().peekable();
        let mut surplus = old.len().saturating_sub(wanted.len());
        let mut indent = 0;
        for item in old {
            let dash = self.text[..item.span.start].rfind('-').unwrap_or(item.span.start);
            indent = self.column(dash);
            if surplus > 0 && wanted.peek().is_none_or(|next| **next != item.to_json()) {
                surplus -= 1;
                self.remove(dash, item.span.end);
            } else if let Some(value) = wanted.next() {
                self.value(dash + 1, indent, item, value);
            }
        }
        self.append(node, block(&wanted.cloned().collect(), indent));
    }

    /// Makes `old`, which follows the `:` or `-` that ends at `start`, into `wanted`.
    fn value(&mut self, start: usize, indent: usize, old: &Node, wanted: &Value) {
        if old.to_json() == *wanted || self.collection(old, wanted) {
            return;
        }
        let end = if old.span.is_empty() { start } else { old.span.end.max(start) };
        let was_bracketed = !old.block && is_nested(&old.to_json());
        if was_bracketed || !is_nested(wanted) {
            self.edits.push((start..end, format!(" {}", inline(wanted))));
        } else {
            // What is left of the line, a comment perhaps, stays beside the key.
            self.edits.push((start..end, String::new()));
            let next_line = self.next_line(end);
            self.edits.push((next_line..next_line, block(wanted, indent + 2)));
        }
    }

    fn remove(&mut self, start: usize, end: usize) {
        let line_start = start - self.column(start);
        let next_line = self.next_line(end);
        if self.text[line_start..start].trim().is_empty() {
            self.edits.push((line_start..next_line, String::new()));
        } else {
            // The first key of a list item shares its line with the dash, which has to stay.
            self.edits.push((start..next_line.saturating_sub(1), String::new()));
        }
    }

    fn append(&mut self, node: &Node, lines: String) {
        let at = if node.span.is_empty() { self.text.len() } else { self.next_line(node.span.end) };
        self.edits.push((at..at, lines));
    }

    fn column(&self, at: usize) -> usize {
        at - self.text[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    fn next_line(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |newline| at + newline + 1)
    }
}

fn is_nested(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
        _ => false,
    }
}

/// The items of a collection, one a line.
pub(super) fn block(value: &Value, indent: usize) -> String {
    let pad = " ".repeat(indent);
    let item = |value| match is_nested(value) {
        true => format!("{pad}- {}", block(value, indent + 2).trim_start()),
        false => format!("{pad}- {}\n", inline(value)),
    };
    let entry = |(key, value): (&String, _)| match is_nested(value) {
        true => format!("{pad}{}:\n{}", quote(key), block(value, indent + 2)),
        false => format!("{pad}{}: {}\n", quote(key), inline(value)),
    };
    match value {
        Value::Array(items) => items.iter().map(item).collect(),
        Value::Object(entries) => entries.iter().map(entry).collect(),
        _ => String::new(),
    }
}

pub(super) fn inline(value: &Value) -> String {
    value.as_str().map_or_else(|| flow(value), quote)
}

fn flow(value: &Value) -> String {
    let string =
        |text: &str| if text.contains(['{', '}', ':']) { double_quote(text) } else { quote(text) };
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", "))
        }
        Value::Object(entries) => {
            let entries =
                entries.iter().map(|(key, value)| format!("{}: {}", string(key), flow(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        // YAML 1.1 would read JSON's `1e-7` as a string.
        Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(float) if float.fract() == 0.0 => format!("{float:.1}"),
            Some(float) => float.to_string(),
            None => number.to_string(),
        },
        _ => value.to_string(),
    }
}
