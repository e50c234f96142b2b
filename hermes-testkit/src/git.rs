//! A real git repository.

use std::path::{Path, PathBuf};
use std::process::Command;

/// A repository that ignores the user's own git settings.
pub struct GitRepository(PathBuf);

impl GitRepository {
    /// Makes `dir` a repository.
    pub fn init(dir: &Path) -> Self {
        let repository = Self(dir.into());
        repository.git(&["init", "--quiet"]);
        repository
    }

    /// Commits every file, and returns the commit's id.
    pub fn commit(&self) -> String {
        self.git(&["add", "--all"]);
        self.git(&[
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "commit",
            "--quiet",
            "-m",
            "change",
        ]);
        self.git(&["rev-parse", "HEAD"]).trim().into()
    }

    fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.args(arguments).current_dir(&self.0).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = git.output().expect("git is installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }
}
