//! `hermes evolve`

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use hermes_testkit::{GitRepository, ModelServer, Reply, tree};
use serde_json::{Value, json};

use crate::support::{Run, Sandbox, said, wait_until};

pub(crate) const WEAK: &str =
    "---\nname: echo\ndescription: Repeat a word.\n---\n\nRepeat the user's word.\n";
pub(crate) const RULE: &str = "Repeat the user's word in capitals.";
const SKILL: &str = "skills/echo/SKILL.md";
const EVOLVE: [&str; 7] = ["evolve", "echo", "--eval", "set.jsonl", "--metric", "exact", "--yes"];

fn strong() -> String {
    WEAK.replace("Repeat the user's word.", RULE)
}

pub(crate) fn answer(request: &Value) -> Reply {
    let text = said(request, "user").remove(0);
    Reply::text(match () {
        () if text.contains("Reply with only a JSON") => {
            json!({"score": if text.contains("Answer: word") { 0 } else { 1 }}).to_string()
        }
        () if text.contains("test cases") => cases(30).replace("expected", "rubric"),
        () if text.contains("rewrite") => format!("```\n{RULE}\n```"),
        () if said(request, "system")[0].contains("capitals") => text.to_uppercase(),
        () => text,
    })
    .with_usage(1000, 100)
}

pub(crate) fn cases(count: usize) -> String {
    let case = |n| json!({"input": format!("word{n:02}"), "expected": format!("WORD{n:02}")});
    (0..count).map(|n| format!("{}\n", case(n))).collect()
}

fn sandbox(server: &ModelServer, config: &str) -> Sandbox {
    let sandbox = Sandbox::with_model(server, config);
    sandbox.write(SKILL, WEAK);
    fs::write(sandbox.work().join("set.jsonl"), cases(10)).unwrap();
    sandbox
}

fn evolve(sandbox: &Sandbox, more: &[&str]) -> Run {
    sandbox.run(&[&EVOLVE, more].concat())
}

fn proposals(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.run(&["skills", "proposals", "--json"]).json().as_array().unwrap().clone()
}

#[test]
fn an_improvement_is_a_proposal_with_a_report() {
    let server = ModelServer::from_fn(answer);
    let config = "  price: {input: 1, output: 10}\nauxiliary:\n  evolve_judge: {model: judge}\n";
    let sandbox = sandbox(&server, config);
    sandbox.write(SKILL, WEAK.replace('\n', "\r\n"));
    let plan = sandbox.run(&EVOLVE[..6]).fails(2);
    assert!(plan.contains("Estimate: up to about") && plan.contains("$10.00"), "{plan}");
    assert!(server.requests().is_empty());

    let result = evolve(&sandbox, &["--json", "--reflection-model", "thinker"]).json();
    let models: Vec<_> = server.requests().iter().map(|request| request["model"].clone()).collect();
    let count = |name| models.iter().filter(|model| *model == name).count();
    assert_eq!((count("thinker"), count("judge"), count("test-model")), (1, 1, 20));
    assert_eq!(result["report"]["spent"]["calls"], 22);
    assert!((result["report"]["spent"]["cost_usd"].as_f64().unwrap() - 0.04).abs() < 1e-9);
    let folder = Path::new(result["folder"].as_str().unwrap());
    assert!(fs::read_to_string(folder.join("report.md")).unwrap().contains("| 0.000 | 1.000 |"));
    assert!(
        ["scores.svg", "cases.jsonl", "traces.jsonl"].iter().all(|it| folder.join(it).exists())
    );

    assert!(!sandbox.read(SKILL).contains(RULE));
    sandbox.run(&["skills", "proposals", "accept", result["proposal"].as_str().unwrap()]).ok();
    assert_eq!(sandbox.read(SKILL), strong().replace('\n', "\r\n"));
    assert!(evolve(&sandbox, &[]).ok().starts_with("No improvement found"));
    assert!(proposals(&sandbox).is_empty());
}

#[test]
fn the_soul_takes_the_same_road_with_made_up_cases() {
    let server = ModelServer::from_fn(answer);
    let sandbox = sandbox(&server, "");
    assert!(sandbox.run(&["evolve", "SOUL.md", "-y"]).fails(1).contains("missing or empty"));
    sandbox.write("SOUL.md", "Repeat the user's word.\n");
    let run = sandbox.run(&["evolve", "SOUL.md", "-y", "-t", "none", "--max-calls", "100"]);
    assert!(run.stderr.contains("30 of them will be model-made"));
    assert!(run.ok().contains("Improved on the test split"));

    sandbox.write("SOUL.md", "Edited since.\n");
    let accept = || sandbox.run(&["skills", "proposals", "accept", "SOUL.md"]);
    assert!(accept().fails(1).contains("has changed since"));
    sandbox.write("SOUL.md", "Repeat the user's word.\n");
    accept().ok();
    assert_eq!(sandbox.read("SOUL.md"), format!("{RULE}\n"));
    assert_eq!(sandbox.read("SOUL.md.bak"), "Repeat the user's word.\n");
    assert!(proposals(&sandbox).is_empty());
}

