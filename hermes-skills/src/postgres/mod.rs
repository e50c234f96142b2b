//! A library in PostgreSQL.

mod commit;
mod snapshot;
mod transfer;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use hermes_postgres::store::{Connection, Row, Schema};
use hermes_postgres::{Database, DatabaseError, DatabaseErrorKind, args};
use hermes_types::Scope;
use serde_json::Value;

use crate::folder::{Installed, blocking};
use crate::{
    Change, Listing, RecordKind, RestoreRequest, Shelf, SkillEntry, SkillError, SkillErrorKind,
    SkillFile, SkillFiles, SkillFolder, SkillLibrary, Snapshot,
};

type Result<T, E = SkillError> = std::result::Result<T, E>;

/// The library itself is the rows whose `snapshot` is empty. A set of files never changes, so
/// snapshots share it. `manifest` holds the result of `Manifest::parse`, so a parser that reads a
/// skill differently needs a step here that has the old rows parsed again.
const SCHEMA: Schema = Schema {
    name: "skills",
    steps: &["
        CREATE SEQUENCE skill_file_sets;
        CREATE TABLE skills (
            snapshot text NOT NULL DEFAULT '',
            shelf text,
            path text COLLATE \"C\",
            digest text NOT NULL,
            manifest text NOT NULL,
            file_set bigint NOT NULL,
            PRIMARY KEY (snapshot, shelf, path));
        CREATE INDEX ON skills (file_set);
        CREATE TABLE skill_files (
            file_set bigint,
            path text COLLATE \"C\",
            content bytea NOT NULL,
            executable boolean NOT NULL,
            PRIMARY KEY (file_set, path));
        CREATE TABLE skill_records (
            snapshot text NOT NULL DEFAULT '',
            kind text,
            key text COLLATE \"C\",
            value text NOT NULL,
            PRIMARY KEY (snapshot, kind, key));
        CREATE TABLE skill_snapshots (
            id text COLLATE \"C\" PRIMARY KEY,
            reason text NOT NULL,
            created_at timestamptz NOT NULL)"],
};

/// The files of the skill on shelf `$1` at `$2`.
const FILES: &str = "FROM skills s JOIN skill_files f USING (file_set)
    WHERE s.snapshot = '' AND s.shelf = $1 AND s.path = $2";

/// A [`SkillLibrary`] in PostgreSQL, which any number of processes may share. Cheap to clone.
#[derive(Clone, Debug)]
pub struct PostgresSkills {
    database: Database,
    cache_dir: Option<PathBuf>,
    external: Option<SkillFolder>,
    keep_snapshots: usize,
}

impl PostgresSkills {
    /// The skills in `database`. Their tables are made on first use.
    pub fn new(database: Database) -> Self {
        Self { database, cache_dir: None, external: None, keep_snapshots: 5 }
    }

    /// Writes a skill's files below `dir` when it is loaded, so that commands on this machine can
    /// run its scripts. Nothing is read back, and the folder may be deleted at any time.
    pub fn with_cache_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        self.cache_dir = Some(std::path::absolute(&dir).unwrap_or(dir));
        self
    }

    /// Adds a folder of skills that is never written to. Where names clash, its skills lose.
    pub fn with_external_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        let folder = self.external.take().unwrap_or_else(|| SkillFolder::without_skills(&dir));
        self.external = Some(folder.with_external_dir(dir));
        self
    }

    /// Sets how many snapshots are kept: five by default, and at least one.
    pub fn with_snapshots_kept(mut self, count: usize) -> Self {
        self.keep_snapshots = count.max(1);
        self
    }

    async fn connect(&self) -> Result<Connection> {
        Ok(self.database.connect(&SCHEMA).await?)
    }

    /// A transaction that has the library to itself.
    async fn begin(&self) -> Result<Connection> {
        let mut db = self.database.begin(&SCHEMA).await?;
        db.lock("skills").await?;
        Ok(db)
    }

    fn external_at(&self, path: &str) -> Option<&SkillFolder> {
        self.external.as_ref().filter(|folder| folder.is_external(path))
    }

    /// Makes the folder that [`list`](SkillLibrary::list) names.
    async fn write_out(&self, cache: &Path, path: &str, digest: &str) -> Result<()> {
        if cache.join(cached_name(digest)).exists() {
            return Ok(());
        }
        let files = self.files(&Scope::Shared, Shelf::Active, path).await?;
        let (cache, path) = (cache.to_owned(), cached_name(&files.digest()).to_owned());
        let folder = blocking(move || SkillFolder::open(cache)).await?;
        match folder.commit(&Scope::Shared, vec![Change::Put { path, files, expected: None }]).await
        {
            Err(error) if error.kind() == SkillErrorKind::Conflict => Ok(()),
            written => written,
        }
    }
}

fn cached_name(digest: &str) -> &str {
    digest.get(..16).unwrap_or(digest)
}

fn shelf_name(shelf: Shelf) -> &'static str {
    match shelf {
        Shelf::Active => "active",
        Shelf::Archive => "archive",
    }
}

fn no_skill(path: &str) -> SkillError {
    SkillError::not_found(format!("no skill is at `{path}`"))
}

fn file(row: &Row) -> Result<SkillFile> {
    Ok(SkillFile::new(row.get::<Vec<u8>>(0)?).with_executable(row.get(1)?))
}

async fn record(db: &mut Connection, kind: RecordKind, key: &str) -> Result<Option<Value>> {
    let select = "SELECT value FROM skill_records WHERE snapshot = '' AND kind = $1 AND key = $2";
    Ok(db.first(select, args![kind.as_str(), key]).await?.map(|row| row.json(0)).transpose()?)
}

