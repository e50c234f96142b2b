//! The file tools' limits, the parts of a home that they must leave alone, and checkpoints.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use hermes_core::tools::{Checkpoints, FileAccess, FileTools};

use crate::{Home, HomeError};

pub(super) fn read(home: &Home) -> Result<(FileTools, Option<Checkpoints>), HomeError> {
    let (config, own) = (home.config(), home.path().to_owned());
    let layout = LazyLock::new(move || Layout::of(&own));
    let mut files = FileTools::new().with_guard(move |path| layout.access(path));
    if let Some(chars) = config.get::<NonZeroUsize>("file_read_max_chars")? {
        files = files.with_max_read_chars(chars.get());
    }
    if config.get("checkpoints.enabled")? == Some(false) {
        return Ok((files, None));
    }
    let mut checkpoints = Checkpoints::new(home.dir().join("cache/file-checkpoints"));
    if let Some(limit) = config.get::<NonZeroUsize>("checkpoints.max_snapshots")? {
        checkpoints = checkpoints.with_limit(limit.get());
    }
    Ok((files, Some(checkpoints)))
}

/// Real paths, since the tools ask about each file with its links followed.
struct Layout {
    own: PathBuf,
    /// The default profile, which holds the others.
    root: PathBuf,
    /// Where the home's own two files really are.
    env: PathBuf,
    config: PathBuf,
}

impl Layout {
    fn of(home: &Path) -> Self {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let root =
            home.parent().filter(|parent| parent.ends_with("profiles")).and_then(Path::parent);
        Self {
            own: real(home),
            root: real(root.unwrap_or(home)),
            env: real(&home.join(".env")),
            config: real(&home.join("config.yaml")),
        }
    }

    fn access(&self, path: &Path) -> FileAccess {
        if path == self.env {
            return FileAccess::Secret;
        } else if path == self.config {
            return FileAccess::ReadOnly;
        }
        let in_own = path.strip_prefix(&self.own);
        let Ok(inside) = in_own.clone().or(path.strip_prefix(&self.root)) else {
            return FileAccess::Full;
        };
        let inside = inside.to_string_lossy().to_lowercase();
        let (is_own, parts) = match inside.split('/').collect::<Vec<_>>().as_slice() {
            ["profiles", _, rest @ ..] => (false, rest.to_vec()),
            all => (in_own.is_ok(), all.to_vec()),
        };
        match parts[..] {
            [name] if name.starts_with(".env") || name == "auth.json" => FileAccess::Secret,
            ["mcp-tokens" | "backups" | "state-snapshots", ..] => FileAccess::Secret,
            // These decide what the agent may do and who may use it, or are not for editing as text.
            ["config.yaml"]
            | ["pairing" | "platforms" | "hooks", ..]
            | ["cache", "file-checkpoints" | "mcp-tools", ..] => FileAccess::ReadOnly,
            [name] if name.starts_with("state.db") || name.starts_with("gateway.db") => {
                FileAccess::ReadOnly
            }
            ["soul.md" | "memories" | "skills" | "cron" | "plugins", ..] if !is_own => {
                FileAccess::OtherProfile
            }
            _ => FileAccess::Full,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_profile_guards_its_own_files_and_the_others() {
        use FileAccess::{Full, OtherProfile, ReadOnly, Secret};
        let layouts =
            ["/nowhere/h", "/nowhere/h/profiles/work"].map(|home| Layout::of(Path::new(home)));
        for (path, expected) in [
            (".env", [Secret, Secret]),
            ("profiles/work/.ENV", [Secret, Secret]),
            ("config.yaml", [ReadOnly, ReadOnly]),
            ("profiles/other/state.db-wal", [ReadOnly, ReadOnly]),
            ("skills/a/SKILL.md", [Full, OtherProfile]),
            ("profiles/work/memories/MEMORY.md", [OtherProfile, Full]),
            ("skills/a/config.yaml", [Full, OtherProfile]),
            ("workspace/.env", [Full, Full]),
        ] {
            let full = Path::new("/nowhere/h").join(path);
            assert_eq!(layouts.each_ref().map(|layout| layout.access(&full)), expected, "{path}");
        }
    }
}
