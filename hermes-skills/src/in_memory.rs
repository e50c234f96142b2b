//! A library that lives in memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use hermes_types::Scope;
use serde_json::Value;

use crate::{
    Change, Listing, RecordKind, RestoreRequest, Shelf, SkillEntry, SkillError, SkillFiles,
    SkillLibrary, Snapshot,
};

#[derive(Clone, Debug, Default, PartialEq)]
struct Content {
    skills: BTreeMap<(Shelf, String), SkillFiles>,
    records: BTreeMap<(RecordKind, String), Value>,
}

#[derive(Debug, Default)]
struct State {
    content: Content,
    snapshots: Vec<(Snapshot, Content)>,
}

impl State {
    fn save(&mut self, wanted: Snapshot) -> Snapshot {
        let older: Vec<_> = self.snapshots.iter().map(|(snapshot, _)| snapshot.clone()).collect();
        let snapshot = wanted.after(&older);
        self.snapshots.push((snapshot.clone(), self.content.clone()));
        snapshot
    }
}

/// A [`SkillLibrary`] that keeps everything in memory. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct InMemorySkills(Arc<Mutex<State>>);

impl InMemorySkills {
    /// An empty library.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a skill at a path such as `devops/deploy`, as if a person had put it there.
    pub fn with_skill(self, path: &str, files: SkillFiles) -> Self {
        self.state().content.skills.insert((Shelf::Active, path.into()), files);
        self
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl SkillLibrary for InMemorySkills {
    async fn list(&self, _: &Scope, shelf: Shelf) -> Result<Listing, SkillError> {
        let state = self.state();
        let on_shelf = state.content.skills.iter().filter(|(place, _)| place.0 == shelf);
        let entries = on_shelf.map(|(place, files)| SkillEntry::from_files(&place.1, files));
        Ok(Listing { entries: entries.collect(), problems: Vec::new() })
    }

    async fn files(&self, _: &Scope, shelf: Shelf, path: &str) -> Result<SkillFiles, SkillError> {
        let files = self.state().content.skills.get(&(shelf, path.into())).cloned();
        files.ok_or_else(|| SkillError::not_found(format!("no skill is at `{path}`")))
    }

    async fn records(
        &self,
        _: &Scope,
        kind: RecordKind,
        key: Option<&str>,
    ) -> Result<Vec<(String, Value)>, SkillError> {
        let state = self.state();
        let from = state.content.records.range((kind, key.unwrap_or_default().to_owned())..);
        let found = from.take_while(|(id, _)| id.0 == kind && key.is_none_or(|key| key == id.1));
        Ok(found.map(|(id, value)| (id.1.clone(), value.clone())).collect())
    }

    async fn commit(&self, _: &Scope, changes: Vec<Change>) -> Result<(), SkillError> {
        let Content { skills, records } = &mut self.state().content;
        let digest = |place: &(Shelf, String)| skills.get(place).map(SkillFiles::digest);
        let holds = |change: &Change| match change {
            Change::Put { path, expected, .. } => {
                digest(&(Shelf::Active, path.clone())) == *expected
            }
            Change::Move { from, to, expected } => {
                digest(from).as_ref() == Some(expected) && digest(to).is_none()
            }
            Change::Record { kind, key, expected, .. } => {
                records.get(&(*kind, key.clone())) == expected.as_ref()
            }
        };
        if !changes.iter().all(holds) {
            return Err(SkillError::changed("the library"));
        }
        for change in changes {
            match change {
                Change::Put { path, files, .. } => {
                    drop(skills.insert((Shelf::Active, path), files))
                }
                Change::Move { from, to, .. } => {
                    let files = skills.remove(&from);
                    skills.extend(files.map(|files| (to, files)));
                }
                Change::Record { kind, key, value: Some(value), .. } => {
                    records.insert((kind, key), value);
                }
                Change::Record { kind, key, .. } => drop(records.remove(&(kind, key))),
            }
        }
        Ok(())
    }

    async fn snapshot(&self, _: &Scope, wanted: Snapshot) -> Result<Snapshot, SkillError> {
        Ok(self.state().save(wanted))
    }

    async fn snapshots(&self, _: &Scope) -> Result<Vec<Snapshot>, SkillError> {
        Ok(self.state().snapshots.iter().map(|(snapshot, _)| snapshot.clone()).collect())
    }

    async fn restore_snapshot(
        &self,
        _: &Scope,
        request: RestoreRequest,
    ) -> Result<Snapshot, SkillError> {
        let RestoreRequest { id, backup } = request;
        let mut state = self.state();
        let found = state.snapshots.iter().find(|(snapshot, _)| snapshot.id == id);
        let missing = || SkillError::not_found(format!("there is no snapshot `{id}`"));
        let content = found.ok_or_else(missing)?.1.clone();
        let backup = state.save(backup);
        state.content = content;
        Ok(backup)
    }
}
