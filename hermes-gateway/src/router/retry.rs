//! Waiting out an outage.

use std::time::Duration;

use crate::{GatewayError, GatewayErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// How long to wait after so many failures in a row, the last of them `error`.
pub(super) fn pause(failures: u32, error: &GatewayError) -> Duration {
    let doubled = FIRST_PAUSE * 2_u32.pow(failures.saturating_sub(1).min(16));
    error.retry_after().unwrap_or_default().max(doubled.min(LONGEST_PAUSE))
}

/// Repeats `attempt` for as long as it is [`Unavailable`](GatewayErrorKind::Unavailable).
pub(crate) async fn patiently<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, GatewayError>
where
    F: Future<Output = Result<T, GatewayError>>,
{
    let mut failures = 0_u32;
    loop {
        match attempt().await {
            Err(error) if error.kind() == GatewayErrorKind::Unavailable => {
                failures = failures.saturating_add(1);
                if failures.is_power_of_two() {
                    tracing::warn!(%error, failures, "trying again");
                }
                tokio::time::sleep(pause(failures, &error)).await;
            }
            done => return done,
        }
    }
}
