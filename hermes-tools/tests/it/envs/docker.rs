//! Docker, against a fake client that really runs the commands.

use hermes_tools::{ContainerOptions, DockerEnv, ExecutionEnv, Shells};
use tempfile::TempDir;

use super::{FAKES, eventually, owner_shell, refusal, run_once};

struct Engine(TempDir);

impl Engine {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(format!("{FAKES}/docker"), folder.path().join("docker"))
            .unwrap();
        Self(folder)
    }

    fn env(&self, change: impl FnOnce(&mut ContainerOptions)) -> DockerEnv {
        let mut options = ContainerOptions::default();
        change(&mut options);
        DockerEnv::new(self.0.path().join("state"), options)
            .with_program(self.0.path().join("docker"))
    }

    fn set(&self, condition: &str) {
        std::fs::write(self.0.path().join(condition), "").unwrap();
    }

    fn calls(&self, verb: &str) -> Vec<String> {
        let calls = std::fs::read_to_string(self.0.path().join("calls")).unwrap();
        calls.lines().filter(|call| call.starts_with(verb)).map(str::to_owned).collect()
    }

    /// Whether each container is running, the stopped ones first.
    fn containers(&self) -> Vec<bool> {
        let containers = self.0.path().join("containers").read_dir().unwrap();
        let running = |entry: std::fs::DirEntry| {
            std::fs::read(entry.path().join("running")).is_ok_and(|state| state == b"true\n")
        };
        let mut states: Vec<_> = containers.flatten().map(running).collect();
        states.sort_unstable();
        states
    }
}

#[tokio::test]
async fn passes_the_suite_on_the_fake() {
    let engine = Engine::new();
    super::check_backend(engine.env(|_| {})).await;
    assert_eq!(
        engine.containers(),
        [false, false, true],
        "only the owner's container is left running"
    );
}

#[tokio::test]
#[ignore = "needs a Docker engine"]
async fn live_docker_passes_the_suite() {
    let (state, mut options) = (tempfile::tempdir().unwrap(), ContainerOptions::default());
    options.persistent = false;
    super::check_backend(DockerEnv::new(state.path(), options)).await;
}

#[tokio::test]
async fn flags_follow_the_settings_and_guests_get_no_volumes() {
    let engine = Engine::new();
    let env = engine.env(|options| (options.network, options.cpus) = (false, 0.5));
    assert!(env.info().isolated && env.clone().with_volume("/a:/a:ro").info().isolated);
    let env = env.with_volume("/project:/workspace").with_arguments(["--env=A=1"]);
    assert!(!env.info().isolated);
    let shells = Shells::new(env);
    owner_shell(&shells).await;
    shells.shell(&"guest".into(), &"s".into()).await.unwrap();

    let [owner, guest] = &engine.calls("run")[..] else { panic!("expected two containers") };
    for flag in ["--cap-drop=ALL", "--network=none", "--cpus=0.5", "--memory=5120m", "--env=A=1"] {
        assert!(owner.contains(flag) && guest.contains(flag), "{flag} in {owner}");
    }
    assert!(owner.contains("/project:/workspace") && owner.matches(":/workspace").count() == 1);
    assert!(owner.contains("/state/default/home:/root") && !guest.contains("/project"));
}

#[tokio::test]
async fn a_container_is_reused_until_its_settings_change() {
    let engine = Engine::new();
    run_once(engine.env(|_| {}), "echo kept > file").await;
    assert_eq!(engine.containers(), [true]);
    run_once(engine.env(|_| {}).with_keep_running(false), "true").await;
    assert_eq!(engine.containers(), [false]);
    assert_eq!(run_once(engine.env(|_| {}), "cat file").await, "kept\n");
    assert_eq!(engine.calls("run").len(), 1);

    assert_eq!(run_once(engine.env(|options| options.memory_mb = 64), "cat file").await, "kept\n");
    assert!(engine.calls("run")[1].contains("--memory=64m"));

    let other_image =
        || engine.env(|options| (options.memory_mb, options.image) = (64, "other:1".into()));
    assert_eq!(run_once(other_image(), "cat file").await, "kept\n");
    assert!(engine.calls("run")[2].ends_with(" other:1 infinity"));
    assert_eq!(run_once(other_image().with_volume("/data:/data:ro"), "cat file").await, "kept\n");
    assert!(engine.calls("run")[3].contains("--volume=/data:/data:ro"));
    assert_eq!(engine.containers(), [true]);
}

#[tokio::test]
async fn a_removed_container_is_made_again_and_a_temporary_one_is_removed() {
    let engine = Engine::new();
    engine.set("no-quota");
    let shells = Shells::new(engine.env(|options| options.persistent = false));
    let shell = owner_shell(&shells).await;
    shell.run("cd /; export KEPT=yes").await.unwrap();
    std::fs::remove_dir_all(engine.0.path().join("containers")).unwrap();
    assert_eq!(shell.run("echo $KEPT").await.unwrap().text, "yes\n");
    assert!(!engine.calls("run").last().unwrap().contains("--storage-opt"));

    drop((shell, shells));
    eventually("the container to go", || engine.containers().is_empty()).await;
}

#[tokio::test]
async fn a_missing_or_stopped_engine_is_an_error() {
    let engine = Engine::new();
    let missing = refusal(engine.env(|_| {}).with_program("/no/docker")).await;
    assert!(missing.contains("`/no/docker` was not found"), "{missing}");
    let flag = refusal(engine.env(|options| options.image = "--privileged".into())).await;
    assert!(flag.contains("not the name of an image"), "{flag}");
    engine.set("down");
    assert!(refusal(engine.env(|_| {})).await.contains("Is the docker daemon running?"));
    assert!(engine.calls("run").is_empty());
}
