//! The rules for changing notes, free of any store.

use hermes_types::text::preview;

use super::prompt::safe_entry;
use super::{RetiredNote, format};
use crate::{MemoryError, MemoryErrorKind};

/// One change to a scope's notes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoteEdit {
    /// Adds a note, unless it is there already.
    Add(String),
    /// Puts the second text in place of the whole note that contains the first.
    Replace(String, String),
    /// Removes the note that contains the text.
    Remove(String),
}

impl NoteEdit {
    /// See [`NoteEdit::Add`].
    pub fn add(note: impl Into<String>) -> Self {
        Self::Add(note.into())
    }

    /// See [`NoteEdit::Replace`].
    pub fn replace(old_text: impl Into<String>, note: impl Into<String>) -> Self {
        Self::Replace(old_text.into(), note.into())
    }

    /// See [`NoteEdit::Remove`].
    pub fn remove(old_text: impl Into<String>) -> Self {
        Self::Remove(old_text.into())
    }
}

/// Entries that are being changed, and the rules that hold for them.
pub(super) struct Draft<'a> {
    pub(super) entries: Vec<String>,
    pub(super) retired: Vec<RetiredNote>,
    pub(super) limit: usize,
    pub(super) masker: &'a hermes_screen::Masker,
}

pub(super) fn invalid(message: impl Into<String>) -> MemoryError {
    MemoryError::new(MemoryErrorKind::Invalid, message)
}

impl Draft<'_> {
    pub(super) fn apply(&mut self, edit: &NoteEdit) -> Result<(), MemoryError> {
        match edit {
            NoteEdit::Add(note) => {
                let note = self.admit_one(note)?;
                if !self.entries.contains(&note) {
                    self.entries.push(note);
                }
            }
            NoteEdit::Replace(old_text, note) => {
                let (at, note) = (self.select(old_text)?, self.admit_one(note)?);
                if self.entries[at] == note {
                    return Ok(());
                }
                if self.entries.contains(&note) {
                    let message =
                        "the new text already exists as a note; remove the old one instead";
                    return Err(invalid(message));
                }
                let old = std::mem::replace(&mut self.entries[at], note);
                self.retired.push(RetiredNote::new(old, "replaced"));
            }
            NoteEdit::Remove(old_text) => {
                let old = self.entries.remove(self.select(old_text)?);
                self.retired.push(RetiredNote::new(old, "removed"));
            }
        }
        Ok(())
    }

    /// Makes `entries` the notes. Only those that are new have to pass the checks.
    pub(super) fn set(&mut self, entries: Vec<String>, reason: &str) -> Result<(), MemoryError> {
        let (chars, limit) = (format::chars(&entries), self.limit);
        if chars > limit.max(format::chars(&self.entries)) {
            return Err(invalid(format!("the notes would have {chars} of {limit} characters")));
        }
        let mut kept = Vec::new();
        for entry in entries {
            let entry = if self.entries.contains(&entry) { entry } else { self.admit(&entry)? };
            if !kept.contains(&entry) {
                kept.push(entry);
            }
        }
        let old = std::mem::replace(&mut self.entries, kept);
        let gone = old.into_iter().filter(|entry| !self.entries.contains(entry));
        self.retired.extend(gone.map(|entry| RetiredNote::new(entry, reason)));
        Ok(())
    }

    /// Like [`admit`](Self::admit), and refuses a document, which no edit could take out again.
    fn admit_one(&self, note: &str) -> Result<String, MemoryError> {
        let note = self.admit(note)?;
        if format::is_free_form(&note, self.limit) {
            return Err(invalid("that is a document with headings; save its facts one by one"));
        }
        Ok(note)
    }

    /// `note` as it will be stored, if it may be.
    fn admit(&self, note: &str) -> Result<String, MemoryError> {
        let (note, limit) = (format::tidy(note), self.limit);
        let chars = note.chars().count();
        if chars == 0 {
            return Err(invalid("a note cannot be empty"));
        }
        if chars > limit {
            return Err(invalid(format!(
                "the note has {chars} characters, and the limit for all notes is {limit}; shorten it"
            )));
        }
        if note.lines().any(format::is_delimiter) {
            return Err(invalid("a line with only § divides notes; save them one by one"));
        }
        if let Some(found) = hermes_screen::find_injection(&note) {
            return Err(invalid(format!("not saved: the note holds {found}")));
        }
        if let Some(found) = self.masker.find(&note) {
            let advice = "save where it is kept, not its value";
            return Err(invalid(format!("not saved: the note holds {found}; {advice}")));
        }
        Ok(note)
    }

    /// The position of the one note that `old_text` picks. A note that equals it wins over those
    /// that contain it, and case and spacing count only if they decide.
    pub(super) fn select(&self, old_text: &str) -> Result<usize, MemoryError> {
        let old_text = format::tidy(old_text);
        if old_text.is_empty() {
            return Err(invalid("`old_text` is empty; give a few words of the note"));
        }
        let loose =
            |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        let loose_text = loose(&old_text);
        let tests: [&dyn Fn(&str) -> bool; 3] =
            [&|entry| entry == old_text, &|entry| entry.contains(&old_text), &|entry| {
                loose(entry).contains(&loose_text)
            }];
        let matching = |test: &&dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.entries.len()).filter(|&at| test(&self.entries[at])).collect()
        };
        match tests.iter().map(matching).find(|found| !found.is_empty()).as_deref() {
            None => Err(MemoryError::new(MemoryErrorKind::NotFound, "no note contains `old_text`")),
            Some(&[at]) if format::is_free_form(&self.entries[at], self.limit) => Err(invalid(
                "`old_text` is inside a long hand-written text, all of which would be lost; \
                 ask the user to edit the file",
            )),
            Some(&[at]) => Ok(at),
            Some(several) => {
                let shown: Vec<_> = several.iter().take(5).map(|&at| self.quote(at)).collect();
                let (count, shown) = (several.len(), shown.join(", "));
                Err(invalid(format!("`old_text` is in {count} notes: {shown}; give more of one")))
            }
        }
    }

    pub(super) fn quote(&self, at: usize) -> String {
        let (entry, _) = safe_entry(&self.entries[at], self.limit, self.masker);
        format!("\"{}\"", preview(&entry, 200))
    }
}
