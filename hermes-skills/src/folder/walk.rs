//! Finding the skills in a folder.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use serde_json::Value;

use super::cache::Cache;
use super::{BACKUPS, Installed, RECORDS, STAGING, SkillFolder, content, failed, file_error};
use crate::files::{SUPPORT, is_generated, is_main_name};
use crate::{
    Listing, Manifest, Problem, Shelf, SkillEntry, SkillError, SkillErrorKind, SkillFiles,
    SkillOrigin,
};

const MAX_DEPTH: usize = 16;
const MAX_FOLDERS: usize = 200_000;

pub(super) fn is_skipped(name: &str) -> bool {
    is_generated(name) || [BACKUPS, RECORDS, STAGING].contains(&name)
}

struct Walk<'a> {
    cache: &'a mut Cache,
    listing: Listing,
    /// For an external folder, what its skills' paths begin with.
    prefix: Option<String>,
    /// The targets of the links that have been followed, so that a circle ends.
    followed: HashSet<PathBuf>,
    folders: usize,
}

impl SkillFolder {
    pub(super) fn walk(&self, shelf: Shelf) -> Result<Listing, SkillError> {
        let (mut shared, mut unshared);
        let (cache, file): (&mut Cache, _) = if shelf == Shelf::Active {
            shared = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
            (&mut shared, self.cache_file.as_deref())
        } else {
            unshared = Cache::default();
            (&mut unshared, None)
        };
        cache.begin(file);
        let (listing, followed) = Default::default();
        let mut walk = Walk { cache, listing, prefix: None, followed, folders: 0 };
        match walk.visit(&self.shelf_dir(shelf), "", 0) {
            Err(error) if error.kind() != SkillErrorKind::NotFound => return Err(error),
            _ => {}
        }
        if shelf == Shelf::Active {
            self.mark_installed(&mut walk.listing);
            for (index, dir) in
                self.external.iter().enumerate().filter(|(_, dir)| **dir != self.root)
            {
                walk.prefix = Some(Self::external_prefix(index));
                let result = walk.visit(dir, "", 0);
                walk.report(dir, result);
            }
        }
        walk.cache.end(file);
        Ok(walk.listing)
    }

    fn mark_installed(&self, listing: &mut Listing) {
        let read = |name: &str| hermes_files::read_text(self.root.join(name), 64 << 20);
        let [lock, bundled] =
            [Installed::LOCK, Installed::BUNDLED].map(|name| read(name).unwrap_or_default());
        let lock: Value = serde_json::from_str(lock.as_str()).unwrap_or_default();
        Installed::mark(listing, &lock, bundled.as_str());
    }
}

impl Walk<'_> {
    fn report(&mut self, path: &Path, result: Result<(), SkillError>) {
        if let Err(error) = result {
            self.listing.problems.push(Problem::new(path.display().to_string(), error.to_string()));
        }
    }

    fn visit(&mut self, dir: &Path, path: &str, depth: usize) -> Result<(), SkillError> {
        self.folders += 1;
        if depth > MAX_DEPTH || self.folders == MAX_FOLDERS {
            return Err(SkillError::invalid("not searched: the folders are too deep or too many"));
        }
        let (mut main, mut folders) = (None, Vec::new());
        for entry in fs::read_dir(dir).map_err(failed("read", dir))? {
            let entry = entry.map_err(failed("read", dir))?;
            let Ok(kind) = entry.file_type() else { continue };
            let is_dir = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
            match entry.file_name().into_string() {
                Ok(name) if is_dir && !is_skipped(&name) => folders.push((name, kind.is_symlink())),
                Ok(name) if name == SkillFiles::MAIN || (is_main_name(&name) && main.is_none()) => {
                    main = Some((entry.path(), kind.is_symlink()));
                }
                Err(_) if is_dir => {
                    self.report(&entry.path(), Err(SkillError::invalid("its name is not Unicode")));
                }
                _ => {}
            }
        }
        if let Some((file, is_link)) = &main {
            let result = self.add(dir, path, file, *is_link);
            self.report(file, result);
            folders.retain(|(name, _)| !SUPPORT.contains(&name.as_str()));
        }
        folders.sort_unstable();
        for (name, is_link) in folders {
            let inner = dir.join(&name);
            if self.folders < MAX_FOLDERS && (!is_link || self.may_follow(dir, &inner)) {
                let path = if path.is_empty() { name } else { format!("{path}/{name}") };
                let result = self.visit(&inner, &path, depth + 1);
                self.report(&inner, result);
            }
        }
        Ok(())
    }

    fn may_follow(&mut self, dir: &Path, link: &Path) -> bool {
        let (Ok(here), Ok(target)) = (dir.canonicalize(), link.canonicalize()) else {
            return false;
        };
        !here.starts_with(&target) && self.followed.insert(target)
    }

    fn add(
        &mut self,
        dir: &Path,
        path: &str,
        file: &Path,
        is_link: bool,
    ) -> Result<(), SkillError> {
        if path.is_empty() && self.prefix.is_none() {
            return Err(SkillError::invalid("a skill needs a folder of its own; move it into one"));
        }
        if is_link {
            content::resolve(dir, file)?;
        }
        let metadata = fs::metadata(file).map_err(failed("read", file))?;
        let manifest = self.cache.get_or_parse(file, &metadata, || {
            let text = hermes_files::read_text(file, SkillFiles::MAX_MAIN_BYTES as u64);
            let text = text.map_err(file_error)?;
            if text.looks_binary() || text.as_str().trim().is_empty() {
                return Err(SkillError::invalid("it is empty, or not text"));
            }
            Ok(Manifest::parse(
                text.as_str(),
                &dir.file_name().unwrap_or_default().to_string_lossy(),
            ))
        })?;
        let mut entry = SkillEntry::new(path, manifest);
        entry.dir = Some(dir.to_owned());
        if let Some(prefix) = &self.prefix {
            entry.path.insert_str(0, prefix);
            entry.origin = SkillOrigin::External;
        }
        self.listing.entries.push(entry);
        Ok(())
    }
}
