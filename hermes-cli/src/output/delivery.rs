//! Writing to stdout, and what happens when that fails.
//!
//! Output that cannot be delivered ends the process, as in other Unix tools: quietly if the reader
//! has left, and otherwise with an error.

use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// The exit code that the first failed write calls for.
static LOST: OnceLock<i32> = OnceLock::new();
static IS_HELD: AtomicBool = AtomicBool::new(false);

/// Puts that exit off until this is dropped, so that a conversation can stop its commands and
/// store its last words. The holder watches [`is_lost`].
pub(crate) struct HeldExit(());

impl HeldExit {
    pub(crate) fn new() -> Self {
        IS_HELD.store(true, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for HeldExit {
    fn drop(&mut self) {
        IS_HELD.store(false, Ordering::SeqCst);
        exit_if_due();
    }
}

pub(crate) fn is_lost() -> bool {
    LOST.get().is_some()
}

/// Writes to stdout as it is.
pub(crate) fn raw(text: &str) {
    write(text, 0);
}

/// Like [`raw`], for output in the middle of a turn: if the reader has left, that is a failure.
pub(crate) fn progress(text: &str) {
    write(text, 141);
}

fn write(text: &str, code_if_reader_left: i32) {
    let mut stdout = io::stdout().lock();
    if !is_lost()
        && let Err(error) = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
    {
        LOST.get_or_init(|| {
            if error.kind() == ErrorKind::BrokenPipe {
                return code_if_reader_left;
            }
            super::note(format_args!("error: cannot write the output: {error}"));
            1
        });
    }
    exit_if_due();
}

fn exit_if_due() {
    if let Some(&code) = LOST.get()
        && !IS_HELD.load(Ordering::SeqCst)
    {
        std::process::exit(code);
    }
}
