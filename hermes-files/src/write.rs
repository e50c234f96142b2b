use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::FileError;

/// How the name of a file that is written aside starts and ends.
const ASIDE: (&str, &str) = (".hermes-", ".tmp");

const MAX_LINKS: usize = 40;

/// Makes a folder and its missing parents, with mode 0700. Existing ones keep their mode.
pub fn create_private_dir(path: impl AsRef<Path>) -> Result<(), FileError> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&path).map_err(|error| FileError::io("create", path, error))
}

/// Replaces a file so that readers, and a crash, see either all of the old or all of the new.
///
/// A symbolic link is written through, and an existing file keeps its mode and owner. A new file
/// gets mode 0600, and missing folders 0700. A file that cannot be renamed over, such as one
/// bind-mounted into a container, is rewritten in place once the space for it is secured.
pub fn write_atomic(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<(), FileError> {
    let failed = |error| FileError::io("write", &path, error);
    let target = follow_links(path.as_ref()).map_err(failed)?;
    create_private_dir(parent_of(&target))?;
    replace(&target, contents.as_ref()).map_err(failed)
}

pub(crate) fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes it last that `path` has come or gone. Not every file system can sync a folder.
pub fn sync_parent(path: &Path) {
    let _ = File::open(parent_of(path)).and_then(|folder| folder.sync_all());
}

/// Unlike `canonicalize`, this also follows a link whose target does not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(next) => path = parent_of(&path).join(next),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

fn replace(target: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = parent_of(target);
    let existing = fs::metadata(target).ok();
    if let Some(existing) = &existing {
        if !existing.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // A rename would ignore that its owner made the file read-only.
        OpenOptions::new().write(true).open(target)?;
    }

    let mut aside = tempfile::Builder::new().prefix(ASIDE.0).suffix(ASIDE.1).tempfile_in(folder)?;
    aside.as_file_mut().write_all(contents)?;
    if let Some(existing) = &existing {
        inherit(aside.as_file(), existing);
    }
    aside.as_file().sync_all()?;
    match aside.persist(target) {
        Ok(_) => {
            sync_parent(target);
            Ok(())
        }
        // `failure` holds the file aside meanwhile, so that a kill leaves one whole copy.
        Err(failure)
            if matches!(
                failure.error.kind(),
                ErrorKind::ResourceBusy | ErrorKind::CrossesDevices
            ) =>
        {
            rewrite_in_place(target, contents)
        }
        Err(failure) => Err(failure.error),
    }
}

/// Whether a file of this name is what a killed [`write_atomic`] left behind.
pub fn is_left_aside(name: &str) -> bool {
    name.starts_with(ASIDE.0) && name.ends_with(ASIDE.1)
}

/// Best effort: only root may give a file away, and some file systems have no modes.
fn inherit(file: &File, existing: &Metadata) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // One by one, since a member of the group may set that without being root.
        let _ = fchown(file, None, Some(existing.gid()));
        let _ = fchown(file, Some(existing.uid()), None);
    }
    let _ = file.set_permissions(existing.permissions());
}

/// Writes the part that grows the file first, so that a full disk leaves the old text whole.
fn rewrite_in_place(target: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).open(target)?;
    let old_len = file.seek(SeekFrom::End(0))?;
    let shared = usize::try_from(old_len).unwrap_or(usize::MAX).min(contents.len());
    let (head, growth) = contents.split_at(shared);
    if let Err(error) = file.write_all(growth).and_then(|()| file.sync_all()) {
        file.set_len(old_len)?;
        return Err(error);
    }
    file.rewind()?;
    file.write_all(head)?;
    file.set_len(contents.len() as u64)?;
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewriting_in_place_grows_and_shrinks() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for text in ["middle", "a longer text", "tiny"] {
            rewrite_in_place(file.path(), text.as_bytes()).unwrap();
            assert_eq!(fs::read_to_string(file.path()).unwrap(), text);
        }
    }
}
