//! Reading the user's next message: with a line editor at a terminal, and line by line elsewhere.

use std::borrow::Cow;
use std::io::{self, BufRead, IsTerminal, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc as blocking};

use reedline::{
    Color, ColumnarMenu, Completer, CompletionResult, EditCommand, Emacs, ExternalPrinter,
    FileBackedHistory, Highlighter, KeyCode, KeyModifiers, MenuBuilder, Prompt, PromptEditMode,
    PromptHistorySearch, Reedline, ReedlineEvent, ReedlineMenu, Span, StyledText, Suggestion,
    ValidationResult, Validator,
};
use tokio::sync::mpsc;

use super::screen::Looks;
use super::signals::{Signal, Signals};
use crate::failure::{Failure, Outcome};
use crate::output;
use crate::render::{DIM, Line};

pub(super) const PROMPT: &str = "❯ ";
const HISTORY_ENTRIES: usize = 1000;
/// A little over what a session accepts, so that a longer line is refused and not split.
const MAX_LINE_BYTES: u64 = 9 << 20;

pub(super) struct Editor {
    looks: Looks,
    /// Away while a thread is reading with it.
    reedline: Option<Reedline>,
    stop: Arc<AtomicBool>,
    above_prompt: blocking::SyncSender<String>,
    plain_lines: Option<mpsc::Receiver<String>>,
}

impl Editor {
    pub(super) fn new(looks: Looks, history: &Path) -> Self {
        let (printer, stop) = (ExternalPrinter::new(256), Arc::new(AtomicBool::new(false)));
        let above_prompt = printer.sender();
        let reedline = looks.interactive.then(|| {
            line_editor(looks, history)
                .with_external_printer(printer)
                .with_break_signal(stop.clone())
        });
        Self { looks, reedline, stop, above_prompt, plain_lines: None }
    }

    /// A way to print from any thread without disturbing what is being typed.
    pub(super) fn printer(&self) -> impl Fn(Line) + Send + Sync + use<> {
        let (looks, above_prompt) = (self.looks, self.above_prompt.clone());
        move |line| match looks.interactive {
            true => drop(above_prompt.try_send(looks.rows(&line).join("\n"))),
            false => looks.print(&line),
        }
    }

    /// Sets the words that Tab completes, each with a description.
    pub(super) fn set_completions(&mut self, words: Vec<(String, String)>) {
        self.reedline =
            self.reedline.take().map(|reedline| reedline.with_completer(Box::new(Words(words))));
    }

    /// The next message, which starts out as `draft`. `None` means that the user has left.
    pub(super) async fn read(
        &mut self,
        status: &str,
        draft: &str,
        signals: &mut Signals,
    ) -> Outcome<Option<String>> {
        let Some(mut reedline) = self.reedline.take() else {
            return Ok(self.read_plain(signals).await);
        };
        if self.looks.has_hung_up() {
            return Ok(None);
        }
        let status = output::fit(status, output::columns().unwrap_or(80) - 1);
        let prompt = ChatPrompt(Line::new(DIM, &status).paint(self.looks.color) + "\n");
        if !draft.is_empty() {
            reedline.run_edit_commands(&[EditCommand::InsertString(draft.into())]);
        }
        let mut reading =
            tokio::task::spawn_blocking(move || (read_message(&mut reedline, &prompt), reedline));
        while !self.looks.has_hung_up() {
            tokio::select! {
                read = &mut reading => {
                    let (message, reedline) = read?;
                    self.reedline = Some(reedline);
                    return message.map_err(|error| Failure::new(format!("cannot read the terminal: {error}")));
                }
                signal = signals.next() => {
                    self.stop.fetch_or(signal == Signal::Quit, Ordering::Relaxed);
                }
                () = tokio::time::sleep(std::time::Duration::from_secs(1)) => {}
            }
        }
        // The editor's thread never returns from a terminal that has gone, so it is left behind.
        Ok(None)
    }

    async fn read_plain(&mut self, signals: &mut Signals) -> Option<String> {
        if io::stdin().is_terminal() {
            let _ = io::Write::write_all(&mut io::stderr(), PROMPT.as_bytes());
        }
        tokio::select! {
            line = self.plain_line() => line,
            _ = signals.next() => None,
        }
    }

