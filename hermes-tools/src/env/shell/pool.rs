//! Who has which workspace and which shell.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, Once, OnceLock, Weak};
use std::time::Duration;

use hermes_screen::Masker;
use hermes_types::{Scope, SessionId, ToolContext, UserId};
use tokio::time::Instant;

use super::connection::{Backend, Connection};
use super::lock;
use super::session::Session;
use crate::{EnvError, EnvInfo, ExecutionEnv, Shell, ShellOptions};

/// A session that was never ended is forgotten after this long without use.
const SESSION_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// Beyond this many sessions, the one unused for longest is forgotten.
const MAX_SESSIONS: usize = 1024;

/// An environment in use: a workspace for each user, and a [`Shell`] for each session.
/// Cheap to clone; tools that share one see the same current folder.
///
/// Nothing is started until the first shell is asked for. Idle workspaces are closed, and opened
/// again when needed. Call [`close`](Self::close) before the program ends.
#[derive(Clone)]
pub struct Shells(Arc<Pool>);

struct Pool {
    backend: Arc<Backend>,
    connections: Mutex<HashMap<UserId, Arc<Connection>>>,
    sessions: Mutex<HashMap<(UserId, SessionId), Arc<Session>>>,
    sweeper: Once,
    masker: OnceLock<Masker>,
}

impl Shells {
    /// Shells in `env`, with the default options.
    pub fn new(env: impl ExecutionEnv + 'static) -> Self {
        Self::with_options(env, ShellOptions::default())
    }

    /// Shells in `env`.
    pub fn with_options(env: impl ExecutionEnv + 'static, options: ShellOptions) -> Self {
        Self(Arc::new(Pool {
            backend: Arc::new(Backend { info: env.info(), env: Box::new(env), options }),
            connections: Mutex::default(),
            sessions: Mutex::default(),
            sweeper: Once::new(),
            masker: OnceLock::new(),
        }))
    }

    /// What kind of place this is.
    pub fn info(&self) -> &EnvInfo {
        &self.0.backend.info
    }

    /// The options in force.
    pub fn options(&self) -> &ShellOptions {
        &self.0.backend.options
    }

    /// `text` with a placeholder for each secret. Pass output through it before a model sees it.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.masker.get_or_init(|| self.options().masker()).mask(text)
    }

    /// The shell of the session that makes a tool call.
    pub async fn of(&self, context: &ToolContext) -> Result<Shell, EnvError> {
        self.shell(context.user(), context.session()).await
    }

    /// The shell of one of `user`'s sessions. Opens their workspace if need be.
    pub async fn shell(&self, user: &UserId, session: &SessionId) -> Result<Shell, EnvError> {
        let pool = &self.0;
        pool.sweeper.call_once(|| drop(tokio::spawn(sweep_regularly(Arc::downgrade(pool)))));
        let new = || Arc::new(Connection::new(pool.backend.clone(), Scope::User(user.clone())));
        let connection = lock(&pool.connections).entry(user.clone()).or_insert_with(new).clone();
        let opened = connection.open().await?;
        Ok(Shell {
            connection,
            session: pool.session((user.clone(), session.clone())),
            home: opened.home.clone(),
            start: opened.folder.clone(),
        })
    }

    /// Forgets a session's folder and variables.
    pub fn end_session(&self, user: &UserId, session: &SessionId) {
        lock(&self.0.sessions).remove(&(user.clone(), session.clone()));
    }

    /// Closes every workspace, and returns the first failure. Later use opens them again.
    pub async fn close(&self) -> Result<(), EnvError> {
        let connections: Vec<_> = lock(&self.0.connections).values().cloned().collect();
        let closing = connections.iter().map(|connection| connection.close_if(|| true));
        futures::future::join_all(closing).await.into_iter().collect()
    }
}

impl<E: ExecutionEnv + 'static> From<E> for Shells {
    fn from(env: E) -> Self {
        Self::new(env)
    }
}

impl fmt::Debug for Shells {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shells").field("info", self.info()).finish_non_exhaustive()
    }
}

impl Pool {
    fn session(&self, key: (UserId, SessionId)) -> Arc<Session> {
        let mut sessions = lock(&self.sessions);
        if sessions.len() >= MAX_SESSIONS && !sessions.contains_key(&key) {
            let oldest = sessions.iter().min_by_key(|(_, session)| *lock(&session.last_used));
            if let Some(oldest) = oldest.map(|(key, _)| key.clone()) {
                sessions.remove(&oldest);
            }
        }
        let session = sessions.entry(key).or_insert_with(|| Arc::new(Session::new()));
        *lock(&session.last_used) = Instant::now();
        session.clone()
    }

    async fn sweep(&self) {
        lock(&self.sessions)
            .retain(|_, session| lock(&session.last_used).elapsed() < SESSION_LIFETIME);
        let connections: Vec<_> = lock(&self.connections).values().cloned().collect();
        for connection in connections {
            // The map and this loop hold it. Any other holder is a shell or a job.
            let idle = || {
                Arc::strong_count(&connection) == 2
                    && connection.idle_for() >= self.backend.options.idle_timeout
            };
            if idle()
                && let Err(error) = connection.close_if(idle).await
            {
                tracing::warn!(%error, "cannot close an idle workspace");
            }
        }
        lock(&self.connections).retain(|_, kept| Arc::strong_count(kept) > 1 || !kept.is_closed());
    }
}

async fn sweep_regularly(pool: Weak<Pool>) {
    let Some(idle) = pool.upgrade().map(|pool| pool.backend.options.idle_timeout) else { return };
    loop {
        tokio::time::sleep((idle / 4).clamp(Duration::from_millis(10), Duration::from_secs(60)))
            .await;
        let Some(pool) = pool.upgrade() else { return };
        pool.sweep().await;
    }
}
