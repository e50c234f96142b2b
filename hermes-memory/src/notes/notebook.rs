//! A store, with the rules that hold for its notes.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hermes_screen::Masker;
use hermes_types::{Scope, Secret, UserId};

use super::edit::{Draft, invalid};
use super::store::stale;
use super::{MemoryStore, NoteEdit, Notes, NotesUpdate, RetiredNote, format};
use crate::{MemoryError, MemoryErrorKind};

/// Each lost race is another writer's success, so this is only reached under a flood of them.
const MAX_ATTEMPTS: u64 = 200;

/// Notes in any [`MemoryStore`], under the rules that are the same for all of them: size limits,
/// screening, history and merging. Cheap to clone.
///
/// ```
/// use hermes_memory::{InMemoryNotes, NoteEdit, Notebook};
/// use hermes_memory::types::Scope;
///
/// # #[tokio::main] async fn main() -> Result<(), hermes_memory::MemoryError> {
/// let notebook = Notebook::new(InMemoryNotes::new());
/// let ana = Scope::user("ana");
/// notebook.edit(&ana, &[NoteEdit::add("Lives in Porto")]).await?;
/// notebook.edit(&ana, &[NoteEdit::replace("Porto", "Lives in Lisbon")]).await?;
///
/// assert_eq!(notebook.read(&ana).await?.entries, ["Lives in Lisbon"]);
/// assert_eq!(notebook.history(&ana, "porto").await?[0].text, "Lives in Porto");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Notebook {
    store: Arc<dyn MemoryStore>,
    shared_limit: usize,
    user_limit: usize,
    guests_write_shared: bool,
    pub(super) auto_merge: bool,
    pub(super) masker: Arc<Masker>,
    /// The revision of each scope that this process last offered for merging.
    pub(super) offered: Arc<Mutex<HashMap<Scope, String>>>,
}

impl Notebook {
    /// A notebook with room for 2,200 characters of shared notes and 1,375 about each user.
    pub fn new(store: impl MemoryStore + 'static) -> Self {
        Self {
            store: Arc::new(store),
            shared_limit: 2200,
            user_limit: 1375,
            guests_write_shared: false,
            auto_merge: true,
            masker: Arc::default(),
            offered: Arc::default(),
        }
    }

    /// Sets the room for shared notes, in characters. With 0 the agent has none.
    pub fn with_shared_limit(mut self, chars: usize) -> Self {
        self.shared_limit = chars;
        self
    }

    /// Sets the room for notes about each user, in characters. With 0 the agent has none.
    pub fn with_user_limit(mut self, chars: usize) -> Self {
        self.user_limit = chars;
        self
    }

    /// Lets the `memory` tool change the shared notes for guests too. Off by default.
    pub fn with_guests_writing_shared(mut self, allowed: bool) -> Self {
        self.guests_write_shared = allowed;
        self
    }

    /// Sets whether notes that are 80% full are [offered for merging](Self::start_merge). On by
    /// default.
    pub fn with_auto_merge(mut self, on: bool) -> Self {
        self.auto_merge = on;
        self
    }

    /// Keeps these values out of notes, beside whatever looks like a secret.
    pub fn with_secrets(mut self, secrets: impl IntoIterator<Item = Secret>) -> Self {
        let values = secrets.into_iter().map(|secret| secret.expose().to_owned());
        self.masker = Arc::new(Masker::clone(&self.masker).with_values(values));
        self
    }

    /// The store, to list or erase scopes.
    pub fn store(&self) -> &dyn MemoryStore {
        &*self.store
    }

    /// The room in `scope`, in characters.
    pub fn limit(&self, scope: &Scope) -> usize {
        if *scope == Scope::Shared { self.shared_limit } else { self.user_limit }
    }

    /// Whether a session of `user` may change the notes of `scope`.
    pub fn may_write(&self, user: &UserId, scope: &Scope) -> bool {
        scope.user_id().map_or(user.is_owner() || self.guests_write_shared, |own| own == user)
    }

    /// The notes of `scope` as they are stored, with a warning if they are over their limit or
    /// free-form. For a model, use [`prompt`](Self::prompt).
    pub async fn read(&self, scope: &Scope) -> Result<Notes, MemoryError> {
        let mut notes = self.store.read(scope).await?;
        let (name, chars, limit) = (label(scope), notes.chars(), self.limit(scope));
        if limit > 0 && chars > limit {
            notes.warnings.push(format!(
                "{name} has {chars} characters, over its limit of {limit}: it is left as it is, \
                 and nothing can be added until it is shortened or the limit is raised"
            ));
        } else if limit > 0 && notes.entries.iter().any(|entry| format::is_free_form(entry, limit))
        {
            notes.warnings.push(format!(
                "{name} holds free-form text, which the agent reads but does not change; \
                 put a line with only § between its notes"
            ));
        }
        Ok(notes)
    }

