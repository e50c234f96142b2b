//! Copying a library between a folder and the database.

use std::path::PathBuf;

use async_trait::async_trait;
use hermes_postgres::store::{Failure, Side};
use hermes_postgres::{Direction, Transfer};
use hermes_types::{BoxError, Scope};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{PostgresSkills, commit, shelf_name};
use crate::folder::Installed;
use crate::{
    Change, RecordKind, Shelf, SkillError, SkillErrorKind, SkillFiles, SkillFolder, SkillLibrary,
    SkillOrigin,
};

const SHARED: &Scope = &Scope::Shared;
const SHELVES: [Shelf; 2] = [Shelf::Active, Shelf::Archive];

/// When the agent was last at work is not worth a conflict, so `ACTIVITY` stays behind.
const KINDS: [RecordKind; 8] = [
    RecordKind::USAGE,
    RecordKind::HISTORY,
    RecordKind::CONTENT,
    RecordKind::EVIDENCE,
    RecordKind::PROPOSAL,
    RecordKind::PROCEDURES,
    RecordKind::CURATOR,
    RecordKind::HUB,
];

impl PostgresSkills {
    /// Copies both shelves and all records, the hub's included, from or to `files`. Snapshots stay
    /// where they were made.
    #[doc(hidden)]
    pub async fn transfer(
        &self,
        files: &SkillFolder,
        transfer: &mut Transfer,
    ) -> Result<(), BoxError> {
        let (folder, database) = (End::Folder(files), End::Database(self));
        transfer.copy::<Skill>("skills", &folder, &database).await?;
        if transfer.direction() == Direction::IntoDatabase {
            for shelf in SHELVES {
                let problems = files.list(SHARED, shelf).await?.problems;
                problems.iter().for_each(|problem| transfer.add_failure(problem.to_string()));
            }
        }
        transfer.copy::<Value>("skill records", &folder, &database).await
    }
}

enum End<'a> {
    Folder(&'a SkillFolder),
    Database(&'a PostgresSkills),
}

impl End<'_> {
    fn library(&self) -> &dyn SkillLibrary {
        match self {
            Self::Folder(folder) => *folder,
            Self::Database(skills) => *skills,
        }
    }

    /// A folder keeps the hub's records in files of the original's.
    fn hub_file(&self, kind: RecordKind, key: &str) -> Option<PathBuf> {
        let Self::Folder(folder) = self else { return None };
        let is_known = kind == RecordKind::HUB && Installed::FILES.contains(&key);
        is_known.then(|| folder.dir().join(key))
    }
}

struct Skill(SkillFiles);

impl Serialize for Skill {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let runs = self.0.iter().filter(|(_, file)| cfg!(unix) && file.is_executable());
        (self.0.digest(), runs.map(|(path, _)| path).collect::<Vec<_>>()).serialize(serializer)
    }
}

/// Splits a key such as `archive/old-fax` or `usage/deploy`.
fn split<T: Copy>(
    key: &str,
    all: impl IntoIterator<Item = T>,
    name: fn(T) -> &'static str,
) -> Result<(T, &str), Failure> {
    let found = all
        .into_iter()
        .find_map(|one| Some((one, key.strip_prefix(name(one))?.strip_prefix('/')?)));
    found.ok_or_else(|| "it is of an unknown kind".into())
}

#[async_trait]
impl Side<Skill> for End<'_> {
    async fn keys(&self) -> Result<Vec<String>, Failure> {
        let mut keys = Vec::new();
        for shelf in SHELVES {
            let entries = self.library().list(SHARED, shelf).await?.entries.into_iter();
            let own = entries.filter(|entry| entry.origin != SkillOrigin::External);
            keys.extend(own.map(|entry| format!("{}/{}", shelf_name(shelf), entry.path)));
        }
        Ok(keys)
    }

    async fn read(&self, key: &str) -> Result<Option<Skill>, Failure> {
        let (shelf, path) = split(key, SHELVES, shelf_name)?;
        match self.library().files(SHARED, shelf, path).await {
            Err(error) if error.kind() == SkillErrorKind::NotFound => Ok(None),
            files => Ok(Some(Skill(files?))),
        }
    }

    async fn write(&self, key: &str, Skill(files): Skill) -> Result<(), Failure> {
        let (shelf, path) = split(key, SHELVES, shelf_name)?;
        match self {
            Self::Database(skills) => {
                let mut db = skills.begin().await?;
                commit::put(&mut db, shelf, path, &files).await?;
                Ok(db.commit().await?)
            }
            Self::Folder(folder) => Ok(folder.put(shelf, path, files).await?),
        }
    }
}

#[async_trait]
impl Side<Value> for End<'_> {
    async fn keys(&self) -> Result<Vec<String>, Failure> {
        let mut keys = Vec::new();
        for kind in KINDS {
            let records = self.library().records(SHARED, kind, None).await?.into_iter();
            let in_files = |key: &&str| self.hub_file(kind, key).is_some_and(|file| file.exists());
            let in_files = Installed::FILES.into_iter().filter(in_files).map(String::from);
            let all = records.map(|(key, _)| key).chain(in_files);
            keys.extend(all.map(|key| format!("{}/{key}", kind.as_str())));
        }
        Ok(keys)
    }

    async fn read(&self, key: &str) -> Result<Option<Value>, Failure> {
        let (kind, key) = split(key, KINDS, RecordKind::as_str)?;
        let Some(file) = self.hub_file(kind, key) else {
            return Ok(self
                .library()
                .records(SHARED, kind, Some(key))
                .await?
                .pop()
                .map(|found| found.1));
        };
        let Some(text) = hermes_files::read_text_if_exists(&file, 64 << 20)? else {
            return Ok(None);
        };
        if key == Installed::BUNDLED {
            return Ok(Some(text.into_string().into()));
        }
        Ok(serde_json::from_str(text.as_str())
            .map_err(|e| SkillError::damaged(file.display(), e))?)
    }

    async fn write(&self, key: &str, value: Value) -> Result<(), Failure> {
        let expected: Option<Value> = self.read(key).await?;
        let (kind, key) = split(key, KINDS, RecordKind::as_str)?;
        if let Some(file) = self.hub_file(kind, key) {
            let text = value.as_str().map_or_else(|| format!("{value:#}\n"), String::from);
            return Ok(hermes_files::write_atomic(file, text)?);
        }
        let change = Change::Record { kind, key: key.into(), value: Some(value), expected };
        Ok(self.library().commit(SHARED, vec![change]).await?)
    }
}
