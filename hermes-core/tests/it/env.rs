//! The environment layer.

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::skills::{InMemorySkills, SkillFile, SkillFiles};
use hermes_core::tools::testing::ScriptedEnv;
use hermes_core::{Agent, AgentBuilder};
use serde_json::{Value, json};

use crate::support::{results, start, tool_names};

fn terminal(arguments: Value) -> ScriptedReply {
    ScriptedReply::call("terminal", arguments)
}

fn last_result(model: &ScriptedProvider) -> Value {
    let request = model.requests().pop().unwrap();
    serde_json::from_str(&results(&request.messages).pop().unwrap().content).unwrap()
}

#[tokio::test]
async fn the_owner_gets_the_tools_and_a_guest_does_not() {
    let env = ScriptedEnv::new().with_reply("make", "built", 0);
    let model =
        ScriptedProvider::new([terminal(json!({"command": "make"})), "done".into(), "hi".into()]);
    let agent = Agent::builder(model.clone()).env(env.clone()).build().unwrap();
    agent.session().start().await.unwrap().send("build").await.unwrap();
    assert_eq!(last_result(&model)["output"], "built");
    agent.session().user("ana").start().await.unwrap().send("hello").await.unwrap();

    let requests = model.requests();
    assert_eq!(
        tool_names(&requests[0])
            .iter()
            .filter(|name| ["terminal", "process", "read_file"].contains(name))
            .count(),
        3
    );
    assert!(tool_names(&requests[2]).is_empty());
    assert!(format!("{:?}", requests[0]).contains("remote environment (scripted)"));
    assert!(!format!("{:?}", requests[2]).contains("remote environment"));
}

fn with_skill(model: &ScriptedProvider, env: &ScriptedEnv) -> AgentBuilder {
    let text =
        "---\nname: deploy\ndescription: Deploys.\n---\nRun ${HERMES_SKILL_DIR}/scripts/go.sh";
    let files = SkillFiles::new(text).with_file("scripts/go.sh", SkillFile::new("echo go"));
    Agent::builder(model.clone())
        .env(env.clone())
        .skills(InMemorySkills::new().with_skill("ops/deploy", files))
}

#[tokio::test]
async fn a_skills_scripts_are_copied_to_a_remote_environment() {
    let view = || {
        ScriptedProvider::new([
            ScriptedReply::call("skill_view", json!({"name": "deploy"})),
            "ok".into(),
        ])
    };
    let (model, env) = (view(), ScriptedEnv::new());
    start(with_skill(&model, &env)).await.send("deploy").await.unwrap();
    let result = last_result(&model);
    let script = format!("{}/scripts/go.sh", result["skill_dir"].as_str().unwrap());
    assert!(result["content"].as_str().unwrap().ends_with(&script));
    assert_eq!(env.file(&script).unwrap(), b"echo go");

    // A guest who cannot run commands does not cause a sandbox to start.
    let (model, env) = (view(), ScriptedEnv::new());
    let agent = with_skill(&model, &env).build().unwrap();
    agent.session().user("ana").start().await.unwrap().send("deploy").await.unwrap();
    assert_eq!((&last_result(&model)["name"], env.file(&script)), (&json!("deploy"), None));

    // Nor does the owner, with the terminal turned off.
    let (model, env) = (view(), ScriptedEnv::new());
    start(with_skill(&model, &env).disable_toolsets(["terminal"]))
        .await
        .send("deploy")
        .await
        .unwrap();
    assert_eq!((&last_result(&model)["name"], env.file(&script)), (&json!("deploy"), None));
}

#[cfg(feature = "local")]
#[tokio::test]
async fn news_of_a_background_process_travels_with_a_later_message() {
    let folder = tempfile::tempdir().unwrap();
    let command = "until [ -e go ]; do sleep 0.05; done; exit 7";
    let mut first =
        Some(terminal(json!({"command": command, "background": true, "notify_on_complete": true})));
    let model = ScriptedProvider::from_fn(move |_| first.take().unwrap_or_else(|| "ok".into()));
    let env = hermes_core::tools::LocalEnv::new(folder.path());
    let session = start(Agent::builder(model.clone()).env(env)).await;
    session.send("start it").await.unwrap();
    std::fs::write(folder.path().join("go"), "").unwrap();
    for _ in 0..600 {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        session.send("any news?").await.unwrap();
        if crate::support::last_text(&model.requests().pop().unwrap())
            .contains("exited with status 7")
        {
            return;
        }
    }
    panic!("the model never heard");
}
