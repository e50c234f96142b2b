//! Reading the front matter of `SKILL.md`, as people really write it.

use std::collections::HashSet;
use std::ops::Range;

use gray_matter::engine::{Engine, YAML};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const MAX_FRONT_MATTER: usize = 64 << 10;
const MAX_DEPTH: usize = 64;

/// What a `SKILL.md` says about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Manifest {
    /// The declared name, else the folder's.
    pub name: String,
    /// The declared description, else the first line of the body that is not a heading.
    pub description: String,
    /// Words to find it by.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The systems that it works on. Empty means all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub platforms: Vec<String>,
    /// The runtime environments that it is offered in. Empty means all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub environments: Vec<String>,
    /// It is offered only if all of these tools and toolsets are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
    /// It is offered only if none of these tools and toolsets is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fallback_for: Vec<String>,
    /// The shell command that tests it, run in its folder: `test_command`, or `test`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_command: Option<String>,
    /// The line in the file, counted from 1, and why the front matter was not read as YAML.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flaw: Option<(usize, String)>,
}

impl Manifest {
    /// Reads the decoded text of a `SKILL.md` that lies in a folder named `folder`.
    ///
    /// This cannot fail. Front matter that is not valid YAML is read key by key, and
    /// [`flaw`](Self::flaw) says what was wrong.
    pub fn parse(text: &str, folder: &str) -> Self {
        if text.contains('\r') {
            return Self::parse(&text.replace("\r\n", "\n").replace('\r', "\n"), folder);
        }
        let front = FrontMatter::parse(text);
        let first_line = || {
            let mut lines = text[front.body..].lines().map(str::trim);
            lines.find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default().into()
        };
        Self {
            name: front.text("name").map_or_else(|| folder.into(), |name| one_line(&name)),
            description: front.text("description").unwrap_or_else(first_line),
            tags: front.list("tags"),
            platforms: front.list("platforms"),
            environments: front.list("environments"),
            requires: [front.list("requires_tools"), front.list("requires_toolsets")].concat(),
            fallback_for: [front.list("fallback_for_tools"), front.list("fallback_for_toolsets")]
                .concat(),
            test_command: ["test_command", "test"].iter().find_map(|key| scalar(front.get(key)?)),
            flaw: front.flaw,
        }
    }
}

/// The front matter of a `SKILL.md`, with its `---` lines, and the body that follows it.
pub fn split_skill(text: &str) -> (&str, &str) {
    text.split_at(FrontMatter::parse(text).body)
}

pub(crate) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// The fields of the front matter, with lower-case keys.
#[derive(Default)]
pub(crate) struct FrontMatter {
    fields: Map<String, Value>,
    /// Where the body starts.
    pub(crate) body: usize,
    pub(crate) flaw: Option<(usize, String)>,
}

impl FrontMatter {
    pub(crate) fn parse(text: &str) -> Self {
        let (block, body) = match locate(text) {
            Ok(Some(found)) => found,
            Ok(None) => return Self::default(),
            Err(body) => {
                let flaw = Some((1, "the front matter has no closing `---`".into()));
                let rest = &text[body..];
                let block = rest.split("\n\n").next().unwrap_or(rest);
                return Self { fields: key_by_key(block), body: body + block.len(), flaw };
            }
        };
        match yaml(&text[block.clone()]) {
            Ok(mut fields) => {
                // `description: [WIP]` is a list to YAML, and text to its writer.
                if let Some(value @ (Value::Array(_) | Value::Object(_))) =
                    fields.get_mut("description")
                {
                    let mut written = pieces(&text[block]).into_iter().filter_map(plain);
                    let written = written.find(|(key, _)| key.eq_ignore_ascii_case("description"));
                    *value = written.map(|(_, text)| text).into();
                }
                Self { fields, body, flaw: None }
            }
            Err((line, cause)) => Self {
                flaw: Some((line + text[..block.start].lines().count(), cause)),
                fields: key_by_key(&text[block]),
                body,
            },
        }
    }

