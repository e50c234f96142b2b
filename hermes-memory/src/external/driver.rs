//! What every provider gets: a deadline for recall, a queue for writes, and screening both ways.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hermes_screen::{Masker, find_injection, strip_hidden};
use hermes_types::text::preview;
use hermes_types::{Secret, SessionId, Tool, UserId};
use tokio::time::timeout;

use super::masked_tool::MaskedTool;
use super::outbox::{InMemoryOutbox, Item, Outbox, new_key};
use super::{EndedSession, FinishedTurn, MemoryProvider, Prefetch};
use crate::sessions::is_small_talk;
use crate::{MemoryError, MemoryErrorKind};

const MAX_QUERY_CHARS: usize = 800;
const MAX_RECALLED_CHARS: usize = 3000;
const MAX_MESSAGE_CHARS: usize = 20_000;
const MAX_SESSION_MESSAGES: usize = 100;
const MAX_WAITING: usize = 10_000;
const SEND_TIMEOUT: Duration = Duration::from_secs(120);
/// After this many sessions have failed and none has got through, the provider is taken to be down.
const MAX_FAILED_SESSIONS: usize = 3;

/// Drives a [`MemoryProvider`]: recall has a deadline, writes wait in an outbox until they are
/// accepted, and secrets are masked before they leave. Cheap to clone.
///
/// ```
/// use hermes_memory::{ExternalMemory, FinishedTurn, InMemoryProvider, Prefetch};
///
/// # #[tokio::main] async fn main() -> Result<(), hermes_memory::MemoryError> {
/// let memory = ExternalMemory::new(InMemoryProvider::new());
/// memory.queue_turn(FinishedTurn::new("ana", "monday", "I keep bees", "How nice!")).await?;
/// memory.flush().await?;
/// assert_eq!(memory.recall(Prefetch::new("ana", "tuesday", "my bees")).await?, ["I keep bees"]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ExternalMemory {
    provider: Arc<dyn MemoryProvider>,
    prefetch_timeout: Duration,
    masker: Arc<Masker>,
    outbox: Arc<dyn Outbox>,
    sending: Arc<tokio::sync::Mutex<()>>,
}

/// How one flush has gone so far.
#[derive(Default)]
struct Round {
    /// Sessions with a write that failed, whose later ones must wait.
    stuck: HashSet<SessionId>,
    got_through: bool,
    first_error: Option<MemoryError>,
}

impl Round {
    fn is_down(&self) -> bool {
        !self.got_through && self.stuck.len() >= MAX_FAILED_SESSIONS
    }
}

impl ExternalMemory {
    /// Recall may take 8 seconds, and the outbox is in memory.
    pub fn new(provider: impl MemoryProvider + 'static) -> Self {
        Self {
            provider: Arc::new(provider),
            prefetch_timeout: Duration::from_secs(8),
            masker: Arc::default(),
            outbox: Arc::new(InMemoryOutbox::default()),
            sending: Arc::default(),
        }
    }

    /// Sets how long a turn may wait for recall.
    pub fn with_prefetch_timeout(mut self, timeout: Duration) -> Self {
        self.prefetch_timeout = timeout;
        self
    }

    /// Keeps unsent writes in `dir`, so that they survive a restart. Processes may share the
    /// folder; providers may not. It needs the feature `notes`.
    #[cfg(feature = "notes")]
    pub fn with_outbox(mut self, dir: impl Into<std::path::PathBuf>) -> Self {
        self.outbox = Arc::new(super::outbox_dir::OutboxDir(dir.into()));
        self
    }

    /// Masks these values too, beside whatever looks like a secret.
    pub fn with_secrets(mut self, secrets: impl IntoIterator<Item = Secret>) -> Self {
        let values = secrets.into_iter().map(|secret| secret.expose().to_owned());
        self.masker = Arc::new(Masker::clone(&self.masker).with_values(values));
        self
    }

    /// The provider.
    pub fn provider(&self) -> &dyn MemoryProvider {
        &*self.provider
    }

