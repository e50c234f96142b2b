//! Telling a turn's answer from the rest of what the model says, while it is being said.
//!
//! OpenAI's streams cannot take text back, yet a reply that begins "Let me look" may end in a tool
//! call, and one that breaks off starts over. So the start of each reply is held back for a moment.

use std::collections::VecDeque;
use std::time::Duration;

use hermes_core::Outcome;
use tokio::time::Instant;

use crate::api::Result;
use crate::api::run::{Kind, Running, Update};

const HOLD: Duration = Duration::from_millis(500);

pub(super) enum Piece {
    Text(String),
    /// The text so far was not the answer. Any more begins anew.
    Break,
    /// Anything but text.
    Event(Kind),
    End(Result<Outcome>),
}

pub(super) struct Answer {
    running: Running,
    is_streamed: bool,
    ready: VecDeque<Piece>,
    held: Vec<String>,
    release_at: Option<Instant>,
    /// What has been given out of the present reply.
    sent: String,
    /// The reply started over after some of it was given out. It is compared at its end.
    restarted: bool,
}

impl Answer {
    /// Unless it `is_streamed`, the only text is the final answer.
    pub(super) fn new(running: Running, is_streamed: bool) -> Self {
        let (ready, held, sent) = Default::default();
        Self { running, is_streamed, ready, held, release_at: None, sent, restarted: false }
    }

    pub(super) async fn next(&mut self) -> Option<Piece> {
        while self.ready.is_empty() {
            let update = match self.release_at {
                Some(time) if time <= Instant::now() => None,
                Some(time) => tokio::time::timeout_at(time, self.running.next()).await.ok(),
                None => Some(self.running.next().await),
            };
            match update {
                None => self.release(),
                Some(update) => match update? {
                    Update::Event(event) => self.take(event.kind),
                    Update::End(_, result) => self.end(result),
                },
            }
        }
        self.ready.pop_front()
    }

    fn take(&mut self, kind: Kind) {
        match kind {
            Kind::Text { .. } if self.restarted || !self.is_streamed => {}
            Kind::Text { delta } if self.sent.is_empty() => {
                self.held.push(delta);
                self.release_at.get_or_insert_with(|| Instant::now() + HOLD);
            }
            Kind::Text { delta } => self.send(delta),
            Kind::Restart => {
                self.discard();
                self.restarted = !self.sent.is_empty();
            }
            Kind::ToolStarted { .. } => {
                self.begin_anew();
                self.ready.push_back(Piece::Event(kind));
            }
            _ => self.ready.push_back(Piece::Event(kind)),
        }
    }

    fn end(&mut self, result: Result<Outcome>) {
        let answer = result.as_ref().ok().map(|outcome| &outcome.text);
        if answer.is_none_or(|answer| answer.starts_with(&self.held.concat())) {
            self.release();
        }
        if let Some(answer) = answer {
            if !answer.starts_with(&self.sent) {
                self.begin_anew();
            }
            self.send(answer[self.sent.len()..].to_owned());
        }
        self.discard();
        self.ready.push_back(Piece::End(result));
    }

    fn send(&mut self, text: String) {
        self.sent += &text;
        self.ready.extend((!text.is_empty()).then_some(Piece::Text(text)));
    }

    fn release(&mut self) {
        self.release_at = None;
        std::mem::take(&mut self.held).into_iter().for_each(|text| self.send(text));
    }

    fn discard(&mut self) {
        self.release_at = None;
        self.held.clear();
    }

    fn begin_anew(&mut self) {
        self.discard();
        self.restarted = false;
        if !std::mem::take(&mut self.sent).is_empty() {
            self.ready.push_back(Piece::Break);
        }
    }
}
