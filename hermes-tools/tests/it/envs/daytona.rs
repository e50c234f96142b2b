//! Daytona, against a fake server that really runs the commands.

use hermes_tools::{ContainerOptions, DaytonaEnv, Shells};

use super::daytona_fake::Fake;
use super::{FAKES, eventually, owner_shell, refusal, required, run_once};

fn env(fake: &Fake, change: impl FnOnce(&mut ContainerOptions)) -> DaytonaEnv {
    let mut options = ContainerOptions::default();
    change(&mut options);
    DaytonaEnv::new("test-key", options).with_base_url(&fake.url).with_target("eu")
}

/// Closes `shells` once its processes have been cleaned up. The fake's processes are this machine's,
/// so they would not end with their sandbox.
async fn close(fake: &Fake, shells: Shells) {
    eventually("the sessions to end", || fake.sessions.lock().unwrap().is_empty()).await;
    shells.close().await.unwrap();
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn passes_the_suite_on_the_fake() {
    let fake = Fake::start().await;
    super::check_backend(env(&fake, |_| {})).await;
    assert!(fake.sandboxes.lock().unwrap().iter().all(|sandbox| sandbox["state"] == "stopping"));
    eventually("the sessions to end", || fake.sessions.lock().unwrap().is_empty()).await;
}

#[tokio::test]
#[ignore = "needs a Daytona account"]
async fn live_daytona_passes_the_suite() {
    let mut options = ContainerOptions::default();
    options.persistent = false;
    super::check_backend(DaytonaEnv::new(required("DAYTONA_API_KEY"), options)).await;
}

#[tokio::test]
#[ignore = "needs Daytona's SDK"]
async fn our_requests_and_the_fake_agree_with_the_sdk() {
    let fake = Fake::start().await;
    run_once(env(&fake, |_| {}), "true").await;
    let bodies = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&bodies, &*fake.bodies.lock().unwrap()).unwrap();
    let mut check = tokio::process::Command::new(required("HERMES_TEST_DAYTONA_PYTHON"));
    check.arg(format!("{FAKES}/check_daytona.py")).arg(&fake.url).arg(bodies.path());
    let checked = check.env_clear().output().await.unwrap();
    assert_eq!(checked.stdout, b"the SDK agrees\n", "{}", String::from_utf8_lossy(&checked.stderr));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_stopped_sandbox_is_started_and_changed_settings_are_reported() {
    let fake = Fake::start().await;
    let shells = Shells::new(env(&fake, |_| {}));
    let shell = owner_shell(&shells).await;
    shell.write("file", b"kept").await.unwrap();
    eventually("the sessions to end", || fake.sessions.lock().unwrap().is_empty()).await;
    fake.sandboxes.lock().unwrap()[0]["state"] = "archived".into();
    assert_eq!(shell.run("cat file").await.unwrap().text, "kept");
    close(&fake, shells).await;

    let created = fake.bodies.lock().unwrap()[0].1.clone();
    assert_eq!(
        (&created["name"], &created["memory"], &created["disk"]),
        (&"hermes-default".into(), &5.into(), &10.into())
    );
    assert!(created["autoStopInterval"].as_u64().unwrap() > 0);
    let changed = refusal(env(&fake, |options| options.memory_mb = 1)).await;
    assert!(changed.contains("`hermes-default` was made with another"), "{changed}");

    let shells = Shells::new(env(&fake, |options| options.persistent = false));
    owner_shell(&shells).await;
    close(&fake, shells).await;
    assert_eq!(fake.sandboxes.lock().unwrap().len(), 1, "a temporary sandbox is deleted");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn six_hundred_files_go_in_a_few_requests() {
    let fake = Fake::start().await;
    let shells = Shells::new(env(&fake, |_| {}));
    let shell = owner_shell(&shells).await;
    let files: Vec<_> =
        (0..600).map(|n| (format!("{n}/SKILL.md"), b"Step one.".to_vec())).collect();
    // An upload has no JSON, but each is followed by a request that has.
    let requests = || fake.bodies.lock().unwrap().len();
    let before = requests();
    shell.replace_folder("skills", &files).await.unwrap();
    // A slow machine adds polls.
    let made = requests() - before;
    assert!(made < 50, "{made} requests");
    assert_eq!(shell.run("find skills -type f | wc -l").await.unwrap().text.trim(), "600");
    close(&fake, shells).await;
}

#[tokio::test]
async fn failures_are_named_and_create_nothing() {
    let fake = Fake::start().await;
    let wrong =
        DaytonaEnv::new("a wrong key", ContainerOptions::default()).with_base_url(&fake.url);
    let wrong = refusal(wrong).await;
    assert!(wrong.contains("check DAYTONA_API_KEY") && !wrong.contains("wrong key"), "{wrong}");
    *fake.down.lock().unwrap() = true;
    assert!(refusal(env(&fake, |_| {})).await.contains("503"));
    assert!(fake.sandboxes.lock().unwrap().is_empty());

    *fake.down.lock().unwrap() = false;
    let broken = refusal(env(&fake, |options| options.image = "broken".into())).await;
    assert!(broken.contains("`build_failed`: no such image"), "{broken}");
}
