//! Replacing secrets with a placeholder.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use crate::{Finding, FindingKind, labelled, tokens};

/// What a secret is replaced with.
pub const MASK: &str = "[REDACTED_SECRET]";

/// Shorter values, such as `true` or `ollama`, would mask ordinary words.
const MIN_KNOWN_BYTES: usize = 8;

/// Where a secret is, and what to call it.
pub(crate) type Span = (Range<usize>, &'static str);

/// Finds secrets by their look, and by their value where that is known.
#[derive(Clone, Default)]
pub struct Masker {
    known: Vec<String>,
}

impl Masker {
    /// A masker that knows no values.
    pub const fn new() -> Self {
        Self { known: Vec::new() }
    }

    /// Also finds this exact value. One of fewer than 8 bytes is ignored.
    pub fn with_value(mut self, value: impl AsRef<str>) -> Self {
        let value = value.as_ref().trim();
        if value.len() >= MIN_KNOWN_BYTES && !self.known.iter().any(|known| known == value) {
            self.known.push(value.to_owned());
        }
        self
    }

    /// Also finds each of these values.
    pub fn with_values(self, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        values.into_iter().fold(self, Self::with_value)
    }

    /// The first secret in `text`.
    pub fn find(&self, text: &str) -> Option<Finding> {
        let (range, what) = self.spans(text).into_iter().next()?;
        Some(Finding::new(FindingKind::Secret, what, text, range))
    }

    /// `text` with [`MASK`] in place of each secret. Mask before shortening a text: half of a
    /// secret may not be recognised.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let spans = self.spans(text);
        if spans.is_empty() {
            return text.into();
        }
        let mut masked = String::with_capacity(text.len());
        let mut done = 0;
        for (range, _) in spans {
            if range.start >= done {
                masked.push_str(&text[done..range.start]);
                masked.push_str(MASK);
            }
            done = done.max(range.end);
        }
        masked.push_str(&text[done..]);
        masked.into()
    }

    /// Every secret, in order of its start. Spans may overlap.
    fn spans(&self, text: &str) -> Vec<Span> {
        let mut spans = Vec::new();
        for value in &self.known {
            let matches = text.match_indices(value.as_str());
            spans.extend(matches.map(|(at, _)| (at..at + value.len(), "a configured secret")));
        }
        tokens::find(text, &mut spans);
        labelled::find(text, &mut spans);
        spans.sort_by_key(|(range, _)| range.start);
        spans
    }
}

impl fmt::Debug for Masker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Masker").field("known", &self.known.len()).finish()
    }
}

/// `text` with [`MASK`] in place of whatever looks like a secret.
pub fn mask_secrets(text: &str) -> Cow<'_, str> {
    Masker::new().mask(text)
}

/// Whether `text` holds the placeholder, so that writing it back would destroy a real secret.
pub fn contains_mask(text: &str) -> bool {
    text.contains(MASK)
}