    /// A field of `metadata.hermes`, else of the top level.
    pub(crate) fn get(&self, key: &str) -> Option<&Value> {
        let nested = self.fields.get("metadata").and_then(|value| value.get("hermes")?.get(key));
        nested.or_else(|| self.fields.get(key))
    }

    pub(crate) fn text(&self, key: &str) -> Option<String> {
        scalar(self.fields.get(key)?)
    }

    pub(crate) fn list(&self, key: &str) -> Vec<String> {
        self.get(key).map(names).unwrap_or_default()
    }
}

fn scalar(value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => return None,
    };
    (!text.is_empty()).then_some(text)
}

/// A list of names, written as a YAML list, as `{name: …}` items or with commas.
pub(crate) fn names(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => {
            items.iter().filter_map(|item| scalar(item.get("name").unwrap_or(item))).collect()
        }
        Value::String(text) => text
            .split(',')
            .map(|item| item.trim_matches([' ', '\t', '[', ']', '"', '\'']).to_owned())
            .filter(|item| !item.is_empty())
            .collect(),
        _ => Vec::new(),
    }
}

/// The range of the YAML and the start of the body. `Err` holds the start of an unclosed block.
fn locate(text: &str) -> Result<Option<(Range<usize>, usize)>, usize> {
    let (mut start, mut at) = (None, 0);
    for line in text.split_inclusive('\n') {
        let end = at + line.len();
        match (start, line.trim_start_matches('\u{feff}').trim_end()) {
            (None, "") => {}
            (None, "---") => start = Some(end),
            (None, _) => break,
            (Some(start), "---") => return Ok(Some((start..at, end))),
            (Some(_), _) => {}
        }
        at = end;
    }
    start.map_or(Ok(None), Err)
}

/// Parses YAML, or gives the line and the cause.
fn yaml(block: &str) -> Result<Map<String, Value>, (usize, String)> {
    check_cost(block)?;
    let pod = YAML::parse(block).map_err(|error| {
        let message = error.to_string();
        let (cause, place) = message.rsplit_once(" at byte ").unwrap_or((&message, ""));
        let line = place.split(' ').skip_while(|word| *word != "line").nth(1);
        let cause = cause.split_once(": ").map_or(cause, |(_, cause)| cause);
        (line.and_then(|line| line.parse().ok()).unwrap_or(1), format!("not valid YAML: {cause}"))
    })?;
    match pod.deserialize() {
        Ok(Value::Object(fields)) => {
            // An exact key wins over one in another case.
            let mut fields: Vec<_> = fields.into_iter().collect();
            fields.sort_by(|a, b| a.0.cmp(&b.0));
            Ok(fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect())
        }
        Ok(Value::Null) => Ok(Map::new()),
        _ => Err((1, "the front matter is not a set of `key: value` lines".into())),
    }
}

/// The YAML engine copies what an alias names and recurses without a limit, so both are bounded
/// here. Each alias at most doubles the document.
fn check_cost(block: &str) -> Result<(), (usize, String)> {
    if block.len() > MAX_FRONT_MATTER {
        return Err((1, "the front matter is over 64 KiB".into()));
    }
    // The first letters are enough to tell most emphasis from an alias.
    let anchors: HashSet<_> =
        block.match_indices('&').map(|(at, _)| block[at + 1..].chars().next()).collect();
    let (mut expanded, mut brackets) = (block.len(), 0_usize);
    for (index, line) in block.lines().enumerate() {
        let (mut previous, mut nesting) = (' ', 0);
        for (at, c) in line.char_indices() {
            let names_anchor = || {
                let first = line[at + 1..].chars().next().filter(|c| !matches!(c, ' ' | '\t'));
                first.is_some() && anchors.contains(&first)
            };
            match c {
                '*' if !previous.is_alphanumeric() && names_anchor() => {
                    expanded = expanded.saturating_mul(2);
                }
                '[' | '{' => brackets += 1,
                ']' | '}' => brackets = brackets.saturating_sub(1),
                ' ' | '\t' if matches!(previous, '-' | '?' | ':') => nesting += 1,
                _ => {}
            }
            previous = c;
            if expanded > 16 * MAX_FRONT_MATTER {
                return Err((index + 1, "the front matter has too many YAML aliases".into()));
            }
            if brackets > MAX_DEPTH || nesting > MAX_DEPTH {
                return Err((index + 1, "the front matter is nested too deeply".into()));
            }
        }
    }
    Ok(())
}

