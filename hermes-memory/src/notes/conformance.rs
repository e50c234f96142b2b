//! The conformance suite for [`MemoryStore`].
#![allow(clippy::expect_used, reason = "a failed check is a panic")]

use std::time::{Duration, UNIX_EPOCH};

use futures::future::join_all;
use hermes_types::Scope;

use crate::{MemoryErrorKind, MemoryStore, NotesUpdate, RetiredNote};

/// Checks that `store`, which must be empty, keeps the contract of [`MemoryStore`].
///
/// Returns the names of the checks that were skipped. At present none is optional.
///
/// # Panics
///
/// On the first rule that the store breaks.
pub async fn check_memory_store(store: &dyn MemoryStore) -> Vec<&'static str> {
    assert_eq!(store.scopes().await.expect("scopes"), [], "the store must start empty");
    scopes_are_apart(store).await;
    text_is_kept(store).await;
    one_writer_wins(store).await;
    history_is_kept_until_erased(store).await;
    Vec::new()
}

async fn entries(store: &dyn MemoryStore, scope: &Scope) -> Vec<String> {
    store.read(scope).await.expect("read").entries
}

async fn put(store: &dyn MemoryStore, scope: &Scope, entries: &[&str], retired: Vec<RetiredNote>) {
    let revision = store.read(scope).await.expect("read").revision;
    let update = NotesUpdate::new(revision, entries.iter().map(|&entry| entry.into()).collect());
    store.write(scope, update.with_retired(retired)).await.expect("write");
}

async fn scopes_are_apart(store: &dyn MemoryStore) {
    let long = "界".repeat(150);
    let names = [
        "ana",
        "Ana",
        "ana ",
        "a:b",
        "a_b",
        "a/b",
        "..",
        "../ana",
        "",
        "owner",
        "shared",
        "%",
        "'",
        &long,
        &format!("{long}2"),
    ];
    let scopes: Vec<_> =
        [Scope::Shared, Scope::owner()].into_iter().chain(names.map(Scope::user)).collect();
    for (number, scope) in scopes.iter().enumerate() {
        assert!(entries(store, scope).await.is_empty(), "{scope:?} sees another scope's notes");
        let retired = vec![RetiredNote::new(format!("old {number}"), "removed")];
        put(store, scope, &[&format!("note {number}")], retired).await;
    }
    let listed = store.scopes().await.expect("scopes");
    assert_eq!(listed.len(), scopes.len(), "`scopes` must list each scope once");
    for (number, scope) in scopes.iter().enumerate() {
        assert!(listed.contains(scope), "`scopes` must list {scope:?}");
        assert_eq!(entries(store, scope).await, [format!("note {number}")], "in {scope:?}");
        let history = store.history(scope).await.expect("history");
        let texts: Vec<_> = history.into_iter().map(|note| note.text).collect();
        assert_eq!(texts, [format!("old {number}")], "the history of {scope:?}");
        store.erase(scope).await.expect("erase");
    }
    assert_eq!(store.scopes().await.expect("scopes"), [], "an erased scope must not be listed");
}

async fn text_is_kept(store: &dyn MemoryStore) {
    let notes = ["z last", "two\n\nparagraphs", "§ 4 of 'it'; \"%_\\", "东京 👩‍💻 می\u{200C}خواهم"];
    put(store, &Scope::Shared, &notes, Vec::new()).await;
    assert_eq!(entries(store, &Scope::Shared).await, notes, "text and order must be kept");
    put(store, &Scope::Shared, &[], Vec::new()).await;
    assert!(entries(store, &Scope::Shared).await.is_empty(), "the last note must be removable");
}

async fn one_writer_wins(store: &dyn MemoryStore) {
    let scope = Scope::user("racer");
    for round in 0..2 {
        let revision = store.read(&scope).await.expect("read").revision;
        let writes = (0..8).map(|writer| {
            let note = format!("{round} {writer}");
            let retired = vec![RetiredNote::new(&note, "replaced")];
            store.write(&scope, NotesUpdate::new(&revision, vec![note]).with_retired(retired))
        });
        let mut winners = Vec::new();
        for (writer, result) in join_all(writes).await.into_iter().enumerate() {
            match result {
                Ok(()) => winners.push(format!("{round} {writer}")),
                Err(error) => assert_eq!(error.kind(), MemoryErrorKind::Conflict, "{error}"),
            }
        }
        assert_eq!(winners.len(), 1, "of the writes from one revision, exactly one must succeed");
        assert_eq!(entries(store, &scope).await, winners);
        let history = store.history(&scope).await.expect("history");
        assert_eq!(history.len(), round + 1, "a refused write must not add to the history");
    }
    let revision = store.read(&scope).await.expect("read").revision;
    assert!(store.claim_merge(&scope, &revision).await.expect("claim"), "the first claim must win");
    store.erase(&scope).await.expect("erase");
}

async fn history_is_kept_until_erased(store: &dyn MemoryStore) {
    let (scope, at) = (Scope::owner(), UNIX_EPOCH + Duration::from_secs(1_700_000_000));
    let note = |text| RetiredNote::new(text, "merged").with_time(at);
    put(store, &scope, &["a"], vec![note("one\n二"), note("two")]).await;
    let first = store.history(&scope).await.expect("history");
    put(store, &scope, &[], vec![note("three")]).await;
    let history = store.history(&scope).await.expect("history");
    let without_ids: Vec<_> = history.iter().map(|note| note.clone().with_id(0)).collect();
    assert_eq!(without_ids, ["one\n二", "two", "three"].map(note), "the history, oldest first");
    assert_eq!(history[..2], first, "ids must not change");
    assert!(history.is_sorted_by(|a, b| a.id < b.id), "ids must rise");
    assert!(store.scopes().await.expect("scopes").contains(&scope), "a history is listed too");

    for _ in 0..2 {
        store.erase(&scope).await.expect("erase, also of nothing");
    }
    assert_eq!(store.history(&scope).await.expect("history"), [], "erase must clear the history");
}
