//! The local backend, and what `Shells` does for every backend.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use hermes_tools::testing::check_env;
use hermes_tools::{
    EnvError, EnvErrorKind, EnvInfo, ExecutionEnv, LocalEnv, OpenRequest, Process, ShellOptions,
    Shells, SpawnRequest, Workspace,
};
use hermes_types::{UserId, async_trait};

use super::{eventually, in_own_process, is_running, own_process, owner_shell, passes};

#[tokio::test]
async fn passes_the_suite() {
    let folder = tempfile::tempdir().unwrap();
    check_env(LocalEnv::new(folder.path())).await;
}

#[tokio::test]
async fn a_missing_folder_is_named() {
    let shells = Shells::new(LocalEnv::new("/no/such/folder"));
    let error = shells.shell(&UserId::owner(), &"s".into()).await.unwrap_err();
    assert_eq!(error.kind(), EnvErrorKind::NotFound);
    assert!(error.to_string().contains("`/no/such/folder`"), "{error}");
}

#[tokio::test]
async fn oversized_and_impossible_input_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let shell = owner_shell(&Shells::new(LocalEnv::new(folder.path()))).await;
    for command in ["a\0b".to_owned(), "#".repeat(9 << 20)] {
        assert_eq!(shell.run(command).await.unwrap_err().kind(), EnvErrorKind::Invalid);
    }
    for path in ["", "a\0b", &"a/".repeat(3000)] {
        assert_eq!(shell.write(path, b"x").await.unwrap_err().kind(), EnvErrorKind::Invalid);
    }
    shell.run("ln -s loop loop").await.unwrap();
    assert!(shell.write("loop", b"x").await.unwrap_err().to_string().contains("symbolic links"));
}

#[tokio::test]
async fn keys_are_withheld_unless_passed_through() {
    if !in_own_process() {
        let mut test = own_process("envs::local::keys_are_withheld_unless_passed_through");
        test.envs([("OPENAI_API_KEY", "first value"), ("OPENAI_BASE_URL", "u"), ("ORDINARY", "1")]);
        passes(&mut test);
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let init = folder.path().join("rc");
    std::fs::write(&init, "export GROQ_API_KEY=g FROM_INIT=2; echo noise; read; cd /").unwrap();
    let mut options = ShellOptions::default();
    options.init_files = vec!["~/no-such-file".into(), init.to_str().unwrap().into()];
    options.variables.insert("GH_TOKEN".into(), "it's passed".into());
    let shells = Shells::with_options(LocalEnv::new(folder.path()), options);
    let shell = owner_shell(&shells).await;

    let show = "echo $OPENAI_API_KEY$OPENAI_BASE_URL$GROQ_API_KEY $ORDINARY $FROM_INIT $GH_TOKEN";
    assert_eq!(shell.run(show).await.unwrap().text, "1 2 it's passed\n");
    shell.spawn(format!("{show} > seen")).await.unwrap().wait().await.unwrap();
    assert_eq!(std::fs::read(folder.path().join("seen")).unwrap(), b"1 2 it's passed\n");
    assert!(!shells.mask("the first value").contains("first"));
}

#[tokio::test]
async fn an_init_file_that_exits_costs_only_its_settings() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("rc"), "exec sh").unwrap();
    let mut options = ShellOptions::default();
    options.init_files = vec!["./rc".into()];
    let shell = owner_shell(&Shells::with_options(LocalEnv::new(folder.path()), options)).await;
    assert_eq!(shell.run("echo fine").await.unwrap().text, "fine\n");
}

#[tokio::test]
async fn jobs_die_with_the_program_however_it_ends() {
    if in_own_process() {
        let shell = owner_shell(&Shells::new(LocalEnv::new("."))).await;
        let _job = shell.spawn("sleep 600 & echo $! > pid.tmp; mv pid.tmp pid").await.unwrap();
        return tokio::time::sleep(Duration::from_secs(120)).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut test = own_process("envs::local::jobs_die_with_the_program_however_it_ends");
    let mut program =
        test.current_dir(&folder).stdout(std::process::Stdio::null()).spawn().unwrap();
    eventually("the job to start", || folder.path().join("pid").exists()).await;
    let pid = std::fs::read_to_string(folder.path().join("pid")).unwrap();
    assert!(is_running(&pid));
    program.kill().unwrap();
    program.wait().unwrap();
    eventually("the job to die", || !is_running(&pid)).await;
}

/// A backend written outside the crate, which counts its open workspaces.
struct Counted(Arc<AtomicUsize>, Option<Box<dyn Workspace>>);

#[async_trait]
impl ExecutionEnv for Counted {
    fn info(&self) -> EnvInfo {
        EnvInfo::new("counted")
    }

    async fn open(&self, request: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        self.0.fetch_add(1, SeqCst);
        Ok(Box::new(Self(self.0.clone(), Some(LocalEnv::new("/").open(request).await?))))
    }
}

#[async_trait]
impl Workspace for Counted {
    async fn spawn(&self, request: &SpawnRequest) -> Result<Box<dyn Process>, EnvError> {
        self.1.as_ref().unwrap().spawn(request).await
    }

    async fn close(&self) -> Result<(), EnvError> {
        self.0.fetch_sub(1, SeqCst);
        Ok(())
    }
}

#[tokio::test]
async fn idle_workspaces_close_and_busy_ones_stay() {
    let open = Arc::new(AtomicUsize::new(0));
    let mut options = ShellOptions::default();
    options.idle_timeout = Duration::from_millis(50);
    let shells = Shells::with_options(Counted(open.clone(), None), options);
    assert_eq!(open.load(SeqCst), 0, "nothing starts before it is needed");

    let (ana, session) = (UserId::new("ana"), "s".into());
    let job = owner_shell(&shells).await.spawn("cat").await.unwrap();
    shells.shell(&ana, &session).await.unwrap().run("export KEPT=yes").await.unwrap();
    eventually("the idle workspace to close", || open.load(SeqCst) == 1).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert_eq!(open.load(SeqCst), 1, "a running job keeps its workspace open");
    drop(job);
    eventually("the other to close", || open.load(SeqCst) == 0).await;

    let kept =
        async || shells.shell(&ana, &session).await.unwrap().run("echo $KEPT").await.unwrap();
    assert_eq!(kept().await.text, "yes\n");
    shells.end_session(&ana, &session);
    assert_eq!(kept().await.text, "\n");
}

#[tokio::test]
#[should_panic(expected = "files outlive a workspace")]
async fn the_suite_catches_a_backend_that_misdescribes_itself() {
    struct Forgetful(LocalEnv);

    #[async_trait]
    impl ExecutionEnv for Forgetful {
        fn info(&self) -> EnvInfo {
            EnvInfo::new("forgetful")
        }

        async fn open(&self, request: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
            self.0.open(request).await
        }
    }
    let folder = tempfile::tempdir().unwrap();
    check_env(Forgetful(LocalEnv::new(folder.path()))).await;
}
