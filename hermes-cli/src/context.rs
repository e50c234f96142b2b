use std::sync::OnceLock;

use hermes_home::{Home, HomeDir};

use crate::failure::Outcome;
use crate::output;

/// What a command works on. Nothing is read until the command asks for it.
pub(crate) struct Context {
    profile: Option<String>,
    pinned: Option<HomeDir>,
    home: OnceLock<Home>,
}

impl Context {
    pub(crate) fn new(profile: Option<String>) -> Self {
        Self { profile, pinned: None, home: OnceLock::new() }
    }

    /// Works on this home, whichever profile has become active meanwhile.
    pub(crate) fn pinned_to(dir: &HomeDir) -> Self {
        Self { pinned: Some(dir.clone()), ..Self::new(None) }
    }

    /// The selected home, unread: for commands that must work when its config does not parse.
    pub(crate) fn dir(&self) -> Outcome<HomeDir> {
        Ok(self.pinned.clone().map_or_else(|| HomeDir::locate(self.profile.as_deref()), Ok)?)
    }

    /// The home with all of its profiles, whichever is active, unless one was asked for by name.
    pub(crate) fn whole_dir(&self) -> Outcome<HomeDir> {
        if self.profile.is_some() { self.dir() } else { Ok(HomeDir::from_env()?) }
    }

    /// The selected home, with its config and `.env`.
    pub(crate) fn home(&self) -> Outcome<&Home> {
        if let Some(home) = self.home.get() {
            return Ok(home);
        }
        let home = Home::open(self.dir()?.path())?;
        crate::logging::start(&home);
        Ok(self.home.get_or_init(|| home))
    }

    /// Shows the warnings that the home has gathered so far. It is also done after every command.
    pub(crate) fn show_warnings(&self) {
        self.home.get().map(Home::take_warnings).into_iter().flatten().for_each(output::warn);
    }
}

/// What to type to run this program on that home again. It may be installed under another name.
pub(crate) fn command_for(dir: &HomeDir) -> String {
    let called = std::env::args_os().next().map(std::path::PathBuf::from).unwrap_or_default();
    let program = called.file_name().map_or("hermes".into(), |name| name.to_string_lossy());
    match dir.profile_name().as_str() {
        "default" => program.into(),
        profile => format!("{program} -p {profile}"),
    }
}
