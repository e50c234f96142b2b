//! Notes as a model may see them.

use hermes_screen::{Finding, Masker, find_injection, strip_hidden};
use hermes_types::text::{estimate_tokens, preview};
use hermes_types::{Scope, UserId};

use super::notebook::label;
use super::{Notebook, format};

/// Notes that are over their limit are shown up to this many times the limit.
const MAX_OVERRUN: usize = 5;

/// The notes' part of a system prompt.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NotesPrompt {
    /// The text for the model. It is empty if there are no notes.
    pub text: String,
    /// What the user should be told: notes that could not be read, or were not shown whole.
    pub warnings: Vec<String>,
    /// Whether notes are missing because their store could not be reached. A later try may work.
    pub is_incomplete: bool,
}

impl Notebook {
    /// The shared notes, and those about `user` if one is given, for a system prompt. Secrets are
    /// masked and notes that fail screening are withheld; what is stored does not change.
    pub async fn prompt(&self, user: Option<&UserId>) -> NotesPrompt {
        self.prompt_within(user, usize::MAX).await
    }

    /// Like [`prompt`](Self::prompt), for a small context: if the notes would take more than about
    /// `max_tokens`, each list is shown in part, with a warning.
    pub async fn prompt_within(&self, user: Option<&UserId>, max_tokens: usize) -> NotesPrompt {
        let (mut lists, mut warnings) = (Vec::new(), Vec::new());
        let mut is_incomplete = false;
        for scope in self.scopes_of(user) {
            match self.read(&scope).await {
                Ok(notes) if notes.entries.is_empty() => {}
                Ok(notes) => lists.push((scope, notes)),
                Err(error) => {
                    is_incomplete |= error.kind() == crate::MemoryErrorKind::Unavailable;
                    warnings.push(format!("going on without {}: {error}", label(&scope)));
                }
            }
        }
        // The user's own notes are the shorter list, so they take their half first.
        let (mut sections, mut tokens_left) = (Vec::new(), max_tokens);
        for (index, (scope, notes)) in lists.iter().enumerate().rev() {
            warnings.extend(notes.warnings.iter().cloned());
            let (chars, tokens) = (notes.chars(), estimate_tokens(&notes.text()));
            let share = tokens_left / (index + 1);
            let fitting = if tokens > share { chars * share / tokens } else { usize::MAX };
            let text = format::join(&self.shown(scope, &notes.entries, fitting, &mut warnings));
            tokens_left = tokens_left.saturating_sub(estimate_tokens(&text));
            let title = match scope {
                Scope::Shared => "Your notes, shared by all users",
                _ => "Your notes about this user, private to them",
            };
            sections.insert(
                0,
                format!("## {title} ({chars}/{} characters)\n{text}", self.limit(scope)),
            );
        }
        NotesPrompt { text: sections.join("\n\n"), warnings, is_incomplete }
    }

    /// As many of `entries` as a model is shown, in the form that it is shown.
    pub(super) fn shown(
        &self,
        scope: &Scope,
        entries: &[String],
        max_chars: usize,
        warnings: &mut Vec<String>,
    ) -> Vec<String> {
        let (name, limit) = (label(scope), self.limit(scope));
        let most = limit.saturating_mul(MAX_OVERRUN).min(max_chars);
        let (mut shown, mut room) = (Vec::new(), most);
        for (entry, number) in entries.iter().zip(1..) {
            let (entry, found) = safe_entry(entry, limit, &self.masker);
            if let Some(found) = found {
                warnings.push(format!(
                    "note {number} of {name} holds {found}, which the model is not shown"
                ));
            }
            let chars = entry.chars().count() + 3;
            if chars > room {
                shown.push(format!("{} [the rest is not shown]", preview(&entry, room)));
                warnings.push(format!("the model sees only the first {most} characters of {name}"));
                break;
            }
            room -= chars;
            shown.push(entry);
        }
        shown
    }
}

/// `entry` without what a model must not see, and the first such thing. Of a free-form text only
/// the paragraphs at fault are withheld.
pub(super) fn safe_entry(entry: &str, limit: usize, masker: &Masker) -> (String, Option<Finding>) {
    let Some(found) = find_injection(entry).or_else(|| masker.find(entry)) else {
        return (entry.to_owned(), None);
    };
    let visible = strip_hidden(entry);
    let masked = masker.mask(&visible);
    let withhold = |text: &str| match find_injection(text) {
        Some(found) => format!("[withheld: it holds {found}]"),
        None => text.to_owned(),
    };
    let safe = if format::is_free_form(entry, limit) {
        withhold(&masked.split("\n\n").map(withhold).collect::<Vec<_>>().join("\n\n"))
    } else {
        withhold(&masked)
    };
    (safe, Some(found))
}
