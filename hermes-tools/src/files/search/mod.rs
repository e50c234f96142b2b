//! `search_files`. Both ways of searching fill one [`Found`], so their results look the same.

#[cfg(feature = "local")]
mod direct;
mod remote;

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher};
use hermes_types::{ToolContext, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::read::count;
use super::{FileAccess, Files};
use crate::FileKind;

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// A search stops once it has counted this many matches or files.
const MAX_COUNTED: usize = 100_000;
const MAX_LIMIT: usize = 500;
const MAX_CONTEXT: usize = 10;
const MAX_LINE_CHARS: usize = 500;
const MAX_PATTERN: usize = 4096;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// A regex, or a glob such as *.py if target=files.
    pattern: String,
    target: Option<Target>,
    path: Option<String>,
    file_glob: Option<String>,
    limit: Option<i64>,
    offset: Option<i64>,
    output_mode: Option<Shape>,
    /// Lines around each match.
    context: Option<i64>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Target {
    Content,
    Files,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Shape {
    Content,
    FilesOnly,
    Count,
}

struct Query {
    /// The real path of the folder or file to search.
    root: String,
    is_folder: bool,
    home: String,
    /// `None` lists the files.
    regex: Option<String>,
    globs: Vec<GlobMatcher>,
    /// Names that start with a dot are searched too.
    hidden: bool,
    context: usize,
    /// Which matches are shown, counted from 0.
    shown: std::ops::Range<usize>,
}

impl Query {
    fn relative<'a>(&self, path: &'a str) -> &'a str {
        match self.is_folder {
            true => path.strip_prefix(&self.root).unwrap_or(path).trim_start_matches('/'),
            false => path.rsplit('/').next().unwrap_or(path),
        }
    }

    fn covers(&self, files: &Files, path: &str) -> bool {
        self.globs.iter().all(|glob| glob.is_match(self.relative(path)))
            && files.access(path, &self.home) != FileAccess::Secret
    }
}

#[derive(Default)]
struct Found {
    /// Each file that matches, with how many of its lines do.
    files: Vec<(String, usize)>,
    lines: Vec<Line>,
    /// Context that belongs to the next match.
    waiting: Vec<Line>,
    matches: usize,
    /// The search was stopped by a limit.
    incomplete: bool,
}

struct Line {
    path: String,
    number: u64,
    text: String,
    is_match: bool,
}

impl Found {
    /// Records a matching line, a line of context or, in a listing, a file. False means stop.
    fn push(
        &mut self,
        query: &Query,
        path: &str,
        number: u64,
        is_match: bool,
        text: impl FnOnce() -> String,
    ) -> bool {
        let line = || Line { path: path.to_owned(), number, text: text(), is_match };
        let near = |other: &Line| {
            other.path == path && number.abs_diff(other.number) <= query.context as u64
        };
        self.waiting.retain(near);
        if is_match {
            match self.files.last_mut() {
                Some((last, count)) if last == path => *count += 1,
                _ => self.files.push((path.to_owned(), 1)),
            }
            if query.shown.contains(&self.matches) {
                self.lines.append(&mut self.waiting);
                self.lines.push(line());
            }
            self.matches += 1;
        } else if self.lines.iter().rfind(|line| line.is_match).is_some_and(near) {
            self.lines.push(line());
        } else if query.shown.contains(&self.matches) {
            self.waiting.push(line());
        }
        self.incomplete |= self.matches >= MAX_COUNTED;
        self.matches < MAX_COUNTED
    }
}

