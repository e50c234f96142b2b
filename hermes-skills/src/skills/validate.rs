//! What a write must satisfy.

use hermes_types::text::preview;

use crate::files::SUPPORT;
use crate::manifest::{FrontMatter, with_valid_yaml};
use crate::{AuthorKind, Manifest, SkillError, SkillFile, SkillFiles};

const MAX_CHARS: usize = 100_000;
const MAX_DESCRIPTION: usize = 1024;
const MAX_FILE_BYTES: usize = 1 << 20;

/// Checks the name of a new skill, or one part of a category.
pub(super) fn check_name(what: &str, name: &str) -> Result<(), SkillError> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let fits = name.len() <= 64
        && name.starts_with(plain)
        && name.chars().all(|c| plain(c) || "._-".contains(c));
    if !fits || !SkillFiles::keeps(name) {
        return Err(SkillError::invalid(format!(
            "{:?} cannot be a {what}: use up to 64 of a-z, 0-9, `-`, `_` and `.`, like rotate-logs",
            preview(name, 80)
        )));
    }
    Ok(())
}

/// Checks `new`, which is to replace `old`, and returns it with its front matter mended.
///
/// Only what changes is held to the rules, so that a skill which came from elsewhere can still be
/// edited. An installed skill is taken as its publisher wrote it.
pub(super) fn validated(
    name: &str,
    old: Option<&SkillFiles>,
    mut new: SkillFiles,
    author: AuthorKind,
) -> Result<SkillFiles, SkillError> {
    new.check()?;
    if author == AuthorKind::Installed {
        return Ok(new);
    }
    let before = |path: &str| old.and_then(|old| old.get(path));
    for (path, file) in new.iter().filter(|(path, file)| before(path) != Some(file)) {
        check_file(path, before(path), file, author)?;
    }
    if new.get(SkillFiles::MAIN) != before(SkillFiles::MAIN) {
        let text = new.main_text();
        let mended = with_valid_yaml(&text);
        check_main(name, old.map(SkillFiles::main_text).as_deref(), &mended)?;
        if mended != text {
            new = new.with_file(SkillFiles::MAIN, mended);
        }
    }
    Ok(new)
}

fn check_file(
    path: &str,
    old: Option<&SkillFile>,
    new: &SkillFile,
    author: AuthorKind,
) -> Result<(), SkillError> {
    let refuse = |why: String| Err(SkillError::invalid(format!("`{path}` {why}")));
    let in_support = path.split_once('/').is_some_and(|(dir, _)| SUPPORT.contains(&dir));
    if author.is_model() && old.is_none() && path != SkillFiles::MAIN && !in_support {
        return refuse(format!("must be in one of: {}/", SUPPORT.join("/, ")));
    }
    if author.is_model() && new.bytes().len() > MAX_FILE_BYTES {
        return refuse("is over 1 MiB".into());
    }
    let text = new.text().unwrap_or_else(|| String::from_utf8_lossy(new.bytes()).into());
    // A binary file could be neither screened nor shown in a proposal.
    if author.is_model() && text.contains('\0') {
        return refuse("holds a NUL character; write text only".into());
    }
    let old = old.and_then(SkillFile::text).unwrap_or_default();
    // A finding that the file had before, such as an example key, is not this write's doing.
    let added = |find: fn(&str) -> Option<hermes_screen::Finding>| {
        let mut at = 0;
        while let Some(finding) = find(&text[at..]) {
            let range = finding.range();
            if !old.contains(&text[at..][range.clone()]) {
                return find(&("\n".repeat(text[..at].matches('\n').count()) + &text[at..]));
            }
            at = text.ceil_char_boundary(at + range.end.max(1));
        }
        None
    };
    if let Some(secret) = added(hermes_screen::find_secret) {
        return refuse(format!("holds {secret}; name an environment variable in its place"));
    }
    if author.is_model()
        && let Some(injection) = added(hermes_screen::find_injection)
    {
        return refuse(format!("holds {injection}; leave that out"));
    }
    Ok(())
}

fn check_main(name: &str, old: Option<&str>, text: &str) -> Result<(), SkillError> {
    let refuse = |why: String| Err(SkillError::invalid(format!("SKILL.md {why}")));
    let length = |text: &str| text.chars().count();
    if length(text) > MAX_CHARS.max(old.map_or(0, length)) {
        return refuse(
            "is over 100,000 characters; move details to files under references/".into(),
        );
    }
    let front = FrontMatter::parse(text);
    if text[front.body..].trim().is_empty() {
        return refuse("needs instructions after the front matter".into());
    }
    if old.is_some_and(|old| old[..FrontMatter::parse(old).body] == text[..front.body]) {
        return Ok(());
    }
    if let Some((line, cause)) = &front.flaw {
        return refuse(format!("line {line}: {cause}"));
    }
    if front.text("name").is_none() || front.text("description").is_none() {
        return refuse(format!(
            "must begin with front matter:\n---\nname: {name}\ndescription: When to use it.\n---"
        ));
    }
    let manifest = Manifest::parse(text, name);
    if manifest.name != name {
        return refuse(format!("must have `name: {name}`, not `{}`", preview(&manifest.name, 80)));
    }
    let old_description = old.map(|old| Manifest::parse(old, name).description).unwrap_or_default();
    if length(&manifest.description) > MAX_DESCRIPTION.max(length(&old_description)) {
        return refuse("has a description of over 1,024 characters".into());
    }
    Ok(())
}
