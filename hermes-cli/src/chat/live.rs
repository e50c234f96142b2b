//! One turn on screen, while the keyboard stays alive: to answer, to steer and to stop.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crossterm::event::{self, Event as Input, KeyCode, KeyEventKind, KeyModifiers};
use hermes_core::{Session, Turn};

use super::asking::{Ask, EXPIRED};
use super::editor::PROMPT;
use super::repl::Console;
use super::screen::Screen;
use super::signals::Signal;
use super::view::TurnView;
use crate::failure::Outcome;
use crate::output;
use crate::render::{DIM, Line, PLAIN, YELLOW};

const FRAME: Duration = Duration::from_millis(40);
const SPINNER: [&str; 4] = ["◐", "◓", "◑", "◒"];

struct LiveTurn<'a> {
    session: &'a Session,
    console: &'a mut Console,
    screen: Screen,
    view: TurnView,
    /// The first is on screen.
    asks: VecDeque<Ask>,
    /// Kept apart from the draft, so that a half-typed message is never taken for an answer.
    answer: String,
    since: Instant,
    interrupts: u32,
}

pub(super) async fn follow(mut turn: Turn, session: &Session, console: &mut Console) -> Outcome {
    let screen = Screen::take(console.looks)?;
    let mut live = LiveTurn {
        session,
        console,
        screen,
        view: TurnView::default(),
        asks: VecDeque::new(),
        answer: String::new(),
        since: Instant::now(),
        interrupts: 0,
    };
    let result = live.run(&mut turn).await;
    live.screen.print(live.view.finish());
    result
}

impl LiveTurn<'_> {
    async fn run(&mut self, turn: &mut Turn) -> Outcome {
        let mut frames = tokio::time::interval(FRAME);
        frames.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        // A turn that does not stop when asked is left behind at the third Ctrl-C.
        while self.interrupts < 3 {
            let needs_line = !self.console.looks.interactive && !self.asks.is_empty();
            tokio::select! {
                biased;
                signal = self.console.signals.next() => {
                    self.console.leaving |= signal == Signal::Quit;
                    self.interrupt();
                }
                event = turn.next() => match event.inspect(|event| super::launch::log(self.session, event)) {
                    Some(event) => self.screen.print(self.view.take(event?)),
                    None => break,
                },
                Some(ask) = self.console.asks.recv() => {
                    // Keys that were pressed before the question appeared do not answer it.
                    self.read_keys()?;
                    self.asks.push_back(ask);
                    if self.asks.len() == 1 {
                        self.show_ask();
                    }
                }
                line = self.console.editor.plain_line(), if needs_line => self.submit(line.unwrap_or_default()),
                _ = frames.tick() => {
                    self.read_keys()?;
                    self.draw();
                }
            }
        }
        Ok(())
    }

    fn draw(&mut self) {
        while self.asks.pop_front_if(|ask| ask.has_expired()).is_some() {
            self.screen
                .print((self.interrupts == 0).then(|| Line::new(DIM, &format!("  {EXPIRED}"))));
            self.show_ask();
        }
        let mut lines = Vec::new();
        if self.asks.is_empty() {
            let elapsed = self.since.elapsed();
            let spinner = SPINNER[(elapsed.as_millis() / 250 % 4) as usize];
            let hint =
                if self.interrupts == 0 { "type to steer, Ctrl-C to stop" } else { "stopping" };
            lines = self.view.live();
            lines.push(Line::new(DIM, &format!("{spinner} {} s · {hint}", elapsed.as_secs())));
        }
        let typed = if self.asks.is_empty() { &self.console.draft } else { &self.answer };
        let tail = &typed[typed.ceil_char_boundary(typed.len().saturating_sub(1000))..];
        lines.push(
            Line::new(PLAIN, if self.asks.is_empty() { "» " } else { "  answer: " })
                .and(PLAIN, tail),
        );
        self.screen.draw(&lines);
    }

    fn show_ask(&mut self) {
        self.answer.clear();
        self.screen.print(self.asks.front().into_iter().flat_map(Ask::lines));
    }

    fn interrupt(&mut self) {
        self.interrupts += 1;
        self.console.queued.clear();
        self.session.cancel();
    }

    fn read_keys(&mut self) -> Outcome {
        let looks = self.console.looks;
        let is_alone = looks.has_hung_up() || output::is_lost();
        if is_alone && !std::mem::replace(&mut self.console.leaving, true) {
            self.interrupt();
        }
        while looks.interactive && !looks.has_hung_up() && event::poll(Duration::ZERO)? {
            let typed =
                if self.asks.is_empty() { &mut self.console.draft } else { &mut self.answer };
            match event::read()? {
                Input::Paste(text) => {
                    typed.push_str(&text.replace("\r\n", "\n").replace('\r', "\n"))
                }
                Input::Key(key) if key.kind != KeyEventKind::Release => {
                    match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
                        (KeyCode::Char('c'), true) | (KeyCode::Esc, _) => self.interrupt(),
                        (KeyCode::Enter, _) if key.modifiers.contains(KeyModifiers::ALT) => {
                            typed.push('\n')
                        }
                        (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => {
                            let text = std::mem::take(typed);
                            self.submit(text);
                        }
                        (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(typed.pop()),
                        (KeyCode::Char('u'), true) => typed.clear(),
                        (KeyCode::Char(c), false) => typed.push(c),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn submit(&mut self, text: String) {
        if let Some(ask) = self.asks.pop_front() {
            match ask.answer(&text) {
                Ok(taken_as) => {
                    self.screen.print([Line::new(DIM, &format!("  {taken_as}"))]);
                    self.show_ask();
                }
                Err(ask) => {
                    self.screen.print([Line::new(YELLOW, "  Answer y, s, a or n.")]);
                    self.asks.push_front(*ask);
                }
            }
            return;
        }
        let text = text.trim();
        let (first_word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let (message, may_steer) = match first_word {
            "" => return,
            "/stop" => return self.interrupt(),
            "/steer" => (rest, true),
            "/queue" | "/q" => (rest, false),
            _ => (text, !text.starts_with('/')),
        };
        let steered = may_steer && self.interrupts == 0 && self.session.steer(message);
        let fate = if steered { "  (steering)" } else { "  (after this turn)" };
        self.screen.print([Line::new(PLAIN, PROMPT).hanging().and(PLAIN, message).and(DIM, fate)]);
        self.console.queued.extend((!steered).then(|| message.to_owned()));
    }
}
