use hermes_tools::{Checkpoints, EnvErrorKind, FileTools, Shells};
use hermes_types::UserId;
use serde_json::json;
use tempfile::TempDir;

use super::Bench;

pub(super) async fn every_byte_comes_back(shells: &Shells) {
    let store = TempDir::new().unwrap();
    let checkpoints = Checkpoints::new(store.path());
    let bench =
        Bench::new(shells, FileTools::new().with_checkpoints(checkpoints.clone()), "rollback")
            .await;
    let (user, session) = (bench.context.user(), bench.context.session());
    let (edited, binary) =
        (b"\xef\xbb\xbfone\r\ntwo\n\xff".to_vec(), (0..=255).collect::<Vec<u8>>());
    bench.put("edited", &edited).await;
    bench.put("deleted", &binary).await;
    bench.run("chmod 710 deleted").await;

    checkpoints.begin_turn(user, session, "first\nturn");
    bench.ok("patch", json!({"path": "edited", "old_string": "one", "new_string": "1"})).await;
    bench.ok("write_file", json!({"path": "edited", "content": "again"})).await;
    bench.ok("write_file", json!({"path": "new/deep/created", "content": "a"})).await;
    checkpoints.begin_turn(user, session, "changes nothing");
    checkpoints.begin_turn(user, session, "second");
    bench
        .ok("patch", json!({"patch": "*** Delete File: deleted\n*** Add File: new/other\n+b"}))
        .await;
    bench.put("edited", "by hand").await;

    // As after a restart.
    let checkpoints = Checkpoints::new(store.path());
    let listed = checkpoints.list(user, session).await.unwrap();
    let listed: Vec<_> =
        listed.iter().map(|turn| (turn.label.as_str(), turn.files.len())).collect();
    assert_eq!(listed, [("second", 2), ("first", 2)]);
    assert_eq!(checkpoints.list(&UserId::new("guest"), session).await.unwrap(), []);

    assert_eq!(checkpoints.rollback(shells, user, session, 2).await.unwrap().len(), 4);
    assert_eq!(bench.run("ls -A").await, "deleted\nedited\n");
    assert_eq!((bench.get("edited").await, bench.get("deleted").await), (edited, binary));
    assert_eq!(bench.shell.stat("deleted").await.unwrap().unwrap().mode, 0o710);

    checkpoints.rollback(shells, user, session, 1).await.unwrap();
    assert_eq!(
        bench.run("ls; cat edited new/deep/created new/other").await,
        "edited\nnew\nby handab\n"
    );
}

#[tokio::test]
async fn old_checkpoints_go_and_a_newer_format_is_refused() {
    let store = TempDir::new().unwrap();
    let checkpoints = Checkpoints::new(store.path()).with_limit(2);
    let (bench, _folder) =
        Bench::local(FileTools::new().with_checkpoints(checkpoints.clone())).await;
    let (user, session) = (bench.context.user(), bench.context.session());
    let rollback =
        async |count| checkpoints.rollback(&bench.shells, user, session, count).await.unwrap_err();
    assert_eq!(rollback(1).await.kind(), EnvErrorKind::NotFound);
    for content in ["1", "2", "3"] {
        bench.ok("write_file", json!({"path": "a", "content": content})).await;
    }
    assert!(rollback(3).await.to_string().contains("from 1 to 2"));

    let session_folder = std::fs::read_dir(store.path()).unwrap().next().unwrap().unwrap().path();
    std::fs::write(session_folder.join("3/manifest.json"), r#"{"version": 2}"#).unwrap();
    assert!(rollback(1).await.to_string().contains("newer version"));
    assert_eq!(rollback(1).await.kind(), EnvErrorKind::Corrupt);
    assert_eq!(bench.get("a").await, b"3");
}

#[tokio::test]
async fn a_checkpoint_that_was_cut_short_is_never_put_back() {
    let store = TempDir::new().unwrap();
    let checkpoints = Checkpoints::new(store.path());
    let (bench, _folder) =
        Bench::local(FileTools::new().with_checkpoints(checkpoints.clone())).await;
    let (user, session) = (bench.context.user(), bench.context.session());
    for content in ["the old text", "new"] {
        bench.ok("write_file", json!({"path": "a", "content": content})).await;
    }
    let session_folder = std::fs::read_dir(store.path()).unwrap().next().unwrap().unwrap().path();
    for file in ["2/0", "2/manifest.json"].map(|name| session_folder.join(name)) {
        let sound = std::fs::read(&file).unwrap();
        for length in [sound.len() / 2, 0] {
            std::fs::write(&file, &sound[..length]).unwrap();
            let error = checkpoints.rollback(&bench.shells, user, session, 1).await.unwrap_err();
            assert!(error.to_string().contains("is damaged"), "{error}");
            assert_eq!(error.kind(), hermes_tools::EnvErrorKind::Corrupt);
            assert_eq!(bench.get("a").await, b"new");
        }
        std::fs::write(&file, sound).unwrap();
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_saved_is_not_changed() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let (bench, _folder) =
        Bench::local(FileTools::new().with_checkpoints(Checkpoints::new(not_a_folder.path())))
            .await;
    bench.put("a", "old").await;
    bench.refused("write_file", json!({"path": "a", "content": "new"}), "checkpoints").await;
    assert_eq!(bench.get("a").await, b"old");
}
