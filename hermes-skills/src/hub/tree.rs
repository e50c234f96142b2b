//! Finding skills in a tree of files. GitHub, git and plain folders each supply one.

use async_trait::async_trait;
use futures::stream::{self, StreamExt, TryStreamExt};

use super::source::folder_name;
use super::{Offer, Package};
use crate::files::{SUPPORT, check_path, check_size, is_main_name};
use crate::{Manifest, SkillError, SkillFile, SkillFiles};

/// The most entries of one tree, and the most skills that are listed from it.
pub(super) const MAX_ENTRIES: usize = 200_000;
const MAX_OFFERS: usize = 2000;
const CONCURRENT_READS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    File,
    Executable,
    /// A symbolic link or a submodule.
    Link,
}

pub(super) struct Entry {
    pub(super) path: String,
    pub(super) kind: Kind,
    pub(super) size: u64,
}

impl Entry {
    pub(super) fn from_git(path: String, mode: &str, size: u64) -> Self {
        let kind = match mode {
            "120000" | "160000" => Kind::Link,
            "100755" => Kind::Executable,
            _ => Kind::File,
        };
        Self { path, kind, size }
    }
}

#[async_trait]
pub(super) trait Reader: Send + Sync {
    /// The bytes of a file, which must not be more than `max_bytes`.
    async fn read(&self, path: &str, max_bytes: usize) -> Result<Vec<u8>, SkillError>;

    /// The identifier of the skill in `folder`, which is empty for the root.
    fn identifier(&self, folder: &str) -> String;
}

/// The files of a repository or a folder at one moment.
pub(super) struct Tree {
    pub(super) entries: Vec<Entry>,
    pub(super) commit: Option<String>,
    pub(super) reader: Box<dyn Reader>,
}

/// The rest of `path`, if it lies in `folder`.
pub(super) fn within<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    if folder.is_empty() { Some(path) } else { path.strip_prefix(folder)?.strip_prefix('/') }
}

pub(super) fn too_many_entries(place: &str) -> SkillError {
    SkillError::invalid(format!(
        "{place} has over {MAX_ENTRIES} files; name the folder that holds the skill"
    ))
}

impl Tree {
    /// Each folder that holds a skill, with its `SKILL.md`.
    fn skills(&self) -> Vec<(&str, &Entry)> {
        let mains = self.entries.iter().filter(|entry| SkillFiles::keeps(&entry.path)).filter_map(
            |entry| {
                let (folder, name) = entry.path.rsplit_once('/').unwrap_or(("", &entry.path));
                is_main_name(name).then_some((folder, entry))
            },
        );
        let all: Vec<_> = mains.collect();
        let is_support = |folder: &str| {
            let tops = all.iter().filter_map(|(outer, _)| within(outer, folder)?.split('/').next());
            tops.into_iter().any(|top| SUPPORT.contains(&top))
        };
        all.iter().filter(|(folder, _)| !is_support(folder)).copied().collect()
    }

    /// The skills at or below `folder`.
    pub(super) async fn offers(&self, folder: &str) -> Result<Vec<Offer>, SkillError> {
        let mut reads = Vec::new();
        for (found, main) in self.skills() {
            let is_listed = (found == folder || within(folder, found).is_some())
                && !folder_name(found).starts_with(['.', '_']);
            if is_listed
                && main.kind != Kind::Link
                && main.size <= SkillFiles::MAX_MAIN_BYTES as u64
                && check_path(&main.path).is_ok()
            {
                reads.push(self.offer(found, main));
            }
        }
        reads.truncate(MAX_OFFERS);
        stream::iter(reads).buffered(CONCURRENT_READS).try_collect().await
    }

    async fn offer(&self, folder: &str, main: &Entry) -> Result<Offer, SkillError> {
        let bytes = self.reader.read(&main.path, SkillFiles::MAX_MAIN_BYTES).await?;
        let identifier = self.reader.identifier(folder);
        let manifest =
            Manifest::parse(hermes_files::decode(&bytes).as_str(), folder_name(&identifier));
        Ok(Offer::new(identifier, manifest.name, manifest.description))
    }

    /// The skill in the folder `wanted`, or else the only one whose folder ends with that.
    fn locate(&self, wanted: &str) -> Result<&str, SkillError> {
        let folders: Vec<_> = self.skills().into_iter().map(|(folder, _)| folder).collect();
        let ends_so = |folder: &&str| wanted.is_empty() || folder.ends_with(&format!("/{wanted}"));
        let matches: Vec<_> = folders.iter().copied().filter(ends_so).collect();
        let some = |folders: &[&str]| {
            folders
                .iter()
                .take(10)
                .map(|folder| self.reader.identifier(folder))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let asked = self.reader.identifier(wanted);
        match (folders.iter().find(|folder| **folder == wanted), &matches[..]) {
            (Some(folder), _) | (None, [folder]) => Ok(folder),
            (None, []) if folders.is_empty() => {
                Err(SkillError::not_found(format!("there is no SKILL.md in {asked}")))
            }
            (None, []) => Err(SkillError::not_found(format!(
                "there is no skill {asked}; there is: {}",
                some(&folders)
            ))),
            (None, several) => Err(SkillError::invalid(format!(
                "{asked} could be several skills; name one, such as: {}",
                some(several)
            ))),
        }
    }

    /// Reads a whole skill. Its paths and sizes are checked before anything is read.
    pub(super) async fn package(&self, wanted: &str) -> Result<Package, SkillError> {
        let folder = self.locate(wanted)?;
        let nested: Vec<_> = self
            .skills()
            .into_iter()
            .filter(|(other, _)| *other != folder && within(folder, other).is_some())
            .collect();
        let mut entries = Vec::new();
        for entry in self
            .entries
            .iter()
            .filter(|entry| !nested.iter().any(|(other, _)| within(other, &entry.path).is_some()))
        {
            let Some(path) = within(folder, &entry.path).filter(|path| SkillFiles::keeps(path))
            else {
                continue;
            };
            check_path(&entry.path).and_then(|()| check_path(path))?;
            if entry.kind == Kind::Link {
                return Err(SkillError::denied(format!(
                    "`{path}` is a link or a submodule, which a skill may not have; nothing was installed"
                )));
            }
            entries.push((path, entry));
        }
        check_size(
            entries.len(),
            entries.iter().fold(0, |sum, (_, entry)| entry.size.saturating_add(sum)),
        )?;

        let reads: Vec<_> = entries
            .iter()
            .map(|(_, entry)| self.reader.read(&entry.path, entry.size as usize))
            .collect();
        let contents: Vec<_> = stream::iter(reads).buffered(CONCURRENT_READS).try_collect().await?;
        let mut files = SkillFiles::new("");
        for ((path, entry), bytes) in entries.into_iter().zip(contents) {
            let path = if is_main_name(path) { SkillFiles::MAIN } else { path };
            files = files.with_file(
                path,
                SkillFile::new(bytes).with_executable(entry.kind == Kind::Executable),
            );
        }
        Ok(Package {
            commit: self.commit.clone(),
            ..Package::new(self.reader.identifier(folder), files)
        })
    }
}
