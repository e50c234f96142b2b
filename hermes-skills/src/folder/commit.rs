//! Making several changes to the folder, or none.
//!
//! Each file is replaced atomically, and a new skill appears by one rename. If a step fails, or the
//! process is killed, the steps before it are undone.

use std::fs;
use std::path::Path;

use super::content::set_executable;
use super::records::RecordFiles;
use super::staging::Staging;
use super::steps::Steps;
use super::{SkillFolder, content, failed};
use crate::{Change, Shelf, SkillError, SkillErrorKind, SkillFile, SkillFiles};

impl SkillFolder {
    pub(super) fn apply(&self, changes: &[Change]) -> Result<(), SkillError> {
        let _lock = self.lock()?;
        let mut records = RecordFiles::default();
        for change in changes {
            match change {
                Change::Record { kind, key, value, expected } => {
                    self.stage_record(
                        &mut records,
                        (*kind, key),
                        expected.as_ref(),
                        value.as_ref(),
                    )?;
                }
                Change::Put { path, files, expected } => {
                    files.check()?;
                    expect(&self.own_dir(Shelf::Active, path)?, expected.as_deref())?;
                }
                Change::Move { from, to, expected } => {
                    expect(&self.own_dir(from.0, &from.1)?, Some(expected))?;
                    expect(&self.own_dir(to.0, &to.1)?, None)?;
                }
            }
        }
        let staging = Staging::new(&self.root);
        let mut steps = match changes {
            [Change::Record { .. }] => Steps::single(&self.root),
            _ => Steps::journaled(&self.root)?,
        };
        for (file, text) in records.into_bytes() {
            steps.write(&file, text.map(SkillFile::new).as_ref())?;
        }
        for (number, change) in changes.iter().enumerate() {
            match change {
                Change::Put { path, files, expected: None } => {
                    let aside = staging.dir.join(number.to_string());
                    for (path, file) in files.iter() {
                        write_new(&aside.join(path), file)?;
                    }
                    steps.rename(&aside, &self.own_dir(Shelf::Active, path)?)?;
                }
                Change::Put { path, files, .. } => {
                    update(&mut steps, &self.own_dir(Shelf::Active, path)?, files)?;
                }
                Change::Move { from, to, .. } => {
                    let from = self.own_dir(from.0, &from.1)?;
                    anchor_link(&from, &staging)?;
                    steps.rename(&from, &self.own_dir(to.0, &to.1)?)?;
                }
                Change::Record { .. } => {}
            }
        }
        steps.keep()
    }
}

/// Checks that `dir` holds the skill with this digest or, for `None`, nothing.
fn expect(dir: &Path, digest: Option<&str>) -> Result<(), SkillError> {
    let holds = match (content::main_file(dir), digest) {
        (Some(_), Some(digest)) => content::read_all(dir)?.digest() == digest,
        (None, None)
            if fs::read_dir(dir).is_ok_and(|mut all| all.next().is_some()) || dir.is_file() =>
        {
            let message = format!("{} is in the way; choose another name", dir.display());
            return Err(SkillError::new(SkillErrorKind::AlreadyExists, message));
        }
        (None, None) => true,
        _ => false,
    };
    holds.then_some(()).ok_or_else(|| SkillError::changed(dir.display()))
}

/// New files get the usual mode, since a container's user may have to read a skill's scripts.
fn write_new(place: &Path, file: &SkillFile) -> Result<(), SkillError> {
    let write = || {
        fs::create_dir_all(place.parent().unwrap_or(place))?;
        let mut new = fs::File::create_new(place)?;
        std::io::Write::write_all(&mut new, file.bytes())?;
        new.sync_all()
    };
    write().map_err(failed("write", place))?;
    set_executable(place, file.is_executable())
}

/// Changes only the files that differ, so that what is not part of the skill, such as its `.git`,
/// stays. `SKILL.md` goes last.
fn update(steps: &mut Steps, dir: &Path, files: &SkillFiles) -> Result<(), SkillError> {
    let old = content::paths(dir)?;
    for (_, place) in old.iter().filter(|(path, _)| files.get(path).is_none()) {
        steps.write(place, None)?;
        for emptied in place.ancestors().skip(1).take_while(|parent| *parent != dir) {
            if fs::remove_dir(emptied).is_err() {
                break;
            }
        }
    }
    let mut files: Vec<_> = files.iter().collect();
    files.sort_by_key(|(path, _)| *path == SkillFiles::MAIN);
    for (path, file) in files {
        match old.get(path) {
            Some(place) if content::read(place)? == *file => {}
            Some(place) => steps.write(place, Some(file))?,
            None => {
                let place = dir.join(path);
                check_free(dir, &place)?;
                steps.write(&place, Some(file))?;
                let usual = dir.metadata().map_err(failed("read", dir))?.permissions();
                fs::set_permissions(&place, usual).map_err(failed("write", &place))?;
                set_executable(&place, file.is_executable())?;
            }
        }
    }
    Ok(())
}

/// A file that is new to the skill must not be written through a link, or into a nested skill.
fn check_free(dir: &Path, place: &Path) -> Result<(), SkillError> {
    let name = place.strip_prefix(dir).unwrap_or(place).display();
    for part in place.ancestors().take_while(|part| *part != dir) {
        if part.is_symlink() {
            return Err(SkillError::denied(format!("`{name}` would be written through a link")));
        }
        if part == place && place.exists() {
            return Err(SkillError::denied(format!(
                "`{name}` exists, and is not part of the skill"
            )));
        }
    }
    Ok(())
}

/// A skill's folder may be a relative link, which would dangle once moved. Make it absolute.
#[cfg(unix)]
fn anchor_link(dir: &Path, staging: &Staging) -> Result<(), SkillError> {
    if !dir.read_link().is_ok_and(|target| target.is_relative()) {
        return Ok(());
    }
    let aside = staging.dir.join("link");
    fs::create_dir_all(&staging.dir)
        .and_then(|()| std::os::unix::fs::symlink(dir.canonicalize()?, &aside))
        .and_then(|()| fs::rename(&aside, dir))
        .map_err(failed("move", dir))
}

#[cfg(not(unix))]
fn anchor_link(_: &Path, _: &Staging) -> Result<(), SkillError> {
    Ok(())
}
