//! What every `GatewayStore` must do.
#![allow(clippy::unwrap_used, reason = "a conformance suite fails by panicking")]

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use super::{Batch, GatewayStore, RecordQuery};
use crate::GatewayErrorKind;

const HOUR: Duration = Duration::from_secs(3600);

/// Checks an empty store against the contract of [`GatewayStore`].
///
/// Returns the names of the checks that were skipped. At present none is optional.
///
/// # Panics
///
/// If the store breaks it.
pub async fn check_gateway_store(store: &dyn GatewayStore) -> Vec<&'static str> {
    values_come_back_exactly(store).await;
    listing_is_in_byte_order(store).await;
    a_failed_condition_changes_nothing(store).await;
    versions_never_repeat(store).await;
    records_expire(store).await;
    one_of_many_claims_wins(store).await;
    conditions_exclude_writes_to_their_keys(store).await;
    bad_keys_are_refused(store).await;
    Vec::new()
}

async fn keys(store: &dyn GatewayStore, query: RecordQuery) -> Vec<String> {
    store.list(&query).await.unwrap().into_iter().map(|record| record.key).collect()
}

async fn refusal(store: &dyn GatewayStore, batch: Batch) -> GatewayErrorKind {
    store.commit(batch).await.unwrap_err().kind()
}

async fn values_come_back_exactly(store: &dyn GatewayStore) {
    assert_eq!(store.get("value/a").await.unwrap(), None);
    let value = json!({"z": "nul \0 茶 '", "a": [1.5, null, u64::MAX], "big": "x".repeat(1 << 20)});
    let batch = Batch::new().put("value/a", json!(1)).put("value/a", value.clone());
    let version = store.commit(batch).await.unwrap();
    let record = store.get("value/a").await.unwrap().unwrap();
    assert!(record.value.to_string().eq(&value.to_string()), "the value or its key order changed");
    assert_eq!((record.version, record.expires_in), (version, None));
    store.commit(Batch::new().delete("value/a").delete("value/never")).await.unwrap();
    assert_eq!(store.get("value/a").await.unwrap(), None);
}

async fn listing_is_in_byte_order(store: &dyn GatewayStore) {
    let sorted = ["l_%/B", "l_%/a", "l_%/a-b", "l_%/a/b", "l_%/ab", "l_%/茶", "l_%/\u{10ffff}x"];
    let all = sorted.iter().rev().chain(&["l_%", "l_%0", "lxy/a", "L_%/a"]);
    store.commit(all.fold(Batch::new(), |batch, key| batch.put(*key, json!(key)))).await.unwrap();
    let query = || RecordQuery::new("l_%/");
    assert_eq!(keys(store, query()).await, sorted);
    assert_eq!(keys(store, query().with_after("a")).await, sorted);
    assert_eq!(keys(store, query().with_after("l_%/a").with_limit(2)).await, sorted[2..4]);
    assert_eq!(query().with_limit(2).all(store).await.unwrap().len(), sorted.len());
    assert_eq!(keys(store, RecordQuery::new("")).await.len(), sorted.len() + 4);
}

async fn a_failed_condition_changes_nothing(store: &dyn GatewayStore) {
    let version = store.commit(Batch::new().if_absent("if/a").put("if/a", json!(1))).await.unwrap();
    let writes = || Batch::new().put("if/b", json!(2)).delete("if/a");
    for batch in [
        writes().if_absent("if/a"),
        writes().if_version("if/a", version + 1),
        writes().if_version("if/a", version).if_version("if/b", version),
    ] {
        assert_eq!(refusal(store, batch).await, GatewayErrorKind::Conflict);
        assert_eq!(keys(store, RecordQuery::new("if/")).await, ["if/a"]);
    }
    store.commit(Batch::new().if_version("if/a", version)).await.unwrap();
    store.commit(writes().if_version("if/a", version).if_absent("if/b")).await.unwrap();
    assert_eq!(keys(store, RecordQuery::new("if/")).await, ["if/b"]);
}

async fn versions_never_repeat(store: &dyn GatewayStore) {
    let put = || store.commit(Batch::new().put("again", json!(1)));
    let (first, second) = (put().await.unwrap(), put().await.unwrap());
    store.commit(Batch::new().delete("again")).await.unwrap();
    let third = put().await.unwrap();
    assert!(first != second && third != first && third != second);
}

async fn records_expire(store: &dyn GatewayStore) {
    let batch = Batch::new().put_for("life/a", json!(1), HOUR).put_for("life/b", json!(2), HOUR);
    let version = store.commit(batch).await.unwrap();
    let batch = Batch::new().renew("life/a", Duration::from_millis(20)).renew("life/b", HOUR * 3);
    store.commit(batch.renew("life/never", HOUR)).await.unwrap();
    tokio::time::sleep(Duration::from_millis(60)).await;

    let kept = store.get("life/b").await.unwrap().unwrap();
    assert_eq!(kept.version, version, "renewing keeps the version");
    assert!(kept.expires_in.is_some_and(|left| left > HOUR * 2 && left <= HOUR * 3));
    let stale = Batch::new().if_version("life/a", version);
    assert_eq!(refusal(store, stale).await, GatewayErrorKind::Conflict);
    store.commit(Batch::new().renew("life/a", HOUR)).await.unwrap();
    assert_eq!(store.get("life/a").await.unwrap(), None, "renewing does not revive");
    assert_eq!(keys(store, RecordQuery::new("life/").with_limit(1)).await, ["life/b"]);

    let batch = Batch::new().if_absent("life/a").put("life/a", json!(3)).put("life/b", json!(4));
    store.commit(batch).await.unwrap();
    assert_eq!(store.get("life/b").await.unwrap().unwrap().expires_in, None);
}

async fn one_of_many_claims_wins(store: &dyn GatewayStore) {
    let mut version = None;
    for _ in 0..3 {
        let claim =
            |n| store.commit(Batch::new().if_version("race", version).put("race", json!(n)));
        let (won, lost): (Vec<_>, Vec<_>) =
            join_all((0..16).map(claim)).await.into_iter().partition(Result::is_ok);
        assert_eq!(won.len(), 1);
        assert!(lost.into_iter().all(|r| r.unwrap_err().kind() == GatewayErrorKind::Conflict));
        version = won.into_iter().flatten().next();
    }
}

/// Each of two batches writes the key that the other needs absent. Fencing depends on this.
async fn conditions_exclude_writes_to_their_keys(store: &dyn GatewayStore) {
    for round in 0..20 {
        let (a, b) = (format!("skew/{round}/a"), format!("skew/{round}/b"));
        let (first, second) = futures::join!(
            store.commit(Batch::new().if_absent(&a).put(&b, json!(1))),
            store.commit(Batch::new().if_absent(&b).put(&a, json!(1))),
        );
        assert_ne!(first.is_ok(), second.is_ok());
    }
}

async fn bad_keys_are_refused(store: &dyn GatewayStore) {
    for key in [String::new(), "a\0b".into(), "k".repeat(1025)] {
        let batch = Batch::new().put(&key, json!(1));
        assert_eq!(refusal(store, batch).await, GatewayErrorKind::Invalid);
        assert_eq!(store.get(&key).await.unwrap(), None);
    }
}
