//! The home's database, and copying the home into it and out again.

use std::error::Error;
use std::iter::successors;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hermes_core::memory::{
    FileMemory, MemoryStore, PostgresNotes, PostgresSessions, SessionQuery, SessionStore,
    SqliteSessions,
};
use hermes_core::skills::{PostgresSkills, SkillFolder, Skills};
use hermes_cron::{Jobs, PostgresJobs};
use hermes_gateway::{GatewayStore, Pairings, PostgresGatewayStore, SqliteGatewayStore};
use hermes_postgres::{
    Database, DatabaseError, DatabaseErrorKind, DatabaseOptions, Direction, Transfer,
};
use hermes_types::{BoxError, Scope, Secret};

use super::VARIABLE;
use crate::dir::GATEWAY_LOCK;
use crate::{Check, Health, Home, HomeError, HomeErrorKind};

/// The database that a home shares with its reloaded copies, for as long as the settings stay.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pool(Arc<Mutex<Option<(Secret, DatabaseOptions, Database)>>>);

impl Home {
    /// The database that `storage.url` or `HERMES_STORAGE_URL` names. It connects on first use.
    pub fn database(&self) -> Result<Option<Database>, HomeError> {
        self.storage_url()?.map(|url| self.database_at(&url)).transpose()
    }

    /// This home's part of the database at `url`, whichever one the home is set to.
    pub fn database_at(&self, url: &str) -> Result<Database, HomeError> {
        let options = self.database_options()?;
        let mut pool = self.pool().0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((old_url, old_options, database)) = &*pool
            && (old_url.expose(), old_options) == (url, &options)
        {
            return Ok(database.clone());
        }
        let database = Database::with_options(url, options.clone()).map_err(|error| match self
            .config()
            .get::<String>("storage.url")
        {
            Ok(Some(own)) if own == url => self.config().invalid("storage.url", error),
            _ if self.env().get(VARIABLE) == Some(url) => {
                HomeError::new(HomeErrorKind::Config, format!("{VARIABLE}: {error}"))
            }
            _ => HomeError::invalid(error.to_string()),
        })?;
        *pool = Some((Secret::new(url), options, database.clone()));
        Ok(database)
    }

    pub(in crate::wiring) fn database_options(&self) -> Result<DatabaseOptions, HomeError> {
        let (config, mut options) = (self.config(), DatabaseOptions::default());
        options.profile = match config.get::<String>("storage.profile")? {
            Some(name) => crate::profiles::valid_name(&name)
                .map_err(|e| config.invalid("storage.profile", e))?,
            None => self.dir().profile_name(),
        };
        let within = |key, most| match config.get::<u64>(key)? {
            Some(n) if !(1..=most).contains(&n) => {
                Err(config.invalid(key, format!("expected 1 to {most}")))
            }
            number => Ok(number),
        };
        options.pool_size =
            within("storage.pool_size", 1000)?.map_or(options.pool_size, |n| n as usize);
        options.lease =
            within("storage.lease_seconds", 3600)?.map_or(options.lease, Duration::from_secs);
        Ok(options)
    }

    /// Reads once from each store, which also makes or upgrades its tables. An outage is no error,
    /// since it passes; a refused login or a newer schema is.
    pub(in crate::wiring) async fn try_database(&self) -> Result<(), HomeError> {
        let Some(database) = self.database()? else { return Ok(()) };
        let reads = async {
            PostgresGatewayStore::new(database.clone()).get("probe").await?;
            PostgresNotes::new(database.clone()).read(&Scope::Shared).await?;
            let mut one = SessionQuery::default();
            one.limit = 1;
            PostgresSessions::new(database.clone()).list(&Scope::owner(), &one).await?;
            Skills::new(PostgresSkills::new(database.clone())).curator_state().await?;
            Jobs::new(PostgresJobs::new(database)).list().await?;
            Ok::<_, BoxError>(())
        };
        let Err(error) = reads.await else { return Ok(()) };
        let causes = successors(Some(&*error as &dyn Error), |error| (*error).source());
        let kind = causes.filter_map(|cause| cause.downcast_ref()).map(DatabaseError::kind).next();
        let kind = match kind {
            Some(DatabaseErrorKind::Config) => HomeErrorKind::Config,
            Some(DatabaseErrorKind::Corrupt) => HomeErrorKind::Corrupt,
            _ => {
                self.warn(error.to_string());
                return Ok(());
            }
        };
        Err(HomeError::new(kind, error.to_string()).with_source(error))
    }

