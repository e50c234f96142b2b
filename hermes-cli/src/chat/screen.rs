//! The chat's output: finished lines scroll away for good, and a few live rows stay below them.

use std::io::{self, IsTerminal};

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::{execute, terminal};

use crate::output;
use crate::render::Line;

#[derive(Clone, Copy)]
pub(super) struct Looks {
    /// Both ends are a terminal that can move its cursor. Otherwise there are only plain lines.
    pub interactive: bool,
    pub color: bool,
}

impl Looks {
    pub(super) fn detect() -> Self {
        let capable = io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self {
            interactive: capable && io::stdin().is_terminal(),
            color: capable && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        }
    }

    /// Whether the terminal has gone, which is not always signalled. Reading keys would never end.
    pub(super) fn has_hung_up(self) -> bool {
        self.interactive && !io::stdin().is_terminal()
    }

    /// The rows that `line` takes.
    pub(super) fn rows(self, line: &Line) -> Vec<String> {
        match output::columns().filter(|_| !line.verbatim) {
            Some(columns) => {
                line.wrap(columns - 1).iter().map(|row| row.paint(self.color)).collect()
            }
            None => vec![line.paint(self.color)],
        }
    }

    /// Prints a line between turns.
    pub(super) fn print(self, line: &Line) {
        output::raw(&(self.rows(line).join("\n") + "\n"));
    }
}

/// The terminal during a turn, in raw mode until this is dropped.
pub(super) struct Screen {
    looks: Looks,
    finished: String,
    live: Vec<Line>,
}

impl Screen {
    pub(super) fn take(looks: Looks) -> io::Result<Self> {
        if looks.interactive {
            terminal::enable_raw_mode()?;
            let _ = execute!(io::stdout(), EnableBracketedPaste);
        }
        Ok(Self { looks, finished: String::new(), live: Vec::new() })
    }

    /// Queues finished lines for the next [`draw`](Self::draw).
    pub(super) fn print(&mut self, lines: impl IntoIterator<Item = Line>) {
        for row in lines.into_iter().flat_map(|line| self.looks.rows(&line)) {
            self.finished += &row;
            self.finished += if self.looks.interactive { "\r\n" } else { "\n" };
        }
    }

    /// Writes the finished lines, and below them as many of the last live ones as fit.
    pub(super) fn draw(&mut self, live: &[Line]) {
        if !self.looks.interactive {
            return output::raw(&std::mem::take(&mut self.finished));
        }
        if self.looks.has_hung_up() {
            return;
        }
        let size = terminal::size().ok().filter(|&(columns, rows)| columns > 0 && rows > 0);
        let (columns, height) =
            size.map_or((80, 24), |(columns, rows)| (usize::from(columns), usize::from(rows)));
        let mut rows: Vec<_> = live.iter().flat_map(|line| line.wrap(columns - 1)).collect();
        rows.drain(..rows.len().saturating_sub(height - 1));
        if self.finished.is_empty() && rows == self.live {
            return;
        }
        // If the window has become narrower, the terminal has wrapped the old rows again.
        let old_rows: usize =
            self.live.iter().map(|row| row.width().div_ceil(columns).max(1)).sum();
        let up = if old_rows > 1 { format!("\x1b[{}A", old_rows - 1) } else { String::new() };
        let painted: Vec<_> = rows.iter().map(|row| row.paint(self.looks.color)).collect();
        output::raw(&format!(
            "\r{up}\x1b[J{}{}",
            std::mem::take(&mut self.finished),
            painted.join("\r\n")
        ));
        self.live = rows;
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.draw(&[]);
        if self.looks.interactive {
            let _ = execute!(io::stdout(), DisableBracketedPaste);
            let _ = terminal::disable_raw_mode();
        }
    }
}
