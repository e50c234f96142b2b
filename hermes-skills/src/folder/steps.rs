//! Taking several steps in the folder, all or none, even if the process is killed.
//!
//! Each step is noted in a journal before it is taken, and removing the journal commits them.
//! Whoever takes the lock and finds a journal undoes what is in it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use hermes_files::{read_bytes, sync_parent, write_atomic};

use super::step::{Place, Saved, Step};
use super::{JOURNAL, content, failed, file_error};
use crate::files::sha256;
use crate::{SkillError, SkillFile};

const HEADER: &[u8] = b"{\"format\":1}\n";
const MAX_BYTES: u64 = 4 << 30;

/// The steps taken so far. Dropping it undoes them. Use it under the lock.
pub(super) struct Steps {
    root: PathBuf,
    taken: Vec<Step>,
    journal: Option<File>,
}

impl Steps {
    pub(super) fn journaled(root: &Path) -> Result<Self, SkillError> {
        let path = root.join(JOURNAL);
        write_atomic(&path, HEADER).map_err(file_error)?;
        sync_parent(path.parent().unwrap_or(root));
        let file = File::options().append(true).open(&path).map_err(failed("write", &path))?;
        Ok(Self { root: root.into(), taken: Vec::new(), journal: Some(file) })
    }

    /// For one write or one rename, which a kill cannot split.
    pub(super) fn single(root: &Path) -> Self {
        Self { root: root.into(), taken: Vec::new(), journal: None }
    }

    pub(super) fn keep(mut self) -> Result<(), SkillError> {
        self.close()?;
        self.taken.clear();
        Ok(())
    }

    /// Writes a file or, for `None`, removes it.
    pub(super) fn write(
        &mut self,
        place: &Path,
        file: Option<&SkillFile>,
    ) -> Result<(), SkillError> {
        let old = place.exists().then(|| content::read(place)).transpose()?;
        match file {
            Some(_) => self.make_parents(place)?,
            None if old.is_none() => return Ok(()),
            None => {}
        }
        let (old, new) = (old.as_ref().map(Saved::new), file.map(|file| sha256(file.bytes())));
        self.note(Step::Write { place: Place::new(&self.root, place), old, new })?;
        content::write(place, file)
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> Result<(), SkillError> {
        self.make_parents(to)?;
        let root = &self.root;
        let step = Step::Rename { from: Place::new(root, from), to: Place::new(root, to) };
        self.note(step)?;
        fs::rename(from, to).map_err(failed("move", from))?;
        sync_parent(to);
        Ok(())
    }

    fn make_parents(&mut self, place: &Path) -> Result<(), SkillError> {
        let missing: Vec<_> = place.ancestors().skip(1).take_while(|dir| !dir.exists()).collect();
        for dir in missing.into_iter().rev() {
            self.note(Step::MakeDir(Place::new(&self.root, dir)))?;
            fs::create_dir(dir).map_err(failed("create", dir))?;
            sync_parent(dir);
        }
        Ok(())
    }

    fn note(&mut self, step: Step) -> Result<(), SkillError> {
        if let Some(journal) = &mut self.journal {
            let path = self.root.join(JOURNAL);
            append(journal, &step).map_err(failed("write", &path))?;
        }
        self.taken.push(step);
        Ok(())
    }

    fn close(&mut self) -> Result<(), SkillError> {
        if self.journal.is_some() {
            content::write(&self.root.join(JOURNAL), None)?;
            self.journal = None;
        }
        Ok(())
    }
}

impl Drop for Steps {
    fn drop(&mut self) {
        // After a failure the journal stays, so that the next to take the lock tries again.
        if let Err(error) = undo(&self.root, &self.taken).and_then(|()| self.close()) {
            tracing::error!(%error, "a failed change to the skills was not fully undone");
        }
    }
}

fn append(journal: &mut File, step: &Step) -> std::io::Result<()> {
    let mut line = serde_json::to_vec(step)?;
    line.push(b'\n');
    journal.write_all(&line)?;
    journal.sync_all()
}

fn undo(root: &Path, steps: &[Step]) -> Result<(), SkillError> {
    steps.iter().rev().try_for_each(|step| step.undo(root))
}

/// Undoes the steps in a journal that its process left behind. It may be run again after a kill.
pub(super) fn undo_journal(root: &Path) -> Result<(), SkillError> {
    let path = root.join(JOURNAL);
    let bytes = read_bytes(&path, MAX_BYTES).map_err(file_error)?;
    let lines = bytes.strip_prefix(HEADER).ok_or_else(|| {
        SkillError::damaged(path.display(), "it has no header, or is from a newer Hermes")
    })?;
    let mut steps = Vec::new();
    // The step on a line that was cut short was never begun.
    for line in lines.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
        let step = serde_json::from_slice::<Step>(line);
        steps.push(step.map_err(|error| SkillError::damaged(path.display(), error))?);
    }
    undo(root, &steps)
}
