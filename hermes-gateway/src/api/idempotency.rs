//! Doing a request once, however often and wherever it is sent with one `Idempotency-Key`.
//!
//! The first sender takes a lease on the key, and its work goes on if it disconnects. Others wait
//! for the lease to end, and get the saved answer. A request that fails before it has started any
//! tool leaves no answer, so a retry runs it again.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use hermes_core::types::{CancelToken, ToolCall};
use hermes_core::{Hook, ToolContext, UserId, Veto, async_trait};
use http::StatusCode;
use http::response::Parts;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::call::Call;
use super::error::ApiError;
use super::records::{self, DAY, HEARTBEAT, LEASE, POLL, encode};
use super::reply::SESSION_ID;
use super::route::Route;
use super::{Result, erasure};
use crate::random::sha256;
use crate::{Batch, GatewayErrorKind, GatewayStore};

pub(super) const REPLAYED: &str = "idempotent-replayed";
const HEADER: &str = "Idempotency-Key";
const LARGEST_ANSWER: usize = 8 << 20;

/// What a request's turn has done, which decides whether it may be done again.
#[derive(Clone, Default)]
pub(super) struct Effects {
    acted: Arc<AtomicBool>,
    failed: Arc<AtomicBool>,
    /// Set when the request was given up for dead, and must do no more.
    pub(super) superseded: CancelToken,
    pub(super) session: Arc<OnceLock<String>>,
    claim: Option<Arc<Claim>>,
}

impl Effects {
    pub(super) fn note_action(&self) {
        self.acted.store(true, Ordering::SeqCst);
    }

    /// Notes a failure. If tools have run, the client is told not to retry, which would run them again.
    pub(super) fn failed(&self, error: ApiError) -> ApiError {
        self.failed.store(true, Ordering::SeqCst);
        if self.has_acted() { error.without_retry() } else { error }
    }

    pub(super) fn has_key(&self) -> bool {
        self.claim.is_some()
    }

    /// With a key, a call that was refused for want of a record does not count.
    fn has_acted(&self) -> bool {
        self.claim.as_ref().map_or(&*self.acted, |claim| &claim.marked).load(Ordering::SeqCst)
    }
}

