//! tar.gz snapshots of the whole folder, in the original's layout.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::json;

use super::records::read_object;
use super::staging::{REPLACED, Staging};
use super::steps::Steps;
use super::{BACKUPS, LOCK, STAGING, SkillFolder, failed, file_error};
use crate::files::check_path;
use crate::{SkillError, SkillErrorKind, Snapshot, time};

const FORMAT: u64 = 1;
const TARBALL: &str = "skills.tar.gz";
const MANIFEST: &str = "manifest.json";
const HUB_LOCK: &str = super::Installed::LOCK;
/// Not saved, and left alone by a rollback. Of `.hub`, the lock file is saved, to match the skills.
const OUTSIDE: [&str; 5] = [BACKUPS, LOCK, STAGING, ".hub", ".git"];
const MAX_BYTES: u64 = 4 << 30;
const MAX_ENTRIES: usize = 1_000_000;

/// What a snapshot covers in `dir`, as relative paths.
fn covered(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir)? {
        let name = entry?.file_name();
        if !OUTSIDE.iter().any(|outside| name == *outside) {
            names.push(PathBuf::from(name));
        }
    }
    if !dir.join(".hub").is_symlink() && dir.join(HUB_LOCK).is_file() {
        names.push(HUB_LOCK.into());
    }
    names.sort();
    Ok(names)
}

impl SkillFolder {
    pub(super) fn pack(&self, wanted: Snapshot) -> Result<Snapshot, SkillError> {
        let _lock = self.lock()?;
        let older = self.packed()?;
        let snapshot = wanted.after(&older);
        self.save(&Staging::new(&self.root), &snapshot)?;
        for old in older.iter().rev().skip(self.keep_snapshots - 1) {
            if let Err(error) = fs::remove_dir_all(self.root.join(BACKUPS).join(&old.id)) {
                tracing::warn!(%error, id = old.id, "an old snapshot was not removed");
            }
        }
        Ok(snapshot)
    }

    /// Packs the folder aside, and moves the result among the other snapshots.
    fn save(&self, staging: &Staging, snapshot: &Snapshot) -> Result<(), SkillError> {
        let aside = staging.dir.join("snapshot");
        let tarball = aside.join(TARBALL);
        let bytes = self.write_tarball(&tarball).map_err(failed("write", &tarball))?;
        let manifest = json!({
            "id": snapshot.id,
            "reason": snapshot.reason,
            "created_at": time::to_text(snapshot.created_at),
            "archive": TARBALL,
            "archive_bytes": bytes,
            "format": FORMAT,
        });
        hermes_files::write_atomic(aside.join(MANIFEST), format!("{manifest:#}"))
            .map_err(file_error)?;
        let mut steps = Steps::single(&self.root);
        steps.rename(&aside, &self.root.join(BACKUPS).join(&snapshot.id))?;
        steps.keep()
    }

    fn write_tarball(&self, tarball: &Path) -> io::Result<u64> {
        fs::create_dir_all(tarball.parent().unwrap_or(tarball))?;
        let mut tar =
            tar::Builder::new(GzEncoder::new(File::create(tarball)?, Compression::fast()));
        tar.follow_symlinks(false);
        for name in covered(&self.root)? {
            let place = self.root.join(&name);
            if place.symlink_metadata()?.is_dir() {
                tar.append_dir_all(&name, &place)?;
            } else {
                tar.append_path_with_name(&place, &name)?;
            }
        }
        let file = tar.into_inner()?.finish()?;
        file.sync_all()?;
        Ok(file.metadata()?.len())
    }

    pub(super) fn packed(&self) -> Result<Vec<Snapshot>, SkillError> {
        let backups = self.root.join(BACKUPS);
        let entries = match fs::read_dir(&backups) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.map_err(failed("read", &backups))?,
        };
        let mut snapshots = Vec::new();
        for entry in entries.flatten() {
            let tarball = entry.path().join(TARBALL).metadata().and_then(|file| file.modified());
            let (Ok(id), Ok(modified)) = (entry.file_name().into_string(), tarball) else {
                continue;
            };
            // A snapshot whose manifest is damaged can still be restored.
            let manifest =
                read_object(&entry.path().join(MANIFEST)).ok().flatten().unwrap_or_default();
            let text = |key: &str| manifest.get(key).and_then(|value| value.as_str());
            let created_at = text("created_at").and_then(time::from_text).unwrap_or(modified);
            snapshots.push(Snapshot {
                id,
                reason: text("reason").unwrap_or("").into(),
                created_at,
            });
        }
        snapshots.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(snapshots)
    }

    pub(super) fn unpack(&self, id: &str, backup: Snapshot) -> Result<Snapshot, SkillError> {
        check_path(id)?;
        let tarball = self.root.join(BACKUPS).join(id).join(TARBALL);
        let file = File::open(&tarball).map_err(failed("read", &tarball))?;
        let manifest = read_object(&tarball.with_file_name(MANIFEST)).ok().flatten();
        let format = manifest.as_ref().and_then(|manifest| manifest.get("format"));
        if format.is_some_and(|format| format.as_u64() > Some(FORMAT)) {
            let message =
                format!("the snapshot `{id}` is from a newer Hermes; upgrade to restore it");
            return Err(SkillError::new(SkillErrorKind::Corrupt, message));
        }
        let is_ours = format.is_some();
        let _lock = self.lock()?;
        let staging = Staging::new(&self.root);
        let (new, old) = (staging.dir.join("new"), staging.dir.join(REPLACED));
        extract(file, &new).map_err(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem => {
                failed("write", &new)(error)
            }
            _ => SkillError::damaged(tarball.display(), error),
        })?;
        let incoming = covered(&new).map_err(failed("read", &new))?;
        let backup = backup.after(&self.packed()?);
        self.save(&staging, &backup)?;
        let mut steps = Steps::journaled(&self.root)?;
        for name in covered(&self.root).map_err(failed("read", &self.root))? {
            // The original's snapshots have no lock file, which says nothing about ours.
            if is_ours || name != Path::new(HUB_LOCK) || incoming.contains(&name) {
                steps.rename(&self.root.join(&name), &old.join(&name))?;
            }
        }
        for name in incoming {
            steps.rename(&new.join(&name), &self.root.join(&name))?;
        }
        steps.keep()?;
        // This fails, rightly, if anything is left in it.
        drop(fs::remove_dir(self.root.join(".hub")));
        Ok(backup)
    }
}

fn extract(file: File, into: &Path) -> io::Result<()> {
    fs::create_dir_all(into)?;
    let mut archive = tar::Archive::new(GzDecoder::new(BufReader::new(file)));
    let mut bytes = 0_u64;
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        bytes = bytes.saturating_add(entry.size());
        if bytes > MAX_BYTES || count >= MAX_ENTRIES {
            return Err(io::Error::other("it unpacks to over 4 GiB or a million files"));
        }
        let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !entry.path()?.components().all(stays) || !entry.unpack_in(into)? {
            return Err(io::Error::other("a path in it leads out of the folder"));
        }
    }
    // Reading to the end makes gzip verify its checksum.
    io::copy(&mut archive.into_inner().take(MAX_BYTES), &mut io::sink()).map(drop)
}
