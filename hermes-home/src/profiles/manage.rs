//! Making, moving and removing profiles. A new one is put together aside, and appears whole.

use std::fs;
use std::path::Path;

use hermes_files::{create_private_dir, write_atomic};

use super::{DEFAULT, Profiles, valid_name};
use crate::archive::{Format, copy_tree, is_transient, pack, unpack};
use crate::dir::GATEWAY_LOCK;
use crate::{ConfigEditor, Copied, Home, HomeDir, HomeError, HomeErrorKind};

const RESERVED: &[&str] = &["hermes", DEFAULT, "test", "tmp", "root", "sudo"];
const SETTINGS: &[&str] = &["config.yaml", ".env", "SOUL.md", "memories", "skills"];
const CONVERSATIONS: &[&str] = &["state.db", "gateway.db", "sessions", "logs", "chat_history"];
const OF_THE_ROOT: &[&str] = &["profiles", "active_profile"];
/// `home` is where commands keep their own logins.
const CREDENTIALS: &[&str] = &["home", "auth.json", "mcp-tokens", ".anthropic_oauth.json"];
/// Two gateways cannot share a bot.
const BOT_TOKENS: &[&str] =
    &["TELEGRAM_BOT_TOKEN", "DISCORD_BOT_TOKEN", "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"];

/// How a profile starts out. The default is an empty one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewProfile {
    /// A profile whose config, `.env`, SOUL.md, notes and skills are copied, without bot tokens.
    pub clone_from: Option<String>,
    /// Also copies all else, apart from conversations and logs.
    pub clone_all: bool,
    /// What the profile is for.
    pub description: Option<String>,
}

/// What [`Profiles::import`] did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Imported {
    /// The new profile's name.
    pub name: String,
    /// What was left out, with the reason.
    pub notes: Vec<String>,
}

impl Profiles {
    /// Makes a profile.
    pub fn create(&self, name: &str, new: &NewProfile) -> Result<Copied, HomeError> {
        let target = self.vacant(name)?;
        let folder = self.root.join("profiles");
        create_private_dir(&folder).map_err(HomeError::file)?;
        let staging = tempfile::Builder::new().prefix(".hermes-").tempdir_in(&folder);
        let staging = staging.map_err(|error| HomeError::io("write to", &folder, error))?;
        let draft = HomeDir::new(staging.path().join("home"));
        for folder in ["memories", "skills"] {
            create_private_dir(draft.join(folder)).map_err(HomeError::file)?;
        }

        let mut copied = Copied::default();
        if let Some(source) = &new.clone_from {
            let wanted = |path: &Path| match new.clone_all {
                true => {
                    !is_transient(path)
                        && !within(path, CONVERSATIONS)
                        && !within(path, OF_THE_ROOT)
                }
                false => !is_transient(path) && within(path, SETTINGS),
            };
            let source = self.get(source)?;
            let in_database = Home::open(source.path())?.uses_database();
            copied = copy_tree(source.path(), draft.path(), &wanted)?;
            copied.notes.extend(remove_bot_tokens(&draft)?);
            draft.edit_config(|config| config.unset("storage.profile"))?;
            if in_database {
                copied.notes.push("what the profile keeps in its database was not copied".into());
            }
        }
        // An import knows a home by this file.
        if !draft.config_file().exists() {
            hermes_files::write_atomic(draft.config_file(), "").map_err(HomeError::file)?;
        }
        if let Some(description) = &new.description {
            let file = draft.join("profile.yaml");
            let mut about = ConfigEditor::new(&file, "")?;
            about.set("description", description.as_str())?;
            write_atomic(&file, about.text()).map_err(HomeError::file)?;
        }
        rename(draft.path(), target.path()).map(|()| copied)
    }

    /// What a profile is for, if it says.
    pub fn description(&self, name: &str) -> Result<Option<String>, HomeError> {
        let file = self.get(name)?.join("profile.yaml");
        let about = ConfigEditor::new(&file, crate::dir::read(&file, 1 << 16)?.as_str())?;
        Ok(about.get("description").and_then(|text| text.as_str().map(str::to_owned)))
    }

    /// Makes this the profile that is used when none is named.
    pub fn set_active(&self, name: &str) -> Result<(), HomeError> {
        let (name, file) = (self.get(name)?.profile_name(), self.active_file());
        if name != DEFAULT {
            write_atomic(&file, format!("{name}\n")).map_err(HomeError::file)
        } else if file.exists() {
            fs::remove_file(&file).map_err(|error| HomeError::io("remove", &file, error))
        } else {
            Ok(())
        }
    }

