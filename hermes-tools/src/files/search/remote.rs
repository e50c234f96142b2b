//! Searching with the target's own `find` and `grep`.
//!
//! The target lists its files, the names are filtered here, and the target searches those that are
//! left. So a file that is off limits is never opened.

use hermes_types::{CancelToken, ToolError};

use super::{Files, Found, MAX_LINE_CHARS, Query, TIME_LIMIT, is_hidden};
use crate::{CommandEnd, Shell, ShellCommand};

const MAX_OUTPUT: usize = 8 << 20;

pub(super) async fn search(
    files: &Files,
    shell: &Shell,
    query: &Query,
    cancel: &CancelToken,
) -> Result<Found, ToolError> {
    let mut found = Found::default();
    let mut paths = vec![query.root.clone()];
    if query.is_folder {
        let pruned = if query.hidden { ".git" } else { ".*" };
        let call = format!("cd {} || exit 2; list '{pruned}' | regular", Shell::quote(&query.root));
        let listing = run(shell, &call, String::new(), cancel, &mut found).await?;
        let names = listing.split_inclusive('\0').filter_map(|name| name.strip_suffix('\0'));
        paths = (names.map(|name| name.strip_prefix("./").unwrap_or(name)))
            .filter(|name| query.hidden || !name.split('/').any(is_hidden))
            .map(|name| format!("{}/{name}", query.root.trim_end_matches('/')))
            .collect();
    }
    paths.retain(|path| query.covers(files, path));
    paths.sort_by(|a, b| a.split('/').cmp(b.split('/')));
    paths.dedup();

    let Some(regex) = query.regex.as_ref().filter(|_| !paths.is_empty()) else {
        let _ = paths.iter().all(|path| found.push(query, path, 0, true, String::new));
        return Ok(found);
    };
    // To grep, the carriage return of a CRLF is part of the line.
    let open_ended = regex.strip_suffix('$').filter(|start| !start.ends_with('\\'));
    let regex = open_ended.map_or(regex.clone(), |start| format!("{start}\r?$"));
    let call = format!("scan {} {}", Shell::quote(&regex), query.context);
    let output = run(shell, &call, paths.join("\0") + "\0", cancel, &mut found).await?;
    let mut rest = output.as_str();
    while let Some((path, after)) = rest.trim_start_matches("--\n").split_once('\0') {
        let (line, next) = after.split_once('\n').unwrap_or((after, ""));
        rest = next;
        let Some(mark) = line.find([':', '-']) else { continue };
        let Ok(number) = line[..mark].parse() else { continue };
        let text = || files.shorten(line[mark + 1..].trim_end(), MAX_LINE_CHARS);
        if !found.push(query, path, number, line[mark..].starts_with(':'), text) {
            break;
        }
    }
    Ok(found)
}

async fn run(
    shell: &Shell,
    call: &str,
    input: String,
    cancel: &CancelToken,
    found: &mut Found,
) -> Result<String, ToolError> {
    let script = format!(
        "{}\n{{ {call}; }} | head -c {MAX_OUTPUT}; exit \"${{PIPESTATUS[0]}}\"",
        include_str!("remote.sh")
    );
    let command = ShellCommand::new(script)
        .with_plain(true)
        .with_input(input)
        .with_max_output(MAX_OUTPUT * 2);
    let output = shell.run(command.with_timeout(TIME_LIMIT).with_cancel(cancel.clone())).await?;
    if output.exit_code == 2 {
        return Err(ToolError::failed(format!("The search failed: {}", output.text.trim())));
    }
    found.incomplete |= output.end != CommandEnd::Exited || output.text.len() >= MAX_OUTPUT;
    Ok(output.text)
}
