//! Approvals and questions, which wait in the store until a request to any process answers them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hermes_core::types::{Approval, ApprovalRequest, Approver, Question};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;

use super::Kind;
use crate::api::Result;
use crate::api::builder::State;
use crate::api::records::{self, DAY, POLL, encode};
use crate::{Batch, GatewayError, GatewayErrorKind, GatewayStore, RecordQuery};

/// How long a question waits. An approval's own, shorter, timeout is the agent's setting.
const PATIENCE: Duration = Duration::from_secs(600);

const CHOICES: [(&str, Approval); 4] = [
    ("once", Approval::Once),
    ("session", Approval::Session),
    ("always", Approval::Always),
    ("deny", Approval::Deny),
];

#[derive(Serialize, Deserialize)]
struct Stored {
    asked: Kind,
    at: f64,
    answer: Option<String>,
}

/// A request that has no answer yet.
pub(in crate::api) struct Waiting {
    key: String,
    version: u64,
    stored: Stored,
}

impl Waiting {
    /// Those of one run, oldest first.
    pub(in crate::api) async fn of(store: &dyn GatewayStore, run: &str) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for record in store.list(&RecordQuery::new(format!("api/ask/{run}/"))).await? {
            let stored = records::decode(&record)?;
            all.push(Self { key: record.key, version: record.version, stored });
        }
        all.retain(|waiting| waiting.stored.answer.is_none());
        all.sort_by(|a, b| a.stored.at.total_cmp(&b.stored.at));
        Ok(all)
    }

    pub(in crate::api) fn id(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }

    pub(in crate::api) fn asked(&self) -> &Kind {
        &self.stored.asked
    }

    pub(in crate::api) fn is_approval(&self) -> bool {
        matches!(self.asked(), Kind::ApprovalRequest { .. })
    }

    /// Returns `false` if it was answered or withdrawn meanwhile.
    pub(in crate::api) async fn answer(mut self, state: &State, answer: &str) -> Result<bool> {
        self.stored.answer = Some(answer.into());
        let batch = Batch::new().if_version(&self.key, self.version);
        match state.store.commit(batch.put_for(&self.key, encode(&self.stored), DAY)).await {
            Err(error) if error.kind() == GatewayErrorKind::Conflict => return Ok(false),
            written => written?,
        };
        state.signalled.notify_waiters();
        Ok(true)
    }
}

/// Puts one run's requests to its client.
#[derive(Clone)]
pub(super) struct Asker {
    pub(super) state: Arc<State>,
    pub(super) run: String,
    pub(super) events: UnboundedSender<Kind>,
}

/// Withdraws a request however the wait for it ends, which includes being dropped.
struct Open<'a> {
    asker: &'a Asker,
    key: String,
    closed: fn(String, Option<String>) -> Kind,
    id: String,
    answer: Option<String>,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        drop(self.asker.events.send((self.closed)(self.id.clone(), self.answer.take())));
        let (store, batch) = (self.asker.state.store.clone(), Batch::new().delete(&self.key));
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { records::commit_patiently(&*store, batch, PATIENCE).await });
        }
    }
}

impl Asker {
    async fn put(
        &self,
        asked: impl FnOnce(String) -> Kind,
        closed: fn(String, Option<String>) -> Kind,
    ) -> Result<Option<String>, GatewayError> {
        let (store, id) = (&*self.state.store, records::random_id("ask_")?);
        let stored = Stored { asked: asked(id.clone()), at: records::now(), answer: None };
        let key = format!("api/ask/{}/{id}", self.run);
        let mut open = Open { asker: self, key, closed, id, answer: None };
        let batch = Batch::new().put_for(&open.key, encode(&stored), DAY);
        records::commit_patiently(store, batch, Duration::from_secs(10)).await?;
        drop(self.events.send(stored.asked));
        let deadline = tokio::time::Instant::now() + PATIENCE;
        while open.answer.is_none() && tokio::time::Instant::now() < deadline {
            let _ = tokio::time::timeout(POLL, self.state.signalled.notified()).await;
            let now = records::read::<Stored>(store, &open.key).await;
            open.answer = now.ok().flatten().and_then(|stored| stored.answer);
        }
        Ok(open.answer.clone())
    }
}

fn or_nobody(answer: Result<Option<String>, GatewayError>) -> Option<String> {
    answer.inspect_err(|error| tracing::warn!(%error, "a run's client could not be asked")).ok()?
}

#[async_trait]
impl Approver for Asker {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        let offered =
            CHOICES.iter().filter(|(_, a)| *a != Approval::Always || request.user.is_owner());
        let choices = offered.map(|(name, _)| (*name).to_owned()).collect();
        let asked = |request_id| Kind::ApprovalRequest {
            request_id,
            command: hermes_screen::mask_secrets(&request.action).into(),
            description: request.reason.clone(),
            choices,
        };
        let closed = |request_id, choice| Kind::ApprovalResponded { request_id, choice };
        let answer = or_nobody(self.put(asked, closed).await);
        let chosen = CHOICES.iter().find(|(name, _)| answer.as_deref() == Some(name));
        chosen.map_or(Approval::Deny, |(_, approval)| *approval)
    }

    async fn ask(&self, question: &Question) -> Option<String> {
        let asked = |request_id| Kind::QuestionRequest {
            request_id,
            question: question.text.clone(),
            choices: question.choices.clone(),
        };
        let closed = |request_id, answer| Kind::QuestionResponded { request_id, answer };
        or_nobody(self.put(asked, closed).await)
    }
}
