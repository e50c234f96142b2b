//! Searching this machine's files in this process, with ripgrep's libraries.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Instant;

use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use hermes_types::{CancelToken, ToolError};
use ignore::WalkBuilder;

use super::{Files, Found, MAX_LINE_CHARS, Query, TIME_LIMIT};

/// The rest of a file is passed over once a line is longer than this.
const MAX_LINE_BYTES: usize = 16 << 20;

pub(super) async fn search(
    files: Arc<Files>,
    query: Query,
    cancel: &CancelToken,
) -> Result<Found, ToolError> {
    let stop = Stop { cancel: cancel.clone(), deadline: Instant::now() + TIME_LIMIT };
    let searching = tokio::task::spawn_blocking(move || walk(&files, &query, &stop));
    // A read from a hung network drive cannot be interrupted, but need not be waited for.
    match tokio::time::timeout(TIME_LIMIT * 2, searching).await {
        Ok(finished) => finished.map_err(ToolError::failed)?,
        Err(_) => Err(ToolError::failed("The search hung on a file. Narrow the path.")),
    }
}

fn walk(files: &Files, query: &Query, stop: &Stop) -> Result<Found, ToolError> {
    let build = |regex: &String| {
        RegexMatcherBuilder::new()
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(regex)
    };
    let matcher =
        query.regex.as_ref().map(build).transpose().map_err(ToolError::invalid_arguments)?;
    let mut searcher = SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_LINE_BYTES))
        .before_context(query.context)
        .after_context(query.context)
        .build();
    let entries = WalkBuilder::new(&query.root)
        .hidden(!query.hidden)
        .filter_entry(|entry| entry.file_name() != ".git")
        .sort_by_file_name(Ord::cmp)
        .build();
    let mut found = Found::default();
    for entry in entries.flatten() {
        found.incomplete |= stop.is_due();
        if found.incomplete {
            break;
        }
        let path = entry.path().to_string_lossy();
        if !entry.file_type().is_some_and(|kind| kind.is_file()) || !query.covers(files, &path) {
            continue;
        }
        let Some(matcher) = &matcher else {
            found.push(query, &path, 0, true, String::new);
            continue;
        };
        let Ok(file) = std::fs::File::open(entry.path()) else { continue };
        let sink = Collector { files, query, path: &path, found: &mut found };
        if let Err(error) = searcher.search_reader(matcher, Stoppable { file, stop }, sink) {
            tracing::debug!(%error, %path, "a file was not searched to its end");
            found.incomplete |= stop.is_due();
        }
    }
    Ok(found)
}

struct Stop {
    cancel: CancelToken,
    deadline: Instant,
}

impl Stop {
    fn is_due(&self) -> bool {
        self.cancel.is_cancelled() || Instant::now() > self.deadline
    }
}

struct Stoppable<'a> {
    file: std::fs::File,
    stop: &'a Stop,
}

impl Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.stop.is_due() {
            Err(io::ErrorKind::TimedOut.into())
        } else {
            self.file.read(buffer)
        }
    }
}

struct Collector<'a> {
    files: &'a Files,
    query: &'a Query,
    path: &'a str,
    found: &'a mut Found,
}

impl Collector<'_> {
    fn line(&mut self, number: Option<u64>, bytes: &[u8], is_match: bool) -> io::Result<bool> {
        let text = || self.files.shorten(String::from_utf8_lossy(bytes).trim_end(), MAX_LINE_CHARS);
        Ok(self.found.push(self.query, self.path, number.unwrap_or(0), is_match, text))
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.line(line.line_number(), line.bytes(), true)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.line(line.line_number(), line.bytes(), false)
    }
}
