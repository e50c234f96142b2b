//! The V4A patch format, whose hunks are placed by their context instead of by line numbers.

use hermes_text::{find_lines, line_ending};
use hermes_types::text::preview;

const MAX_FILES: usize = 100;

/// What a patch does to one file.
#[derive(Debug)]
pub(super) struct Operation {
    pub(super) path: String,
    pub(super) action: Action,
    pub(super) move_to: Option<String>,
}

#[derive(Debug)]
pub(super) enum Action {
    Add(String),
    Delete,
    Update(Vec<Hunk>),
    /// The `patch` tool's other mode, which the format itself does not have.
    Replace {
        old: String,
        new: String,
        all: bool,
    },
}

#[derive(Debug, Default)]
pub(super) struct Hunk {
    /// Parts of lines that come before it, such as the name of its function.
    hints: Vec<String>,
    /// Each line with its mark: a space, `-` or `+`.
    lines: Vec<(char, String)>,
    at_end: bool,
}

pub(super) fn parse(patch: &str) -> Result<Vec<Operation>, String> {
    let mut operations: Vec<Operation> = Vec::new();
    let mut ended = !patch.contains("*** Begin Patch");
    for (index, line) in patch.trim_end_matches(['\r', '\n']).lines().enumerate() {
        let unexpected = |expected: &str| {
            format!("line {} of the patch, `{}`, should {expected}", index + 1, preview(line, 60))
        };
        let Some(header) = line.strip_prefix("***").map(str::trim) else {
            match operations.last_mut().map(|operation| &mut operation.action) {
                Some(Action::Add(content)) if line.is_empty() || line.starts_with('+') => {
                    *content += line.get(1..).unwrap_or_default();
                    content.push('\n');
                }
                Some(Action::Add(content)) if content.is_empty() && line.starts_with("@@") => {}
                Some(Action::Add(_)) => return Err(unexpected("start with `+`")),
                Some(Action::Update(hunks)) => {
                    extend(hunks, line)
                        .ok_or_else(|| unexpected("start with a space, `-`, `+` or `@@`"))?;
                }
                _ => {}
            }
            continue;
        };
        let (verb, path) =
            header.split_once(':').map_or((header, ""), |(verb, path)| (verb, path.trim()));
        let operation =
            |path: &str, action| Operation { path: path.trim().to_owned(), action, move_to: None };
        match (verb.to_lowercase().as_str(), operations.last_mut()) {
            ("begin patch", _) => {}
            ("end patch", _) => {
                ended = true;
                break;
            }
            ("add file", _) => operations.push(operation(path, Action::Add(String::new()))),
            ("delete file", _) => operations.push(operation(path, Action::Delete)),
            ("update file", _) => operations.push(operation(path, Action::Update(Vec::new()))),
            ("move file", _) => {
                let (from, to) = path
                    .split_once(" -> ")
                    .ok_or_else(|| unexpected("read `*** Move File: a -> b`"))?;
                let move_to = Some(to.trim().to_owned());
                operations
                    .push(Operation { move_to, ..operation(from, Action::Update(Vec::new())) });
            }
            ("move to", Some(Operation { action: Action::Update(_), move_to, .. })) => {
                *move_to = Some(path.to_owned())
            }
            ("end of file", Some(Operation { action: Action::Update(hunks), .. })) => {
                hunks.last_mut().into_iter().for_each(|hunk| hunk.at_end = true);
            }
            _ => {
                return Err(unexpected(
                    "be `*** Update File:`, `*** Add File:`, `*** Delete File:` or `*** Move File:`",
                ));
            }
        }
    }
    let is_idle = |operation: &&Operation| {
        let changes = |hunk: &Hunk| hunk.lines.iter().any(|(mark, _)| *mark != ' ');
        operation.move_to.is_none()
            && matches!(&operation.action, Action::Update(hunks) if !hunks.iter().any(changes))
    };
    match operations.len() {
        0 => Err("the patch names no file. Write `*** Begin Patch`, `*** Update File: PATH`, lines that \
                  start with a space, `-` or `+`, and `*** End Patch`".into()),
        _ if !ended => Err("the patch has no `*** End Patch`, so it may have been cut short".into()),
        1..=MAX_FILES => match operations.iter().find(is_idle) {
            Some(idle) => Err(format!("the patch has no `-` or `+` line for `{}`", idle.path)),
            None => Ok(operations),
        },
        _ => Err(format!("a patch changes at most {MAX_FILES} files")),
    }
}

