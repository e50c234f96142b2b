//! The local sandbox, on the real kernel.

use std::fs;

use hermes_tools::{EnvErrorKind, SandboxEnv, Shells};
use tempfile::TempDir;

use super::{in_own_process, own_process, owner_shell, passes, refusal, run_once};

/// A project folder, a home with a secret and a skill, and a file outside both.
fn layout() -> (TempDir, SandboxEnv) {
    let root = tempfile::tempdir().unwrap();
    let at = |path| root.path().join(path);
    fs::create_dir_all(at("home/skills")).unwrap();
    fs::create_dir(at("project")).unwrap();
    for (file, text) in
        [("home/.env", "KEY=secret"), ("home/skills/a", "skill"), ("outside", "kept")]
    {
        fs::write(at(file), text).unwrap();
    }
    std::os::unix::fs::symlink(at("home/.env"), at("link")).unwrap();
    let env =
        SandboxEnv::new(at("project")).with_hidden(at("home")).with_readable(at("home/skills"));
    (root, env)
}

#[tokio::test]
#[ignore = "needs Landlock"]
async fn passes_the_suite() {
    let (_root, env) = layout();
    super::check_backend(env.with_network(false)).await;
}

#[tokio::test]
#[ignore = "needs Landlock"]
async fn commands_and_file_calls_cannot_write_outside_or_read_secrets() {
    let (root, env) = layout();
    let shell = owner_shell(&Shells::new(env)).await;
    let allowed = "echo a > a && mv a $TMPDIR && cat $TMPDIR/a ../outside ../home/skills/a";
    assert_eq!(shell.run(allowed).await.unwrap().text, "a\nkeptskill");

    for forbidden in [
        "echo x > ../new",
        "echo x >> ../outside",
        "truncate -s 0 ../outside",
        "rm -f ../outside",
        "mv ../outside .",
        "echo x > ../home/skills/a",
        "cat ../home/.env",
        "cat ../link",
        "ln -s ../home/.env soft; cat soft",
        "ln ../home/.env hard",
    ] {
        let output = shell.run(forbidden).await.unwrap();
        assert!(
            output.exit_code != 0 && !output.text.contains("secret"),
            "{forbidden}: {output:?}"
        );
    }
    assert_eq!(shell.read("../home/.env", 0, 99).await.unwrap_err().kind(), EnvErrorKind::Denied);
    for path in ["../outside", "../new"] {
        assert_eq!(shell.write(path, b"x").await.unwrap_err().kind(), EnvErrorKind::Denied);
    }
    assert_eq!(fs::read(root.path().join("outside")).unwrap(), b"kept");
    fs::write(root.path().join("new"), "this program is not confined").unwrap();
}

#[tokio::test]
#[ignore = "needs Landlock"]
async fn a_home_inside_the_working_folder_stays_hidden() {
    let (root, _) = layout();
    let env = SandboxEnv::new(root.path()).with_hidden(root.path().join("home"));
    let attempts = "(cat home/.env; mv home moved; echo x > home/.env) 2>/dev/null; echo a > project/a; cat project/a";
    assert_eq!(run_once(env, attempts).await, "a\n");
    assert_eq!(fs::read(root.path().join("home/.env")).unwrap(), b"KEY=secret");
}

#[tokio::test]
#[ignore = "needs Landlock"]
async fn a_guest_cannot_read_the_others_work() {
    let (_root, env) = layout();
    let shells = Shells::new(env);
    let guest = async |name: &str| shells.shell(&name.into(), &"s".into()).await.unwrap();
    let (owner, ana, bo) = (owner_shell(&shells).await, guest("ana").await, guest("bo").await);
    for other in [owner, ana] {
        other.write("private", b"x").await.unwrap();
        let refused = bo.read(&other.resolve("private"), 0, 1).await.unwrap_err();
        assert_eq!(refused.kind(), EnvErrorKind::Denied);
    }
}

#[tokio::test]
#[ignore = "needs Landlock"]
async fn the_network_is_off_on_request() {
    let (_root, env) = layout();
    let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let (tcp, udp) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let reach = format!(
        "for to in tcp/127.0.0.1/{tcp} udp/127.0.0.1/{udp}; do (: > /dev/$to) 2>/dev/null; echo $?; done"
    );
    assert_eq!(run_once(env.clone(), &reach).await, "0\n0\n");
    assert_eq!(run_once(env.with_network(false), &reach).await, "1\n1\n");
}

#[tokio::test]
async fn nothing_runs_on_a_kernel_without_landlock() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    if !in_own_process() {
        passes(&mut own_process("envs::sandbox::nothing_runs_on_a_kernel_without_landlock"));
        return;
    }
    let calls = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
    let (missing, architecture) =
        (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, missing, architecture).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();

    let (_root, env) = layout();
    assert!(refusal(env).await.contains("Landlock turned on, so nothing was run"));
}
