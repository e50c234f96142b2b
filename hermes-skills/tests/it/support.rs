use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use hermes_skills::{
    Outcome, Proposal, SkillError, SkillErrorKind, SkillFiles, SkillFolder, Skills, compose_skill,
};

/// A folder of skills, with room beside it for what must stay out of reach.
pub(crate) struct Scratch {
    pub(crate) outside: tempfile::TempDir,
    pub(crate) skills: Skills,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let outside = tempfile::tempdir().unwrap();
        let skills = Skills::new(SkillFolder::open(outside.path().join("skills")).unwrap());
        Self { outside, skills }
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.outside.path().join("skills").join(path)
    }

    pub(crate) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), bytes).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Writes a skill as a person would, without Hermes.
    pub(crate) fn add(&self, path: &str, name: &str) {
        self.write(&format!("{path}/SKILL.md"), text(name, "Step one."));
    }

    pub(crate) async fn ids(&self) -> Vec<String> {
        self.skills.list().await.unwrap().skills.into_iter().map(|skill| skill.id).collect()
    }

    pub(crate) fn tree(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        hermes_testkit::tree(&self.path(""), &[".curator_backups", ".usage.json.lock"])
    }
}

pub(crate) fn text(name: &str, body: &str) -> String {
    compose_skill(name, &format!("How to {name}."), body)
}

pub(crate) fn files(name: &str, body: &str) -> SkillFiles {
    SkillFiles::new(text(name, body))
}

#[track_caller]
pub(crate) fn proposal(outcome: Result<Outcome, SkillError>) -> Proposal {
    match outcome {
        Ok(Outcome::Proposed(proposal)) => *proposal,
        other => panic!("expected a proposal: {other:?}"),
    }
}

#[track_caller]
pub(crate) fn refused<T: std::fmt::Debug>(
    result: Result<T, SkillError>,
    kind: SkillErrorKind,
) -> String {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    error.to_string()
}

#[cfg(unix)]
pub(crate) fn link(target: impl AsRef<Path>, place: impl AsRef<Path>) {
    std::os::unix::fs::symlink(target, place).unwrap();
}