    /// Applies all of `edits` or none, and returns the entries. The limit is checked at the end,
    /// and notes that are over it may still shrink.
    pub async fn edit(
        &self,
        scope: &Scope,
        edits: &[NoteEdit],
    ) -> Result<Vec<String>, MemoryError> {
        let apply = |draft: &mut Draft| edits.iter().try_for_each(|edit| draft.apply(edit));
        Ok(self.change(scope, None, apply).await?.1)
    }

    /// Saves the whole [`text`](Notes::text) as a person edited it. If the notes are no longer at
    /// `revision`, the error is a [`Conflict`](MemoryErrorKind::Conflict).
    pub async fn save_text(
        &self,
        scope: &Scope,
        revision: &str,
        text: &str,
    ) -> Result<(), MemoryError> {
        let entries = format::parse(text);
        self.change(scope, Some(revision), |draft| draft.set(entries.clone(), "edited")).await?;
        Ok(())
    }

    /// The retired notes that hold `query` or all of its words, newest first. An empty query
    /// finds all.
    pub async fn history(
        &self,
        scope: &Scope,
        query: &str,
    ) -> Result<Vec<RetiredNote>, MemoryError> {
        let (phrase, words) = (hermes_text::fold(query.trim()), hermes_text::keywords(query));
        let mut notes = self.store.history(scope).await?;
        notes.retain(|note| {
            let terms = hermes_text::keywords(&note.text);
            hermes_text::fold(&note.text).contains(&phrase)
                || (!words.is_empty() && words.iter().all(|word| terms.contains(word)))
        });
        notes.reverse();
        Ok(notes)
    }

    /// Adds the retired note `id` to the notes again, and returns it. It stays in the history.
    pub async fn restore(&self, scope: &Scope, id: u64) -> Result<RetiredNote, MemoryError> {
        let history = self.store.history(scope).await?;
        let note = history.into_iter().find(|note| note.id == id).ok_or_else(|| {
            let message = format!("the history of {} has no note {id}", label(scope));
            MemoryError::new(MemoryErrorKind::NotFound, message)
        })?;
        self.edit(scope, &[NoteEdit::add(&note.text)]).await?;
        Ok(note)
    }

    /// The scopes that `user` reads and that have any room.
    pub(super) fn scopes_of(&self, user: Option<&UserId>) -> Vec<Scope> {
        let scopes = [Scope::Shared].into_iter().chain(user.cloned().map(Scope::User));
        scopes.filter(|scope| self.limit(scope) > 0).collect()
    }

    pub(super) fn draft(&self, scope: &Scope, entries: Vec<String>) -> Draft<'_> {
        Draft { entries, retired: Vec::new(), limit: self.limit(scope), masker: &self.masker }
    }

    /// Reads, changes and writes, and starts again if another writer came between. Returns the
    /// entries before and after.
    pub(super) async fn change(
        &self,
        scope: &Scope,
        revision: Option<&str>,
        change: impl Fn(&mut Draft) -> Result<(), MemoryError>,
    ) -> Result<(Vec<String>, Vec<String>), MemoryError> {
        for attempt in 1..=MAX_ATTEMPTS {
            let notes = self.store.read(scope).await?;
            if revision.is_some_and(|revision| revision != notes.revision) {
                return Err(stale());
            }
            let mut draft = self.draft(scope, notes.entries.clone());
            change(&mut draft)?;
            let Draft { entries, retired, limit, .. } = draft;
            if entries == notes.entries {
                return Ok((notes.entries, entries));
            }
            let (name, chars) = (label(scope), format::chars(&entries));
            if chars > limit.max(notes.chars()) {
                return Err(invalid(format!(
                    "{name} is full: this would take it to {chars} of {limit} characters; \
                     shorten or remove a note first"
                )));
            }
            let update = NotesUpdate::new(notes.revision, entries.clone()).with_retired(retired);
            match self.store.write(scope, update).await {
                Err(error) if error.kind() == MemoryErrorKind::Conflict => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(..=attempt))).await;
                }
                written => return written.map(|()| (notes.entries, entries)),
            }
        }
        Err(MemoryError::new(MemoryErrorKind::Unavailable, "too many others are writing notes"))
    }
}

/// What people call the notes of `scope`.
pub(super) fn label(scope: &Scope) -> &'static str {
    if *scope == Scope::Shared { "MEMORY.md" } else { "USER.md" }
}

impl<S: MemoryStore + 'static> From<S> for Notebook {
    fn from(store: S) -> Self {
        Self::new(store)
    }
}

impl fmt::Debug for Notebook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notebook")
            .field("shared_limit", &self.shared_limit)
            .field("user_limit", &self.user_limit)
            .finish_non_exhaustive()
    }
}
