//! The gateway and its settings.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use hermes_core::{AgentFactory, SessionId, UserId};

use crate::error::invalid;
use crate::router::Router;
use crate::{
    Access, Channel, Chat, GatewayError, GatewayErrorKind, GatewayStore, InMemoryGatewayStore,
    Pairings, Transcriber, lock,
};

type IsStale = dyn Fn(&Chat, SystemTime) -> bool + Send + Sync;
type OnStatus = dyn Fn(&str, Option<&GatewayError>) + Send + Sync;

/// Connects [channels](Channel) to an agent. Cheap to clone.
///
/// A message is stored before it is acknowledged, and a reply is kept until it is delivered. Turns
/// run in order within a chat and side by side across chats. One that a crash cut short is
/// reported as interrupted, and never run again.
///
/// It is also the scheduler's [`Delivery`](hermes_cron::Delivery).
#[derive(Clone)]
pub struct Gateway(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub(crate) doors: BTreeMap<String, Door>,
    pub(crate) store: Arc<dyn GatewayStore>,
    pub(crate) pairings: Pairings,
    pub(crate) settings: Settings,
    /// Tells this process's records from those of other replicas.
    pub(crate) id: String,
    /// The last position in a queue that it handed out.
    pub(crate) position: AtomicU64,
    pub(crate) router: Mutex<Weak<Router>>,
}

pub(crate) struct Door {
    pub(crate) channel: Box<dyn Channel>,
    pub(crate) access: Access,
}

pub(crate) struct Settings {
    pub(crate) max_turns: usize,
    pub(crate) streaming: bool,
    pub(crate) idle_after: Duration,
    pub(crate) question_timeout: Duration,
    pub(crate) drain_timeout: Duration,
    pub(crate) lease_life: Option<Duration>,
    pub(crate) transcriber: Option<Box<dyn Transcriber>>,
    pub(crate) is_stale: Box<IsStale>,
    pub(crate) on_status: Box<OnStatus>,
    /// By the chat's lane.
    pub(crate) earlier_sessions: HashMap<String, SessionId>,
}

impl Gateway {
    /// Starts to build a gateway.
    pub fn builder() -> GatewayBuilder {
        let settings = Settings {
            max_turns: 32,
            streaming: true,
            idle_after: Duration::from_secs(30 * 60),
            question_timeout: Duration::from_secs(60 * 60),
            drain_timeout: Duration::from_secs(20),
            lease_life: None,
            transcriber: None,
            is_stale: Box::new(|_, _| false),
            on_status: Box::new(|_, _| {}),
            earlier_sessions: HashMap::new(),
        };
        let store = Arc::new(InMemoryGatewayStore::new());
        GatewayBuilder { doors: Vec::new(), store, pairings: None, settings }
    }

    /// Serves until `stop` completes, or until every channel has ended. It also gives the agent's
    /// curator its chance, once an hour.
    ///
    /// To stop, it lets running turns finish, sends their replies and ends the open sessions.
    /// Messages that still wait stay in the store. Dropping the future is like a crash.
    pub async fn run(
        &self,
        agents: impl AgentFactory + 'static,
        stop: impl Future<Output = ()>,
    ) -> Result<(), GatewayError> {
        let router = Arc::new(Router::new(self.clone(), Box::new(agents))?);
        {
            let mut current = lock(&self.0.router);
            if current.upgrade().is_some_and(|current| current.is_running()) {
                return Err(invalid("this gateway is running already"));
            }
            *current = Arc::downgrade(&router);
        }
        router.run(stop).await
    }

    pub(crate) fn router(&self) -> Option<Arc<Router>> {
        lock(&self.0.router).upgrade().filter(|router| router.is_running())
    }

    pub(crate) fn door(&self, platform: &str) -> Result<&Door, GatewayError> {
        self.0.doors.get(platform).ok_or_else(|| {
            let message = format!("the platform `{platform}` is not set up");
            GatewayError::new(GatewayErrorKind::NotFound, message)
        })
    }

    /// Who `sender` is to the agent, or `None` if they may not write in `chat`.
    pub(crate) async fn identify(
        &self,
        chat: &Chat,
        sender: &str,
    ) -> Result<Option<UserId>, GatewayError> {
        let access = &self.door(&chat.platform)?.access;
        let is_paired = async || match self.0.pairings.is_approved(&chat.platform, sender).await {
            Err(error) if error.kind() == GatewayErrorKind::Corrupt => {
                tracing::error!(%error, "paired users are locked out");
                Ok(false)
            }
            answer => answer,
        };
        let admitted = access.covers(chat) && (access.lists(chat, sender) || is_paired().await?);
        Ok(admitted.then(|| access.user(&chat.platform, sender)))
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("channels", &self.0.doors.keys()).finish_non_exhaustive()
    }
}