impl From<DatabaseError> for SkillError {
    fn from(error: DatabaseError) -> Self {
        let kind = match error.kind() {
            DatabaseErrorKind::Corrupt => SkillErrorKind::Corrupt,
            DatabaseErrorKind::Invalid => SkillErrorKind::Invalid,
            DatabaseErrorKind::AlreadyExists => SkillErrorKind::Conflict,
            _ => SkillErrorKind::Unavailable,
        };
        Self::new(kind, error.to_string()).with_source(error)
    }
}

#[async_trait]
impl SkillLibrary for PostgresSkills {
    async fn list(&self, scope: &Scope, shelf: Shelf) -> Result<Listing> {
        let select = "SELECT path, manifest, digest FROM skills WHERE snapshot = '' AND shelf = $1
            ORDER BY string_to_array(path, '/')";
        let (mut listing, mut db) = (Listing::default(), self.connect().await?);
        for row in db.all(select, args![shelf_name(shelf)]).await? {
            let mut entry = SkillEntry::new(row.get::<String>(0)?, row.json(1)?);
            let digest: String = row.get(2)?;
            let cache = self.cache_dir.as_ref().filter(|_| shelf == Shelf::Active);
            entry.dir = cache.map(|dir| dir.join(cached_name(&digest)));
            listing.entries.push(entry);
        }
        if shelf != Shelf::Active {
            return Ok(listing);
        }
        let lock = record(&mut db, RecordKind::HUB, Installed::LOCK).await?.unwrap_or_default();
        let bundled =
            record(&mut db, RecordKind::HUB, Installed::BUNDLED).await?.unwrap_or_default();
        drop(db);
        Installed::mark(&mut listing, &lock, bundled.as_str().unwrap_or_default());
        if let Some(folder) = &self.external {
            let external = folder.list(scope, shelf).await?;
            listing.entries.extend(external.entries);
            listing.problems.extend(external.problems);
        }
        Ok(listing)
    }

    async fn files(&self, scope: &Scope, shelf: Shelf, path: &str) -> Result<SkillFiles> {
        if let Some(folder) = self.external_at(path) {
            return folder.files(scope, shelf, path).await;
        }
        let select = format!("SELECT f.content, f.executable, f.path {FILES}");
        let rows = self.connect().await?.all(&select, args![shelf_name(shelf), path]).await?;
        if rows.is_empty() {
            return Err(no_skill(path));
        }
        let add =
            |files: SkillFiles, row: &Row| Ok(files.with_file(row.get::<String>(2)?, file(row)?));
        rows.iter().try_fold(SkillFiles::new(""), add)
    }

    async fn records(
        &self,
        _: &Scope,
        kind: RecordKind,
        key: Option<&str>,
    ) -> Result<Vec<(String, Value)>> {
        let mut db = self.connect().await?;
        if let Some(key) = key {
            let value = record(&mut db, kind, key).await?;
            return Ok(value.map(|value| (key.to_owned(), value)).into_iter().collect());
        }
        let select =
            "SELECT key, value FROM skill_records WHERE snapshot = '' AND kind = $1 ORDER BY key";
        let rows = db.all(select, args![kind.as_str()]).await?;
        rows.iter().map(|row| Ok((row.get(0)?, row.json(1)?))).collect()
    }

    async fn commit(&self, _: &Scope, changes: Vec<Change>) -> Result<()> {
        let mut db = self.begin().await?;
        commit::apply(&mut db, &changes).await?;
        Ok(db.commit().await?)
    }

    async fn file_paths(&self, scope: &Scope, path: &str) -> Result<Vec<String>> {
        if let Some(folder) = self.external_at(path) {
            return folder.file_paths(scope, path).await;
        }
        let select = format!("SELECT f.path, s.digest {FILES} ORDER BY f.path");
        let rows =
            self.connect().await?.all(&select, args![shelf_name(Shelf::Active), path]).await?;
        let digest: String = rows.first().ok_or_else(|| no_skill(path))?.get(1)?;
        if let Some(cache) = &self.cache_dir
            && let Err(error) = self.write_out(cache, path, &digest).await
        {
            tracing::warn!(%error, skill = path, "a skill's files are not on this machine");
        }
        rows.iter().map(|row| Ok(row.get(0)?)).collect()
    }

    async fn file(&self, scope: &Scope, path: &str, name: &str) -> Result<SkillFile> {
        if let Some(folder) = self.external_at(path) {
            return folder.file(scope, path, name).await;
        }
        let select = format!("SELECT f.content, f.executable {FILES} AND f.path = $3");
        let mut db = self.connect().await?;
        let row = db.first(&select, args![shelf_name(Shelf::Active), path, name]).await?;
        file(&row.ok_or_else(|| SkillError::not_found(format!("`{path}` has no file `{name}`")))?)
    }

    async fn snapshot(&self, _: &Scope, wanted: Snapshot) -> Result<Snapshot> {
        let mut db = self.begin().await?;
        let snapshot = snapshot::save(&mut db, wanted, self.keep_snapshots).await?;
        db.commit().await?;
        Ok(snapshot)
    }

    async fn snapshots(&self, _: &Scope) -> Result<Vec<Snapshot>> {
        snapshot::list(&mut self.connect().await?).await
    }

    async fn restore_snapshot(&self, _: &Scope, request: RestoreRequest) -> Result<Snapshot> {
        let mut db = self.begin().await?;
        let backup = snapshot::restore(&mut db, &request.id, request.backup).await?;
        db.commit().await?;
        Ok(backup)
    }
}
