use std::path::{Path, PathBuf};

use hermes_files::{FileLock, Text, read_text_if_exists, write_atomic};
use serde_json::Value;

use crate::config::MAX_CONFIG_BYTES;
use crate::env::{self, MAX_ENV_BYTES};
use crate::{ConfigEditor, HomeError};

/// Held by the gateway that runs on a home.
pub(crate) const GATEWAY_LOCK: &str = "gateway.lock";

/// Where a home is. Nothing is read until it is asked for, so it also serves to repair one.
///
/// Every change is made under a lock to what the file holds at that moment. A [`Home`](crate::Home)
/// that is already open sees it after [`reload`](crate::Home::reload).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HomeDir {
    path: PathBuf,
}

impl HomeDir {
    /// The home in exactly this folder, which need not exist yet.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        Self { path: std::path::absolute(path).unwrap_or_else(|_| path.into()) }
    }

    /// The folder, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A path within the home.
    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.join(path)
    }

    /// The path of `config.yaml`.
    pub fn config_file(&self) -> PathBuf {
        self.join("config.yaml")
    }

    /// The path of `.env`.
    pub fn env_file(&self) -> PathBuf {
        self.join(".env")
    }

    /// Whether some process holds the lock file of this name. Asking makes no file.
    pub(crate) fn is_locked(&self, name: &str) -> Result<bool, HomeError> {
        let lock = self.join(name);
        Ok(lock.exists() && FileLock::try_acquire(lock).map_err(HomeError::file)?.is_none())
    }

    /// Makes several changes to `config.yaml`, all or none. A file that does not parse is left alone.
    pub fn edit_config<T>(
        &self,
        edit: impl FnOnce(&mut ConfigEditor) -> Result<T, HomeError>,
    ) -> Result<T, HomeError> {
        let file = self.config_file();
        // Refused before the lock file appears, so that such a home stays exactly as it was.
        ConfigEditor::read(self)?;
        update(&file, MAX_CONFIG_BYTES, |text| {
            let mut editor = ConfigEditor::new(&file, text)?;
            let result = edit(&mut editor)?;
            Ok((editor.text().into(), result))
        })
    }

    /// Sets one value of `config.yaml`.
    pub fn set_config(&self, key: &str, value: impl Into<Value>) -> Result<(), HomeError> {
        self.edit_config(|config| config.set(key, value))
    }

    /// Saves a variable in `.env`, which gets mode 0600.
    pub fn set_env(&self, name: &str, value: &str) -> Result<(), HomeError> {
        let file = self.env_file();
        #[cfg(unix)]
        if file.is_file() {
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
            std::fs::set_permissions(&file, private)
                .map_err(|error| HomeError::io("protect", &file, error))?;
        }
        update(&file, MAX_ENV_BYTES, |text| Ok((env::rewrite(text, name, Some(value))?, ())))
    }

    /// Removes a variable from `.env`. Returns whether it was there.
    pub fn unset_env(&self, name: &str) -> Result<bool, HomeError> {
        update(&self.env_file(), MAX_ENV_BYTES, |text| {
            let new = env::rewrite(text, name, None)?;
            let removed = new != text;
            Ok((new, removed))
        })
    }
}

/// A missing file is an empty one.
pub(crate) fn read(file: &Path, max_bytes: u64) -> Result<Text, HomeError> {
    Ok(read_text_if_exists(file, max_bytes).map_err(HomeError::file)?.unwrap_or_default())
}

fn update<T>(
    file: &Path,
    max_bytes: u64,
    change: impl FnOnce(&str) -> Result<(String, T), HomeError>,
) -> Result<T, HomeError> {
    let _lock = FileLock::beside(file).map_err(HomeError::file)?;
    let old = read(file, max_bytes)?;
    if old.looks_binary() {
        let problem = format!("{} is not a text file; restore it or move it away", file.display());
        return Err(HomeError::invalid(problem));
    }
    let (new, result) = change(old.as_str())?;
    if new != old.as_str() {
        let bytes = old.format().encode(&new);
        if bytes.len() as u64 > max_bytes {
            let problem = format!("{} would pass its limit of {max_bytes} bytes", file.display());
            return Err(HomeError::invalid(problem));
        }
        write_atomic(file, bytes).map_err(HomeError::file)?;
    }
    Ok(result)
}
