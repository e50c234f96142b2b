//! What kind of place a path names, from its text alone. Approvals and the file tools share this.
//!
//! Names are compared in lower case, since some file systems ignore case.

use crate::wildcard;

const KEY_FOLDERS: &str = ".ssh .aws .gnupg .password-store mcp-tokens";
const KEY_FILES: &str = ".netrc .pgpass .git-credentials .my.cnf .vault-token id_rsa id_dsa \
    id_ecdsa id_ed25519 authorized_keys";
const START_UP_FILES: &str = ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile \
    .zshrc .zshenv .zprofile .zlogin .kshrc .cshrc config.fish .gitconfig .bash_history \
    .zsh_history .npmrc .pypirc autostart launchagents";
const SYSTEM_FOLDERS: &str =
    "etc boot bin sbin lib lib32 lib64 usr sys proc dev var run snap system library applications";

/// Projects have files and folders of these names too.
const KEYS_IN_HOME: &str =
    "~/.kube ~/.docker ~/.azure ~/.config/gh ~/.config/gcloud ~/.npmrc ~/.pypirc";

/// Whether `word` is in a list of words separated by spaces.
pub(crate) fn among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

/// `path` without `.`, `..` and repeated slashes.
pub(crate) fn normalize(path: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    let mut absolute = path.starts_with('/');
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match (part, parts.as_slice()) {
            ("..", ["~"]) => (absolute, parts) = (true, vec!["home"]),
            ("..", []) if absolute => {}
            ("..", [.., last]) if *last != ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    match parts.join("/") {
        joined if absolute => format!("/{joined}"),
        joined if joined.is_empty() => ".".into(),
        joined => joined,
    }
}

/// A path in a form that is easy to compare: any user's home folder is `~`.
#[derive(Debug)]
pub(crate) struct Place {
    parts: Vec<String>,
    absolute: bool,
}

impl Place {
    pub(crate) fn new(path: &str) -> Self {
        let path = normalize(&path.to_lowercase());
        let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        let in_home = |rest: &[&'_ str]| ["~"].iter().chain(rest).map(|&p| p.to_owned()).collect();
        let owned = |parts: &[&str]| parts.iter().map(|&part| part.to_owned()).collect();
        let (absolute, parts) = match (path.starts_with('/'), parts.as_slice()) {
            (true, ["home" | "users", _, rest @ ..] | ["root", rest @ ..]) => {
                (false, in_home(rest))
            }
            (false, [first, rest @ ..]) if first.starts_with('~') => (false, in_home(rest)),
            (true, ["private", rest @ ..]) => (true, owned(rest)),
            (absolute, parts) => (absolute, owned(parts)),
        };
        Self { parts, absolute }
    }

    /// The last part.
    pub(crate) fn name(&self) -> &str {
        self.parts.last().map_or("", String::as_str)
    }

    /// Whether it is, or is inside, `folder`. Wildcards in this path count as matching.
    fn is_under(&self, folder: &str) -> bool {
        let mut own = self.parts.iter();
        self.absolute == folder.starts_with('/')
            && (folder.split('/').filter(|part| !part.is_empty()))
                .all(|part| own.next().is_some_and(|own| wildcard::matches(own, part)))
    }

    fn is_under_any(&self, folders: &str) -> bool {
        folders.split_ascii_whitespace().any(|folder| self.is_under(folder))
    }

    /// Whether any part is one of `names`.
    pub(crate) fn has(&self, names: &str) -> bool {
        self.parts.iter().any(|part| {
            let is_specific = part.trim_start_matches('.').starts_with(char::is_alphabetic);
            let fits = |name| is_specific && wildcard::matches(part, name) || part == name;
            names.split_ascii_whitespace().any(fits)
        })
    }

    /// Not relative to the working folder, or above it.
    pub(crate) fn is_outside(&self) -> bool {
        self.absolute || self.parts.first().is_some_and(|first| first == "~" || first == "..")
    }

    /// Inside a folder for temporary files.
    pub(crate) fn is_temporary(&self) -> bool {
        let parts: Vec<_> = self.parts.iter().map(String::as_str).collect();
        self.absolute
            && matches!(
                parts[..],
                ["tmp", _, ..] | ["var", "tmp" | "folders", _, ..] | ["dev", "shm", _, ..]
            )
    }

    /// A device that swallows or passes on what is written to it.
    pub(crate) fn is_stream(&self) -> bool {
        matches!(&self.parts[..], [dev, name, ..]
            if self.absolute && dev == "dev" && among(name, "null zero stdout stderr stdin tty fd pts"))
    }

    pub(crate) fn is_disk(&self) -> bool {
        let disks = "sd hd vd xvd nvme mmcblk disk rdisk loop md dm- mapper mem kmem";
        matches!(&self.parts[..], [dev, name, ..]
            if self.absolute && dev == "dev" && disks.split(' ').any(|disk| name.starts_with(disk)))
    }

    /// Bash's names for network connections.
    pub(crate) fn is_socket(&self) -> bool {
        self.is_under_any("/dev/tcp /dev/udp")
    }

    /// Belongs to the operating system.
    pub(crate) fn is_system(&self) -> bool {
        let holds_projects = matches!(&self.parts[..], [top, second, _, ..]
            if among(&format!("{top}/{second}"), "usr/src var/www"));
        let in_system = |folder| self.is_under(&format!("/{folder}"));
        self.absolute
            && !(self.is_temporary() || self.is_stream() || holds_projects)
            && (self.parts.is_empty() || SYSTEM_FOLDERS.split(' ').any(in_system))
    }

    /// The root, a system folder at the top, a home folder, or everything in one of those.
    pub(crate) fn is_vital(&self) -> bool {
        let everything = self.parts.iter().rev().take_while(|part| among(part, "* .* **")).count();
        match &self.parts[..self.parts.len() - everything] {
            [] => self.absolute,
            [top] if self.absolute => {
                among(top, SYSTEM_FOLDERS) || among(top, "home users opt srv")
            }
            [top] => top == "~",
            _ => false,
        }
    }

    /// Holds keys or passwords.
    pub(crate) fn is_secret(&self) -> bool {
        let is_public = self.name().ends_with(".pub") || self.name() == "known_hosts";
        !is_public && self.has(KEY_FOLDERS)
            || self.has(KEY_FILES)
            || self.is_under_any(KEYS_IN_HOME)
            || self.parts.len() > 1
                && self.is_under_any("/etc/shadow /etc/gshadow /etc/ssl/private")
            || self.is_under("/etc/ssh") && self.name().ends_with("_key")
            || self.is_under("/proc") && self.name() == "environ"
            || self.has(".hermes") && (self.is_env_file() || self.name() == "auth.json")
    }

    /// Writing here changes who may log in, or what runs at login or in git.
    pub(crate) fn is_sensitive(&self) -> bool {
        self.is_secret()
            || self.has(START_UP_FILES)
            || self.has(".ssh .git")
            || self.is_under("~/.config/systemd")
    }

    /// The accounts and services of the system.
    pub(crate) fn is_system_access(&self) -> bool {
        self.is_under_any("/etc/passwd /etc/shadow /etc/sudoers /etc/sudoers.d /etc/systemd")
    }

    /// `.env` and its variants, but not a template of one.
    pub(crate) fn is_env_file(&self) -> bool {
        let is_template = |kind| among(kind, "example sample template dist");
        among(self.name(), ".env .envrc")
            || self.name().strip_prefix(".env.").is_some_and(|kind| !is_template(kind))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_and_slashes_are_resolved() {
        for (path, normal) in [
            ("/a//b/../c/.", "/a/c"),
            ("/../..", "/"),
            ("a/../..", ".."),
            ("./", "."),
            ("~/..", "/home"),
        ] {
            assert_eq!(normalize(path), normal);
        }
    }

    #[test]
    fn every_spelling_of_a_home_is_the_same() {
        for home in ["~", "~ana", "/root", "/home/ana", "/Users/Ana/", "/tmp/../root"] {
            assert!(Place::new(home).is_vital(), "{home}");
            assert!(Place::new(&format!("{home}/.config/gh/hosts.yml")).is_secret(), "{home}");
            assert!(!Place::new(&format!("{home}/code")).is_vital(), "{home}");
        }
    }
}
