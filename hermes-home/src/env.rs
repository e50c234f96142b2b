//! `.env`, laid over the process's environment.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use hermes_types::Secret;

use crate::HomeError;

pub(crate) const MAX_ENV_BYTES: u64 = 1 << 20;

/// The variables that a home sees: those of its `.env`, and below them the process's own.
///
/// The process's environment is never changed, so two homes in one process stay apart.
#[derive(Clone, Default)]
pub struct Env {
    file: BTreeMap<String, String>,
    process: BTreeMap<String, String>,
}

impl Env {
    /// Also returns the numbers of the lines that could not be read.
    pub(crate) fn parse(text: &str, process: BTreeMap<String, String>) -> (Self, Vec<usize>) {
        let mut env = Self { file: BTreeMap::new(), process };
        let (assignments, bad_lines) = assignments(text);
        for Assignment { name, value, .. } in assignments {
            let value = substitute(&value, |reference| {
                let (name, default) = reference.split_once(":-").unwrap_or((reference, ""));
                Some(env.get(name).unwrap_or(default).to_owned())
            });
            env.file.insert(name.into(), value);
        }
        (env, bad_lines)
    }

    /// The value of a variable. An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.lookup(name).filter(|value| !value.is_empty())
    }

    /// The value of a variable that is a switch.
    #[cfg(any(feature = "api", feature = "telegram"))]
    pub(crate) fn switch(&self, name: &str) -> Result<Option<bool>, HomeError> {
        let wrong = || {
            HomeError::new(crate::HomeErrorKind::Config, format!("{name}: expected true or false"))
        };
        self.get(name).map(|word| hermes_types::text::yes_or_no(word).ok_or_else(wrong)).transpose()
    }

    /// The value of a variable that holds a key or a token.
    pub fn secret(&self, name: &str) -> Option<Secret> {
        self.get(name).map(|value| Secret::new(value.trim()))
    }

    /// The variables that `.env` itself sets, by name.
    pub fn in_file(&self) -> impl Iterator<Item = (&str, &str)> {
        self.file.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The variables of the process, by name, including any that `.env` hides.
    pub(crate) fn in_process(&self) -> impl Iterator<Item = (&str, &str)> {
        self.process.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Replaces each `${NAME}`. One that is not set stays as it is.
    pub(crate) fn expand(&self, text: &str) -> String {
        substitute(text, |name| self.lookup(name).map(str::to_owned))
    }

    /// As if `.env` held it.
    pub(crate) fn insert(&mut self, name: String, value: &str) {
        self.file.insert(name, value.into());
    }

    fn lookup(&self, name: &str) -> Option<&str> {
        self.file.get(name).or_else(|| self.process.get(name)).map(String::as_str)
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Env").field("file", &self.file.keys()).finish_non_exhaustive()
    }
}

/// Stops substituting at the size limit, so that values that double each other stay small.
fn substitute(mut text: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    let mut result = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((reference, after)) = rest.split_once('}')
        && result.len() as u64 <= MAX_ENV_BYTES
    {
        result += before;
        let value = lookup(reference).filter(|value| value.len() as u64 <= MAX_ENV_BYTES / 16);
        result += &value.unwrap_or_else(|| format!("${{{reference}}}"));
        text = after;
    }
    result + text
}

struct Assignment<'a> {
    name: &'a str,
    value: String,
    /// From the start of its first line to the end of its last.
    lines: Range<usize>,
    /// The value as written, with its quotes.
    written: Range<usize>,
}

fn assignments(text: &str) -> (Vec<Assignment<'_>>, Vec<usize>) {
    let (mut found, mut bad_lines) = (Vec::new(), Vec::new());
    let (mut start, mut number) = (0, 1);
    while start < text.len() {
        let mut end = line_end(text, start);
        let line = text[start..end].trim();
        if !line.is_empty() && !line.starts_with('#') {
            match assignment(text, start..end) {
                Some(assignment) => {
                    end = assignment.lines.end;
                    found.push(assignment);
                }
                None => bad_lines.push(number),
            }
        }
        number += text[start..end].matches('\n').count();
        start = end;
    }
    (found, bad_lines)
}

fn line_end(text: &str, from: usize) -> usize {
    text[from..].find('\n').map_or(text.len(), |newline| from + newline + 1)
}

