//! `hermes skills`, `hermes curator`, and skills in a turn.

use hermes_testkit::{ModelServer, Reply, shared, tree};
use serde_json::{Value, json};

use crate::support::Sandbox;

const LONG_AGO: &str = "2020-01-01T00:00:00+00:00";

fn add(sandbox: &Sandbox, path: &str, name: &str) {
    let text = format!("---\nname: {name}\ndescription: How to {name}.\n---\nStep one.\n");
    sandbox.write(&format!("{path}/SKILL.md"), text);
}

fn local_names(sandbox: &Sandbox) -> Vec<String> {
    let listed = sandbox.run(&["skills", "list", "--json", "--source", "local"]).json();
    listed.as_array().unwrap().iter().map(|skill| skill["name"].as_str().unwrap().into()).collect()
}

#[test]
fn the_config_decides_what_the_model_is_offered() {
    let server = ModelServer::new(["Hi.", "Hi."]);
    let config = "skills:\n  external_dirs: [team]\n  disabled: [off-everywhere]\n  platform_disabled:\n    cli: [off-here]\n";
    let sandbox = Sandbox::with_model(&server, config);
    for name in ["tea", "off-everywhere", "off-here"] {
        add(&sandbox, &format!("skills/{name}"), name);
    }
    add(&sandbox, "team/deploy", "deploy");
    sandbox.write("skills/bad/SKILL.md", "---\nname: bad\ndescription: a: b\n---\nBody");
    let listed = sandbox.run(&["skills", "list"]);
    assert!(
        listed.stderr.contains("SKILL.md:3") && listed.stdout.contains("disabled"),
        "{}",
        listed.stderr
    );
    assert!(sandbox.run(&["skills", "view", "deploy"]).ok().ends_with("Step one.\n"));
    assert!(
        sandbox
            .run(&["skills", "view", "tea", "../../config.yaml"])
            .fails(1)
            .contains("not allowed")
    );

    sandbox.run(&["-z", "Hello"]).ok();
    let [request] = &server.requests()[..] else { panic!("a plain chat makes one request") };
    let prompt = request["messages"][0]["content"].as_str().unwrap();
    assert!(
        prompt.contains("- tea:") && prompt.contains("- deploy:") && !prompt.contains("- off-")
    );
    assert!(!prompt.contains("Step one."));
    sandbox.run(&["-s", "tea", "-z", "Hello"]).ok();
    assert!(server.requests()[1]["messages"][0].to_string().contains("Step one."));
    assert!(sandbox.run(&["-s", "coffee", "-z", "Hello"]).fails(1).contains("no skill `coffee`"));
}

#[test]
fn a_one_shot_run_learns_and_its_change_to_a_persons_skill_waits_for_them() {
    let patch = json!({"action": "patch", "name": "tea", "old_string": "one", "new_string": "two", "reason": "one was wrong"});
    let server = ModelServer::new([
        Reply::call("flag_lesson", json!({"kind": "correction"})),
        Reply::text("Noted."),
        Reply::call("skill_manage", patch),
        Reply::text("Patched."),
    ]);
    let sandbox = Sandbox::with_model(&server, "");
    add(&sandbox, "skills/tea", "tea");
    let run = sandbox.run(&["-z", "No, it is step two"]);
    assert!(run.stderr.contains("Proposed to change the skill `tea`"), "{}", run.stderr);
    assert_eq!(run.ok(), "Noted.\n");
    assert!(sandbox.read("skills/tea/SKILL.md").contains("Step one."));

    let waiting = sandbox.run(&["skills", "proposals", "--json"]).json();
    let id = waiting[0]["id"].as_str().unwrap();
    assert!(sandbox.run(&["skills", "proposals", "show", id]).ok().contains("+Step two."));
    sandbox.run(&["skills", "proposals", "accept", id]).ok();
    assert!(sandbox.run(&["skills", "history", "tea"]).ok().contains("one was wrong"));
    assert!(sandbox.run(&["skills", "diff", "tea"]).ok().contains("-Step one.\n+Step two."));
    sandbox.run(&["skills", "rollback", "tea"]).ok();
    assert!(sandbox.read("skills/tea/SKILL.md").contains("Step one."));
    assert!(sandbox.run(&["skills", "proposals", "reject", id]).fails(1).contains("no proposal"));
}