    /// The next line of stdin, where there is no line editor. Safe to use in `select!`.
    pub(super) async fn plain_line(&mut self) -> Option<String> {
        let lines = self.plain_lines.get_or_insert_with(|| {
            let (sender, lines) = mpsc::channel(1);
            std::thread::spawn(move || {
                let mut line = Vec::new();
                while io::stdin()
                    .lock()
                    .take(MAX_LINE_BYTES)
                    .read_until(b'\n', &mut line)
                    .is_ok_and(|read| read > 0)
                    && sender.blocking_send(hermes_files::decode(&line).into_string()).is_ok()
                    && line.ends_with(b"\n")
                {
                    line.clear();
                }
            });
            lines
        });
        lines.recv().await
    }
}

fn read_message(reedline: &mut Reedline, prompt: &ChatPrompt) -> io::Result<Option<String>> {
    loop {
        match reedline.read_line(prompt)? {
            reedline::Signal::Success(text) => {
                let _ = reedline.sync_history();
                return Ok(Some(text.replace("\\\n", "\n")));
            }
            reedline::Signal::CtrlC(typed) if typed.is_empty() => {
                output::line("Ctrl-D or /quit ends the chat.")
            }
            reedline::Signal::CtrlC(_) => {}
            _ => return Ok(None),
        }
    }
}

fn line_editor(looks: Looks, history: &Path) -> Reedline {
    let mut keys = reedline::default_emacs_keybindings();
    let complete = vec![ReedlineEvent::Menu("words".into()), ReedlineEvent::MenuNext];
    keys.add_binding(KeyModifiers::NONE, KeyCode::Tab, ReedlineEvent::UntilFound(complete));
    keys.add_binding(
        KeyModifiers::ALT,
        KeyCode::Enter,
        ReedlineEvent::Edit(vec![EditCommand::InsertNewline]),
    );
    let menu = ColumnarMenu::default().with_name("words").with_marker(PROMPT);
    let reedline = Reedline::create()
        .use_bracketed_paste(true)
        .with_ansi_colors(looks.color)
        .with_edit_mode(Box::new(Emacs::new(keys)))
        .with_menu(ReedlineMenu::EngineCompleter(Box::new(menu)))
        .with_quick_completions(true)
        .with_partial_completions(true)
        .with_highlighter(Box::new(Prose))
        .with_validator(Box::new(Prose))
        .with_history_exclusion_prefix(Some(" ".into()))
        .with_transient_prompt(Box::new(ChatPrompt(String::new())));

    // Made here first, so that it is private.
    let usable = history.exists() || hermes_files::write_atomic(history, "").is_ok();
    match usable.then(|| FileBackedHistory::with_file(HISTORY_ENTRIES, history.into())) {
        Some(Ok(history)) => reedline.with_history(Box::new(history)),
        _ => {
            output::warn(format_args!(
                "cannot use {}; what you type is not kept for next time",
                history.display()
            ));
            reedline
        }
    }
}

/// Text that is not coloured, and that a final backslash continues.
struct Prose;

impl Highlighter for Prose {
    fn highlight(&self, line: &str, _cursor: usize) -> StyledText {
        StyledText { buffer: vec![(Default::default(), line.into())] }
    }
}

impl Validator for Prose {
    fn validate(&self, line: &str) -> ValidationResult {
        if line.ends_with('\\') { ValidationResult::Incomplete } else { ValidationResult::Complete }
    }
}

struct Words(Vec<(String, String)>);

impl Completer for Words {
    fn complete(&mut self, line: &str, position: usize) -> CompletionResult {
        let typed = line.get(..position).filter(|typed| typed.starts_with('/'));
        let matches =
            self.0.iter().filter(|(word, _)| typed.is_some_and(|typed| word.starts_with(typed)));
        let suggestions = matches.map(|(word, description)| Suggestion {
            value: output::one_line(word),
            description: Some(output::one_line(description)),
            span: Span::new(0, position),
            append_whitespace: true,
            ..Suggestion::default()
        });
        CompletionResult::fresh(suggestions.collect::<Vec<_>>())
    }
}

/// Holds the status line that stands above the input.
struct ChatPrompt(String);

impl Prompt for ChatPrompt {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        self.0.as_str().into()
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        PROMPT.into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "  ".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!("(search: {}) ", search.term).into()
    }

    fn get_prompt_color(&self) -> Color {
        Color::Default
    }
}