fn assignment(text: &str, line: Range<usize>) -> Option<Assignment<'_>> {
    let (left, right) = text[line.clone()].split_once('=')?;
    let name = match left.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] if is_name(name) => name,
        _ => return None,
    };
    let unpadded = right.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
    let start = line.end - unpadded.len();
    let (value, length) = if unpadded.starts_with(['"', '\'']) {
        unquote(&text[start..])?
    } else {
        let comment = [" #", "\t#"].iter().filter_map(|mark| right.find(mark)).min();
        let value = right[..comment.unwrap_or(right.len())].trim();
        (value.to_owned(), value.len())
    };
    let end = line_end(text, start + length);
    let rest = text[start + length..end].trim();
    let (lines, written) = (line.start..end, start..start + length);
    (rest.is_empty() || rest.starts_with('#')).then_some(Assignment { name, value, lines, written })
}

/// Reads the quoted value at the start of `text`, and says how many bytes it takes.
fn unquote(text: &str) -> Option<(String, usize)> {
    let mut chars = text.char_indices();
    let (_, quote) = chars.next()?;
    let mut value = String::new();
    loop {
        match chars.next()? {
            (at, c) if c == quote => return Some((value, at + 1)),
            (_, '\\') => match chars.next()?.1 {
                c if c == quote || c == '\\' => value.push(c),
                'n' if quote == '"' => value.push('\n'),
                'r' if quote == '"' => value.push('\r'),
                't' if quote == '"' => value.push('\t'),
                c => value.extend(['\\', c]),
            },
            (_, c) => value.push(c),
        }
    }
}

pub(crate) fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// `text` with `name` set in place or appended, or, for `None`, removed.
pub(crate) fn rewrite(text: &str, name: &str, value: Option<&str>) -> Result<String, HomeError> {
    let mut result = text.to_owned();
    let (found, _) = assignments(text);
    let mut earlier = found.iter().rev().filter(|assignment| assignment.name == name);
    if let Some(value) = value {
        check_writable(name, value)?;
        let written = quote(value);
        match earlier.next() {
            Some(last) if text[last.written.end..].starts_with('#') => {
                result.replace_range(last.written.clone(), &(written + " "));
            }
            Some(last) => result.replace_range(last.written.clone(), &written),
            None if text.is_empty() || text.ends_with('\n') => {
                result += &format!("{name}={written}\n")
            }
            None => result += &format!("\n{name}={written}\n"),
        }
    }
    earlier.for_each(|assignment| result.replace_range(assignment.lines.clone(), ""));

    // A quote that an earlier line left open may be closed by what was written.
    let split = |found: Vec<Assignment<'_>>| -> (Vec<_>, Vec<_>) {
        found.into_iter().map(|it| (it.name.to_owned(), it.value)).partition(|it| it.0 == name)
    };
    let ((own, others), (_, others_before)) = (split(assignments(&result).0), split(found));
    if others != others_before || !own.iter().map(|it| it.1.as_str()).eq(value) {
        return Err(HomeError::invalid(format!(
            "cannot change `{name}` in .env without changing another line; close the quote that is open there"
        )));
    }
    Ok(result)
}

fn check_writable(name: &str, value: &str) -> Result<(), HomeError> {
    const STEERS_PROGRAMS: &[&str] = &[
        "PATH",
        "HOME",
        "SHELL",
        "BASH_ENV",
        "EDITOR",
        "VISUAL",
        "PYTHONPATH",
        "NODE_OPTIONS",
        "HERMES_HOME",
    ];
    let problem = if !is_name(name) {
        "a name has only letters, digits and `_`"
    } else if STEERS_PROGRAMS.contains(&name)
        || name.starts_with("LD_")
        || name.starts_with("DYLD_")
    {
        "it decides which programs run; set it in your shell"
    } else if value.contains('\0') {
        "its value holds a NUL character"
    } else if value.split_once("${").is_some_and(|(_, rest)| rest.contains('}')) {
        // No quoting stops the expansion, here or in the original.
        "its value holds `${...}`, which would be read back as another variable; \
         set it in your shell or, if you mean that variable, edit .env"
    } else {
        return Ok(());
    };
    Err(HomeError::invalid(format!("cannot save `{name}` in .env: {problem}")))
}

fn quote(value: &str) -> String {
    if !value.contains(|c: char| c.is_whitespace() || "#\"'\\".contains(c)) {
        return value.into();
    }
    let escaped = value.replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", escaped.replace('\n', "\\n").replace('\r', "\\r"))
}
