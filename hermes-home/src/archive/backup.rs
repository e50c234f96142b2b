use std::fs;
use std::path::Path;

use hermes_files::create_private_dir;

use super::snapshot::{copy_database, is_damage, is_database, list};
use super::{Copied, Format, is_transient, pack, unpack};
use crate::{HomeDir, HomeError, HomeErrorKind};

impl HomeDir {
    /// Writes the home, with its secrets and any profiles below it, to a new zip file.
    ///
    /// It is safe while agents run: each database is copied as of one moment. Caches, checkpoints,
    /// downloaded models and the search index are left out.
    pub fn backup(&self, archive: impl AsRef<Path>) -> Result<Copied, HomeError> {
        pack(self.path(), &|path| !is_transient(path), Format::Zip, archive.as_ref())
    }

    /// Restores a backup, ours or the original's. Files that it does not hold are left alone.
    ///
    /// Nothing changes until the whole archive has been read. If it would replace any file, that is
    /// [`AlreadyExists`](HomeErrorKind::AlreadyExists) unless `replace` is set; the replaced files
    /// are then kept below `backups/`.
    pub fn import(&self, archive: impl AsRef<Path>, replace: bool) -> Result<Copied, HomeError> {
        let mut unpacked = unpack(archive.as_ref(), self.path())?;
        let source = unpacked.path();
        let files = list(&source, &|path| !is_transient(path), &mut unpacked.notes)?;
        let clashes: Vec<_> = files.iter().filter(|file| self.join(file).exists()).collect();
        let mut copied =
            Copied { files: files.len(), notes: unpacked.notes.clone(), replaced_in: None };

        if let Some(first) = clashes.first() {
            if !replace {
                let (count, home, first) = (clashes.len(), self.path().display(), first.display());
                let message = format!(
                    "the import would replace {count} of the files in {home}, such as {first}"
                );
                return Err(HomeError::new(HomeErrorKind::AlreadyExists, message));
            }
            let stamp = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f");
            let kept = self.join(format!("backups/before-import-{stamp}"));
            let above_clashes: std::collections::HashSet<_> =
                clashes.iter().flat_map(|file| file.ancestors()).collect();
            super::copy_tree(self.path(), &kept, &|path| above_clashes.contains(path))?;
            copied.replaced_in = Some(kept);
        }
        for file in &files {
            install(&source.join(file), &self.join(file))?;
        }
        Ok(copied)
    }
}

fn install(from: &Path, to: &Path) -> Result<(), HomeError> {
    let failed = |error| HomeError::io("write", to, error);
    if is_database(to) {
        // Through SQLite, so that a process that has it open carries on with the new contents.
        match to.exists().then(|| copy_database(from, to)) {
            Some(Ok(())) => return Ok(()),
            Some(Err(error)) if !is_damage(&error) => {
                let message = format!("cannot replace {}: {error}", to.display());
                return Err(HomeError::new(HomeErrorKind::Unavailable, message));
            }
            // A journal of the old file would be replayed into the new one.
            _ => ["db-wal", "db-shm", "db-journal"]
                .iter()
                .for_each(|end| drop(fs::remove_file(to.with_extension(end)))),
        }
    }
    create_private_dir(to.parent().unwrap_or(to)).map_err(HomeError::file)?;
    if to.is_symlink() || fs::rename(from, to).is_err() {
        hermes_files::write_atomic(to, fs::read(from).map_err(failed)?).map_err(HomeError::file)?;
    } else {
        hermes_files::sync_parent(to);
    }
    Ok(())
}
