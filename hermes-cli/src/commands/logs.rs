//! `hermes logs`

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use hermes_files::FileError;
use serde_json::json;

use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::output;

/// Only this much of the end of a log is looked at.
const MAX_BYTES: u64 = 64 << 20;
const LEVELS: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Which log, or `list` for all that there are
    #[arg(default_value = "agent", value_parser = ["agent", "errors", "gateway", "list"])]
    log: String,
    /// Show the last N lines
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    lines: usize,
    /// Keep showing new lines
    #[arg(short, long)]
    follow: bool,
    /// Only this level and above
    #[arg(long, ignore_case = true, value_parser = LEVELS)]
    level: Option<String>,
    /// Only lines that name this session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only lines from this part of the program, such as `tools`
    #[arg(long, value_name = "NAME")]
    component: Option<String>,
    /// Only lines newer than this, such as 30m, 1h or 2d
    #[arg(long, value_name = "AGE", value_parser = cutoff)]
    since: Option<String>,
    /// Print JSON: an array, or with -f one string a line
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let folder = context.dir()?.join("logs");
    if args.log == "list" {
        return list(&folder, args.json);
    }
    let path = folder.join(format!("{}.log", args.log));
    let mut position = 0;
    let lines = read_on(&path, &mut position, &args, args.lines)?;
    if args.json && !args.follow {
        return output::json(&lines);
    }
    if !path.exists() {
        output::note(format_args!("Nothing has been written to {} yet.", path.display()));
    }
    let show =
        |line: String| if args.json { output::line(json!(line)) } else { output::line(line) };
    lines.into_iter().for_each(show);
    if !args.follow {
        return Ok(());
    }
    loop {
        tokio::time::sleep(Duration::from_millis(250)).await;
        read_on(&path, &mut position, &args, usize::MAX)?.into_iter().for_each(show);
    }
}

fn list(folder: &Path, as_json: bool) -> Outcome {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut logs: Vec<_> = entries
        .filter_map(|entry| {
            Some((
                entry.file_name().into_string().ok()?,
                entry.metadata().ok().filter(|file| file.is_file())?.len(),
            ))
        })
        .collect();
    logs.sort();
    if as_json {
        return output::json(
            &logs
                .iter()
                .map(|(name, bytes)| json!({"name": name, "bytes": bytes}))
                .collect::<Vec<_>>(),
        );
    }
    output::table(
        ["name", "bytes"],
        logs.into_iter().map(|(name, bytes)| [name, bytes.to_string()]),
    );
    Ok(())
}

/// The last `most` wanted lines after `position`, which moves to the end of the last whole line.
fn read_on(path: &Path, position: &mut u64, args: &Args, most: usize) -> Outcome<VecDeque<String>> {
    let mut lines = VecDeque::new();
    if !path.is_file() {
        return Ok(lines);
    }
    let failed = |error| Failure::from(FileError::io("read", path, error));
    let mut file = File::open(path).map_err(failed)?;
    let size = file.metadata().map_err(failed)?.len();
    // A file that has shrunk was rotated.
    *position = if size < *position { 0 } else { *position }.max(size.saturating_sub(MAX_BYTES));
    file.seek(SeekFrom::Start(*position)).map_err(failed)?;

    let mut reader = BufReader::new(file.take(MAX_BYTES));
    let (mut bytes, mut wanted) = (Vec::new(), args.wants(""));
    while reader.read_until(b'\n', &mut bytes).map_err(failed)? > 0
        && (bytes.ends_with(b"\n") || !args.follow)
    {
        *position += bytes.len() as u64;
        let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
        // The lines of a traceback belong to the entry above them.
        if level_of(&line).is_some() {
            wanted = args.wants(&line);
        }
        lines.extend(wanted.then_some(line));
        lines.drain(..lines.len().saturating_sub(most));
        bytes.clear();
    }
    Ok(lines)
}

impl Args {
    fn wants(&self, line: &str) -> bool {
        let origin = line.split_once(": ").map_or("", |(origin, _)| origin);
        level_of(line) >= self.level.as_deref().and_then(rank)
            && self.since.as_deref().is_none_or(|cutoff| line >= cutoff)
            && self.session.as_deref().is_none_or(|session| line.contains(session))
            && self.component.as_deref().is_none_or(|component| origin.contains(component))
    }
}

fn rank(level: &str) -> Option<usize> {
    LEVELS.iter().position(|known| known.eq_ignore_ascii_case(level))
}

/// A line is `DATE TIME LEVEL origin: text`.
fn level_of(line: &str) -> Option<usize> {
    rank(line.split(' ').nth(2).filter(|_| line.starts_with(char::is_numeric))?)
}

/// The moment that long ago, written as in the log, so that it compares with a line as text.
fn cutoff(age: &str) -> Result<String, &'static str> {
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];
    let seconds = units.iter().find_map(|&(unit, seconds)| {
        age.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds)
    });
    let then = seconds
        .and_then(|seconds| jiff::Timestamp::now().checked_sub(Duration::from_secs(seconds)).ok());
    let then = then.ok_or("expected an age such as 30m, 1h or 2d")?;
    Ok(hermes_files::system_time_zone().to_datetime(then).strftime("%Y-%m-%d %H:%M:%S").to_string())
}
