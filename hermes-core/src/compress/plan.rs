//! What to keep of a conversation. No I/O.

use hermes_types::text::preview;
use hermes_types::{Message, Part, Role, Text};
use serde_json::Value;

use super::results::{clip, cut};
use super::window::{result_tokens, tokens_of};
use crate::session::history::{is_from_user, note};
use crate::toolbox::Toolbox;

/// What an old tool result is cut to.
const OLD_RESULT_TOKENS: usize = 90;
/// What a string in an old call's arguments is cut to.
const OLD_ARGUMENT_CHARS: usize = 200;

/// A conversation in three parts: the task that opened it, the middle, and the recent steps.
pub(super) struct Plan<'a> {
    messages: &'a [Message],
    middle: std::ops::Range<usize>,
    room: usize,
    tools: &'a Toolbox,
}

impl<'a> Plan<'a> {
    /// `room` is how many tokens the messages may take.
    pub(super) fn new(messages: &'a [Message], room: usize, tools: &'a Toolbox) -> Self {
        let start = usize::from(messages.first().is_some_and(is_from_user));
        // A step is a message with the results that follow it, so no call is parted from its result.
        let mut end = messages.len();
        let mut recent = 0;
        for step in messages[start..].chunk_by(|_, next| next.role == Role::Tool).rev() {
            recent += tokens_of(step);
            if recent > room * 3 / 10 && end < messages.len() {
                break;
            }
            end -= step.len();
        }
        Self { messages, middle: start..end, room, tools }
    }

    pub(super) fn middle(&self) -> &'a [Message] {
        &self.messages[self.middle.clone()]
    }

    /// Whether replacing the middle would free more than a summary takes.
    pub(super) fn is_worth_a_summary(&self) -> bool {
        tokens_of(self.middle()) - tokens_of(self.latest_in_middle()) > self.room / 4
    }

    /// Every message, with old tool output, arguments and pictures shortened.
    pub(super) fn trimmed(&self) -> Vec<Message> {
        let middle = self.middle().iter().map(|message| self.trim(message));
        self.task().into_iter().chain(middle).chain(self.recent()).collect()
    }

    /// The task, the summary, and the recent steps. The user's latest message stays word for word
    /// after the summary, so that the model works on that and not on what the summary mentions.
    pub(super) fn summarised(&self, summary: String) -> Vec<Message> {
        let latest = self.latest_in_middle().cloned();
        self.task()
            .into_iter()
            .chain([note(Role::User, summary)])
            .chain(latest)
            .chain(self.recent())
            .collect()
    }

    fn latest_in_middle(&self) -> Option<&'a Message> {
        self.latest_from_user()
            .filter(|index| self.middle.contains(index))
            .map(|index| &self.messages[index])
    }

    fn latest_from_user(&self) -> Option<usize> {
        self.messages.iter().rposition(is_from_user)
    }

    /// The first message. Once the user has moved on from it, it may take only so much room.
    fn task(&self) -> Option<Message> {
        let task = self.messages[..self.middle.start].first()?;
        if self.latest_from_user() == Some(0) || tokens_of([task]) <= self.room / 6 {
            return Some(task.clone());
        }
        let mut short = task.clone();
        let text = task.own_text();
        short.parts = vec![
            Text::new(if text.is_empty() {
                "[a picture]".into()
            } else {
                clip(&text, self.room / 6)
            })
            .into(),
        ];
        Some(short)
    }

    /// The recent steps. Their results are cut only if the context has turned out smaller than it
    /// was thought to be when they came.
    fn recent(&self) -> Vec<Message> {
        let mut recent = self.messages[self.middle.end..].to_vec();
        let is_too_long = tokens_of(&recent) > self.room * 2 / 3;
        for step in recent.chunk_by_mut(|_, next| next.role == Role::Tool) {
            let max_tokens = result_tokens(self.room, step.len() - 1);
            for part in step.iter_mut().flat_map(|message| &mut message.parts) {
                match part {
                    Part::ToolResult(result) => cut(result, max_tokens, self.tools),
                    Part::ToolCall(call) if is_too_long => shorten_arguments(&mut call.arguments),
                    _ => {}
                }
            }
        }
        recent.iter_mut().for_each(drop_uncut);
        recent
    }

    fn trim(&self, message: &Message) -> Message {
        let mut message = message.clone();
        for part in &mut message.parts {
            match part {
                Part::ToolResult(result) => {
                    result.images.clear();
                    cut(result, OLD_RESULT_TOKENS, self.tools);
                }
                Part::ToolCall(call) => shorten_arguments(&mut call.arguments),
                _ => {}
            }
        }
        drop_uncut(&mut message);
        message
    }
}

/// The transcript has the whole result already.
fn drop_uncut(message: &mut Message) {
    if let Some(Part::ToolResult(result)) = message.parts.first_mut() {
        result.uncut = None;
    }
}

/// Shortens the long strings inside, so that the arguments stay valid JSON.
fn shorten_arguments(arguments: &mut String) {
    fn shorten(value: &mut Value) {
        match value {
            Value::String(text) => *text = preview(text, OLD_ARGUMENT_CHARS).into_owned(),
            Value::Array(items) => items.iter_mut().for_each(shorten),
            Value::Object(fields) => fields.values_mut().for_each(shorten),
            _ => {}
        }
    }
    if arguments.len() > 2 * OLD_ARGUMENT_CHARS {
        let mut value =
            serde_json::from_str(arguments).unwrap_or_else(|_| Value::Object(Default::default()));
        shorten(&mut value);
        *arguments = value.to_string();
    }
}