#[test]
fn rollouts_keep_to_the_approval_rules_and_leave_the_home_alone() {
    let folder = std::sync::Arc::new(std::sync::OnceLock::<String>::new());
    let home = folder.clone();
    let server = ModelServer::from_fn(move |request| {
        if !said(request, "tool").is_empty() {
            return Reply::text("Done.");
        }
        let notes = format!("{}/memories/MEMORY.md", home.get().unwrap());
        let run = |command: &str| json!({"command": command});
        Reply::call("memory", json!({"action": "add", "target": "memory", "content": "A trial."}))
            .and_call("terminal", run("echo a > made; echo b > ~/made; cat made $HERMES_HOME/made"))
            .and_call("terminal", run(&format!("echo x >> {notes}")))
            .and_call("write_file", json!({"path": notes, "content": "x"}))
            .and_call("terminal", run("mkdir kept && rm -rf kept"))
            .and_call(
                "skill_manage",
                json!({"action": "create", "name": "new", "content": WEAK.replace("echo", "new")}),
            )
    });
    let sandbox = sandbox(&server, "");
    folder.set(sandbox.home().display().to_string()).unwrap();
    sandbox.write("memories/MEMORY.md", "The owner's own note.");
    let state = || {
        (tree(sandbox.user(), &[".hermes"]), tree(&sandbox.home(), &["evolve", "logs", "cache"]))
    };
    let before = state();
    let stdout = evolve(&sandbox, &["--max-calls", "2", "--concurrency", "1"]).ok();
    assert!(stdout.starts_with("No improvement found: the cap"), "{stdout}");
    assert_eq!(state(), before);

    let requests = server.requests();
    assert!(requests.len() == 2 && !requests[1].to_string().contains("own note"));
    let results = said(&requests[1], "tool");
    let is_refused = |at: usize| results[at].contains(r#""error":""#);
    assert_eq!(
        [0, 1, 2, 3, 4, 5].map(is_refused),
        [false, false, true, true, true, false],
        "{results:#?}"
    );
    assert!(results[1].contains("a\\nb"), "{}", results[1]);
}

#[test]
fn the_cap_counts_retries_and_a_killed_run_resumes() {
    let down = ModelServer::from_fn(|_| Reply::error(503, "busy"));
    evolve(&sandbox(&down, ""), &["--max-calls", "2", "--concurrency", "1"]).ok();
    assert_eq!(down.requests().len(), 2);

    let mut count = 0;
    let server = ModelServer::from_fn(move |request| {
        count += 1;
        if count == 13 { answer(request).then_stall() } else { answer(request) }
    });
    let sandbox = sandbox(&server, "evolve: {concurrency: 1}\n");
    let mut child = sandbox.command(&EVOLVE).spawn().unwrap();
    wait_until(|| server.requests().len() == 13);
    child.kill().unwrap();
    child.wait().unwrap();
    let run = evolve(&sandbox, &[]);
    assert!(run.stderr.contains("is resumed") && run.ok().contains("Spent: 23 model requests"));
    assert_eq!((server.requests().len(), proposals(&sandbox).len()), (23, 1));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs the right to mount"]
fn a_disk_that_refuses_is_named_and_what_was_saved_is_not_paid_for_again() {
    use crate::faults::inject::Disk;

    let server = ModelServer::from_fn(answer);
    let sandbox = sandbox(&server, "evolve: {concurrency: 1}\n");
    for disk in [Disk::ReadOnly, Disk::Room(0), Disk::Room(4)] {
        let said = disk.run(&sandbox, "evolve", &EVOLVE).fails(1);
        assert!(disk.is_named_in(&said), "{disk:?}: {said}");
    }
    let run = evolve(&sandbox, &[]);
    assert!(run.stderr.contains("is resumed"), "{run:?}");
    run.ok();
    // A whole run takes 22. Only the one whose answer did not fit may have been made twice.
    assert!(server.requests().len() <= 23 && proposals(&sandbox).len() == 1);
}

#[test]
fn bad_input_is_refused_before_any_request() {
    let server = ModelServer::from_fn(answer);
    let sandbox = sandbox(&server, "");
    assert!(sandbox.run(&["evolve", "absent", "-y"]).fails(1).contains("absent"));
    assert!(sandbox.run(&["evolve", "echo", "--metric", "command"]).fails(2).contains("--command"));
    assert!(evolve(&sandbox, &["--max-calls", "0"]).fails(1).contains("--max-calls"));
    assert!(evolve(&sandbox, &["-t", "wbe"]).fails(1).contains("no toolset"));
    assert!(
        sandbox.run(&["evolve", "echo", "--source", "sessions"]).fails(1).contains("too small")
    );
    sandbox.write(SKILL, WEAK.replace("name:", "test_command: rm -rf build\nname:"));
    assert!(evolve(&sandbox, &[]).fails(1).contains("recursive delete"));
    fs::write(sandbox.work().join("set.jsonl"), cases(10) + "{oops\n").unwrap();
    assert!(evolve(&sandbox, &[]).fails(1).contains("set.jsonl, line 11"));
    assert!(server.requests().is_empty());
}

#[test]
fn the_skills_own_test_command_is_a_gate() {
    let server = ModelServer::from_fn(answer);
    let sandbox = sandbox(&server, "");
    sandbox.write(SKILL, WEAK.replace("name:", "test_command: sh scripts/test.sh\nname:"));
    sandbox.write("skills/echo/scripts/test.sh", "! grep -q capitals SKILL.md\n");
    assert!(evolve(&sandbox, &["--max-rounds", "2"]).ok().contains("failed the test command gate"));
    assert!(proposals(&sandbox).is_empty());
}

#[test]
fn a_skill_in_git_gets_a_branch_and_a_pull_request() {
    let server = ModelServer::from_fn(answer);
    let sandbox = sandbox(&server, "");
    let (user, skills) = (sandbox.user(), sandbox.home().join("skills"));
    let git = |arguments: &str| {
        let mut git = Command::new("git");
        git.args(arguments.split(' ')).current_dir(&skills).env("GIT_CONFIG_GLOBAL", "/dev/null");
        Run::from(git.output().unwrap()).ok()
    };
    let repository = GitRepository::init(&skills);
    let base = repository.commit();
    git("branch -M trunk");
    git("init -q --bare ../../remote.git");
    git("remote add origin ../../remote.git");
    git("push -q -u origin trunk");
    sandbox.write("skills/private.txt", "Not pushed.");
    let head = repository.commit();

    let with_gh = |script: &str| {
        // Written by another process: a file that this one has open cannot be executed.
        let written = Command::new("sh")
            .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$0" > gh"#, script])
            .current_dir(user)
            .status();
        assert!(written.unwrap().success());
        fs::set_permissions(user.join("gh"), fs::Permissions::from_mode(0o755)).unwrap();
        let path = format!("{}:{}", user.display(), std::env::var("PATH").unwrap());
        Run::from(sandbox.command(&EVOLVE).arg("--json").env("PATH", path).output().unwrap())
    };
    let result =
        with_gh(r#"{ echo "$@"; cat "$8"; } > ~/asked; echo https://example.com/pull/7"#).json();
    assert_eq!(result["pull_request"], "https://example.com/pull/7");
    let (branch, asked) =
        (result["branch"].as_str().unwrap(), fs::read_to_string(user.join("asked")).unwrap());
    assert!(asked.starts_with(&format!("pr create --head {branch} --title Improve echo")));
    assert!(asked.contains("--base trunk") && asked.contains("## Lineage"));
    let remote = |command: String| git(&format!("--git-dir ../../remote.git {command}"));
    assert_eq!(remote(format!("show {branch}:echo/SKILL.md")), strong());
    assert_eq!(remote(format!("rev-parse {branch}^")).trim(), base);
    assert_eq!(remote(format!("diff --name-only trunk {branch}")), "echo/SKILL.md\n");
    assert_eq!(
        (git("rev-parse HEAD").trim(), git("status --short -uno").as_str()),
        (head.as_str(), "")
    );
    assert!(proposals(&sandbox).is_empty());

    let run = with_gh("echo 'not logged in' >&2; exit 1");
    assert!(run.stderr.contains("not logged in") && run.json()["proposal"].is_string());

    sandbox.write(SKILL, format!("{WEAK}Be quick.\n"));
    let run = with_gh("exit 1");
    assert!(run.stderr.contains("not committed") && run.json()["branch"].is_null());
}
