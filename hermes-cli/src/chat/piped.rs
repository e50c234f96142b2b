//! The text that is piped into a single turn.

use std::io::{self, BufRead, IsTerminal, Read};
use std::sync::mpsc;
use std::time::Duration;

use crate::failure::{Failure, Outcome};
use crate::output;

const MAX_BYTES: u64 = 8 << 20;
/// A parent process may leave a pipe open and never write to it, which looks just like a slow
/// producer. `-z -` waits without limit.
const PATIENCE: Duration = Duration::from_secs(3);

/// `prompt`, followed by whatever stdin holds. An empty prompt, or `-`, stands for stdin alone.
pub(super) fn complete(prompt: &str) -> Outcome<String> {
    let prompt = if prompt == "-" { "" } else { prompt.trim() };
    let piped = if io::stdin().is_terminal() { Vec::new() } else { read(!prompt.is_empty())? };
    if piped.len() as u64 > MAX_BYTES {
        return Err(Failure::usage(
            "stdin is over the limit of 8 MiB; name a file for the agent to read",
        ));
    }
    let piped = hermes_files::decode(&piped);
    if piped.looks_binary() {
        return Err(Failure::usage("stdin is not text; for a picture, use --image FILE"));
    }
    if piped.is_guessed() {
        output::warn("stdin is not valid UTF-8; some characters were guessed");
    }
    match (prompt, piped.as_str().trim_end()) {
        ("", "") => Err(Failure::usage("the prompt is empty")),
        (only, "") | ("", only) => Ok(only.into()),
        (prompt, piped) => Ok(format!("{prompt}\n\n{piped}")),
    }
}

fn read(optional: bool) -> Outcome<Vec<u8>> {
    let (started, has_started) = mpsc::channel();
    let reader = std::thread::spawn(move || {
        let mut stdin = io::stdin().lock();
        // A stdin that cannot be read at all, as under `nohup`, is an empty one.
        let mut bytes = Vec::new();
        if stdin.fill_buf().is_ok_and(|first| !first.is_empty()) {
            drop(started);
            stdin.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        }
        io::Result::Ok(bytes)
    });
    if optional
        && has_started.recv_timeout(PATIENCE) == Err::<(), _>(mpsc::RecvTimeoutError::Timeout)
    {
        if !io::stderr().is_terminal() {
            output::warn(
                "stdin stayed silent for 3 s and is ignored; `</dev/null` skips this wait, and `-z -` waits for it",
            );
            return Ok(Vec::new());
        }
        // A person typed this pipeline, and can interrupt it.
        output::note("Waiting for stdin...");
    }
    let read = reader.join().map_err(|_| Failure::new("cannot read stdin"))?;
    read.map_err(|error| Failure::new(format!("cannot read stdin: {error}")))
}
