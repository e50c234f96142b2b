//! When notes are due for merging, and the check that a merge must pass.

use std::collections::HashSet;
use std::sync::PoisonError;

use hermes_text::{is_unspaced, keywords};
use hermes_types::Scope;
use hermes_types::text::preview;

use super::details::{Detail, details};
use super::edit::{Draft, invalid};
use super::prompt::safe_entry;
use super::store::stale;
use super::{Notebook, format};
use crate::MemoryError;

const DUE_PERCENT: usize = 80;
const MAX_OFFERS_KEPT: usize = 1024;

/// A shorter form of some notes, as a model proposes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergedNotes {
    /// The new entries.
    pub entries: Vec<String>,
    /// Text of the old entries that is left out on purpose, each with the reason.
    retired: Vec<(String, String)>,
}

impl MergedNotes {
    /// A proposal that retires nothing.
    pub fn new(entries: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { entries: entries.into_iter().map(Into::into).collect(), retired: Vec::new() }
    }

    /// Declares that `text` is left out on purpose.
    pub fn with_retired(mut self, text: impl Into<String>, reason: impl Into<String>) -> Self {
        self.retired.push((text.into(), reason.into()));
        self
    }
}

impl Notebook {
    /// The entries to hand to a model for merging, if `scope` is at least 80% full and they have
    /// not been offered in this state before. Notes that are over their limit are a person's to
    /// shorten, and entries that are free-form or fail screening are left out.
    pub async fn start_merge(&self, scope: &Scope) -> Result<Option<Vec<String>>, MemoryError> {
        let limit = self.limit(scope);
        if !self.auto_merge || limit == 0 {
            return Ok(None);
        }
        let mut notes = self.store().read(scope).await?;
        let chars = notes.chars();
        if chars > limit || chars * 100 < limit.saturating_mul(DUE_PERCENT) {
            return Ok(None);
        }
        notes.entries.retain(|entry| {
            !format::is_free_form(entry, limit)
                && safe_entry(entry, limit, &self.masker).1.is_none()
        });
        let due = notes.entries.len() > 1 && self.claim(scope, &notes.revision).await?;
        Ok(due.then_some(notes.entries))
    }

    /// Puts `merged` in place of the entries `old`, which move to the history. Notes added since
    /// [`start_merge`](Self::start_merge) are kept.
    ///
    /// Nothing changes, and the error is [`Invalid`](crate::MemoryErrorKind::Invalid) and says
    /// why, unless the result is shorter, passes screening, invents no number or path, and still
    /// has every name, number and path and the gist of each entry, apart from what it retires.
    pub async fn finish_merge(
        &self,
        scope: &Scope,
        old: &[String],
        merged: &MergedNotes,
    ) -> Result<(), MemoryError> {
        check(old, merged)?;
        let apply = |draft: &mut Draft| {
            if !old.iter().all(|entry| draft.entries.contains(entry)) {
                return Err(stale());
            }
            let others = draft.entries.iter().filter(|entry| !old.contains(entry));
            draft.set(merged.entries.iter().chain(others).cloned().collect(), "merged")?;
            for note in &mut draft.retired {
                for (text, reason) in
                    merged.retired.iter().filter(|(text, _)| note.text.contains(text))
                {
                    note.reason += &format!("; dropped \"{text}\": {}", preview(reason, 200));
                }
            }
            Ok(())
        };
        let (_, entries) = self.change(scope, None, apply).await?;
        // If that is as short as the model can make them, asking again would only wear them down.
        if let Ok(notes) = self.store().read(scope).await
            && notes.entries == entries
        {
            let _ = self.claim(scope, &notes.revision).await;
        }
        Ok(())
    }

    async fn claim(&self, scope: &Scope, revision: &str) -> Result<bool, MemoryError> {
        let last = {
            let mut offered = self.offered.lock().unwrap_or_else(PoisonError::into_inner);
            if offered.len() >= MAX_OFFERS_KEPT {
                offered.clear();
            }
            offered.insert(scope.clone(), revision.to_owned())
        };
        Ok(last.as_deref() != Some(revision) && self.store().claim_merge(scope, revision).await?)
    }
}

fn check(old: &[String], merged: &MergedNotes) -> Result<(), MemoryError> {
    let (before, after) = (format::chars(old), format::chars(&merged.entries));
    if after >= before {
        return Err(invalid(format!("the merge has {after} characters, no fewer than {before}")));
    }
    let (old_text, new_text) = (format::join(old), format::join(&merged.entries));
    let mut retired = String::new();
    for (text, reason) in &merged.retired {
        if reason.trim().is_empty() || text.trim().is_empty() || !old_text.contains(text) {
            let text = preview(text, 80);
            return Err(invalid(format!("retired \"{text}\" must quote a note and have a reason")));
        }
        retired += &format!("\n{text}");
    }
    if retired.chars().count() * 3 > before {
        return Err(invalid("the merge retires more than a third of the notes"));
    }

    let accounted = new_text + &retired;
    refuse("loses", old.iter().flat_map(|entry| details(entry)), &accounted)?;
    let exact =
        merged.entries.iter().flat_map(|entry| details(entry)).filter(|detail| match detail {
            Detail::Code(code) => {
                code.starts_with(['/', '~']) || code.contains(['@', '\\']) || code.contains("://")
            }
            Detail::Number(_) => true,
            Detail::Name(_) => false,
        });
    refuse("invents", exact, &old_text)?;

    let kept: HashSet<String> = keywords(&accounted).into_iter().collect();
    match old.iter().find(|entry| !has_gist(entry, &kept)) {
        Some(entry) => Err(invalid(format!("the merge loses \"{}\"", preview(entry, 120)))),
        None => Ok(()),
    }
}

/// Fails with the `details` that `text` lacks, if there are any.
fn refuse(
    fault: &str,
    details: impl Iterator<Item = Detail>,
    text: &str,
) -> Result<(), MemoryError> {
    let mut seen = HashSet::new();
    let lacking =
        details.filter(|detail| seen.insert(detail.text().to_owned()) && !detail.is_in(text));
    let lacking: Vec<String> = lacking.take(20).map(|detail| detail.text().to_owned()).collect();
    if lacking.is_empty() {
        Ok(())
    } else {
        Err(invalid(format!("the merge {fault} {}", lacking.join(", "))))
    }
}

/// Whether enough of the words of `entry` are left. Scripts without capitals give no sign of which
/// words are names, so more of theirs must be.
fn has_gist(entry: &str, kept: &HashSet<String>) -> bool {
    let words = keywords(entry);
    let left = words.iter().filter(|word| kept.contains(*word)).count();
    left * (if entry.contains(is_unspaced) { 2 } else { 3 }) >= words.len()
}
