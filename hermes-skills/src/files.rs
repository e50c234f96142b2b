//! The content of a skill, and the rules for paths inside it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use hermes_types::text::preview;
use sha2::{Digest, Sha256};

use crate::SkillError;

/// Folders that tools generate. They are neither searched for skills nor part of one.
const GENERATED: [&str; 14] = [
    ".git",
    ".github",
    ".hub",
    ".archive",
    ".venv",
    "venv",
    "node_modules",
    "site-packages",
    "__pycache__",
    ".tox",
    ".nox",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
];

/// The folders for a skill's supporting files. A `SKILL.md` inside one is not another skill.
pub(crate) const SUPPORT: [&str; 4] = ["references", "templates", "scripts", "assets"];

pub(crate) fn is_generated(name: &str) -> bool {
    GENERATED.contains(&name) || hermes_files::is_left_aside(name)
}

/// One file of a skill. Text and bytes convert into one. Cheap to clone.
#[derive(Clone, PartialEq, Eq)]
pub struct SkillFile {
    bytes: Arc<[u8]>,
    executable: bool,
}

impl SkillFile {
    /// A file that is not executable.
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self { bytes: bytes.as_ref().into(), executable: false }
    }

    /// Sets whether it may be run.
    pub fn with_executable(mut self, executable: bool) -> Self {
        self.executable = executable;
        self
    }

    /// The content as stored.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether it may be run.
    pub fn is_executable(&self) -> bool {
        self.executable
    }

    /// The content as text with LF line ends, in whatever encoding it was saved. `None` if binary.
    pub fn text(&self) -> Option<String> {
        let text = hermes_files::decode(&self.bytes);
        (!text.looks_binary()).then(|| text.into_string())
    }
}

impl<T: AsRef<[u8]>> From<T> for SkillFile {
    fn from(bytes: T) -> Self {
        Self::new(bytes)
    }
}

impl fmt::Debug for SkillFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SkillFile")
            .field("bytes", &preview(&String::from_utf8_lossy(&self.bytes), 200))
            .field("executable", &self.executable)
            .finish()
    }
}

/// A whole skill: `SKILL.md` and its supporting files, by relative path with `/` between names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SkillFiles(BTreeMap<String, SkillFile>);

impl SkillFiles {
    /// The name of the file that every skill has.
    pub const MAIN: &str = "SKILL.md";
    /// The most files that a skill may have.
    pub(crate) const MAX_FILES: usize = 2000;
    /// The most bytes that a skill's files may have together.
    pub(crate) const MAX_BYTES: usize = 50 << 20;
    /// The most bytes of a `SKILL.md`.
    pub(crate) const MAX_MAIN_BYTES: usize = 1 << 20;

    /// A skill of one file, its `SKILL.md`.
    pub fn new(main: impl Into<SkillFile>) -> Self {
        Self(BTreeMap::from([(Self::MAIN.to_owned(), main.into())]))
    }

    /// Adds or replaces a file. Its path is checked when the skill is written.
    pub fn with_file(mut self, path: impl Into<String>, file: impl Into<SkillFile>) -> Self {
        self.0.insert(path.into(), file.into());
        self
    }

    /// One file.
    pub fn get(&self, path: &str) -> Option<&SkillFile> {
        self.0.get(path)
    }

    /// Every file, `SKILL.md` included, in the order of their paths.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &SkillFile)> {
        self.0.iter().map(|(path, file)| (path.as_str(), file))
    }

    /// The text of `SKILL.md`.
    pub fn main_text(&self) -> String {
        self.get(Self::MAIN).and_then(SkillFile::text).unwrap_or_default()
    }

    /// A SHA-256 in hex over every path and its bytes. File modes are left out, since copying a
    /// folder often changes them.
    pub fn digest(&self) -> String {
        let mut hash = Sha256::new();
        for (path, file) in self.iter() {
            hash.update(format!("{path}\0{}\0", file.bytes.len()));
            hash.update(&file.bytes);
        }
        hex(&hash.finalize())
    }

    /// Whether a file at `path` counts as part of a skill. What is in `.git`, `node_modules`,
    /// `__pycache__` and their like does not, and cannot be written.
    pub(crate) fn keeps(path: &str) -> bool {
        !path.split('/').any(is_generated)
    }

    /// A unified diff from `self` to `newer`. Binary files are named, not shown.
    pub fn diff(&self, newer: &Self) -> String {
        diff(Some(self), Some(newer))
    }

    pub(crate) fn without(mut self, path: &str) -> Self {
        self.0.remove(path);
        self
    }

    /// Checks what every library relies on: paths that stay inside, and the limits.
    pub(crate) fn check(&self) -> Result<(), SkillError> {
        check_size(self.0.len(), self.iter().map(|(_, file)| file.bytes.len() as u64).sum())?;
        for (path, file) in self.iter() {
            check_path(path)?;
            let is_main = path.rsplit('/').next().is_some_and(is_main_name);
            let in_support = SUPPORT.contains(&path.split('/').next().unwrap_or_default());
            let fault = if !Self::keeps(path) {
                "is in a folder for generated files"
            } else if is_main && path != Self::MAIN && !in_support {
                "would be a second skill inside this one"
            } else if path.match_indices('/').any(|(end, _)| self.0.contains_key(&path[..end])) {
                "is inside something that is a file"
            } else if path == Self::MAIN && file.bytes.len() > Self::MAX_MAIN_BYTES {
                "is over 1 MiB; move details to files under references/"
            } else if path == Self::MAIN && file.text().is_none() {
                "is not text"
            } else {
                continue;
            };
            return Err(SkillError::invalid(format!("`{path}` {fault}")));
        }
        Ok(())
    }
}

pub(crate) fn is_main_name(name: &str) -> bool {
    name.eq_ignore_ascii_case(SkillFiles::MAIN)
}

pub(crate) fn check_size(files: usize, bytes: u64) -> Result<(), SkillError> {
    if files > SkillFiles::MAX_FILES || bytes > SkillFiles::MAX_BYTES as u64 {
        return Err(SkillError::invalid("a skill may have at most 2,000 files and 50 MiB"));
    }
    Ok(())
}

/// Refuses a path that is absolute, climbs, or would do either on Windows.
pub(crate) fn check_path(path: &str) -> Result<(), SkillError> {
    let bad_part = |part: &str| matches!(part, "" | "." | "..") || part.len() > 255;
    if path.len() > 1024
        || path.split('/').any(bad_part)
        || path.contains(|c: char| c == '\\' || c.is_control())
        || path.as_bytes().get(1) == Some(&b':')
    {
        return Err(SkillError::invalid(format!(
            "{:?} is not allowed: a path must be relative and stay inside, like references/api.md",
            preview(path, 80)
        )));
    }
    Ok(())
}

pub(crate) fn diff(old: Option<&SkillFiles>, new: Option<&SkillFiles>) -> String {
    let paths: std::collections::BTreeSet<_> =
        old.into_iter().chain(new).flat_map(|files| files.0.keys()).collect();
    let mut all = String::new();
    for path in paths {
        let [old, new] = [old, new].map(|files| files.and_then(|files| files.get(path)));
        if old == new {
            continue;
        }
        match [old, new].map(|file| file.map_or(Some(String::new()), SkillFile::text)) {
            [Some(old), Some(new)] if old != new => {
                all += &hermes_text::unified_diff(path, &old, &new);
            }
            [Some(_), Some(_)] => all += &format!("{path} differs, but not in its text\n"),
            _ => all += &format!("Binary file {path} differs\n"),
        }
    }
    all
}

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
