//! File checkpoints: a file is changed only once its old content can be brought back.

use std::fs;

use hermes_testkit::{ModelServer, Reply};
use serde_json::json;

use super::inject::{Disk, Kill};
use crate::support::{Sandbox, said};

const EDIT: &[&str] = &["-z", "Edit it"];

/// Answers with the tool's result.
fn editor() -> ModelServer {
    ModelServer::from_fn(|request| match said(request, "tool").pop() {
        Some(result) => Reply::text(result),
        None => {
            Reply::call("patch", json!({"path": "a", "old_string": "old", "new_string": "new"}))
        }
    })
}

fn with_a_file(server: &ModelServer) -> Sandbox {
    let sandbox = Sandbox::with_model(server, "");
    fs::write(sandbox.work().join("a"), "old\n").unwrap();
    sandbox
}

fn content(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.work().join("a")).unwrap()
}

#[test]
#[ignore = "needs the right to mount"]
fn on_a_disk_that_refuses() {
    let server = editor();
    for disk in [Disk::ReadOnly, Disk::Room(0), Disk::Room(4), Disk::Room(8)] {
        let sandbox = with_a_file(&server);
        let result = disk.run(&sandbox, "cache/file-checkpoints", EDIT).ok();
        assert!(disk.is_named_in(&result), "{disk:?}: {result}");
        assert_eq!(content(&sandbox), "old\n");
    }
}

#[test]
#[ignore = "needs strace"]
fn killed_at_each_step() {
    let server = editor();
    Kill::at_each_step(|kill| {
        let sandbox = with_a_file(&server);
        let was_killed = kill.run(&sandbox, EDIT);
        if !was_killed || content(&sandbox) != "old\n" {
            assert_eq!(content(&sandbox), "new\n", "{kill:?}");
            sandbox.run_with_input(&["chat", "-c"], "/rollback 1\n").ok();
            assert_eq!(content(&sandbox), "old\n", "{kill:?}");
        }
        was_killed
    });
}

#[test]
fn with_other_writers() {
    let server = ModelServer::from_fn(|request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        let text = said(request, "user").pop().unwrap();
        let path = text.split_whitespace().next().unwrap();
        match last["role"] == "tool" {
            true => Reply::text("Done."),
            false => Reply::call(
                "patch",
                json!({"path": path, "old_string": "old", "new_string": "new"}),
            ),
        }
    });
    let (sandbox, names) = (with_a_file(&server), ["b", "c", "d"]);
    sandbox.run(&["-z", "a"]).ok();
    let files = names.map(|name| sandbox.work().join(name));
    files.iter().for_each(|file| fs::write(file, "old\n").unwrap());
    let contents = || files.each_ref().map(|file| fs::read_to_string(file).unwrap());

    for writer in sandbox.run_at_once(names.map(|name| ["-c", "-z", name])) {
        writer.ok();
    }
    assert_eq!(contents(), ["new\n"; 3]);
    sandbox.run_with_input(&["chat", "-c"], "/rollback 3\n").ok();
    assert_eq!(contents(), ["old\n"; 3]);
    assert_eq!(content(&sandbox), "new\n");
}