/// Adds a line of the patch to `hunks`, unless it cannot be one.
fn extend(hunks: &mut Vec<Hunk>, line: &str) -> Option<()> {
    let hint = line.strip_prefix("@@");
    if hunks.last().is_none_or(|hunk| hint.is_some() && !hunk.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let hunk = hunks.last_mut()?;
    match (hint, line.chars().next()) {
        (Some(hint), _) => {
            let hint = hint.trim().trim_end_matches("@@").trim();
            // The line numbers of a unified diff are often wrong, and are not needed.
            let has_numbers = hint
                .strip_prefix('-')
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
            hunk.hints.extend((!hint.is_empty() && !has_numbers).then(|| hint.to_owned()));
        }
        (_, None) => hunk.lines.push((' ', String::new())),
        (_, Some(mark @ (' ' | '-' | '+'))) => hunk.lines.push((mark, line[1..].to_owned())),
        _ if line.starts_with("\\ No newline") => {}
        _ => return None,
    }
    Some(())
}

/// `text` with the hunks applied. Lines that they do not remove keep their bytes.
pub(super) fn apply(text: &str, hunks: &[Hunk]) -> Result<String, String> {
    let ending = line_ending(text);
    let is_unterminated = !text.is_empty() && !text.ends_with('\n');
    let text = if is_unterminated { text.to_owned() + ending } else { text.to_owned() };
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    let mut cursor = 0;
    for (index, hunk) in hunks.iter().enumerate() {
        // A blank line before the next header is spacing, not context.
        let blank = hunk
            .lines
            .iter()
            .rev()
            .take_while(|(mark, line)| *mark == ' ' && line.is_empty())
            .count();
        let body = &hunk.lines[..hunk.lines.len() - blank];
        if body.is_empty() {
            continue;
        }
        let quoted: Vec<_> =
            body.iter().filter(|(mark, _)| *mark != '+').map(|(_, line)| line.as_str()).collect();
        let view: Vec<_> = lines.iter().map(String::as_str).collect();
        let start = hunk
            .place(&view, &quoted, cursor)
            .map_err(|why| format!("hunk {} {why}", index + 1))?;
        let mut old = view[start..].iter();
        let mut new = Vec::new();
        for (mark, line) in body {
            match mark {
                '+' => new.push(hermes_text::indent_like(line, &quoted, &view[start..]) + ending),
                '-' => drop(old.next()),
                _ => new.extend(old.next().map(|&kept| kept.to_owned())),
            }
        }
        cursor = start + new.len();
        lines.splice(start..start + quoted.len(), new);
    }
    let text = lines.concat();
    Ok(text.strip_suffix(ending).filter(|_| is_unterminated).unwrap_or(&text).to_owned())
}

impl Hunk {
    /// The index of the line at which the hunk starts. The previous one ended at `cursor`.
    fn place(&self, lines: &[&str], quoted: &[&str], cursor: usize) -> Result<usize, String> {
        let follow = |from: usize| {
            self.hints.iter().try_fold(from, |from, hint| {
                let is_line = lines[from..].iter().position(|line| line.trim() == hint);
                Some(
                    from + is_line
                        .or_else(|| lines[from..].iter().position(|line| line.contains(hint)))?,
                )
            })
        };
        let anchor = follow(cursor).or_else(|| follow(0)).filter(|_| !self.hints.is_empty());
        if quoted.is_empty() {
            return match anchor {
                _ if self.at_end || self.hints.is_empty() => Ok(lines.len()),
                Some(anchor) => Ok(anchor + 1),
                None => {
                    Err("has no context lines, and the text after its `@@` is not in the file"
                        .into())
                }
            };
        }
        let all = find_lines(lines, quoted);
        let fits = |at: &usize| {
            *at >= anchor.unwrap_or(cursor) && (!self.at_end || at + quoted.len() == lines.len())
        };
        let fitting: Vec<_> = all.iter().copied().filter(fits).collect();
        match (&all[..], &fitting[..]) {
            ([], _) => Err(format!(
                "was not found (it starts with `{}`). Read the file again",
                preview(quoted[0], 80)
            )),
            (_, [only]) => Ok(*only),
            // The hint may name one of the hunk's own lines.
            ([only], _) if anchor.is_none_or(|anchor| only + quoted.len() > anchor) => Ok(*only),
            (_, []) if anchor.is_some() => {
                Err("was not found after the line that its `@@` names".into())
            }
            (_, [first, ..]) if anchor.is_some() => Ok(*first),
            _ => Err(format!("matches in {} places. Add more context lines", all.len())),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn update(text: &str, hunks: &str) -> Result<String, String> {
        match &parse(&format!("*** Begin Patch\n*** Update File: f\n{hunks}\n*** End Patch"))?[0]
            .action
        {
            Action::Update(hunks) => apply(text, hunks),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn hunks_are_placed_by_context_and_hints() {
        let twice = "def a():\n    x\ndef b():\n    x\n";
        for (text, hunks, expected) in [
            ("a\nb\nc", "@@\n a\n-b\n+B\n c", "a\nB\nc"),
            ("a\r\nb\r\n", " a\n+new\n\n@@ -9,1 +9,1 @@\n-b\n+B", "a\r\nnew\r\nB\r\n"),
            (twice, "@@ def b(): @@\n-    x\n+    y", "def a():\n    x\ndef b():\n    y\n"),
            (twice, "-    x\n+    y\n*** End of File", "def a():\n    x\ndef b():\n    y\n"),
            ("if a:\n\tb\n", " if a:\n-    b\n+    c", "if a:\n\tc\n"),
            ("a\nb\n", "@@ a\n+after", "a\nafter\nb\n"),
            ("a", "+last", "a\nlast"),
        ] {
            assert_eq!(update(text, hunks).as_deref(), Ok(expected), "{hunks}");
        }
        assert!(update(twice, "-    x\n+    y").unwrap_err().contains("2 places"));
        assert!(
            update("def a():\n    x\ndef b():\n", "@@ def b():\n-    x")
                .unwrap_err()
                .contains("after")
        );
        assert!(update(twice, "-z").unwrap_err().contains("not found"));
    }

    #[test]
    fn a_malformed_patch_says_what_is_wrong() {
        for (patch, complaint) in [
            ("--- a\n+++ b", "names no file"),
            ("*** Begin Patch\n*** Add File: a\n+half", "cut short"),
            ("*** Update File: a\nno mark", "line 2"),
            ("*** Update File: a\n context", "no `-` or `+`"),
            ("*** Rename File: a", "Move File"),
        ] {
            assert!(parse(patch).unwrap_err().contains(complaint), "{patch}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_hunk_panics(text in "([ab界]?\r?\n){0,5}a?", hunks in "(([-+ ]|@@ ?)?[ab界]?\n){0,8}") {
            let _ = update(&text, &hunks);
        }
    }
}
