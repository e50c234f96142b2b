//! SSH, against a real server.

use hermes_tools::{Shells, SshEnv};

use super::{eventually, is_running, owner_shell, refusal, required, run_once};

fn server() -> SshEnv {
    SshEnv::new(required("HERMES_TEST_SSH"))
        .with_port(required("HERMES_TEST_SSH_PORT").parse().unwrap())
        .with_key(required("HERMES_TEST_SSH_KEY"))
        .with_option("IdentitiesOnly=yes")
        .with_option("IdentityAgent=none")
        .with_option("UserKnownHostsFile=/dev/null")
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn passes_the_suite() {
    super::check_backend(server()).await;
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn the_folder_is_expanded_and_checked_on_the_server() {
    let home = run_once(server(), "mkdir -p ~/'my site'; printf %s ~").await;
    assert_ne!(home, std::env::var("HOME").unwrap_or_default());
    assert_eq!(
        run_once(server().with_folder("~/my site"), "pwd").await,
        format!("{home}/my site\n")
    );
    assert!(refusal(server().with_folder("~/absent")).await.contains("`~/absent` of the ssh"));
}

#[tokio::test]
#[ignore = "needs sshd on this machine"]
async fn a_broken_connection_kills_its_jobs_and_is_made_again() {
    let shells = Shells::new(server());
    let shell = owner_shell(&shells).await;
    let mut jobs = Vec::new();
    // More than the ten sessions that sshd allows one connection.
    for _ in 0..12 {
        jobs.push(shell.spawn("sleep 600").await.unwrap());
    }
    shells.close().await.unwrap();
    assert!(jobs[0].wait().await.is_err());
    eventually("the job to die", || !is_running(jobs[0].pid())).await;
    assert_eq!(shell.run("echo again").await.unwrap().text, "again\n");
    shells.close().await.unwrap();
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_refused_login_is_an_error() {
    let refused = refusal(server().with_option("PubkeyAuthentication=no")).await;
    assert!(refused.contains("Permission denied"), "{refused}");
}

#[tokio::test]
async fn a_destination_cannot_be_an_option() {
    assert!(refusal(SshEnv::new("-oProxyCommand=true")).await.contains("is not `host`"));
}