/// Lets no tool run before the store says that one has.
#[async_trait]
impl Hook for Effects {
    async fn before_tool(&self, _: &ToolCall, _: &mut Value, _: &ToolContext) -> Result<(), Veto> {
        let Some(claim) = &self.claim else { return Ok(()) };
        let mut version = claim.version.lock().await;
        if !claim.marked.load(Ordering::SeqCst) {
            let answer = claim.lost("its server stopped").await;
            let batch = claim.answered(claim.hold(*version), answer, self);
            *version = claim.store.commit(batch).await.map_err(|_| {
                self.superseded.cancel();
                Veto::new("it could not be recorded that the call starts")
            })?;
            claim.marked.store(true, Ordering::SeqCst);
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    request: String,
    status: u16,
    headers: Vec<(String, String)>,
    body: String,
}

/// One user's key, and the request that it came with.
struct Claim {
    store: Arc<dyn GatewayStore>,
    user: UserId,
    lease: String,
    /// The key of the answer, which is null until there is one.
    answer: String,
    request: String,
    /// The answer's version. Each write depends on it, so a holder that was replaced writes nothing.
    version: tokio::sync::Mutex<u64>,
    /// Whether the store knows that a tool has started.
    marked: AtomicBool,
}

pub(super) async fn once(route: &'static Route, mut call: Call) -> Result<Response> {
    let Some(key) = call.header(HEADER)?.filter(|key| !key.is_empty()) else {
        return (route.handler)(call).await;
    };
    if key.len() > 255 {
        return Err(ApiError::field(HEADER, "use at most 255 characters"));
    }
    let name = sha256(json!([call.user, key]).to_string());
    let claim = Arc::new(Claim {
        store: call.state.store.clone(),
        user: call.user.clone(),
        lease: format!("lease/api/idempotent/{name}"),
        answer: format!("api/idempotent/{name}"),
        request: fingerprint(route, &call)?,
        version: 0.into(),
        marked: false.into(),
    });
    if let Some(saved) = claim.take().await? {
        return replay(saved);
    }
    call.effects.claim = Some(claim.clone());
    let (sender, response) = oneshot::channel();
    call.state.tasks.clone().spawn(claim.serve(route, call, sender));
    response.await.map_err(ApiError::internal)
}

fn fingerprint(route: &Route, call: &Call) -> Result<String> {
    let mut body = serde_json::from_slice(&call.body).unwrap_or_else(|_| json!(sha256(&call.body)));
    Value::sort_all_objects(&mut body);
    let (query, session) = (call.request.uri.query(), call.header(SESSION_ID)?);
    Ok(sha256(json!([route.path, call.params, query, session, body]).to_string()))
}

fn replay(saved: Saved) -> Result<Response> {
    let mut response = Response::builder().status(saved.status).header(REPLAYED, "true");
    for (name, value) in saved.headers {
        response = response.header(name, value);
    }
    response.body(saved.body.into()).map_err(ApiError::internal)
}

impl Claim {
    /// Waits until the key has an answer, or else until this request holds it.
    async fn take(&self) -> Result<Option<Saved>> {
        loop {
            if let Some(request) = records::read::<String>(&*self.store, &self.lease).await? {
                self.check(&request)?;
                tokio::time::sleep(POLL).await;
                continue;
            }
            let record = self.store.get(&self.answer).await?;
            if let Some(saved) =
                record.as_ref().map(records::decode::<Option<Saved>>).transpose()?.flatten()
            {
                return self.check(&saved.request).map(|()| Some(saved));
            }
            let batch = self.hold(record.map(|record| record.version)).if_absent(&self.lease);
            match self.store.commit(batch.put_for(&self.answer, encode(&()), DAY)).await {
                Err(error) if error.kind() == GatewayErrorKind::Conflict => {}
                taken => {
                    *self.version.lock().await = taken?;
                    return Ok(None);
                }
            }
        }
    }

    fn check(&self, request: &str) -> Result<()> {
        if request == self.request {
            return Ok(());
        }
        let message = "this Idempotency-Key was used for a different request; use a new key";
        Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused", message))
    }

    fn hold(&self, version: impl Into<Option<u64>>) -> Batch {
        let batch = Batch::new().if_version(&self.answer, version);
        batch.put_for(&self.lease, encode(&self.request), LEASE)
    }

    fn answered(&self, batch: Batch, answer: Value, effects: &Effects) -> Batch {
        let session = effects.session.get().map_or("", String::as_str);
        erasure::index(
            batch.put_for(&self.answer, answer, DAY),
            &self.user,
            session,
            &self.answer,
            DAY,
        )
    }

    fn saved(&self, head: &Parts, body: &[u8]) -> Value {
        let headers = (head.headers.iter())
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
        encode(&Saved {
            request: self.request.clone(),
            status: head.status.as_u16(),
            headers: headers.collect(),
            body: String::from_utf8_lossy(body).into(),
        })
    }

    /// What stands in for an answer that cannot be given again.
    async fn lost(&self, why: &str) -> Value {
        let message = format!(
            "the request with this Idempotency-Key was carried out, at least in part, but {why}; \
             read its session, and use a new key to send it again"
        );
        let error = ApiError::new(StatusCode::CONFLICT, "answer_lost", message).without_retry();
        let (head, body) = error.into_response().into_parts();
        self.saved(&head, &axum::body::to_bytes(body, LARGEST_ANSWER).await.unwrap_or_default())
    }

    async fn serve(
        self: Arc<Self>,
        route: &'static Route,
        call: Call,
        client: oneshot::Sender<Response>,
    ) {
        let effects = call.effects.clone();
        let ended = CancelToken::new();
        let work = async {
            let answer = relay((route.handler)(call).await.into_response(), client).await;
            ended.cancel();
            answer
        };
        let ((head, body), ()) = tokio::join!(work, self.keep(&effects, &ended));
        let version = *self.version.lock().await;
        let mut batch = Batch::new().if_version(&self.answer, version).delete(&self.lease);
        let succeeded = head.status.is_success() && !effects.failed.load(Ordering::SeqCst);
        if succeeded || effects.has_acted() || head.status == StatusCode::ACCEPTED {
            let answer = match body.len() > LARGEST_ANSWER {
                true => self.lost("its answer was too large to keep").await,
                false => self.saved(&head, &body),
            };
            batch = self.answered(batch, answer, &effects);
        } else {
            batch = batch.delete(&self.answer);
        }
        let patience = Duration::from_secs(300);
        if let Err(error) = records::commit_patiently(&*self.store, batch, patience).await {
            tracing::warn!(%error, "the answer for an idempotency key was not saved");
        }
    }

    /// Renews the lease until the work has ended, or another request has taken the key.
    async fn keep(&self, effects: &Effects, ended: &CancelToken) {
        while ended.run(tokio::time::sleep(HEARTBEAT)).await.is_some() {
            let version = self.version.lock().await;
            match self.store.commit(self.hold(*version)).await {
                Ok(_) => {}
                Err(error) if error.kind() == GatewayErrorKind::Conflict => {
                    return effects.superseded.cancel();
                }
                Err(error) => {
                    tracing::warn!(%error, "the lease on an idempotency key was not renewed")
                }
            }
        }
    }
}

/// Passes a response on to the client for as long as it listens, and reads it to its end.
async fn relay(response: Response, client: oneshot::Sender<Response>) -> (Parts, Vec<u8>) {
    let (head, body) = response.into_parts();
    let (sender, pieces) = mpsc::unbounded::<Bytes>();
    let copy = Body::from_stream(pieces.map(Ok::<_, Infallible>));
    drop(client.send(Response::from_parts(head.clone(), copy)));
    let (mut body, mut whole) = (body.into_data_stream(), Vec::new());
    while let Some(Ok(piece)) = body.next().await {
        if whole.len() <= LARGEST_ANSWER {
            whole.extend_from_slice(&piece);
        }
        drop(sender.unbounded_send(piece));
    }
    (head, whole)
}
