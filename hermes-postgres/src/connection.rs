//! The pool, and a connection that is on loan from it.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, PoolError, Runtime, TimeoutType};
use tokio_postgres::types::ToSql;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::address::Address;
use crate::value::{Arg, Row};
use crate::{DatabaseError, args};

/// How long a caller waits for a free connection, and for the answer to a statement.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Pool {
    pool: deadpool_postgres::Pool,
    place: Arc<str>,
}

impl Pool {
    /// `setup` runs on each new connection.
    pub(crate) fn new(
        address: &Address,
        tls: MakeRustlsConnect,
        size: usize,
        setup: String,
    ) -> Result<Self, DatabaseError> {
        let hook = Hook::async_fn(move |client, _| {
            let setup = setup.clone();
            Box::pin(async move { client.batch_execute(&setup).await.map_err(HookError::Backend) })
        });
        // The driver's own limit ends with the TCP handshake, and holds for each host.
        let hosts = address.config.get_hosts().len() as u32;
        let login = address.config.get_connect_timeout().map(|each| each.saturating_mul(hosts + 1));
        let pool = deadpool_postgres::Pool::builder(Manager::new(address.config.clone(), tls))
            .max_size(size)
            .runtime(Runtime::Tokio1)
            .create_timeout(login)
            .post_create(hook)
            .build();
        let pool = pool.map_err(|error| DatabaseError::config(error.to_string()))?;
        Ok(Self { pool, place: address.place.as_str().into() })
    }

    pub(crate) async fn get(&self) -> Result<Connection, DatabaseError> {
        let place = self.place.clone();
        match tokio::time::timeout(PATIENCE, self.pool.get()).await {
            Ok(Ok(client)) => Ok(Connection { client: Some(client), place, state: State::Idle }),
            Ok(Err(PoolError::Backend(e) | PoolError::PostCreateHook(HookError::Backend(e)))) => {
                Err(DatabaseError::from_driver(&place, &e))
            }
            Ok(Err(PoolError::Timeout(TimeoutType::Create))) => {
                Err(DatabaseError::unavailable(&place, "it does not answer"))
            }
            Ok(Err(error)) => Err(DatabaseError::unavailable(&place, &error.to_string())),
            Err(_) => Err(DatabaseError::unavailable(&place, "no connection came free in 30 s")),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    /// In a transaction, or in a statement whose caller has given up.
    Busy,
    /// Never to be used again.
    Broken,
}

/// A connection. Dropping it rolls back what was not committed.
///
/// Do not ask for a second one while holding it: the pool may be empty.
pub struct Connection {
    client: Option<Object>,
    place: Arc<str>,
    state: State,
}

impl Connection {
    /// Runs a statement, which is prepared once for each connection, and returns its rows.
    pub async fn all(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<Row>, DatabaseError> {
        let args: Vec<&(dyn ToSql + Sync)> =
            args.iter().map(|arg| &*arg.0 as &(dyn ToSql + Sync)).collect();
        let Some(client) = &self.client else { return Err(self.silent()) };
        let before = std::mem::replace(&mut self.state, State::Busy);
        let rows = async { client.query(&client.prepare_cached(sql).await?, &args).await };
        let rows = tokio::time::timeout(PATIENCE, rows).await.ok();
        Ok(self.finish(before, rows)?.into_iter().map(Row).collect())
    }

    /// Runs a statement, and returns its first row if it has any.
    pub async fn first(
        &mut self,
        sql: &str,
        args: &[Arg<'_>],
    ) -> Result<Option<Row>, DatabaseError> {
        Ok(self.all(sql, args).await?.into_iter().next())
    }

    /// Runs a statement that always gives a row.
    pub async fn one(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Row, DatabaseError> {
        self.first(sql, args).await?.ok_or_else(|| DatabaseError::unreadable("it is missing"))
    }

    /// Runs a statement for its effect.
    pub async fn run(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<(), DatabaseError> {
        self.all(sql, args).await.map(drop)
    }

    /// Runs statements that have no arguments, and waits for at most `patience`.
    pub(crate) async fn script(
        &mut self,
        sql: &str,
        patience: Duration,
    ) -> Result<(), DatabaseError> {
        let Some(client) = &self.client else { return Err(self.silent()) };
        let before = std::mem::replace(&mut self.state, State::Busy);
        let done = tokio::time::timeout(patience, client.batch_execute(sql)).await.ok();
        self.finish(before, done)
    }

    /// Starts a transaction.
    pub async fn begin(&mut self) -> Result<(), DatabaseError> {
        self.state = State::Busy;
        self.script("BEGIN", PATIENCE).await
    }

    /// Starts a transaction whose statements all see the same moment.
    pub async fn begin_reading(&mut self) -> Result<(), DatabaseError> {
        self.state = State::Busy;
        self.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", PATIENCE).await
    }

    /// Waits until no other transaction in this profile has locked `name`, and locks it.
    pub async fn lock(&mut self, name: &str) -> Result<(), DatabaseError> {
        let lock =
            "SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || ' ' || $1, 0))";
        self.run(lock, args![name]).await
    }

    /// Ends the transaction. On return it is durable.
    pub async fn commit(&mut self) -> Result<(), DatabaseError> {
        self.script("COMMIT", PATIENCE).await?;
        self.state = State::Idle;
        Ok(())
    }

    fn silent(&self) -> DatabaseError {
        DatabaseError::unavailable(&self.place, "it does not answer")
    }

    fn finish<T>(
        &mut self,
        before: State,
        answer: Option<Result<T, tokio_postgres::Error>>,
    ) -> Result<T, DatabaseError> {
        self.state = if answer.is_some() { before } else { State::Broken };
        let answer = answer.ok_or_else(|| self.silent())?;
        let answer = answer.map_err(|error| DatabaseError::from_driver(&self.place, &error));
        // After a failover it may lead to a server that has become a standby.
        if answer.as_ref().is_err_and(|e| e.kind() == crate::DatabaseErrorKind::Unavailable) {
            self.state = State::Broken;
        }
        answer
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(client) = self.client.take() else { return };
        match (self.state, tokio::runtime::Handle::try_current()) {
            (State::Idle, _) => {}
            (State::Busy, Ok(runtime)) => {
                let place = self.place.clone();
                let unfinished = Self { client: Some(client), place, state: State::Broken };
                runtime.spawn(unfinished.roll_back());
            }
            _ => drop(Object::take(client)),
        }
    }
}

impl Connection {
    /// It goes back to the pool only if this succeeds.
    async fn roll_back(mut self) {
        let Some(client) = &self.client else { return };
        let done = tokio::time::timeout(PATIENCE, client.batch_execute("ROLLBACK")).await;
        if matches!(done, Ok(Ok(()))) {
            self.state = State::Idle;
        }
    }
}
