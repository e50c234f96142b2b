//! The table: how each kind of data is stored and read through the binary, and where it lies.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// A value is a word of lower-case letters and digits that begins with `mark`.
pub(super) struct Kind {
    /// Sets the scene for storing a value, which must not yet show in `read`. No fault is on.
    pub prepare: fn(&Sandbox, &str),
    /// The arguments, to be [filled in](fill).
    pub store: &'static str,
    /// Prints every value.
    pub read: &'static str,
    /// If that prints JSON in which only one member counts, its name.
    pub part: Option<&'static str>,
    /// Asserts that a store, however it ended, was made whole or not at all.
    pub check_whole: fn(&Sandbox, &str),
    /// How the paths of its files in the home begin, to be filled in too.
    pub files: &'static [&'static str],
    /// Once it has begun, it waits for room on the disk and does not fail.
    pub is_patient: bool,
}

const fn kind(store: &'static str, read: &'static str, files: &'static [&'static str]) -> Kind {
    Kind {
        prepare: nothing,
        store,
        read,
        part: None,
        check_whole: nothing,
        files,
        is_patient: false,
    }
}

fn nothing(_: &Sandbox, _: &str) {}

pub(super) const CONFIG: Kind =
    kind("config set --force mine.{} 1", "config show", &["config.yaml"]);

pub(super) const ENV: Kind = kind("config set {}_api_key secret", "config show", &[".env"]);

pub(super) const NOTES: Kind = kind("memory add {}", "memory show", &["memories/MEMORY.md"]);

pub(super) const USER_NOTES: Kind =
    kind("memory add --target user {}", "memory show", &["memories/USER.md"]);

pub(super) const NOTE_HISTORY: Kind = Kind {
    // Without a note that stays, the new file would be empty, and would fit on a full disk.
    prepare: |sandbox, value| {
        for note in ["Stays", value] {
            sandbox.run(&["memory", "add", note]).ok();
        }
    },
    check_whole: |sandbox, value| {
        let files = ["memories/MEMORY.md", "memories/MEMORY.md.history.jsonl"];
        assert!(files.iter().any(|file| sandbox.read(file).contains(value)), "{value} is gone");
    },
    ..kind("memory remove {}", "memory history --limit 999", &["memories/MEMORY.md.history"])
};

pub(super) const SESSIONS: Kind = kind("-z {}", "sessions export -", &["state.db"]);

pub(super) const NEW_SKILLS: Kind = Kind {
    prepare: |sandbox, value| write_skill(&sandbox.work().join(value), value, value),
    check_whole: |sandbox, value| {
        let dir = sandbox.home().join("skills").join(value);
        assert!(!dir.exists() || holding(&dir, value) == [true; 3], "{value} is half installed");
    },
    ..kind("skills install ./{}", "skills list --json", &["skills/mark", "skills/.hub/lock.json"])
};

/// The skill's name is the value backwards, and its new version holds the value in every file.
pub(super) const SKILL_VERSIONS: Kind = Kind {
    prepare: |sandbox, value| {
        let (name, source) = (backwards(value), format!("./{}", backwards(value)));
        write_skill(&sandbox.work().join(&name), &name, "first");
        sandbox.run(&["skills", "install", source.as_str()]).ok();
        write_skill(&sandbox.work().join(&name), &name, value);
    },
    check_whole: |sandbox, value| {
        let name = backwards(value);
        let history = sandbox.run(&["skills", "history", name.as_str(), "--json"]).json();
        let is_updated = history.as_array().unwrap().len() > 1;
        let files = holding(&sandbox.home().join("skills").join(&name), value);
        assert_eq!(files, [is_updated; 3], "{name} is part old and part new: {history}");
    },
    ..kind(
        "skills update {backwards}",
        "skills list --json",
        &["skills/.records/content/", "skills/.records/history/{backwards}"],
    )
};

pub(super) const SKILL_ARCHIVE: Kind = Kind {
    prepare: |sandbox, value| write_skill(&sandbox.home().join("skills").join(value), value, value),
    check_whole: |sandbox, value| {
        let shelves = ["skills", "skills/.archive"].map(|shelf| sandbox.home().join(shelf));
        let found = shelves.iter().filter(|shelf| holding(&shelf.join(value), value) == [true; 3]);
        assert_eq!(found.count(), 1, "{value} is not on exactly one shelf");
    },
    ..kind("curator archive {}", "curator list-archived", &["skills/.usage.json"])
};

