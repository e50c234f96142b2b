//! The API's records in the gateway's store, and the ids and times in them.

use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::random::{self, hex};
use crate::{Batch, GatewayError, GatewayErrorKind, GatewayStore, Record};

const FORMAT: u64 = 1;

/// How long the sign that a process is at work outlasts the process.
pub(super) const LEASE: Duration = Duration::from_secs(20);
/// How often that sign is renewed.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(4);
/// How often a process looks for what another may have written.
pub(super) const POLL: Duration = Duration::from_millis(200);
pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);

pub(super) fn encode(data: &impl Serialize) -> Value {
    json!({"format": FORMAT, "data": data})
}

pub(super) fn decode<T: DeserializeOwned>(record: &Record) -> Result<T, GatewayError> {
    let data = T::deserialize(&record.value["data"]).ok();
    data.filter(|_| record.value["format"] == FORMAT).ok_or_else(|| {
        let message = format!("the record `{}` is damaged, or from a newer Hermes", record.key);
        GatewayError::new(GatewayErrorKind::Corrupt, message)
    })
}

pub(super) async fn read<T: DeserializeOwned>(
    store: &dyn GatewayStore,
    key: &str,
) -> Result<Option<T>, GatewayError> {
    store.get(key).await?.as_ref().map(decode).transpose()
}

/// Commits a batch that is safe to apply twice, and sits out an outage of up to `patience`.
pub(super) async fn commit_patiently(
    store: &dyn GatewayStore,
    batch: Batch,
    patience: Duration,
) -> Result<(), GatewayError> {
    let deadline = tokio::time::Instant::now() + patience;
    loop {
        match store.commit(batch.clone()).await {
            Err(error)
                if error.kind() == GatewayErrorKind::Unavailable
                    && tokio::time::Instant::now() < deadline => {}
            done => return done.map(drop),
        }
        tokio::time::sleep(POLL).await;
    }
}

/// `prefix` and 160 random bits in hex.
pub(crate) fn random_id(prefix: &str) -> Result<String, GatewayError> {
    Ok(format!("{prefix}{}", hex(&random::bytes::<20>()?)))
}

/// Whether text from a request can be one segment of a key, and a file's name.
pub(super) fn is_id(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:@".contains(c))
}

/// Seconds since 1970.
pub(super) fn seconds(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

pub(super) fn now() -> f64 {
    seconds(SystemTime::now())
}
