//! Replacing text that a model quoted from memory.
//!
//! A quote is looked for exactly, then in ever looser forms. The first form that matches anywhere
//! decides. Differences in spacing and punctuation are forgiven; a difference in wording never is,
//! since that would overwrite text which the model has not seen.

mod find;
mod indent;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::rc::Rc;

use find::Folded;
pub use find::find_lines;
pub use indent::indent_like;

/// Why nothing was replaced. The message is written for the model that asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ReplaceError {
    kind: ReplaceErrorKind,
    message: String,
}

/// The kinds of [`ReplaceError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplaceErrorKind {
    /// The text to replace is empty, or is the same as its replacement.
    NoChange,
    /// The text to replace does not occur.
    NotFound,
    /// The text to replace occurs more than once.
    Ambiguous,
}

impl ReplaceError {
    fn new(kind: ReplaceErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ReplaceErrorKind {
        self.kind
    }
}

/// `text` with its one occurrence of `old` replaced by `new`.
///
/// `old` may differ from the text in line ends, indentation, spacing and typographic punctuation.
/// `new` takes on the line ends and the indentation of what it replaces. All other bytes are kept.
///
/// ```
/// let text = "if ok:\r\n\trun()\r\n";
/// let edited = hermes_text::replace_one(text, "if ok:\n    run()", "if ok:\n    stop()")?;
/// assert_eq!(edited, "if ok:\r\n\tstop()\r\n");
/// # Ok::<(), hermes_text::ReplaceError>(())
/// ```
pub fn replace_one(text: &str, old: &str, new: &str) -> Result<String, ReplaceError> {
    let edits = edits(text, old, new)?;
    if edits.len() > 1 {
        let lines: Vec<_> =
            edits.iter().take(8).map(|edit| line_number(text, edit.at.start).to_string()).collect();
        return Err(ReplaceError::new(
            ReplaceErrorKind::Ambiguous,
            format!(
                "old_string matches more than once (lines {}). Quote more of the surrounding \
                 lines, or set replace_all",
                lines.join(", ")
            ),
        ));
    }
    Ok(apply(text, edits))
}

/// Like [`replace_one`], for every occurrence. There must be at least one.
pub fn replace_all(text: &str, old: &str, new: &str) -> Result<String, ReplaceError> {
    Ok(apply(text, edits(text, old, new)?))
}

/// The line end that most lines of `text` have: `"\r\n"` or `"\n"`.
pub fn line_ending(text: &str) -> &'static str {
    if text.matches("\r\n").count() * 2 > text.matches('\n').count() { "\r\n" } else { "\n" }
}

/// One place to change. The line ends of `new` are still `\n`.
struct Edit {
    at: Range<usize>,
    new: Rc<str>,
}

fn edits(text: &str, old: &str, new: &str) -> Result<Vec<Edit>, ReplaceError> {
    let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
    if old.is_empty() {
        return Err(ReplaceError::new(ReplaceErrorKind::NoChange, "old_string is empty"));
    }
    if old == new {
        let message = "old_string and new_string are the same";
        return Err(ReplaceError::new(ReplaceErrorKind::NoChange, message));
    }
    locate(text, &old, &new)
        .or_else(|| unescaped(&old, &new).and_then(|(old, new)| locate(text, &old, &new)))
        .ok_or_else(|| not_found(text, &old))
}

fn locate(text: &str, old: &str, new: &str) -> Option<Vec<Edit>> {
    let found = |edits: Vec<Edit>| (!edits.is_empty()).then_some(edits);
    let everywhere = |places: Vec<Range<usize>>, new: &str| {
        let new = Rc::<str>::from(new);
        found(places.into_iter().map(|at| Edit { at, new: new.clone() }).collect())
    };
    if let Some(edits) = everywhere(Folded::line_ends(text).find(old), new) {
        return Some(edits);
    }
    if old.trim().is_empty() {
        return None;
    }
    found(whole_lines(text, old, new))
        .or_else(|| everywhere(Folded::spacing(text).find(&find::fold(old)), new.trim()))
}

/// The matches of `old` as whole lines, each with `new` indented like it.
fn whole_lines(text: &str, old: &str, new: &str) -> Vec<Edit> {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let quoted: Vec<_> = old.lines().collect();
    let mut starts = vec![0];
    lines.iter().for_each(|line| starts.push(starts[starts.len() - 1] + line.len()));
    let edit = |first: usize| {
        let block = &lines[first..first + quoted.len()];
        let last = block[block.len() - 1];
        let kept = last.len() - last.trim_end_matches(['\r', '\n']).len();
        let (kept, new) = match (old.ends_with('\n'), kept) {
            (true, 0) => (0, new.strip_suffix('\n').unwrap_or(new)),
            (true, _) => (0, new),
            (false, kept) => (kept, new),
        };
        Edit {
            at: starts[first]..starts[first + quoted.len()] - kept,
            new: indent_like(new, &quoted, block).into(),
        }
    };
    find_lines(&lines, &quoted).into_iter().map(edit).collect()
}

/// Both strings as they were meant, if the model escaped them twice. Only escapes that `old` shows
/// are undone, so that a path such as `bin\test` in `new` survives.
fn unescaped(old: &str, new: &str) -> Option<(String, String)> {
    let escapes = [("\\n", "\n"), ("\\t", "\t"), ("\\\"", "\""), ("\\'", "'")];
    let mut meant = (old.to_owned(), new.to_owned());
    for (escape, plain) in escapes {
        // A text that also has the plain character was not escaped twice.
        if old.contains(escape) && !old.replace(escape, "").contains(plain) {
            meant = (meant.0.replace(escape, plain), meant.1.replace(escape, plain));
        }
    }
    (meant.0 != old).then_some(meant)
}

fn apply(text: &str, edits: Vec<Edit>) -> String {
    let usual = line_ending(text);
    let mut result = String::with_capacity(text.len());
    let mut done = 0;
    for Edit { at, new } in edits {
        if at.start < done {
            continue;
        }
        result.push_str(&text[done..at.start]);
        let replaced = &text[at.clone()];
        let ending = if replaced.contains('\n') { line_ending(replaced) } else { usual };
        result.push_str(&new.replace('\n', ending));
        done = at.end;
    }
    result + &text[done..]
}

fn line_number(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

fn not_found(text: &str, old: &str) -> ReplaceError {
    let mut message = "old_string was not found".to_owned();
    match find::closest_line(text, old) {
        Some((number, line)) => {
            message += &format!(". The closest text is on line {number}: {line}")
        }
        None => message += ". Read the file again and copy the text exactly",
    }
    ReplaceError::new(ReplaceErrorKind::NotFound, message)
}
