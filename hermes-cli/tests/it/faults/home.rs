//! The home as a whole on a disk that refuses, and files that cannot simply be renamed over.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use hermes_testkit::{ModelServer, tree};

use super::inject::{Disk, run_under};
use crate::support::Sandbox;

const SET: &[&str] = &["config", "set", "agent.max_turns", "5"];
const SAVED: &str = "# outside\nagent:\n  max_turns: 5\n";

#[test]
#[ignore = "needs the right to mount"]
fn a_full_or_read_only_disk_is_named_as_the_cause_and_no_file_changes() {
    let server = ModelServer::from_fn(|_| "Fine.".into());
    let sandbox = Sandbox::with_model(&server, "");
    sandbox.write(".env", "A_API_KEY=old\n");
    sandbox.run(&["-z", "Hi"]).ok();
    let read = |name: &str| fs::read(sandbox.home().join(name)).unwrap();
    let files = || ["config.yaml", ".env", "state.db"].map(read);
    let before = files();
    let commands: [&[&str]; 4] =
        [&["-c", "-z", "Again"], SET, &["config", "set", "A_API_KEY", "new"], &["doctor"]];
    for disk in [Disk::ReadOnly, Disk::Room(0)] {
        for args in commands {
            let run = disk.run(&sandbox, "", args);
            let said = format!("{}{}", run.stdout, run.stderr);
            assert!(run.code == Some(1) && disk.is_named_in(&said), "{args:?}: {run:#?}");
        }
        assert!(files() == before, "{disk:?}");
    }
}

/// Sets a value while `config.yaml` is a mount of `real`, and returns the exit code and `real`.
fn set_in_a_mount(sandbox: &Sandbox, wrapper: &[&str]) -> (Option<i32>, String) {
    let real = sandbox.work().join("real");
    sandbox.write("config.yaml", "");
    fs::write(&real, "# outside\n").unwrap();
    let mount = r#"mount --bind real ~/.hermes/config.yaml; exec "$@""#;
    let unshare: &[&str] = &["unshare", "-m", "sh", "-ec", mount, "sh"];
    let run = run_under(sandbox, &[unshare, wrapper].concat(), SET);
    (run.code, fs::read_to_string(real).unwrap())
}

/// The content of each temporary file in the home.
fn left_aside(sandbox: &Sandbox) -> Vec<String> {
    let mut files = tree(&sandbox.home(), &[]);
    files
        .retain(|path, _| hermes_files::is_left_aside(path.file_name().unwrap().to_str().unwrap()));
    files.into_values().map(|bytes| String::from_utf8(bytes).unwrap()).collect()
}

#[test]
#[ignore = "needs the right to mount"]
fn a_config_that_is_a_mount_of_its_own_is_saved_in_place() {
    let sandbox = Sandbox::new();
    assert_eq!(set_in_a_mount(&sandbox, &[]), (Some(0), SAVED.to_owned()));
    let mut names: Vec<_> =
        fs::read_dir(sandbox.home()).unwrap().map(|file| file.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["config.yaml", "config.yaml.lock"]);
}

#[test]
#[ignore = "needs the right to mount, and strace"]
fn a_kill_while_saving_in_place_leaves_a_whole_copy_beside_it() {
    let sandbox = Sandbox::new();
    // The first sync is of the copy, and the second comes between the two halves of the rewrite.
    let strace = ["strace", "-f", "-o", "/dev/null", "--inject=fsync:signal=KILL:when=2"];
    assert_eq!(set_in_a_mount(&sandbox, &strace).0, None);
    assert_eq!(left_aside(&sandbox), [SAVED]);
}

#[test]
#[ignore = "needs root"]
fn a_member_of_a_files_group_who_cannot_keep_its_owner_still_keeps_the_group() {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "");
    let file = sandbox.home().join("config.yaml");
    chown(&file, Some(1234), Some(5678)).unwrap();
    run_under(&sandbox, &["setpriv", "--groups", "5678", "--bounding-set", "-chown"], SET).ok();
    let saved = fs::metadata(file).unwrap();
    assert_eq!((saved.uid(), saved.gid()), (0, 5678));
}
