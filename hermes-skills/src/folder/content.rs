//! Reading and writing the files of one skill, without following a link out of it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use hermes_files::sync_parent;

use super::{failed, file_error};
use crate::files::{SUPPORT, check_path, check_size, is_generated, is_main_name};
use crate::{SkillError, SkillFile, SkillFiles};

/// Where `file` really is, which must be inside `dir`. Only a `SKILL.md` may be a link to a
/// `SKILL.md` elsewhere, as dotfile managers make them.
pub(super) fn resolve(dir: &Path, file: &Path) -> Result<PathBuf, SkillError> {
    let real = file.canonicalize().map_err(failed("read", file))?;
    let is_main =
        |path: &Path| path.file_name().and_then(|name| name.to_str()).is_some_and(is_main_name);
    if real.starts_with(dir.canonicalize().map_err(failed("read", dir))?)
        || (file.parent() == Some(dir) && is_main(file) && is_main(&real))
    {
        return Ok(real);
    }
    let name = file.strip_prefix(dir).unwrap_or(file).display();
    Err(SkillError::denied(format!("`{name}` is a link that leads out of the skill")))
}

/// The `SKILL.md` of `dir`, in whatever case it is spelt.
pub(super) fn main_file(dir: &Path) -> Option<PathBuf> {
    let exact = dir.join(SkillFiles::MAIN);
    if exact.is_file() {
        return Some(exact);
    }
    let mut entries = fs::read_dir(dir).ok()?.flatten();
    entries.find(|entry| entry.file_name().to_str().is_some_and(is_main_name)).map(|e| e.path())
}

fn require_main(dir: &Path) -> Result<PathBuf, SkillError> {
    main_file(dir).ok_or_else(|| SkillError::not_found(format!("no skill is in {}", dir.display())))
}

/// The files of a skill, and where each is. Generated folders, skills nested in this one, and
/// links that are not to a file inside are left out. Past the limit on files, the search stops.
pub(super) fn paths(dir: &Path) -> Result<BTreeMap<String, PathBuf>, SkillError> {
    let main = require_main(dir)?;
    resolve(dir, &main)?;
    let mut found = BTreeMap::from([(SkillFiles::MAIN.to_owned(), main)]);
    let mut pending = vec![(dir.to_owned(), String::new())];
    while let Some((folder, prefix)) = pending.pop() {
        for entry in fs::read_dir(&folder).map_err(failed("read", &folder))? {
            let entry = entry.map_err(failed("read", &folder))?;
            let (Ok(kind), Ok(name)) = (entry.file_type(), entry.file_name().into_string()) else {
                continue;
            };
            let (path, place) = (format!("{prefix}{name}"), entry.path());
            if is_generated(&name) || is_main_name(&path) || check_path(&path).is_err() {
                continue;
            }
            if kind.is_dir() {
                let in_support = SUPPORT.contains(&path.split('/').next().unwrap_or_default());
                if in_support || main_file(&place).is_none() {
                    pending.push((place, path + "/"));
                }
            } else if kind.is_file() || resolve(dir, &place).is_ok_and(|real| real.is_file()) {
                found.insert(path, place);
            }
            if found.len() > SkillFiles::MAX_FILES {
                return Ok(found);
            }
        }
    }
    Ok(found)
}

pub(super) fn read_all(dir: &Path) -> Result<SkillFiles, SkillError> {
    let paths = paths(dir)?;
    let sizes = paths.values().filter_map(|place| Some(place.metadata().ok()?.len()));
    check_size(paths.len(), sizes.sum())?;
    let mut files = SkillFiles::new("");
    for (path, place) in paths {
        files = files.with_file(path, read(&place)?);
    }
    Ok(files)
}

pub(super) fn read_one(dir: &Path, path: &str) -> Result<SkillFile, SkillError> {
    check_path(path)?;
    let place = if path == SkillFiles::MAIN { require_main(dir)? } else { dir.join(path) };
    if !SkillFiles::keeps(path) || !place.exists() {
        return Err(SkillError::not_found(format!("there is no file `{path}`")));
    }
    read(&resolve(dir, &place)?)
}

pub(super) fn read(place: &Path) -> Result<SkillFile, SkillError> {
    let bytes =
        hermes_files::read_bytes(place, SkillFiles::MAX_BYTES as u64).map_err(file_error)?;
    let executable = super::is_executable(&place.metadata().map_err(failed("read", place))?);
    Ok(SkillFile::new(bytes).with_executable(executable))
}

/// Replaces a file or, for `None`, removes it.
pub(super) fn write(place: &Path, file: Option<&SkillFile>) -> Result<(), SkillError> {
    let Some(file) = file else {
        fs::remove_file(place).map_err(failed("remove", place))?;
        sync_parent(place);
        return Ok(());
    };
    hermes_files::write_atomic(place, file.bytes()).map_err(file_error)?;
    set_executable(place, file.is_executable())
}

#[cfg(unix)]
pub(super) fn set_executable(place: &Path, executable: bool) -> Result<(), SkillError> {
    use std::os::unix::fs::PermissionsExt;
    let mode = place.metadata().map_err(failed("read", place))?.permissions().mode();
    if (mode & 0o100 != 0) == executable {
        return Ok(());
    }
    let mode = if executable { mode | (mode & 0o444) >> 2 } else { mode & !0o111 };
    fs::set_permissions(place, fs::Permissions::from_mode(mode)).map_err(failed("write", place))
}

#[cfg(not(unix))]
pub(super) fn set_executable(_: &Path, _: bool) -> Result<(), SkillError> {
    Ok(())
}
