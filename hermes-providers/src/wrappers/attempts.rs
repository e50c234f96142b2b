//! Runs attempts at one reply until one finishes or the plan gives up.

use std::time::Duration;

use futures::StreamExt;

use super::splice::Splice;
use crate::{ChatEvent, ChatRequest, ChatStream, Provider, ProviderError};

/// Decides who makes each attempt, and whether there is another.
pub(super) trait Plan: Send + Sync + 'static {
    /// Who makes the current attempt.
    fn provider(&self) -> &dyn Provider;

    /// How long an attempt may go without an event.
    fn idle_timeout(&self) -> Option<Duration> {
        None
    }

    /// The wait before the next attempt, or the error to give up with.
    fn after(&mut self, error: ProviderError) -> Result<Duration, ProviderError>;
}

pub(super) async fn run(
    mut plan: impl Plan,
    request: &ChatRequest,
) -> Result<ChatStream, ProviderError> {
    let stream = Some(open(&mut plan, request).await?);
    let running =
        Box::new(Running { plan, request: request.clone(), stream, splice: Splice::default() });
    Ok(ChatStream::new(futures::stream::unfold(running, |mut running| async move {
        Some((running.next().await?, running))
    })))
}

async fn open(plan: &mut impl Plan, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
    loop {
        match within(plan.idle_timeout(), plan.provider().stream(request)).await {
            Ok(stream) => return Ok(stream),
            Err(error) => recover(plan, error).await?,
        }
    }
}

async fn recover(plan: &mut impl Plan, error: ProviderError) -> Result<(), ProviderError> {
    let wait = plan.after(error)?;
    if !wait.is_zero() {
        tokio::time::sleep(wait).await;
    }
    Ok(())
}

async fn within<T>(
    limit: Option<Duration>,
    step: impl Future<Output = Result<T, ProviderError>>,
) -> Result<T, ProviderError> {
    let Some(limit) = limit else { return step.await };
    tokio::time::timeout(limit, step).await.unwrap_or_else(|_| {
        Err(ProviderError::transport(format!("the model sent nothing for {limit:?}")))
    })
}

struct Running<P> {
    plan: P,
    request: ChatRequest,
    /// `None` once the reply has finished or failed for good.
    stream: Option<ChatStream>,
    splice: Splice,
}

impl<P: Plan> Running<P> {
    async fn next(&mut self) -> Option<Result<ChatEvent, ProviderError>> {
        loop {
            if let Some(event) = self.splice.ready.pop_front() {
                return Some(Ok(event));
            }
            let stream = self.stream.as_mut()?;
            let step =
                async { stream.next().await.unwrap_or_else(|| Err(ProviderError::broke_off())) };
            match within(self.plan.idle_timeout(), step).await {
                Ok(event) => {
                    if matches!(event, ChatEvent::Finish(_)) {
                        self.stream = None;
                    }
                    self.splice.push(event);
                }
                Err(error) => {
                    if let Err(error) = self.reopen(error).await {
                        return Some(Err(error));
                    }
                }
            }
        }
    }

    async fn reopen(&mut self, error: ProviderError) -> Result<(), ProviderError> {
        self.stream = None;
        recover(&mut self.plan, error).await?;
        self.stream = Some(open(&mut self.plan, &self.request).await?);
        self.splice.start_over();
        Ok(())
    }
}
