//! The checks that every library must pass.

#![allow(clippy::expect_used, reason = "a failed check is reported by a panic")]

use std::sync::Arc;

use hermes_types::{Scope, SessionId};
use serde_json::{Value, json};

use crate::{
    Author, Change, Observation, Outcome, Patch, RecordKind, Rollback, Shelf, SkillError,
    SkillErrorKind, SkillFile, SkillFiles, SkillLibrary, Skills, Snapshot, compose_skill,
};

const SHARED: &Scope = &Scope::Shared;

/// Checks that `library`, which must be empty, keeps the contract of [`SkillLibrary`]. Snapshots
/// are checked unless it answers that it has none.
///
/// Returns the names of the optional methods that were skipped as `Unsupported`.
///
/// # Panics
///
/// On the first rule that the library breaks.
pub async fn check_skill_library(library: impl SkillLibrary + 'static) -> Vec<&'static str> {
    let library = Arc::new(library);
    stores_whole_skills(&library).await;
    moves_between_shelves(&library).await;
    stores_records(&library).await;
    commits_all_or_nothing(&library).await;
    let skills = Skills::new(library.clone());
    carries_the_rules(&skills).await;
    loses_no_concurrent_update(library.clone()).await;
    match skills.snapshot("a test").await {
        Err(error) if error.kind() == SkillErrorKind::Unsupported => return vec!["snapshot"],
        other => restores_snapshots(&skills, &other.expect("snapshot")).await,
    }
    Vec::new()
}

fn sample(name: &str, body: &str) -> SkillFiles {
    SkillFiles::new(compose_skill(name, "Brews tea: 緑茶.", body))
}

fn put(path: &str, files: &SkillFiles, over: Option<&SkillFiles>) -> Change {
    Change::put(path, files.clone(), over.map(SkillFiles::digest))
}

fn record(key: &str, expected: Option<&Value>, value: Option<&Value>) -> Change {
    Change::record(RecordKind::CONTENT, key, value.cloned(), expected.cloned())
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(
    result: Result<T, SkillError>,
    kind: SkillErrorKind,
    what: &str,
) {
    assert!(
        matches!(&result, Err(error) if error.kind() == kind),
        "{what} must be {kind:?}: {result:?}"
    );
}

async fn paths(library: &dyn SkillLibrary, shelf: Shelf) -> Vec<String> {
    let entries = library.list(SHARED, shelf).await.expect("list").entries;
    entries.into_iter().map(|entry| entry.path).collect()
}

async fn stores_whole_skills(library: &dyn SkillLibrary) {
    assert!(paths(library, Shelf::Active).await.is_empty(), "the library must start empty");
    let missing = library.files(SHARED, Shelf::Active, "kitchen/tea").await;
    assert_fails(missing, SkillErrorKind::NotFound, "reading a missing skill");

    let first = sample("green-tea", "Steep.")
        .with_file("assets/cup.bin", [0, 255, 13, 10])
        .with_file("scripts/brew.sh", SkillFile::new("#!/bin/sh\r\n").with_executable(cfg!(unix)));
    library.commit(SHARED, vec![put("kitchen/tea", &first, None)]).await.expect("put");
    for scope in [Scope::Shared, Scope::owner(), Scope::user("ana")] {
        let entries = library.list(&scope, Shelf::Active).await.expect("list").entries;
        let [entry] = entries.as_slice() else {
            panic!("{scope:?} must see one skill: {entries:?}")
        };
        assert_eq!(
            (entry.path.as_str(), entry.category.as_deref()),
            ("kitchen/tea", Some("kitchen"))
        );
        assert_eq!(entry.manifest.name, "green-tea", "the name comes from the front matter");
        assert_eq!(entry.manifest.description, "Brews tea: 緑茶.");
        let files = library.files(&scope, Shelf::Active, "kitchen/tea").await.expect("files");
        assert_eq!(files, first, "bytes and modes must come back as they went in");
    }
    let listed = library.file_paths(SHARED, "kitchen/tea").await.expect("file_paths");
    assert_eq!(listed, ["SKILL.md", "assets/cup.bin", "scripts/brew.sh"]);
    let cup = library.file(SHARED, "kitchen/tea", "assets/cup.bin").await.expect("file");
    assert_eq!(cup.bytes(), [0, 255, 13, 10]);
    let missing = library.file(SHARED, "kitchen/tea", "assets/pot").await;
    assert_fails(missing, SkillErrorKind::NotFound, "reading a missing file");

    let second = sample("green-tea", "Steep gently.").with_file("references/a.md", "A");
    for stale in [None, Some(&second)] {
        let result = library.commit(SHARED, vec![put("kitchen/tea", &second, stale)]).await;
        assert_fails(result, SkillErrorKind::Conflict, "a put that expects something else");
    }
    library.commit(SHARED, vec![put("kitchen/tea", &second, Some(&first))]).await.expect("put");
    let files = library.files(SHARED, Shelf::Active, "kitchen/tea").await.expect("files");
    assert_eq!(files, second, "a put must remove the files that it does not name");
}

async fn moves_between_shelves(library: &dyn SkillLibrary) {
    let files = library.files(SHARED, Shelf::Active, "kitchen/tea").await.expect("files");
    let away = |expected: String| {
        let (from, to) = ((Shelf::Active, "kitchen/tea".into()), (Shelf::Archive, "tea".into()));
        vec![Change::move_skill(from, to, expected)]
    };
    let stale = library.commit(SHARED, away("0".into())).await;
    assert_fails(stale, SkillErrorKind::Conflict, "moving a skill that has changed");
    library.commit(SHARED, away(files.digest())).await.expect("move");
    assert!(paths(library, Shelf::Active).await.is_empty(), "a moved skill must leave its shelf");
    assert_eq!(paths(library, Shelf::Archive).await, ["tea"]);
    assert_eq!(library.files(SHARED, Shelf::Archive, "tea").await.expect("files"), files);

    library.commit(SHARED, vec![put("kitchen/tea", &files, None)]).await.expect("put");
    let taken = library.commit(SHARED, away(files.digest())).await;
    assert_fails(taken, SkillErrorKind::Conflict, "moving onto another skill");
}

async fn stores_records(library: &dyn SkillLibrary) {
    let read =
        async |key| library.records(SHARED, RecordKind::CONTENT, key).await.expect("records");
    let keys = ["a", "A", "../a", "a/b", "名前 '; --", &"long".repeat(100)];
    for key in keys {
        let value = json!({"of": key});
        library.commit(SHARED, vec![record(key, None, Some(&value))]).await.expect("set");
    }
    assert_eq!(read(None).await.len(), keys.len(), "any two keys must be two records");
    let other = library.records(SHARED, RecordKind::new("evidence"), None).await.expect("records");
    assert!(other.is_empty(), "kinds must be kept apart");
    for key in keys {
        let value = json!({"of": key});
        assert_eq!(read(Some(key)).await, [(key.to_owned(), value.clone())]);
        let stale = library.commit(SHARED, vec![record(key, None, Some(&json!({})))]).await;
        assert_fails(stale, SkillErrorKind::Conflict, "setting a record that has changed");
        library.commit(SHARED, vec![record(key, Some(&value), None)]).await.expect("remove");
    }
    assert_eq!(read(None).await, [], "removed records must be gone");

    let (guest, value) = (Scope::user("ana"), json!({}));
    library.commit(&guest, vec![record("ana's", None, Some(&value))]).await.expect("set");
    assert_eq!(read(None).await.len(), 1, "what a guest commits must be read in every scope");
    library.commit(SHARED, vec![record("ana's", Some(&value), None)]).await.expect("remove");
}

async fn commits_all_or_nothing(library: &dyn SkillLibrary) {
    let (files, value) = (sample("coffee", "Grind."), json!({}));
    let changes = vec![
        record("fine", None, Some(&value)),
        put("coffee", &files, None),
        record("stale", Some(&value), None),
    ];
    assert_fails(library.commit(SHARED, changes).await, SkillErrorKind::Conflict, "a stale commit");
    assert_eq!(
        paths(library, Shelf::Active).await,
        ["kitchen/tea"],
        "a failed commit left a skill"
    );
    let records = library.records(SHARED, RecordKind::CONTENT, None).await.expect("records");
    assert_eq!(records, [], "a failed commit left a record");
}

async fn carries_the_rules(skills: &Skills) {
    let (agent, session) = (Author::agent(), SessionId::new("one"));
    skills.create("deploy", Some("ops"), sample("deploy", "Push."), &agent).await.expect("create");
    skills.patch("deploy", &Patch::new("Push.", "Tag."), &agent).await.expect("patch");
    skills.record_use("deploy", &Observation::new(session, skills.now())).await.expect("record");
    assert_eq!(skills.evidence("deploy").await.expect("evidence")[0].version, 2);
    skills.rollback("deploy", 1, &Author::person()).await.expect("rollback");
    assert_eq!(skills.files("deploy").await.expect("files"), sample("deploy", "Push."));

    let outcome = skills.patch("deploy", &Patch::new("Push.", "Ship."), &agent).await;
    let Ok(Outcome::Proposed(proposal)) = outcome else { panic!("no proposal: {outcome:?}") };
    skills.accept(&proposal.id).await.expect("accept");
    assert_eq!(skills.history("deploy").await.expect("history").len(), 4);
    skills.archive("deploy", &Author::person()).await.expect("archive");
    assert_eq!(skills.restore("deploy").await.expect("restore"), "ops/deploy");
}

async fn loses_no_concurrent_update(library: Arc<impl SkillLibrary + 'static>) {
    let mut loads = tokio::task::JoinSet::new();
    for _ in 0..8 {
        let skills = Skills::new(library.clone());
        loads.spawn(async move { skills.load("deploy", &"two".into()).await.expect("load") });
    }
    loads.join_all().await;
    let usage = Skills::new(library).find("deploy").await.expect("find").usage;
    assert_eq!(usage.use_count, 8, "concurrent commits must not overwrite each other");
}

async fn restores_snapshots(skills: &Skills, snapshot: &Snapshot) {
    let before =
        (skills.list().await.expect("list").skills, skills.files("deploy").await.expect("files"));
    skills.archive("deploy", &Author::person()).await.expect("archive");
    skills.create("new", None, sample("new", "New."), &Author::person()).await.expect("create");
    let Rollback { restored, replaced } =
        skills.restore_snapshot(None).await.expect("restore_snapshot");
    assert_eq!(restored.id, snapshot.id);
    let after =
        (skills.list().await.expect("list").skills, skills.files("deploy").await.expect("files"));
    assert_eq!(after, before, "a snapshot must bring back skills and records");
    skills.restore_snapshot(Some(&replaced.id)).await.expect("snapshots must outlive a rollback");
    assert!(skills.find("new").await.is_ok(), "the snapshot before a rollback must undo it");
    let all = skills.snapshots().await.expect("snapshots");
    let backups = all.iter().filter(|one| one.is_before_rollback());
    assert_eq!(
        (all.len(), backups.count()),
        (3, 2),
        "a rollback adds its backup, and removes none"
    );
}