/// Builds a [`Gateway`].
#[must_use]
pub struct GatewayBuilder {
    doors: Vec<Door>,
    store: Arc<dyn GatewayStore>,
    pairings: Option<Pairings>,
    settings: Settings,
}

impl GatewayBuilder {
    /// Adds a channel, and says who gets in on it.
    pub fn channel(mut self, channel: impl Channel + 'static, access: Access) -> Self {
        self.doors.push(Door { channel: Box::new(channel), access });
        self
    }

    /// Sets where routes and queues are kept. By default they are in memory, and a restart loses them.
    pub fn store(mut self, store: impl GatewayStore + 'static) -> Self {
        self.store = Arc::new(store);
        self
    }

    /// Sets where pairings are kept. By default they are in the store.
    pub fn pairings(mut self, pairings: Pairings) -> Self {
        self.pairings = Some(pairings);
        self
    }

    /// Lets other gateways run on the same store. One that has been silent for `lease_life` is
    /// taken over, and can no longer write. Without this, a store must have one gateway at most.
    pub fn replicated(mut self, lease_life: Duration) -> Self {
        self.settings.lease_life = Some(lease_life);
        self
    }

    /// Sets how many turns run at once. The default is 32.
    pub fn max_concurrent_turns(mut self, turns: usize) -> Self {
        self.settings.max_turns = turns;
        self
    }

    /// Sets whether a reply is shown while it is written, where the channel allows. On by default.
    pub fn streaming(mut self, on: bool) -> Self {
        self.settings.streaming = on;
        self
    }

    /// Sets when a silent session is ended and dropped from memory. The next message carries it
    /// on. The default is 30 minutes.
    pub fn idle_after(mut self, silence: Duration) -> Self {
        self.settings.idle_after = silence;
        self
    }

    /// Starts a new session whenever `is_stale` says so of a chat and the time of its previous
    /// message. By default only `/new` does.
    pub fn reset_when(
        mut self,
        is_stale: impl Fn(&Chat, SystemTime) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.settings.is_stale = Box::new(is_stale);
        self
    }

    /// Sets how long a `clarify` question waits. The default is an hour.
    pub fn question_timeout(mut self, wait: Duration) -> Self {
        self.settings.question_timeout = wait;
        self
    }

    /// Sets how long a stop waits for running turns before it interrupts them. The default is 20 s.
    pub fn drain_timeout(mut self, wait: Duration) -> Self {
        self.settings.drain_timeout = wait;
        self
    }

    /// Lets the agent take voice notes.
    pub fn transcriber(mut self, transcriber: impl Transcriber + 'static) -> Self {
        self.settings.transcriber = Some(Box::new(transcriber));
        self
    }

    /// Is told a channel's name when it connects, and with the error each time that it fails.
    pub fn on_status(
        mut self,
        on_status: impl Fn(&str, Option<&GatewayError>) + Send + Sync + 'static,
    ) -> Self {
        self.settings.on_status = Box::new(on_status);
        self
    }

    /// Names the session that another program left open in a private chat. The chat's first
    /// message here carries it on.
    pub fn earlier_session(mut self, chat: &Chat, session: impl Into<SessionId>) -> Self {
        self.settings.earlier_sessions.insert(crate::router::keys::lane(chat), session.into());
        self
    }

    /// Checks the settings and builds the gateway. It does no I/O.
    pub fn build(self) -> Result<Gateway, GatewayError> {
        let Self { store, settings, .. } = self;
        if !(1..=100_000).contains(&settings.max_turns) {
            return Err(invalid("from 1 to 100,000 turns may run at once"));
        }
        if settings.idle_after.is_zero() || settings.lease_life.is_some_and(|life| life.is_zero()) {
            return Err(invalid("the idle time and the life of a lease must be above zero"));
        }
        let mut doors = BTreeMap::new();
        for door in self.doors {
            let name = door.channel.name().to_owned();
            crate::channel::check_name(&name)?;
            if doors.insert(name.clone(), door).is_some() {
                return Err(invalid(format!("the channel `{name}` was added twice")));
            }
        }
        let pairings = self.pairings.unwrap_or_else(|| Pairings::in_store(store.clone()));
        let (id, position, router) = (crate::random::id()?, AtomicU64::new(0), Mutex::default());
        Ok(Gateway(Arc::new(Parts { doors, store, pairings, settings, id, position, router })))
    }
}

impl fmt::Debug for GatewayBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GatewayBuilder").finish_non_exhaustive()
    }
}
