//! The binary on a real pseudo-terminal, whose screen an emulator keeps.

use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pty_process::blocking::{Command, Pty, open};

use crate::support::{Sandbox, wait_until};

const ROWS: u16 = 200;
const WHERE_IS_THE_CURSOR: &[u8] = b"\x1b[6n";

pub(crate) struct Window {
    pty: Arc<Pty>,
    child: Child,
    seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

impl Window {
    pub(crate) fn open(
        sandbox: &Sandbox,
        args: &[&str],
        columns: u16,
        variables: &[(&str, &str)],
    ) -> Self {
        let (pty, pts) = open().unwrap();
        pty.resize(pty_process::Size::new(ROWS, columns)).unwrap();
        let plain = sandbox.command(args);
        let command =
            Command::new(plain.get_program()).args(args).current_dir(sandbox.work()).env_clear();
        let command =
            command.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let child = command
            .env("TERM", "xterm-256color")
            .envs(variables.iter().copied())
            .spawn(pts)
            .unwrap();

        let (pty, seen) = (
            Arc::new(pty),
            Arc::new(Mutex::new((vt100::Parser::new(ROWS, columns, 0), Vec::new()))),
        );
        let (reader, shared) = (Arc::downgrade(&pty), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Some(reader) = reader.upgrade()
                && let Ok(read @ 1..) = (&*reader).read(&mut buffer)
            {
                let (emulator, bytes) = &mut *shared.lock().unwrap();
                for &byte in &buffer[..read] {
                    emulator.process(&[byte]);
                    bytes.push(byte);
                    if bytes.ends_with(WHERE_IS_THE_CURSOR) {
                        let (row, column) = emulator.screen().cursor_position();
                        let _ = (&*reader)
                            .write_all(format!("\x1b[{};{}R", row + 1, column + 1).as_bytes());
                    }
                }
            }
        });
        Self { pty, child, seen }
    }

    pub(crate) fn screen(&self) -> String {
        self.seen.lock().unwrap().0.screen().contents()
    }

    /// All that the program has written, escape sequences included.
    pub(crate) fn raw(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().1).into()
    }

    pub(crate) fn press(&self, keys: &str) {
        (&*self.pty).write_all(keys.as_bytes()).unwrap();
    }

    /// Types a line once the terminal has stopped echoing, which comes after the question.
    pub(crate) fn type_unseen(&self, line: &str) {
        use rustix::termios::{LocalModes, tcgetattr};
        wait_until(|| !tcgetattr(&*self.pty).unwrap().local_modes.contains(LocalModes::ECHO));
        self.press(&format!("{line}\r"));
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, text: &str) {
        self.wait(text, |screen| screen.contains(text));
    }

    /// Waits for an empty prompt below `text`.
    #[track_caller]
    pub(crate) fn wait_for_prompt_after(&self, text: &str) {
        self.wait(text, |screen| {
            screen.rsplit_once(text).is_some_and(|(_, below)| below.trim_end().ends_with('❯'))
        });
    }

    /// Sends a line from the prompt, and waits for the prompt that follows `answer`.
    #[track_caller]
    pub(crate) fn say(&self, line: &str, answer: &str) {
        let before = self.screen().matches(answer).count();
        self.press(&format!("{line}\r"));
        self.wait(answer, |screen| screen.matches(answer).count() > before);
        self.wait_for_prompt_after(answer);
    }

    #[track_caller]
    fn wait(&self, what: &str, found: impl Fn(&str) -> bool) {
        let start = Instant::now();
        while !found(&self.screen()) {
            assert!(
                start.elapsed() < Duration::from_secs(120),
                "no `{what}` in:\n{}",
                self.screen()
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Closes the window. The key makes the program draw, which wakes the thread that reads it.
    pub(crate) fn hang_up(&mut self) {
        let closing =
            Arc::downgrade(&std::mem::replace(&mut self.pty, Arc::new(open().unwrap().0)));
        wait_until(|| closing.upgrade().map(|pty| (&*pty).write_all(b"x")).is_none());
    }

    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