    /// Copies notes, sessions, skills, jobs, pairings and the gateway's records between this home's
    /// files and `database`. What could not be copied is in the transfer's tallies.
    ///
    /// After an error, or if it is cut off, running it again carries on.
    pub async fn migrate(
        &self,
        database: &Database,
        transfer: &mut Transfer,
    ) -> Result<(), HomeError> {
        // Replicas take no such lock.
        if self.dir().is_locked(GATEWAY_LOCK)? {
            let message = "the gateway is writing to this home's files; stop it first";
            return Err(HomeError::new(HomeErrorKind::Conflict, message));
        }
        self.copy(database, transfer).await.map_err(HomeError::other)
    }

    async fn copy(&self, database: &Database, transfer: &mut Transfer) -> Result<(), BoxError> {
        let (dir, database) = (self.dir(), || database.clone());
        // Opening a SQLite file makes it, and the source is to stay as it is.
        let (scratch, is_target) =
            (tempfile::tempdir()?, transfer.direction() == Direction::IntoFiles);
        let file = |name: &str| match is_target || dir.join(name).exists() {
            true => dir.join(name),
            false => scratch.path().join(name),
        };
        PostgresNotes::new(database())
            .transfer(&FileMemory::open(dir.join("memories"))?, transfer)
            .await?;
        let sessions = SqliteSessions::open_with(file("state.db"), self.sqlite_options()?).await?;
        PostgresSessions::new(database()).transfer(&sessions, transfer).await?;
        PostgresSkills::new(database())
            .transfer(&SkillFolder::open(dir.join("skills"))?, transfer)
            .await?;
        PostgresJobs::new(database()).transfer(&self.job_files()?, transfer).await?;
        let records =
            SqliteGatewayStore::open_with(file("gateway.db"), self.gateway_file_options()?).await?;
        PostgresGatewayStore::new(database())
            .transfer(&records, &Pairings::in_folder(dir.path()), transfer)
            .await
    }
}

pub(in crate::wiring) async fn check(home: &Home) -> Vec<Check> {
    let checks = async {
        let Some(database) = home.database()? else { return Ok(Vec::new()) };
        let status = database.status().await.map_err(HomeError::other)?;
        // With no tables yet there is nothing to be newer, and a check makes none.
        if status.bytes > 0 {
            home.try_database().await?;
        }
        let tls = if status.tls { "with" } else { "without" };
        let found = format!("PostgreSQL {} at {database}, {tls} TLS", status.version);
        let mut checks = vec![Check::new("storage", Health::Ok, found)];
        if !status.pgvector && crate::wiring::sessions::embedder(home).is_ok_and(|e| e.is_some()) {
            let problem = "the server has no pgvector, so search goes by words alone";
            checks
                .push(Check::new("storage", Health::Warning, problem).with_fix("install pgvector"));
        }
        if ["state.db", "memories/MEMORY.md"].iter().any(|name| home.dir().join(name).exists()) {
            let note = "this home also has notes or sessions in files, which are not in use";
            checks.push(
                Check::new("storage", Health::Note, note)
                    .with_fix("hermes storage migrate --to postgres"),
            );
        }
        Ok(checks)
    };
    checks.await.unwrap_or_else(|error| vec![Check::from_result("storage", Err(error))])
}
