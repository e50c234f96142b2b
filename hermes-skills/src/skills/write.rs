//! The ways to change a skill.

use super::change::Edit;
use super::validate::check_name;
use super::view::file_path;
use crate::{Author, Proposal, SkillError, SkillFile, SkillFiles, Skills};

/// What became of a change.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// It was made.
    #[non_exhaustive]
    Saved {
        /// The skill's place in the library.
        path: String,
        /// The number of the new version.
        version: u32,
    },
    /// A [document](Skills::with_document) was written.
    Written,
    /// The skill was archived.
    Archived,
    /// It waits for the owner to accept it.
    Proposed(Box<Proposal>),
    /// The skill already was like that.
    Unchanged,
}

/// A replacement of text in one file. Small differences in spacing are tolerated.
#[derive(Clone, Debug)]
pub struct Patch {
    old: String,
    new: String,
    file: String,
    all: bool,
}

impl Patch {
    /// Replaces the one place in `SKILL.md` where `old` is.
    pub fn new(old: impl Into<String>, new: impl Into<String>) -> Self {
        Self { old: old.into(), new: new.into(), file: SkillFiles::MAIN.into(), all: false }
    }

    /// Patches another file.
    pub fn with_file(mut self, path: impl Into<String>) -> Self {
        self.file = path.into();
        self
    }

    /// Sets whether every place is replaced.
    pub fn with_replace_all(mut self, all: bool) -> Self {
        self.all = all;
        self
    }
}

impl Skills {
    /// Adds a whole skill, all or nothing, at `category/name`.
    pub async fn create(
        &self,
        name: &str,
        category: Option<&str>,
        files: SkillFiles,
        author: &Author,
    ) -> Result<Outcome, SkillError> {
        check_name("skill's name", name)?;
        for part in category.iter().flat_map(|category| category.split('/')) {
            check_name("category", part)?;
        }
        self.change(name, &Edit::Create { category, files: &files }, author).await
    }

    /// Replaces every file of a skill, all or nothing.
    pub async fn replace(
        &self,
        name: &str,
        files: SkillFiles,
        author: &Author,
    ) -> Result<Outcome, SkillError> {
        self.change(name, &Edit::Rewrite(&|_| Ok(files.clone())), author).await
    }

    /// Adds or replaces one file, which may be `SKILL.md`. An executable file stays so.
    pub async fn write_file(
        &self,
        name: &str,
        path: &str,
        file: impl Into<SkillFile>,
        author: &Author,
    ) -> Result<Outcome, SkillError> {
        let (path, file) = (file_path(path)?, file.into());
        let write = |files: SkillFiles| {
            let executable =
                files.get(path).unwrap_or(&file).is_executable() || file.is_executable();
            Ok(files.with_file(path, file.clone().with_executable(executable)))
        };
        self.change(name, &Edit::Rewrite(&write), author).await
    }

    /// Removes a supporting file. It stays in the history.
    pub async fn remove_file(
        &self,
        name: &str,
        path: &str,
        author: &Author,
    ) -> Result<Outcome, SkillError> {
        let path = file_path(path)?;
        if path == SkillFiles::MAIN {
            return Err(SkillError::invalid("SKILL.md cannot be removed; delete the skill"));
        }
        let remove = |files: SkillFiles| {
            existing(&files, path)?;
            Ok(files.without(path))
        };
        self.change(name, &Edit::Rewrite(&remove), author).await
    }

    /// Replaces text in one file, which keeps its encoding and line ends.
    pub async fn patch(
        &self,
        name: &str,
        patch: &Patch,
        author: &Author,
    ) -> Result<Outcome, SkillError> {
        let path = file_path(&patch.file)?;
        let replace = |files: SkillFiles| {
            let file = existing(&files, path)?;
            let text = hermes_files::decode(file.bytes());
            if text.looks_binary() {
                return Err(SkillError::invalid(format!("`{path}` is not text")));
            }
            let replace =
                if patch.all { hermes_text::replace_all } else { hermes_text::replace_one };
            let replaced = replace(text.verbatim(), &patch.old, &patch.new)
                .map_err(|error| SkillError::invalid(format!("cannot patch `{path}`: {error}")))?;
            let new = SkillFile::new(text.format().encode_verbatim(&replaced));
            let new = new.with_executable(file.is_executable());
            Ok(files.with_file(path, new))
        };
        self.change(name, &Edit::Rewrite(&replace), author).await
    }

    /// Moves a skill to the archive, from where [`restore`](Self::restore) brings it back.
    pub async fn archive(&self, name: &str, author: &Author) -> Result<Outcome, SkillError> {
        self.change(name, &Edit::Archive { into: None }, author).await
    }

    /// Archives a skill whose content now lives in `into`. Its name then loads that skill.
    pub async fn absorb(
        &self,
        name: &str,
        into: &str,
        author: &Author,
    ) -> Result<Outcome, SkillError> {
        self.change(name, &Edit::Archive { into: Some(into) }, author).await
    }

    pub(super) async fn put_back(
        &self,
        name: &str,
        files: SkillFiles,
        author: &Author,
    ) -> Result<Outcome, SkillError> {
        self.change(name, &Edit::PutBack(&files), author).await
    }
}

fn existing<'a>(files: &'a SkillFiles, path: &str) -> Result<&'a SkillFile, SkillError> {
    files.get(path).ok_or_else(|| {
        let all: Vec<_> = files.iter().take(20).map(|(path, _)| path).collect();
        SkillError::not_found(format!("there is no file `{path}`; there is: {}", all.join(", ")))
    })
}