    /// The provider's tools, with secrets masked in their arguments and results.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let masked = |tool| Arc::new(MaskedTool { tool, masker: self.masker.clone() }) as _;
        self.provider.tools().into_iter().map(masked).collect()
    }

    /// How long a turn may wait for recall.
    pub fn prefetch_timeout(&self) -> Duration {
        self.prefetch_timeout
    }

    /// Prefetches within the timeout. The result has at most 3,000 characters, and no item that
    /// fails screening. Small talk asks the provider nothing.
    pub async fn recall(&self, mut request: Prefetch) -> Result<Vec<String>, MemoryError> {
        request.query = self.outgoing(request.query.trim(), MAX_QUERY_CHARS);
        // "Who am I?" has no word to search for, but a provider may know the answer.
        if is_small_talk(&request.query) && !request.query.ends_with(['?', '？']) {
            return Ok(Vec::new());
        }
        let prefetch = timeout(self.prefetch_timeout, self.provider.prefetch(&request));
        let items = prefetch.await.map_err(|_| self.late(self.prefetch_timeout))??;
        Ok(incoming(items, &self.masker, MAX_RECALLED_CHARS))
    }

    /// Puts a turn in the outbox. Each side is cut to 20,000 characters.
    pub async fn queue_turn(&self, mut turn: FinishedTurn) -> Result<(), MemoryError> {
        turn.message = self.outgoing(&turn.message, MAX_MESSAGE_CHARS);
        turn.reply = self.outgoing(&turn.reply, MAX_MESSAGE_CHARS);
        self.queue(Item::Turn(turn)).await
    }

    /// Puts a session's end in the outbox, with its last 100 messages.
    pub async fn queue_end(&self, mut session: EndedSession) -> Result<(), MemoryError> {
        let last = session
            .messages
            .iter()
            .skip(session.messages.len().saturating_sub(MAX_SESSION_MESSAGES));
        session.messages = last.map(|text| self.outgoing(text, MAX_MESSAGE_CHARS)).collect();
        self.queue(Item::End(session)).await
    }

    /// How many writes are waiting.
    pub async fn pending(&self) -> Result<usize, MemoryError> {
        Ok(self.outbox.keys().await?.len())
    }

    /// Sends what is waiting, each session's in order, and returns the first failure. What the
    /// provider refuses as invalid is set aside; everything else stays for the next call. It is
    /// safe to drop the future. If another process is sending, this leaves the work to it.
    pub async fn flush(&self) -> Result<(), MemoryError> {
        let _in_process = self.sending.lock().await;
        let (mut round, mut tried) = (Round::default(), HashSet::new());
        // Listed again at the end, for what others queued while the lock was held.
        while !round.is_down() {
            let mut keys = self.outbox.keys().await?;
            keys.retain(|key| tried.insert(key.clone()));
            let Some(newest) = keys.last() else { break };
            let Some(_lock) = self.outbox.try_lock()? else { break };
            // The newest session goes first, so that old items that always fail cannot starve it.
            let newest = self.outbox.get(newest).await.ok().flatten();
            for only in newest.iter().map(|item| Some(item.whose().1)).chain([None]) {
                for key in &keys {
                    if round.is_down() || only.is_some_and(|only| round.stuck.contains(only)) {
                        break;
                    }
                    if let Err(error) = self.send(key, only, &mut round).await {
                        round.first_error.get_or_insert(error);
                    }
                }
            }
        }
        round.first_error.map_or(Ok(()), Err)
    }

    /// Drops what is waiting for a session that has been deleted. A write that cannot be read,
    /// such as one from a newer version, is an error, since it may be of that session.
    pub async fn discard(&self, user: &UserId, session: &SessionId) -> Result<(), MemoryError> {
        self.outbox.purge(user, Some(session)).await
    }

    /// Drops what is waiting for a guest, and has the provider destroy what it holds. A write
    /// that cannot be read is an error, as for [`discard`](Self::discard).
    pub async fn forget(&self, user: &UserId) -> Result<(), MemoryError> {
        self.outbox.purge(user, None).await?;
        let _in_process = self.sending.lock().await;
        timeout(SEND_TIMEOUT, self.provider.forget(user))
            .await
            .map_err(|_| self.late(SEND_TIMEOUT))?
    }

    async fn queue(&self, item: Item) -> Result<(), MemoryError> {
        let key = new_key();
        if self.pending().await? >= MAX_WAITING {
            let name = self.provider.name();
            let message =
                format!("{MAX_WAITING} writes are waiting for {name}, so this one is not kept");
            return Err(MemoryError::new(MemoryErrorKind::Unavailable, message));
        }
        self.outbox.put(key, item).await
    }

    async fn send(
        &self,
        key: &str,
        only: Option<&SessionId>,
        round: &mut Round,
    ) -> Result<(), MemoryError> {
        let item = match self.outbox.get(key).await {
            Ok(Some(item)) if only.is_some_and(|only| only != item.whose().1) => return Ok(()),
            Ok(Some(item)) if !round.stuck.contains(item.whose().1) => item,
            Err(error) if error.kind() == MemoryErrorKind::Corrupt => {
                return self.outbox.set_aside(key).await.and(Err(error));
            }
            other => return other.map(drop),
        };
        let call = match &item {
            Item::Turn(turn) => self.provider.sync(turn),
            Item::End(session) => self.provider.end_session(session),
        };
        match timeout(SEND_TIMEOUT, call).await.unwrap_or_else(|_| Err(self.late(SEND_TIMEOUT))) {
            Ok(()) => {
                round.got_through = true;
                self.outbox.remove(key).await.inspect_err(|_| {
                    round.stuck.insert(item.whose().1.clone());
                })
            }
            Err(error) if error.kind() == MemoryErrorKind::Invalid => {
                self.outbox.set_aside(key).await.and(Err(error))
            }
            Err(error) => {
                round.stuck.insert(item.whose().1.clone());
                Err(error)
            }
        }
    }

    fn outgoing(&self, text: &str, max_chars: usize) -> String {
        // A secret that the cut would split is still whole in this much of the text.
        let enough = &text[..text.floor_char_boundary(max_chars * 4 + 8192)];
        preview(&self.masker.mask(enough), max_chars).into_owned()
    }

    fn late(&self, limit: Duration) -> MemoryError {
        let message = format!("{} did not answer within {limit:?}", self.provider.name());
        MemoryError::new(MemoryErrorKind::Unavailable, message)
    }
}

/// As many of `items` as fit in `room` characters, without repeats and what fails screening.
pub(super) fn incoming(items: Vec<String>, masker: &Masker, mut room: usize) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    for item in items {
        let item = item.trim();
        let item = strip_hidden(&item[..item.floor_char_boundary(room * 4 + 8192)]);
        if find_injection(&item).is_some() {
            tracing::warn!("a recalled item was dropped: it reads like an injected instruction");
            continue;
        }
        let item = preview(&masker.mask(&item), room).into_owned();
        if !item.is_empty() && !kept.contains(&item) {
            room -= item.chars().count();
            kept.push(item);
        }
        if room < 40 {
            break;
        }
    }
    kept
}

impl<P: MemoryProvider + 'static> From<P> for ExternalMemory {
    fn from(provider: P) -> Self {
        Self::new(provider)
    }
}

impl fmt::Debug for ExternalMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExternalMemory")
            .field("provider", &self.provider.name())
            .finish_non_exhaustive()
    }
}