    /// Gives a profile another name. It stays active if it was.
    pub fn rename(&self, from: &str, to: &str) -> Result<(), HomeError> {
        let (source, target) = (self.movable(from)?, self.vacant(to)?);
        // Its schema in the database keeps the old name.
        if let Ok(home) = Home::open(source.path())
            && home.uses_database()
            && home.config().get::<String>("storage.profile")?.is_none()
        {
            source.set_config("storage.profile", source.profile_name())?;
        }
        rename(source.path(), target.path())?;
        if self.active()? == source.profile_name() { self.set_active(to) } else { Ok(()) }
    }

    /// Removes a profile and everything in it, for good.
    pub fn delete(&self, name: &str) -> Result<(), HomeError> {
        let dir = self.movable(name)?;
        if self.active()? == dir.profile_name() {
            self.set_active(DEFAULT)?;
        }
        fs::remove_dir_all(dir.path()).map_err(|error| HomeError::io("remove", dir.path(), error))
    }

    /// Writes a profile to a new tar.gz file, without `.env` and the other files of credentials.
    pub fn export(&self, name: &str, archive: impl AsRef<Path>) -> Result<Copied, HomeError> {
        let dir = self.get(name)?;
        let wanted = |path: &Path| {
            !is_transient(path)
                && !within(path, OF_THE_ROOT)
                && !within(path, CREDENTIALS)
                && !path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(".env"))
        };
        let mut copied =
            pack(dir.path(), &wanted, Format::TarGz(&dir.profile_name()), archive.as_ref())?;
        let config = crate::dir::read(&dir.config_file(), crate::config::MAX_CONFIG_BYTES)?;
        if hermes_screen::find_secret(config.as_str()).is_some() {
            copied.notes.push("config.yaml seems to hold a key, and is in the archive".into());
        }
        Ok(copied)
    }

    /// Makes a profile from an archive. It is called `name`, or else as the exported one was.
    pub fn import(
        &self,
        archive: impl AsRef<Path>,
        name: Option<&str>,
    ) -> Result<Imported, HomeError> {
        let unpacked = unpack(archive.as_ref(), &self.root.join("profiles"))?;
        let name = name.or(unpacked.top.as_deref().filter(|top| *top != DEFAULT));
        let name =
            name.ok_or_else(|| HomeError::invalid("the profile needs a name; pass --name"))?;
        let target = self.vacant(name)?;
        rename(&unpacked.path(), target.path())?;
        Ok(Imported { name: target.profile_name(), notes: unpacked.notes })
    }

    fn vacant(&self, name: &str) -> Result<HomeDir, HomeError> {
        let name = valid_name(name)?;
        let dir = self.place_of(&name);
        if RESERVED.contains(&name.as_str()) {
            Err(HomeError::invalid(format!("the name `{name}` is reserved; choose another")))
        } else if dir.path().symlink_metadata().is_ok() {
            Err(HomeError::new(
                HomeErrorKind::AlreadyExists,
                format!("the profile `{name}` exists already"),
            ))
        } else {
            Ok(dir)
        }
    }

    fn movable(&self, name: &str) -> Result<HomeDir, HomeError> {
        let dir = self.get(name)?;
        if dir == self.root {
            return Err(HomeError::invalid("the default profile cannot be renamed or deleted"));
        }
        if dir.is_locked(GATEWAY_LOCK)? {
            let message = format!("the gateway of `{name}` is running; stop it first");
            return Err(HomeError::new(HomeErrorKind::Conflict, message));
        }
        Ok(dir)
    }
}

fn within(path: &Path, tops: &[&str]) -> bool {
    tops.iter().any(|top| path.starts_with(top))
}

fn rename(from: &Path, to: &Path) -> Result<(), HomeError> {
    fs::rename(from, to).map_err(|error| HomeError::io("create", to, error))?;
    hermes_files::sync_parent(to);
    Ok(())
}

fn remove_bot_tokens(dir: &HomeDir) -> Result<Vec<String>, HomeError> {
    let mut removed = Vec::new();
    for name in BOT_TOKENS {
        if dir.unset_env(name)? {
            removed.push((*name).to_owned());
        }
    }
    let mut variables = Vec::new();
    dir.edit_config(|config| {
        for platform in ["telegram", "discord", "slack"] {
            let key = format!("platforms.{platform}.token");
            let token = config.get(&key).unwrap_or_default();
            let variable =
                token.as_str().and_then(|token| token.strip_prefix("${")?.strip_suffix('}'));
            if let Some(variable) = variable.filter(|name| crate::env::is_name(name)) {
                variables.push(variable.to_owned());
            } else if config.unset(&key)? {
                removed.push(key);
            }
        }
        Ok(())
    })?;
    for name in variables {
        if dir.unset_env(&name)? {
            removed.push(name);
        }
    }
    Ok(removed
        .iter()
        .map(|name| format!("{name} was not copied: each profile needs a bot of its own"))
        .collect())
}
