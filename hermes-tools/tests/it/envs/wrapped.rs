//! A backend of a user's own, which wraps a program.

use std::process::Command;

use hermes_tools::testing::check_env;
use hermes_tools::{
    EnvError, EnvErrorKind, EnvInfo, ExecutionEnv, OpenRequest, Process, ProcessEvent,
    SpawnRequest, Workspace,
};
use hermes_types::async_trait;

/// Starts bash through `env`, as another backend would through `podman exec`.
#[derive(Clone)]
struct ThroughEnv {
    folder: String,
}

fn through_env(script: &str) -> Command {
    let mut command = Command::new("env");
    command.args(["-u", "BASH_ENV", "-u", "SHELLOPTS", "bash", "--norc", "-c", script]);
    command
}

#[async_trait]
impl ExecutionEnv for ThroughEnv {
    fn info(&self) -> EnvInfo {
        EnvInfo::new("env").with_folder(&self.folder).with_on_host(true).with_persistent(true)
    }

    async fn open(&self, _: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Workspace for ThroughEnv {
    async fn spawn(&self, request: &SpawnRequest) -> Result<Box<dyn Process>, EnvError> {
        request.start(through_env(&request.script))
    }

    fn folder(&self) -> String {
        self.folder.clone()
    }
}

#[tokio::test]
async fn passes_the_suite() {
    let folder = tempfile::tempdir().unwrap();
    check_env(ThroughEnv { folder: folder.path().display().to_string() }).await;
}

#[tokio::test]
async fn the_program_does_not_get_what_is_withheld() {
    let mut request = SpawnRequest::new(r#"printf %s "$SHOWN,$HIDDEN"; exit 3"#);
    request.withheld.push("HIDDEN".into());
    let mut command = through_env(&request.script);
    command.env("SHOWN", "a").env("HIDDEN", "b");
    let process = request.start(command).unwrap();
    let mut stdout = Vec::new();
    let status = loop {
        match process.read().await.unwrap() {
            ProcessEvent::Stdout(bytes) => stdout.extend(bytes),
            ProcessEvent::Exited(status) => break status,
            _ => {}
        }
    };
    assert_eq!(String::from_utf8(stdout).unwrap(), "a,");
    assert_eq!(status, 3);
}

#[tokio::test]
async fn a_missing_program_is_unavailable_and_named() {
    let folder = tempfile::tempdir().unwrap();
    let started = SpawnRequest::new("true").start(Command::new(folder.path().join("absent")));
    let Err(error) = started else { panic!("it started") };
    assert_eq!(error.kind(), EnvErrorKind::Unavailable);
    assert!(error.to_string().contains("absent` was not found"), "{error}");
}

#[test]
fn each_setter_sets_its_own_field() {
    let flags = |info: EnvInfo| [info.isolated, info.on_host, info.confined, info.persistent];
    let new = || EnvInfo::new("mine");
    assert_eq!(flags(new().with_isolated(true)), [true, false, false, false]);
    assert_eq!(flags(new().with_on_host(true)), [false, true, false, false]);
    assert_eq!(flags(new().with_confined(true)), [false, false, true, false]);
    assert_eq!(flags(new().with_persistent(true)), [false, false, false, true]);
    assert_eq!(new().with_folder("/work").folder.as_deref(), Some("/work"));
}
