//! Typed records, and changes that are made only if what they were based on still holds.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Change, RecordKind, SkillError, SkillErrorKind, Skills};

/// The version of every record whose format is our own.
const FORMAT: u64 = 1;
const TRIES: usize = 50;

fn is_ours(kind: RecordKind) -> bool {
    kind != RecordKind::USAGE && kind != RecordKind::CURATOR
}

pub(super) fn decode<T: DeserializeOwned>(
    kind: RecordKind,
    key: &str,
    value: &Value,
) -> Result<T, SkillError> {
    let what = || format!("the `{}` record of `{key}`", kind.as_str());
    match value["format"].as_u64() {
        _ if !is_ours(kind) => {}
        Some(FORMAT) => {}
        Some(_) => {
            let message = format!("{} is from a newer Hermes; upgrade to use it", what());
            return Err(SkillError::new(SkillErrorKind::Corrupt, message));
        }
        None => return Err(SkillError::damaged(what(), "it has no format version")),
    }
    T::deserialize(value).map_err(|error| SkillError::damaged(what(), error))
}

/// Changes in the making. A record must be read through the batch before it is set.
#[derive(Default)]
pub(super) struct Batch {
    read: BTreeMap<(RecordKind, String), Option<Value>>,
    written: BTreeMap<(RecordKind, String), Option<Value>>,
    moves: Vec<Change>,
}

impl Batch {
    pub(super) async fn get<T: DeserializeOwned>(
        &mut self,
        skills: &Skills,
        kind: RecordKind,
        key: &str,
    ) -> Result<Option<T>, SkillError> {
        let id = (kind, key.to_owned());
        if !self.read.contains_key(&id) {
            let mut found = skills.library.records(&skills.scope, kind, Some(key)).await?;
            self.read.insert(id.clone(), found.pop().map(|(_, value)| value));
        }
        let value = self.written.get(&id).or(self.read.get(&id)).and_then(Option::as_ref);
        value.map(|value| decode(kind, key, value)).transpose()
    }

    pub(super) fn set(
        &mut self,
        kind: RecordKind,
        key: &str,
        record: &impl Serialize,
    ) -> Result<(), SkillError> {
        let mut value = serde_json::to_value(record)
            .map_err(|error| SkillError::invalid(format!("cannot store a record: {error}")))?;
        if is_ours(kind) {
            value["format"] = FORMAT.into();
        }
        self.written.insert((kind, key.to_owned()), Some(value));
        Ok(())
    }

    pub(super) fn remove(&mut self, kind: RecordKind, key: &str) {
        self.written.insert((kind, key.to_owned()), None);
    }

    pub(super) fn push(&mut self, change: Change) {
        self.moves.push(change);
    }

    /// Records come first, so that an interrupted commit has saved what it was about to replace.
    fn into_changes(mut self) -> Vec<Change> {
        let records = self.written.into_iter().filter_map(|(id, value)| {
            let expected = self.read.remove(&id).flatten();
            (value != expected).then_some(Change::Record { kind: id.0, key: id.1, value, expected })
        });
        records.chain(self.moves).collect()
    }
}

impl Skills {
    pub(super) async fn record<T: DeserializeOwned>(
        &self,
        kind: RecordKind,
        key: &str,
    ) -> Result<Option<T>, SkillError> {
        Batch::default().get(self, kind, key).await
    }

    pub(super) async fn all_records<T: DeserializeOwned>(
        &self,
        kind: RecordKind,
    ) -> Result<Vec<(String, T)>, SkillError> {
        let records = self.library.records(&self.scope, kind, None).await?;
        records
            .into_iter()
            .map(|(key, value)| Ok((key.clone(), decode(kind, &key, &value)?)))
            .collect()
    }

    /// Plans and commits, and plans again if another process got there first.
    pub(super) async fn transact<T, F>(&self, plan: impl Fn(Batch) -> F) -> Result<T, SkillError>
    where
        F: Future<Output = Result<(Batch, T), SkillError>>,
    {
        let _turn = self.writing.lock().await;
        let mut tries = 1;
        loop {
            let (batch, result) = plan(Batch::default()).await?;
            let changes = batch.into_changes();
            if self.dry_run || changes.is_empty() {
                return Ok(result);
            }
            match self.library.commit(&self.scope, changes).await {
                Err(error) if error.kind() == SkillErrorKind::Conflict && tries < TRIES => {
                    tries += 1
                }
                other => return other.map(|()| result),
            }
        }
    }

    /// Changes one record, which starts as its default.
    pub(super) async fn update<R, T>(
        &self,
        kind: RecordKind,
        key: &str,
        change: impl Fn(&mut R) -> T,
    ) -> Result<T, SkillError>
    where
        R: Serialize + DeserializeOwned + Default,
    {
        let change = &change;
        self.transact(|mut batch| async move {
            let mut record: R = batch.get(self, kind, key).await?.unwrap_or_default();
            let result = change(&mut record);
            batch.set(kind, key, &record)?;
            Ok((batch, result))
        })
        .await
    }
}