impl Files {
    pub(super) async fn search_files(
        self: &Arc<Self>,
        arguments: Arguments,
        context: &ToolContext,
    ) -> Result<Value, ToolError> {
        let Arguments { pattern, target, path, file_glob, output_mode, .. } = arguments;
        let offset = count("offset", arguments.offset)?.unwrap_or(0).min(MAX_COUNTED);
        let limit = count("limit", arguments.limit)?
            .filter(|&limit| limit > 0)
            .unwrap_or(50)
            .min(MAX_LIMIT);
        if pattern.len().max(file_glob.as_ref().map_or(0, String::len)) > MAX_PATTERN {
            return Err(ToolError::invalid_arguments(format!(
                "A pattern is at most {MAX_PATTERN} bytes long."
            )));
        }
        let (regex, name) = match target {
            Some(Target::Files) if pattern.contains(['*', '?', '[', '{', '/']) => {
                (None, Some(pattern))
            }
            Some(Target::Files) => (None, Some(format!("*{pattern}*"))),
            _ => (Some(checked_regex(pattern)?), None),
        };
        let globs: Vec<_> =
            name.into_iter().chain(file_glob).filter(|glob| !glob.is_empty()).collect();

        let shell = self.shells.of(context).await?;
        let path = path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into());
        let root = self.readable(&shell, &path).await?;
        let is_folder = match shell.stat(&root).await?.map(|info| info.kind) {
            Some(kind @ (FileKind::File | FileKind::Folder)) => kind == FileKind::Folder,
            Some(_) => {
                return Err(ToolError::invalid_arguments(format!(
                    "`{root}` is a pipe or a device."
                )));
            }
            None => return Err(ToolError::failed(format!("There is no file or folder `{root}`."))),
        };
        let shape =
            if regex.is_some() { output_mode.unwrap_or(Shape::Content) } else { Shape::FilesOnly };
        let query = Query {
            root,
            is_folder,
            home: shell.home().to_owned(),
            regex,
            hidden: globs.iter().flat_map(|glob| glob.split('/')).any(is_hidden),
            globs: globs.iter().map(|glob| matcher(glob)).collect::<Result<_, _>>()?,
            context: count("context", arguments.context)?.unwrap_or(0).min(MAX_CONTEXT),
            shown: if shape == Shape::Content { offset..offset + limit } else { 0..0 },
        };
        let found = match shell.info().allows_direct_access() {
            #[cfg(feature = "local")]
            true => direct::search(self.clone(), query, context.cancel_token()).await?,
            _ => remote::search(self, &shell, &query, context.cancel_token()).await?,
        };
        Ok(self.present(found, shape, offset, limit, &shell.cwd()))
    }

    fn present(&self, found: Found, shape: Shape, offset: usize, limit: usize, cwd: &str) -> Value {
        let inside = format!("{cwd}/");
        let name = |path: &str| path.strip_prefix(&inside).unwrap_or(path).to_owned();
        let items = if shape == Shape::Content { found.matches } else { found.files.len() };
        let mut result =
            json!({"total_count": if shape == Shape::FilesOnly { items } else { found.matches }});
        let files = found.files.iter().skip(offset).take(limit);
        match shape {
            Shape::FilesOnly => result["files"] = files.map(|(path, _)| name(path)).collect(),
            Shape::Count => {
                result["counts"] = files
                    .map(|(path, count)| (name(path), json!(count)))
                    .collect::<Map<_, _>>()
                    .into();
            }
            Shape::Content
                if found.lines.len() < 5 && found.lines.iter().all(|line| line.is_match) =>
            {
                let entry = |line: &Line| json!({"path": name(&line.path), "line": line.number, "content": self.shells.mask(&line.text)});
                result["matches"] = found.lines.iter().map(entry).collect();
            }
            Shape::Content => {
                let mut text = String::new();
                for lines in found.lines.chunk_by(|a, b| a.path == b.path) {
                    let _ = writeln!(text, "{}", name(&lines[0].path));
                    for Line { number, text: line, is_match, .. } in lines {
                        let _ = writeln!(
                            text,
                            "  {number}{} {line}",
                            if *is_match { ':' } else { '-' }
                        );
                    }
                }
                result["matches_text"] = json!(self.shells.mask(text.trim_end()));
            }
        }
        if offset + limit < items {
            (result["truncated"], result["next_offset"]) = (json!(true), json!(offset + limit));
        }
        if found.incomplete {
            result["truncated"] = json!(true);
            result["hint"] = json!("The search stopped early. Narrow the path or the pattern.");
        }
        result
    }
}

fn checked_regex(pattern: String) -> Result<String, ToolError> {
    let hint = "Escape special characters, or set target to `files` to search by name.";
    match regex::Regex::new(&pattern) {
        Ok(_) if pattern.contains(['\n', '\0']) => {
            Err(ToolError::invalid_arguments("`pattern` must be one line."))
        }
        Ok(_) => Ok(pattern),
        Err(error) => Err(ToolError::invalid_arguments(format!(
            "`pattern` is not a valid regex: {error}\n{hint}"
        ))),
    }
}

fn is_hidden(name: &str) -> bool {
    name.starts_with('.') && name != "."
}

/// A glob that matches at any depth.
fn matcher(glob: &str) -> Result<GlobMatcher, ToolError> {
    let anywhere = format!("**/{}", glob.trim_start_matches("./").trim_start_matches("**/"));
    let built = GlobBuilder::new(&anywhere).literal_separator(true).build();
    let invalid = |error: globset::Error| {
        ToolError::invalid_arguments(format!("`{glob}` is not a valid glob: {}", error.kind()))
    };
    Ok(built.map_err(invalid)?.compile_matcher())
}
