//! Reasoning that a server leaves at the start of the text, between `<think>` tags.

use crate::http::reply::Reply;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Inside,
    JustAfter,
    Text,
}

/// Sorts streamed content into reasoning and text. A tag later in the text is just text.
#[derive(Default)]
pub(super) struct ThinkTags {
    place: Place,
    /// What may turn out to be the start of a tag.
    held: String,
}

impl ThinkTags {
    pub(super) fn push(&mut self, content: String, reply: &mut Reply) {
        if self.place == Place::Text {
            return reply.text(content);
        }
        self.held.push_str(&content);
        if self.place == Place::Start {
            let start = self.held.trim_start();
            if let Some(rest) = start.strip_prefix(OPEN) {
                (self.held, self.place) = (rest.to_owned(), Place::Inside);
            } else if !OPEN.starts_with(start) || self.held.len() > 64 {
                self.place = Place::Text;
                return self.flush(reply);
            }
        }
        if self.place == Place::Inside {
            if let Some((thought, rest)) = self.held.split_once(CLOSE) {
                reply.reasoning(thought);
                (self.held, self.place) = (rest.to_owned(), Place::JustAfter);
            } else {
                let tag = self.held.rfind('<').filter(|&at| CLOSE.starts_with(&self.held[at..]));
                let rest = self.held.split_off(tag.unwrap_or(self.held.len()));
                reply.reasoning(std::mem::replace(&mut self.held, rest));
            }
        }
        if self.place == Place::JustAfter {
            self.held = self.held.trim_start().to_owned();
            if !self.held.is_empty() {
                self.place = Place::Text;
                self.flush(reply);
            }
        }
    }

    pub(super) fn flush(&mut self, reply: &mut Reply) {
        let held = std::mem::take(&mut self.held);
        if self.place == Place::Inside { reply.reasoning(held) } else { reply.text(held) }
    }
}
