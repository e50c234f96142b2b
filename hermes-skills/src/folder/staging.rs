//! The scratch folder, and clearing up after a process that was killed while it used it.

use std::fs;
use std::path::{Path, PathBuf};

use hermes_files::sync_parent;

use super::steps::undo_journal;
use super::{BACKUPS, JOURNAL, STAGING, failed};
use crate::SkillError;

/// The folder in it to which a rollback moves what it replaces.
pub(super) const REPLACED: &str = "old";

/// A scratch folder beside the skills, so that a rename can move its content in. Use it under the lock.
pub(super) struct Staging {
    pub(super) dir: PathBuf,
    journal: PathBuf,
}

impl Staging {
    pub(super) fn new(root: &Path) -> Self {
        let staging = Self { dir: root.join(STAGING), journal: root.join(JOURNAL) };
        staging.clear();
        staging
    }

    fn clear(&self) {
        // Steps that are still to be undone need what is in it.
        if self.dir.exists()
            && !self.journal.exists()
            && let Err(error) = fs::remove_dir_all(&self.dir)
        {
            tracing::warn!(%error, dir = %self.dir.display(), "a scratch folder was not removed");
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Undoes a change that was cut short. Use it under the lock.
///
/// The scratch folder is then kept among the snapshots, as it may hold the only copy of a skill:
/// one that was edited by hand since, or whose place has been taken.
pub(super) fn recover(root: &Path) -> Result<(), SkillError> {
    let staging = root.join(STAGING);
    if root.join(JOURNAL).exists() {
        undo_journal(root)?;
    } else if !staging.join(REPLACED).exists() {
        return Ok(());
    }
    let backups = root.join(BACKUPS);
    let mut names = (1_u64..).map(|number| backups.join(format!("interrupted-{number}")));
    let kept = names.find(|name| !name.exists()).unwrap_or_default();
    fs::create_dir_all(&backups).map_err(failed("create", &backups))?;
    fs::rename(&staging, &kept).map_err(failed("move", &staging))?;
    sync_parent(&staging);
    tracing::warn!(target: "hermes::repair", kept = %kept.display(), "a change to the skills was cut short");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::folder::steps::Steps;
    use crate::{SkillErrorKind, SkillFile};

    /// A folder whose process was killed after the last step of a change, and before its commit.
    fn interrupted() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        for name in ["changed", "removed", "moved"] {
            fs::write(root.join(name), "old").unwrap();
        }
        let (mut steps, new) = (Steps::journaled(root).unwrap(), SkillFile::new("new"));
        steps.write(&root.join("changed"), Some(&new)).unwrap();
        steps.write(&root.join("removed"), None).unwrap();
        steps.write(&root.join("folder/added"), Some(&new)).unwrap();
        steps.rename(&root.join("moved"), &root.join(STAGING).join("old/moved")).unwrap();
        steps.write(&root.join("moved"), Some(&new)).unwrap();
        std::mem::forget(steps);
        folder
    }

    fn texts(root: &Path) -> [String; 3] {
        ["changed", "removed", "moved"].map(|name| fs::read_to_string(root.join(name)).unwrap())
    }

    #[test]
    fn every_step_is_undone_even_after_a_torn_line_and_a_killed_recovery() {
        let folder = interrupted();
        let root = folder.path();
        let torn = fs::read_to_string(root.join(JOURNAL)).unwrap() + "{\"wri";
        fs::write(root.join(JOURNAL), torn).unwrap();
        undo_journal(root).unwrap();
        recover(root).unwrap();
        assert_eq!(texts(root), ["old"; 3]);
        assert!(!root.join("folder").exists() && !root.join(STAGING).exists());
    }

    #[test]
    fn what_was_edited_since_stays_and_what_it_displaced_is_kept() {
        let folder = interrupted();
        let root = folder.path();
        for name in ["changed", "moved"] {
            fs::write(root.join(name), "mine").unwrap();
        }
        recover(root).unwrap();
        assert_eq!(texts(root), ["mine", "old", "mine"]);
        assert!(root.join(BACKUPS).join("interrupted-1/old/moved").exists());
    }

    #[test]
    fn a_journal_of_the_first_format_is_undone_in_a_copy_that_lacks_empty_folders() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::create_dir_all(root.join(STAGING)).unwrap();
        fs::create_dir(root.join("made")).unwrap();
        fs::write(root.join("added"), "new").unwrap();
        let journal = [
            r#"{"format":1}"#,
            r#"{"make_dir":"made"}"#,
            r#"{"write":{"place":"removed","old":{"base64":"b2xk","executable":false},"new":null}}"#,
            r#"{"rename":{"from":".staging/new/added","to":"added"}}"#,
        ];
        fs::write(root.join(JOURNAL), journal.join("\n") + "\n").unwrap();
        recover(root).unwrap();
        assert_eq!(fs::read_to_string(root.join("removed")).unwrap(), "old");
        assert!(!root.join("added").exists() && !root.join("made").exists());
    }

    #[tokio::test]
    async fn a_change_that_cannot_be_undone_is_a_problem_of_the_listing() {
        use crate::SkillLibrary;

        let folder = interrupted();
        fs::write(folder.path().join(JOURNAL), "{\"format\":2}\n").unwrap();
        let library = crate::SkillFolder::open(folder.path()).unwrap();
        let listing = library.list(&hermes_types::Scope::Shared, crate::Shelf::Active).await;
        assert!(listing.unwrap().problems.iter().any(|it| it.message.contains("half made")));
    }

    #[test]
    fn a_damaged_or_newer_journal_is_left_as_it_is() {
        let folder = interrupted();
        let root = folder.path();
        for text in ["{\"format\":2}\n", "{\"format\":1}\nnonsense\n"] {
            fs::write(root.join(JOURNAL), text).unwrap();
            assert_eq!(recover(root).unwrap_err().kind(), SkillErrorKind::Corrupt);
            assert_eq!(fs::read_to_string(root.join(JOURNAL)).unwrap(), text);
        }
    }
}