pub(super) const TAPS: Kind = Kind {
    prepare: NEW_SKILLS.prepare,
    ..kind("skills tap add ./{}", "skills tap list --json", &["skills/.hub/taps.json"])
};

pub(super) const JOBS: Kind = kind("cron create 2h {}", "cron list --json", &["cron/jobs.json"]);

pub(super) const EXTENDED_JOBS: Kind =
    kind("cron create 2h {} --max-turns 3", "cron list --json", &["cron/jobs-extended.json"]);

pub(super) const RUNS: Kind = Kind {
    prepare: |sandbox, value| drop(sandbox.run(&["cron", "create", "every 2h", value]).ok()),
    is_patient: true,
    ..kind("cron run {}", "cron history --json --limit 999", &["cron/history/", "cron/output/"])
};

pub(super) const PAIRINGS: Kind = Kind {
    prepare: ask_to_pair,
    part: Some("approved"),
    check_whole: |sandbox, value| {
        assert!(sandbox.run(&["pairing", "list"]).ok().contains(value), "{value} is forgotten");
    },
    ..kind(
        "pairing approve telegram {}",
        "pairing list --json",
        &["platforms/pairing/telegram-approved"],
    )
};

pub(super) const TOKENS: Kind = kind("api token create {}", "api token list", &["gateway.db"]);

pub(super) const PROFILES: Kind = Kind {
    check_whole: |sandbox, value| {
        let is_there = sandbox.home().join("profiles").join(value).exists();
        let config = || sandbox.read(&format!("profiles/{value}/config.yaml"));
        assert!(!is_there || config() == sandbox.read("config.yaml"), "{value} is half made");
    },
    ..kind("profile create {} --clone", "profile list", &["profiles/mark"])
};

/// Each archive holds a new skill, and replaces a file that the home has.
pub(super) const IMPORTS: Kind = Kind {
    prepare: |sandbox, value| {
        let folder = sandbox.work().join(value);
        write_skill(&folder.join("skills").join(value), value, value);
        fs::write(folder.join(format!("{value}.txt")), "theirs").unwrap();
        sandbox.write(&format!("{value}.txt"), "ours");
        let mut tar = Command::new("tar");
        tar.args(["czf", &format!("{value}.tar.gz"), value]).current_dir(sandbox.work());
        assert!(tar.status().unwrap().success());
    },
    check_whole: |sandbox, value| {
        let name = format!("{value}.txt");
        let files = hermes_testkit::tree(&sandbox.home(), &[]);
        let is_kept = files.iter().any(|(path, bytes)| path.ends_with(&name) && bytes == b"ours");
        assert!(is_kept, "the {name} that the home had is gone");
        assert!(["ours", "theirs"].contains(&sandbox.read(&name).as_str()), "{name} is damaged");
    },
    ..kind("import {}.tar.gz --force", "skills list --json", &["skills/mark"])
};

pub(super) fn fill(pattern: &str, value: &str) -> String {
    pattern.replace("{}", value).replace("{backwards}", &backwards(value))
}

fn backwards(value: &str) -> String {
    value.chars().rev().collect()
}

const SKILL_FILES: [&str; 3] = ["SKILL.md", "references/one.md", "templates/two.md"];

pub(super) fn write_skill(dir: &Path, name: &str, text: &str) {
    let content = format!("---\nname: {name}\ndescription: About {text}.\n---\nSteps.\n");
    for file in SKILL_FILES.map(|file| dir.join(file)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, &content).unwrap();
    }
}

/// Which of a skill's files hold `text`.
pub(super) fn holding(dir: &Path, text: &str) -> [bool; 3] {
    SKILL_FILES.map(|file| fs::read_to_string(dir.join(file)).is_ok_and(|all| all.contains(text)))
}

/// Adds a waiting user whose id and code are the value, as the gateway would.
fn ask_to_pair(sandbox: &Sandbox, value: &str) {
    let file = "platforms/pairing/telegram-pending.json";
    let old = fs::read_to_string(sandbox.home().join(file));
    let mut waiting: Value = serde_json::from_str(old.as_deref().unwrap_or("{}")).unwrap();
    let code = sandbox.work().join("code");
    fs::write(&code, value.to_uppercase()).unwrap();
    let sum = String::from_utf8(Command::new("sha256sum").arg(code).output().unwrap().stdout);
    let hash = sum.unwrap()[..64].to_owned();
    let now = jiff::Timestamp::now().as_second();
    waiting[value] = json!({"hash": hash, "salt": "", "user_id": value, "created_at": now});
    sandbox.write(file, waiting.to_string());
}
