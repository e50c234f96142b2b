//! Modal, against a fake SDK that really runs the commands.

use std::path::Path;

use hermes_tools::{ContainerOptions, ModalEnv, Shells};

use super::{FAKES, eventually, owner_shell, refusal, required, run_once};

fn fake(root: &Path, change: impl FnOnce(&mut ContainerOptions)) -> ModalEnv {
    let mut options = ContainerOptions::default();
    change(&mut options);
    ModalEnv::new(root.join("state"), options)
        .with_variable("PYTHONPATH", format!("{FAKES}/modal_sdk"))
        .with_variable("PYTHONDONTWRITEBYTECODE", "1")
        .with_variable("FAKE_MODAL", root.to_str().unwrap())
        .with_variable("MODAL_TOKEN_ID", "test-token")
}

fn folders(root: &Path, prefix: &str) -> Vec<std::path::PathBuf> {
    let entries = root.read_dir().unwrap().flatten();
    entries
        .filter(|entry| entry.file_name().to_str().unwrap().starts_with(prefix))
        .map(|entry| entry.path())
        .collect()
}

#[tokio::test]
#[ignore = "needs Python and Modal's SDK"]
async fn passes_the_suite_on_the_fake_with_calls_that_fit_the_real_sdk() {
    let root = tempfile::tempdir().unwrap();
    super::check_backend(fake(root.path(), |_| {})).await;
    assert!(folders(root.path(), "sb-").is_empty(), "every sandbox is terminated");

    let mut check = std::process::Command::new(required("HERMES_TEST_MODAL_PYTHON"));
    let checked = check
        .arg(format!("{FAKES}/check_modal.py"))
        .arg(root.path().join("calls"))
        .output()
        .unwrap();
    assert_eq!(checked.stdout, b"11 calls fit\n", "{}", String::from_utf8_lossy(&checked.stderr));
}

#[tokio::test]
#[ignore = "needs a Modal account"]
async fn live_modal_passes_the_suite() {
    let state = tempfile::tempdir().unwrap();
    super::check_backend(ModalEnv::new(state.path(), ContainerOptions::default())).await;
}

#[tokio::test]
#[ignore = "needs Python"]
async fn files_survive_a_drop_and_a_sandbox_that_expired_is_made_again() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    owner_shell(&Shells::new(fake(root, |_| {}))).await.run("echo kept > file").await.unwrap();
    eventually("the sandbox to end", || folders(root, "sb-").is_empty()).await;

    let shells = Shells::new(fake(root, |_| {}));
    let shell = owner_shell(&shells).await;
    std::fs::remove_dir_all(&folders(root, "sb-")[0]).unwrap();
    assert_eq!(shell.run("cat ~/file").await.unwrap().text.lines().last(), Some("kept"));
    shells.close().await.unwrap();

    let changed = refusal(fake(root, |options| options.image = "other".into())).await;
    assert!(changed.contains("not other; change the image back"), "{changed}");
    folders(root, "im-").iter().for_each(|snapshot| std::fs::remove_dir_all(snapshot).unwrap());
    assert_eq!(run_once(fake(root, |_| {}), "ls").await, "");
}

#[tokio::test]
#[ignore = "needs Python"]
async fn what_is_missing_or_damaged_is_named() {
    let root = tempfile::tempdir().unwrap();
    let env = fake(root.path(), |_| {});
    assert!(refusal(env.clone().with_python("/no/python")).await.contains("was not found"));
    assert!(
        refusal(env.clone().with_variable("MODAL_TOKEN_ID", "")).await.contains("Token missing")
    );

    let record = root.path().join("state/default.json");
    std::fs::create_dir(root.path().join("state")).unwrap();
    std::fs::write(&record, r#"{"version": 2, "image": "", "snapshot": ""}"#).unwrap();
    assert!(refusal(env).await.contains("from a newer version"));
    assert!(std::fs::read_to_string(record).unwrap().contains("2"));
}
