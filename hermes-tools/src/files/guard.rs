//! Which files the tools may read and change.

use std::path::Path;

use hermes_types::{ToolContext, ToolError};

use super::Files;
use crate::Shell;
use crate::places::Place;

/// What the file tools may do with a path. See [`FileTools::with_guard`](crate::FileTools::with_guard).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileAccess {
    /// Read and change it.
    Full,
    /// It belongs to another profile, so a change needs the `cross_profile` argument.
    OtherProfile,
    /// Read it only.
    ReadOnly,
    /// Neither read nor change it.
    Secret,
}

impl FileAccess {
    fn stricter(self, other: Self) -> Self {
        match (self, other) {
            (Self::Secret, _) | (_, Self::Secret) => Self::Secret,
            (Self::ReadOnly, _) | (_, Self::ReadOnly) => Self::ReadOnly,
            (Self::OtherProfile, _) | (_, Self::OtherProfile) => Self::OtherProfile,
            (Self::Full, Self::Full) => Self::Full,
        }
    }
}

impl Files {
    /// `home` is the user's folder on the target.
    pub(super) fn access(&self, path: &str, home: &str) -> FileAccess {
        let place = Place::new(path);
        let in_home = path.strip_prefix(home).filter(|rest| rest.starts_with('/'));
        if place.is_secret()
            || in_home.is_some_and(|rest| Place::new(&format!("~{rest}")).is_secret())
        {
            return FileAccess::Secret;
        }
        let grants_access = place.is_system_access() || place.has(".ssh");
        let guard = self.settings.guard.as_ref().filter(|_| self.shells.info().on_host);
        let given = guard.map_or(FileAccess::Full, |guard| guard(Path::new(path)));
        given.stricter(if grants_access { FileAccess::ReadOnly } else { FileAccess::Full })
    }

    /// The real path of a file that may be read, and what else may be done with it.
    async fn locate(&self, shell: &Shell, path: &str) -> Result<(String, FileAccess), ToolError> {
        let real = shell.canonical(path).await?;
        let as_named = self.access(&shell.resolve(path), shell.home());
        match as_named.stricter(self.access(&real, shell.home())) {
            FileAccess::Secret => Err(ToolError::denied(format!(
                "`{path}` holds credentials, so the file tools do not open it. Ask the user instead."
            ))),
            access => Ok((real, access)),
        }
    }

    /// The real path of a file that may be read.
    pub(super) async fn readable(&self, shell: &Shell, path: &str) -> Result<String, ToolError> {
        Ok(self.locate(shell, path).await?.0)
    }

    /// The real path of a file that may be changed. The user is asked where a command would be.
    pub(super) async fn writable(
        &self,
        shell: &Shell,
        path: &str,
        cross_profile: bool,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        let (real, access) = self.locate(shell, path).await?;
        let refusal = match access {
            FileAccess::Full => None,
            FileAccess::OtherProfile if cross_profile => None,
            FileAccess::OtherProfile => Some(
                "belongs to another profile. If the user asked for this, set cross_profile to true",
            ),
            _ => Some("is protected. Ask the user to change it"),
        };
        if let Some(refusal) = refusal {
            return Err(ToolError::denied(format!("`{path}` {refusal}.")));
        }
        let start = shell.start_folder();
        let in_workspace = Path::new(&real).starts_with(start) && !Place::new(start).is_vital();
        let place = Place::new(&real);
        let risk = if place.is_sensitive() || Place::new(&shell.resolve(path)).is_sensitive() {
            "in-place edit of sensitive credential/SSH/shell-rc path"
        } else if place.is_system() && !in_workspace && !real.starts_with("/dev/") {
            "overwrite system config"
        } else {
            return Ok(real);
        };
        self.approvals.confirm(&format!("Change the file {real}"), risk, context).await?;
        Ok(real)
    }
}
