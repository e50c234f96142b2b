//! Copying a store between its files and the database.
//!
//! Each item is compared by hash, written whole, and read back. A run that is cut off has therefore
//! nothing to remember: the next one finds what is already there.

use std::collections::HashSet;
use std::fmt;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use crate::sha256;

/// Why a store could not be read or written.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// One end of a transfer: items of type `T`, by key. What `T` serializes to is what is compared.
#[async_trait]
pub trait Side<T>: Send + Sync {
    /// Every key, in an order in which the items can be written.
    async fn keys(&self) -> Result<Vec<String>, Failure>;

    /// The item, if it exists.
    async fn read(&self, key: &str) -> Result<Option<T>, Failure>;

    /// Adds or replaces an item.
    async fn write(&self, key: &str, item: T) -> Result<(), Failure>;
}

/// Which way a [`Transfer`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Direction {
    /// From files into the database.
    IntoDatabase,
    /// From the database out to files.
    IntoFiles,
}

/// A copy between files and the database, which each store's `transfer` method adds to.
///
/// The source is never changed, and nothing is removed from the target.
pub struct Transfer {
    direction: Direction,
    overwrite: bool,
    progress: Box<dyn FnMut(&Tally) + Send>,
    tallies: Vec<Tally>,
}

/// How the copy of one kind of thing stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// The kind, such as `sessions`.
    pub name: String,
    /// How many the source has.
    pub total: usize,
    /// How many were written, and read back the same.
    pub copied: usize,
    /// How many the target had already.
    pub present: usize,
    /// How many only the target has.
    pub only_in_target: usize,
    /// The keys of those that the target has with other content, and that were left alone.
    pub conflicts: Vec<String>,
    /// What could not be copied, and why.
    pub failures: Vec<String>,
    /// A SHA-256 over the keys and contents in the source.
    pub source_hash: String,
    /// The same over what the target holds under those keys.
    pub target_hash: String,
}

impl Tally {
    /// How many have been dealt with.
    pub fn done(&self) -> usize {
        self.copied + self.present + self.conflicts.len() + self.failures.len()
    }

    /// Whether the counts and the hashes agree.
    pub fn is_verified(&self) -> bool {
        self.copied + self.present == self.total
            && self.failures.is_empty()
            && self.source_hash == self.target_hash
    }
}

impl Transfer {
    /// A transfer that leaves alone what the target has with other content.
    pub fn new(direction: Direction) -> Self {
        Self { direction, overwrite: false, progress: Box::new(|_| {}), tallies: Vec::new() }
    }

    /// Sets whether what the target has with other content is replaced.
    pub fn with_overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Calls `progress` after each item.
    pub fn with_progress(self, progress: impl FnMut(&Tally) + Send + 'static) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Which way it goes.
    pub fn direction(&self) -> Direction {
        self.direction
    }

    /// What has been copied so far.
    pub fn tallies(&self) -> &[Tally] {
        &self.tallies
    }

    /// For stores: copies one kind of thing. An item that fails does not stop the others, unless a
    /// whole side has stopped answering.
    #[doc(hidden)]
    pub async fn copy<T: Serialize + Send>(
        &mut self,
        name: &str,
        files: &dyn Side<T>,
        database: &dyn Side<T>,
    ) -> Result<(), Failure> {
        let (from, to) = match self.direction {
            Direction::IntoDatabase => (files, database),
            Direction::IntoFiles => (database, files),
        };
        let (keys, there) = (from.keys().await?, to.keys().await?);
        let known: HashSet<&String> = keys.iter().collect();
        let only_in_target = there.iter().filter(|key| !known.contains(key)).count();
        let mut tally =
            Tally { name: name.into(), total: keys.len(), only_in_target, ..Tally::default() };
        let (mut sources, mut targets) = (Vec::new(), Vec::new());
        for key in &keys {
            match copy_one(key, (from, to), self.overwrite, &mut tally).await {
                Ok((source, target)) => {
                    sources.push(source);
                    targets.push(target);
                }
                Err(error) => {
                    database.keys().await?;
                    tally.failures.push(format!("{key}: {error}"));
                }
            }
            (self.progress)(&tally);
        }
        [tally.source_hash, tally.target_hash] = [sources, targets].map(|mut hashes| {
            hashes.sort();
            sha256(hashes.concat())
        });
        self.tallies.push(tally);
        Ok(())
    }

    /// For stores: adds to the last tally something that could not even be listed.
    #[doc(hidden)]
    pub fn add_failure(&mut self, failure: String) {
        if let Some(tally) = self.tallies.last_mut() {
            tally.total += 1;
            tally.failures.push(failure);
        }
    }
}

impl fmt::Debug for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transfer").field("tallies", &self.tallies).finish_non_exhaustive()
    }
}

/// Returns the item's hash in the source, and in the target.
async fn copy_one<T: Serialize + Send>(
    key: &str,
    (from, to): (&dyn Side<T>, &dyn Side<T>),
    overwrite: bool,
    tally: &mut Tally,
) -> Result<(String, String), Failure> {
    let item = from.read(key).await?.ok_or("it was removed meanwhile")?;
    let wanted = hash(key, &item)?;
    let found = to.read(key).await?.map(|found| hash(key, &found)).transpose()?;
    match found {
        Some(found) if found == wanted => tally.present += 1,
        Some(found) if !overwrite => {
            tally.conflicts.push(key.into());
            return Ok((wanted, found));
        }
        _ => {
            to.write(key, item).await?;
            let found = to.read(key).await?.map(|found| hash(key, &found)).transpose()?;
            if found.as_ref() != Some(&wanted) {
                return Err("it did not read back as it was written".into());
            }
            tally.copied += 1;
        }
    }
    Ok((wanted.clone(), wanted))
}

fn hash(key: &str, item: &impl Serialize) -> Result<String, Failure> {
    /// Reading JSON may change the last bit of a fraction.
    fn round(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(round),
            Value::Object(fields) => fields.values_mut().for_each(round),
            _ if value.is_f64() => {
                *value = format!("{:.12e}", value.as_f64().unwrap_or(0.0)).into()
            }
            _ => {}
        }
    }
    let mut value = serde_json::to_value((key, item))?;
    round(&mut value);
    value.sort_all_objects();
    Ok(sha256(value.to_string()))
}