/// Splits a block at its unindented `key:` lines. Each piece holds what is indented below it.
fn pieces(block: &str) -> Vec<&str> {
    let (mut starts, mut at) = (vec![0], 0);
    for line in block.split_inclusive('\n') {
        if at > 0 && line.contains(':') && line.starts_with(char::is_alphanumeric) {
            starts.push(at);
        }
        at += line.len();
    }
    starts.push(block.len());
    starts.windows(2).map(|ends| &block[ends[0]..ends[1]]).collect()
}

/// The key and the plain text of a piece that is not YAML.
fn plain(piece: &str) -> Option<(&str, String)> {
    let (key, rest) = piece.split_once(':')?;
    let mut lines = rest.lines();
    let first = lines.next().unwrap_or_default();
    let continued = lines.take_while(|line| line.starts_with([' ', '\t']));
    let lines: Vec<_> = std::iter::once(first).chain(continued).map(str::trim).collect();
    Some((key.trim(), lines.join(" ").trim().to_owned()))
}

/// One bad line must not cost the gates and lists on the others, so each key is parsed alone.
fn key_by_key(block: &str) -> Map<String, Value> {
    let block = &block[..block.floor_char_boundary(MAX_FRONT_MATTER)];
    let mut fields = Map::new();
    let aliases_are_cheap = check_cost(block).is_ok();
    for piece in pieces(block) {
        let piece = piece.replace('\t', "  ");
        let parsed = (aliases_are_cheap || !piece.contains('&')).then(|| yaml(&piece).ok());
        let found = parsed.flatten().unwrap_or_else(|| {
            plain(&piece).map(|(key, text)| (key.to_lowercase(), text.into())).into_iter().collect()
        });
        for (key, value) in found {
            fields.entry(key).or_insert(value);
        }
    }
    fields
}

/// `text` with quotes around each one-line value that kept its front matter from being YAML.
pub(crate) fn with_valid_yaml(text: &str) -> String {
    let Ok(Some((block, _))) = locate(text) else { return text.into() };
    if yaml(&text[block.clone()]).is_ok() || check_cost(&text[block.clone()]).is_err() {
        return text.into();
    }
    let mended = pieces(&text[block.clone()]).into_iter().map(|piece| match plain(piece) {
        Some((key, value)) if piece.trim_end().lines().count() == 1 && yaml(piece).is_err() => {
            format!("{key}: {}\n", Value::from(value))
        }
        _ => piece.to_owned(),
    });
    format!("{}{}{}", &text[..block.start], mended.collect::<String>(), &text[block.end..])
}

/// The text of a `SKILL.md` with the given parts. Its front matter is valid YAML whatever they hold.
pub fn compose_skill(name: &str, description: &str, body: &str) -> String {
    let is_word = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && !["null", "true", "false", "yes", "no", "on", "off"].contains(&name);
    let name = if is_word { name.to_owned() } else { quoted(name) };
    let description = quoted(&one_line(description));
    format!("---\nname: {name}\ndescription: {description}\n---\n\n{}\n", body.trim())
}

/// `text` as a YAML string. Where even that would be refused, every mark in it is escaped.
fn quoted(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    if yaml(&format!("name: name\ndescription: {quoted}\n")).is_ok() {
        return quoted;
    }
    let escape = |c: char| match c.is_alphanumeric() || c == ' ' {
        true => c.to_string(),
        false => format!("\\U{:08X}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
