//! Homes on file systems that refuse: each test mounts its own, in a private mount namespace.

use std::process::Command;

use hermes_testkit::ModelServer;

use crate::support::{Run, Sandbox};

/// Runs a script in which `$H` is the home and `try ARGS` runs the binary and prints its exit code.
fn with_mounts(sandbox: &Sandbox, script: &str) -> String {
    let prelude = r#"H=$HOME/.hermes; try() { "$0" "$@" 2>&1 && echo exit=0 || echo "exit=$?"; }"#;
    let mut shell = Command::new("unshare");
    shell.args(["-m", "sh", "-ec", &format!("{prelude}\n{script}"), env!("CARGO_BIN_EXE_hermes")]);
    shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", sandbox.user());
    Run::from(shell.current_dir(sandbox.work()).output().unwrap()).ok()
}

/// Each command must fail and name one of `causes`, and the user's files must stay as they were.
fn refuses_clearly(mount: &str, causes: [&str; 2]) {
    let server = ModelServer::from_fn(|_| "Fine.".into());
    let sandbox = Sandbox::with_model(&server, "");
    sandbox.write(".env", "A_API_KEY=old\n");
    sandbox.run(&["-z", "Hi"]).ok();
    let commands = "try -c -z Again; try config set agent.max_turns 5; try config set A_API_KEY new; try doctor";
    let sums = "cksum $H/config.yaml $H/.env $H/state.db";
    let printed = with_mounts(
        &sandbox,
        &format!("{mount}\nold=$({sums})\n{commands}\n[ \"$old\" = \"$({sums})\" ]"),
    );
    let failures: Vec<_> = printed.split_terminator("exit=1\n").collect();
    assert!(
        failures.len() == 4
            && failures.iter().all(|said| causes.iter().any(|cause| said.contains(cause))),
        "{printed}"
    );
}

#[test]
#[ignore = "needs the right to mount"]
fn a_read_only_home_is_named_as_the_cause() {
    refuses_clearly("mount --bind $H $H; mount -o remount,bind,ro $H", ["read-only", "writable"]);
}

#[test]
#[ignore = "needs the right to mount"]
fn a_full_disk_is_named_as_the_cause() {
    let mount = "cp -R $H copy; mount -t tmpfs -o size=4m none $H; cp -R copy/. $H
                 cat /dev/zero >$H/filler 2>/dev/null || true";
    refuses_clearly(mount, ["disk is full", "space"]);
}

#[test]
#[ignore = "needs the right to mount"]
fn a_config_that_is_a_mount_of_its_own_is_saved_in_place() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "");
    let script = "echo '# outside' >real; mount --bind real $H/config.yaml
                  try config set agent.max_turns 5 >/dev/null; cat real; ls -A $H";
    let wanted = "# outside\nagent:\n  max_turns: 5\nconfig.yaml\nconfig.yaml.lock\n";
    assert_eq!(with_mounts(&sandbox, script), wanted);
}
