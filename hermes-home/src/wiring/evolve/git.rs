//! Proposing by a branch and a pull request. The checkout, its index and its branch stay as they are.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Home;

/// What a pull request's body may hold, with room to spare.
const MAX_BODY_CHARS: usize = 60_000;

/// A repository that tracks a file.
#[derive(Clone, Debug)]
pub(super) struct Repository {
    home: Home,
    pub root: PathBuf,
    /// The file, from the root.
    path: String,
    /// The commit to build on, and the file's mode there.
    base: (String, String),
    /// The branch to ask to merge into.
    target: Option<String>,
    remote: Option<String>,
}

impl Repository {
    /// The repository of `file`, if a pull request can start from its present text.
    pub(super) fn holding(home: &Home, file: &Path) -> Option<Self> {
        let file = file.canonicalize().ok()?;
        let (folder, name) = (file.parent()?, file.file_name()?.to_str()?);
        let mut repository = Self {
            home: home.clone(),
            root: folder.into(),
            path: String::new(),
            base: Default::default(),
            target: None,
            remote: None,
        };
        repository.git(&["ls-files", "--error-unmatch", "--", name]).ok()?;
        repository.path = repository.git(&["rev-parse", "--show-prefix"]).ok()? + name;
        repository.root = repository.git(&["rev-parse", "--show-toplevel"]).ok()?.into();
        let warn = |why: &String| home.warn(format!("no pull request will be opened: {why}"));
        repository.find_base().inspect_err(warn).ok()?;
        Some(repository)
    }

    /// The branch starts from what the remote has, so that pushing it publishes no other commit.
    fn find_base(&mut self) -> Result<(), String> {
        let branch = self.git(&["symbolic-ref", "--quiet", "--short", "HEAD"]).ok();
        let setting =
            |key| self.git(&["config", &format!("branch.{}.{key}", branch.as_ref()?)]).ok();
        let remotes = self.git(&["remote"])?;
        let wanted =
            [setting("remote"), Some("origin".into()), remotes.lines().next().map(Into::into)];
        let remote = wanted.into_iter().flatten().find(|name| remotes.lines().any(|it| it == name));
        let merges =
            setting("merge").and_then(|name| Some(name.strip_prefix("refs/heads/")?.into()));
        let target = merges.or(branch.clone());

        let commit = |name: &str| self.git(&["rev-parse", "--verify", "--quiet", name]).ok();
        let published = remote.as_ref().zip(target.as_ref());
        let published =
            published.and_then(|(remote, to)| commit(&format!("refs/remotes/{remote}/{to}")));
        let has_published = remote.as_ref().is_some_and(|remote| {
            let listed =
                self.git(&["for-each-ref", "--count=1", &format!("refs/remotes/{remote}")]);
            listed.is_ok_and(|listed| !listed.is_empty())
        });
        if published.is_none() && has_published {
            return Err("the branch that is checked out has not been pushed".into());
        }
        let base = published.or_else(|| commit("HEAD")).ok_or("the repository has no commit")?;
        let entry = self.git(&["ls-tree", &base, "--", &self.path])?;
        let present = self.git(&["hash-object", "--", &self.path])?;
        match entry.split_whitespace().collect::<Vec<_>>()[..] {
            [mode, _, blob, ..] if blob == present => self.base = (base, mode.into()),
            _ => {
                return Err(format!("{} has changes that are not committed and pushed", self.path));
            }
        }
        (self.remote, self.target) = (remote, target);
        Ok(())
    }

    /// Makes a branch whose one commit gives the file this content.
    pub(super) fn branch(&self, name: &str, content: &[u8], message: &str) -> Result<(), String> {
        let (base, mode) = &self.base;
        let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
        let has_identity = self.git(&["var", "GIT_COMMITTER_IDENT"]).is_ok();
        let git = |arguments: &[&str], input: &[u8]| {
            let mut git = self.command("git");
            if !has_identity {
                git.args(["-c", "user.name=Hermes", "-c", "user.email=hermes@localhost"]);
            }
            output(git.args(arguments).env("GIT_INDEX_FILE", scratch.path().join("index")), input)
        };
        let blob = git(&["hash-object", "-w", "--stdin", "--path", &self.path], content)?;
        git(&["read-tree", base], b"")?;
        git(&["update-index", "--cacheinfo", mode, &blob, &self.path], b"")?;
        let commit =
            git(&["commit-tree", &git(&["write-tree"], b"")?, "-p", base], message.as_bytes())?;
        self.git(&["branch", name, &commit]).map(drop)
    }

    /// Pushes the branch, and returns the address of its pull request.
    pub(super) fn pull_request(
        &self,
        branch: &str,
        title: &str,
        body: &str,
    ) -> Result<String, String> {
        if let Some(remote) = &self.remote {
            self.git(&["push", "--", remote, &format!("refs/heads/{branch}:refs/heads/{branch}")])?;
        }
        let body = hermes_types::text::preview(body, MAX_BODY_CHARS);
        let mut file = tempfile::NamedTempFile::new().map_err(|error| error.to_string())?;
        file.write_all(body.as_bytes()).map_err(|error| error.to_string())?;
        let mut gh = self.command("gh");
        gh.args(["pr", "create", "--head", branch, "--title", title, "--body-file"])
            .arg(file.path());
        gh.args(self.target.iter().flat_map(|target| ["--base", target]));
        for name in ["GH_TOKEN", "GITHUB_TOKEN"] {
            gh.envs(self.home.env().get(name).map(|token| (name, token)));
        }
        Ok(output(&mut gh, b"")?.lines().last().unwrap_or_default().into())
    }

    fn git(&self, arguments: &[&str]) -> Result<String, String> {
        output(self.command("git").args(arguments), b"")
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env_clear().envs(self.home.env().in_process());
        // These would point git at another repository, as they do within a hook.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(name);
        }
        command.envs([("GIT_TERMINAL_PROMPT", "0"), ("GH_PROMPT_DISABLED", "1")]);
        command.env("GIT_LITERAL_PATHSPECS", "1");
        command
    }
}

fn output(command: &mut Command, input: &[u8]) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let mut run = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(input).and_then(|()| file.rewind())?;
        command.stdin(file).output()
    };
    let output = run().map_err(|error| format!("`{program}` could not be run ({error})"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(format!(
            "`{program}` failed: {}",
            hermes_screen::mask_secrets(&text(&output.stderr))
        )),
    }
}
