//! Several whole homes below one root.

mod manage;

use std::path::{Path, PathBuf};

pub use self::manage::{Imported, NewProfile};
use crate::dir::read;
use crate::{HomeDir, HomeError, HomeErrorKind};

const DEFAULT: &str = "default";

/// The profiles of one installation. `default` is the root itself, and each other one is a complete
/// home at `<root>/profiles/<name>` that inherits nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profiles {
    root: HomeDir,
}

impl HomeDir {
    /// Finds the user's home: the named profile; else `$HERMES_HOME` if it is a profile; else the
    /// active profile; else `$HERMES_HOME` or `~/.hermes`.
    pub fn locate(profile: Option<&str>) -> Result<Self, HomeError> {
        let base = Self::from_env()?;
        let profiles = base.profiles();
        match profile {
            Some(name) => profiles.get(name),
            None if profiles.root != base => profiles.get(&base.profile_name()),
            None => profiles.get(&profiles.active()?).map_err(|error| {
                let file = profiles.active_file();
                let fix = "`hermes profile use default` resets it";
                HomeError::new(error.kind(), format!("{}: {error}; {fix}", file.display()))
            }),
        }
    }

    /// `$HERMES_HOME`, or else `~/.hermes`, whichever profile is active.
    pub fn from_env() -> Result<Self, HomeError> {
        let named = std::env::var_os("HERMES_HOME").filter(|path| !path.is_empty());
        let path = named.map_or_else(|| "~/.hermes".into(), PathBuf::from);
        let Ok(below_user) = path.strip_prefix("~") else { return Ok(Self::new(path)) };
        let user = std::env::home_dir().ok_or_else(|| {
            HomeError::new(HomeErrorKind::NotFound, "there is no home folder; set HERMES_HOME")
        })?;
        Ok(Self::new(user.join(below_user)))
    }

    /// The profiles that this home is one of.
    pub fn profiles(&self) -> Profiles {
        let parent = self.path().parent().filter(|parent| parent.ends_with("profiles"));
        Profiles::new(parent.and_then(Path::parent).unwrap_or(self.path()))
    }

    /// The name of the profile that this home is.
    pub fn profile_name(&self) -> String {
        let name = self.path().file_name().filter(|_| self.profiles().root != *self);
        name.map_or_else(|| DEFAULT.into(), |name| name.to_string_lossy().into())
    }
}

impl Profiles {
    /// The profiles below this root.
    pub fn new(root: impl AsRef<Path>) -> Self {
        Self { root: HomeDir::new(root) }
    }

    /// The names of all profiles, `default` first.
    pub fn list(&self) -> Result<Vec<String>, HomeError> {
        let folder = self.root.join("profiles");
        let mut names = Vec::new();
        if folder.exists() {
            for entry in folder.read_dir().map_err(|error| HomeError::io("list", &folder, error))? {
                let entry = entry.map_err(|error| HomeError::io("list", &folder, error))?;
                let name = entry.file_name().to_string_lossy().into_owned();
                if entry.path().is_dir()
                    && name != DEFAULT
                    && valid_name(&name).is_ok_and(|valid| valid == name)
                {
                    names.push(name);
                }
            }
        }
        names.sort();
        names.insert(0, DEFAULT.into());
        Ok(names)
    }

    /// The home of an existing profile.
    pub fn get(&self, name: &str) -> Result<HomeDir, HomeError> {
        let name = valid_name(name)?;
        let dir = self.place_of(&name);
        if name == DEFAULT || dir.path().is_dir() {
            return Ok(dir);
        }
        let known = self.list()?.join(", ");
        Err(HomeError::new(
            HomeErrorKind::NotFound,
            format!("there is no profile `{name}` (there are: {known})"),
        ))
    }

    /// The name of the profile that is used when none is named.
    pub fn active(&self) -> Result<String, HomeError> {
        let name = read(&self.active_file(), 4096)?.as_str().trim().to_lowercase();
        Ok(if name.is_empty() { DEFAULT.into() } else { name })
    }

    fn active_file(&self) -> PathBuf {
        self.root.join("active_profile")
    }

    fn place_of(&self, name: &str) -> HomeDir {
        if name == DEFAULT {
            self.root.clone()
        } else {
            HomeDir::new(self.root.join("profiles").join(name))
        }
    }
}

pub(crate) fn valid_name(name: &str) -> Result<String, HomeError> {
    let lower = name.trim().to_ascii_lowercase();
    let valid = lower.len() <= 64
        && lower.starts_with(|c: char| c.is_ascii_alphanumeric())
        && lower.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    valid.then_some(lower).ok_or_else(|| {
        HomeError::invalid(format!(
            "`{name}` cannot name a profile; use up to 64 letters, digits, `-` and `_`, starting with a letter or digit"
        ))
    })
}