#[test]
fn the_curator_runs_restores_and_rolls_back() {
    let server = ModelServer::from_fn(|_| Reply::text("All kept."));
    let sandbox = Sandbox::with_model(&server, "");
    let mut usage = json!({});
    for name in ["old", "pinned", "scheduled", "written"] {
        add(&sandbox, &format!("skills/{name}"), name);
        usage[name] =
            json!({"created_by": (name != "written").then_some("agent"), "created_at": LONG_AGO});
    }
    sandbox.write("skills/.usage.json", usage.to_string());
    sandbox.write(
        "cron/jobs.json",
        json!({"jobs": [{"enabled": false, "skills": ["scheduled"]}]}).to_string(),
    );
    sandbox.run(&["curator", "pin", "pinned"]).ok();
    let folder = || tree(&sandbox.home().join("skills"), &[".curator_backups"]);
    let before = folder();

    assert!(sandbox.run(&["curator", "run", "--dry-run"]).ok().contains("`old`: archived"));
    assert_eq!(folder(), before);
    assert!(sandbox.run(&["curator", "run"]).ok().contains("All kept."));
    assert_eq!(local_names(&sandbox), ["pinned", "scheduled", "written"]);
    assert!(sandbox.run(&["curator", "status"]).ok().contains("(run 1): 1 archived"));
    sandbox.run(&["curator", "restore", "old"]).ok();
    assert_eq!(local_names(&sandbox).len(), 4);
    sandbox.run(&["curator", "rollback"]).ok();
    assert_eq!(folder(), before);

    sandbox.write("cron/jobs.json", "{");
    assert!(sandbox.run(&["curator", "run"]).fails(1).contains("jobs.json is damaged"));
    assert_eq!(folder(), before);
}

#[test]
fn a_turn_after_a_long_pause_is_followed_by_the_curator() {
    let sandbox_with = |config: &str| {
        let server = ModelServer::new(["Hi."]);
        let sandbox = Sandbox::with_model(&server, config);
        add(&sandbox, "skills/old", "old");
        sandbox.write(
            "skills/.usage.json",
            json!({"old": {"created_by": "agent", "created_at": LONG_AGO}}).to_string(),
        );
        sandbox.write("skills/.curator_state", json!({"last_run_at": LONG_AGO}).to_string());
        assert_eq!(sandbox.run(&["-z", "Hello"]).ok(), "Hi.\n");
        sandbox
    };
    assert!(local_names(&sandbox_with("")).is_empty());
    assert_eq!(local_names(&sandbox_with("curator: {enabled: false}\n")), ["old"]);
}

#[test]
#[ignore = "needs the third-party test data"]
fn seven_hundred_skills_add_little_to_a_request() {
    let server = ModelServer::new(["Hi.", "Hi."]);
    let external =
        format!("skills:\n  external_dirs: [{}]\n", json!(shared("fixtures/skills-corpus")));
    for config in ["", &external] {
        Sandbox::with_model(&server, config).run(&["-z", "Make an animated GIF for Slack"]).ok();
    }
    let requests: Vec<_> = server.requests().iter().map(Value::to_string).collect();
    let added = requests[1].chars().count() - requests[0].chars().count();
    println!("the skills add {added} characters");
    assert!((5000..=13_000).contains(&added) && requests[1].contains("slack-gif-creator"));
}

#[test]
#[ignore = "needs the third-party test data"]
fn the_originals_skills_and_records_are_understood() {
    let sandbox = Sandbox::copy_of(&shared("fixtures/python-home"));
    assert_eq!(
        local_names(&sandbox),
        ["release-checklist", "rotate-logs", "meeting-notes", "tea-guide"]
    );
    assert!(sandbox.run(&["curator", "status"]).ok().contains("1 tended, 1 pinned, 1 archived"));
    sandbox.run(&["curator", "restore", "old-fax"]).ok();
    assert!(local_names(&sandbox).contains(&"old-fax".into()));
}
