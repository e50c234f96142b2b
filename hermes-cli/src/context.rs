use std::sync::OnceLock;

use hermes_home::{Home, HomeDir};

use crate::failure::Outcome;
use crate::output;

/// What a command works on. Nothing is read until the command asks for it.
pub(crate) struct Context {
    profile: Option<String>,
    home: OnceLock<Home>,
}

impl Context {
    pub(crate) fn new(profile: Option<String>) -> Self {
        Self { profile, home: OnceLock::new() }
    }

    /// The selected home, unread: for commands that must work when its config does not parse.
    pub(crate) fn dir(&self) -> Outcome<HomeDir> {
        Ok(HomeDir::locate(self.profile.as_deref())?)
    }

    /// The selected home, with its config and `.env`.
    pub(crate) fn home(&self) -> Outcome<&Home> {
        if let Some(home) = self.home.get() {
            return Ok(home);
        }
        let home = Home::open(self.dir()?.path())?;
        Ok(self.home.get_or_init(|| home))
    }

    /// Shows the warnings that the home has gathered so far. It is also done after every command.
    pub(crate) fn show_warnings(&self) {
        self.home.get().map(Home::take_warnings).into_iter().flatten().for_each(output::warn);
    }
}
