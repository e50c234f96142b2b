//! Joins the attempts at a reply into one stream that says nothing twice.
//!
//! While a new attempt repeats what the caller has seen, it is swallowed. If it gets past that, the
//! caller never notices the break. Only if it says something else does the caller get a `Restart`.

use std::collections::VecDeque;

use crate::ChatEvent;

#[derive(Default)]
pub(super) struct Splice {
    /// Events for the caller.
    pub ready: VecDeque<ChatEvent>,
    /// The content that the caller has, with runs of text joined.
    shown: Vec<ChatEvent>,
    /// How far into `shown` the current attempt is, as an entry and a byte, until it is past it.
    cursor: Option<(usize, usize)>,
    /// The current attempt has begun the entry at the cursor, though with no byte of it.
    opened: bool,
    /// Calls and `replay` values differ between attempts, so they wait as long as they can.
    held: Vec<ChatEvent>,
    /// What the current attempt has said about itself, to say again after a `Restart`.
    labels: Vec<ChatEvent>,
}

impl Splice {
    /// The current attempt has failed, and the next events are those of a new one.
    pub(super) fn start_over(&mut self) {
        self.cursor = (!self.shown.is_empty()).then_some((0, 0));
        self.opened = false;
        self.held.clear();
        self.labels.clear();
    }

    pub(super) fn push(&mut self, event: ChatEvent) {
        match event {
            ChatEvent::Restart => self.start_over(),
            ChatEvent::ToolCall(_) | ChatEvent::Replay(_) => {
                self.held.push(event);
                self.ready.push_back(ChatEvent::Progress);
            }
            ChatEvent::Text(_) | ChatEvent::Reasoning(_) => {
                self.release();
                self.content(event);
            }
            ChatEvent::Finish(_) => {
                self.release();
                if !self.has_caught_up() {
                    self.diverge();
                }
                self.ready.push_back(event);
            }
            ChatEvent::Progress => self.ready.push_back(event),
            ChatEvent::Origin(_) | ChatEvent::ServedBy(_) | ChatEvent::Usage(_) => {
                if self.cursor.is_some() {
                    self.labels.push(event.clone());
                }
                self.ready.push_back(event);
            }
        }
    }

    fn release(&mut self) {
        for event in std::mem::take(&mut self.held) {
            self.content(event);
        }
    }

    fn content(&mut self, mut event: ChatEvent) {
        if !self.has_caught_up() {
            match self.skip_repeated(&mut event) {
                Repeats::All => return self.ready.push_back(ChatEvent::Progress),
                Repeats::Start => self.cursor = None,
                Repeats::No => self.diverge(),
            }
        }
        match (self.shown.last_mut(), &event) {
            (Some(ChatEvent::Text(run)), ChatEvent::Text(more))
            | (Some(ChatEvent::Reasoning(run)), ChatEvent::Reasoning(more)) => run.push_str(more),
            _ => self.shown.push(event.clone()),
        }
        self.ready.push_back(event);
    }

    fn has_caught_up(&mut self) -> bool {
        self.cursor = self.cursor.filter(|&(entry, _)| entry < self.shown.len());
        self.cursor.is_none()
    }

    /// Moves the cursor over `event`, and leaves in it whatever goes beyond all that was shown.
    fn skip_repeated(&mut self, event: &mut ChatEvent) -> Repeats {
        let Some((entry, byte)) = self.cursor else { return Repeats::No };
        // An empty event that continues the run just passed adds nothing.
        if let (Some(ChatEvent::Text(_)), ChatEvent::Text(new))
        | (Some(ChatEvent::Reasoning(_)), ChatEvent::Reasoning(new)) =
            (self.shown[..entry].last(), &*event)
            && new.is_empty()
            && byte == 0
            && !self.opened
        {
            return Repeats::All;
        }
        match (&self.shown[entry], event) {
            (ChatEvent::Text(run), ChatEvent::Text(new))
            | (ChatEvent::Reasoning(run), ChatEvent::Reasoning(new)) => {
                let rest = &run[byte..];
                if new.is_empty() && byte == 0 && !rest.is_empty() {
                    // It opens this run, which a divergence must not forget.
                    self.opened = true;
                } else if rest == new {
                    self.opened = false;
                    self.cursor = Some((entry + 1, 0));
                } else if rest.starts_with(&**new) {
                    self.cursor = Some((entry, byte + new.len()));
                } else if entry + 1 == self.shown.len() && new.starts_with(rest) {
                    new.drain(..rest.len());
                    return Repeats::Start;
                } else {
                    return Repeats::No;
                }
            }
            (shown, event) if shown == event => self.cursor = Some((entry + 1, 0)),
            _ => return Repeats::No,
        }
        Repeats::All
    }

    /// Has the caller discard the old attempt, and gives it what was swallowed of the new one.
    fn diverge(&mut self) {
        let Some((entry, byte)) = self.cursor.take() else { return };
        self.shown.truncate(entry + usize::from(byte > 0 || self.opened));
        if let Some(ChatEvent::Text(run) | ChatEvent::Reasoning(run)) = self.shown.get_mut(entry) {
            run.truncate(byte);
        }
        self.ready.push_back(ChatEvent::Restart);
        self.ready.extend(self.labels.drain(..).chain(self.shown.iter().cloned()));
    }
}

enum Repeats {
    All,
    Start,
    No,
}

#[cfg(test)]
mod tests {
    use hermes_types::ToolCall;
    use proptest::prelude::*;

    use super::*;
    use crate::{ResponseCollector, StopReason};

    fn spliced(attempts: &[Vec<ChatEvent>]) -> Vec<ChatEvent> {
        let mut splice = Splice::default();
        for attempt in attempts {
            splice.start_over();
            attempt.iter().for_each(|event| splice.push(event.clone()));
        }
        splice.push(ChatEvent::Finish(StopReason::Complete));
        splice.ready.into()
    }

    fn built(events: &[ChatEvent]) -> hermes_types::Message {
        let mut collector = ResponseCollector::default();
        events.iter().for_each(|event| collector.push(event.clone()));
        collector.message().clone()
    }

    fn attempt() -> impl Strategy<Value = Vec<ChatEvent>> {
        let event = prop_oneof![
            4 => "[a界]{1,2}".prop_map(ChatEvent::Text),
            2 => "a{0,2}".prop_map(ChatEvent::Reasoning),
            1 => "[ab]".prop_map(|value| ChatEvent::Replay(value.into())),
            1 => "[ab]".prop_map(|id| ChatEvent::ToolCall(ToolCall::new(id, "f", "{}"))),
        ];
        prop::collection::vec(event, 0..6)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_caller_ends_up_with_the_last_attempt(attempts in prop::collection::vec(attempt(), 1..4)) {
            prop_assert_eq!(built(&spliced(&attempts)), built(attempts.last().unwrap()));
        }

        #[test]
        fn a_repeated_reply_needs_no_restart(whole in attempt(), cut in 0..6usize) {
            let broken = whole[..cut.min(whole.len())].to_vec();
            prop_assert!(!spliced(&[broken, whole]).contains(&ChatEvent::Restart));
        }
    }
}
