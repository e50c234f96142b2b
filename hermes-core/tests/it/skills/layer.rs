use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{ProviderError, ProviderErrorKind};
use hermes_core::skills::{InMemorySkills, SkillFiles, Tally};
use hermes_core::types::text::estimate_tokens;
use hermes_core::{Agent, AgentErrorKind, Learning};
use serde_json::json;

use super::{skill, view};

fn tea() -> InMemorySkills {
    InMemorySkills::new()
        .with_skill("kitchen/tea", skill("tea", "Brew green tea.", "Steep at 80 C."))
}

#[tokio::test]
async fn the_prompt_lists_only_skills_whose_tools_are_offered() {
    let gated =
        |gate: &str| SkillFiles::new(format!("---\ndescription: Gated.\n{gate}\n---\nBody"));
    let library = tea()
        .with_skill("browse", gated("requires_toolsets: [web]"))
        .with_skill("write", gated("requires_tools: [skill_manage]"));
    let agent = Agent::builder(ScriptedProvider::new(["ok"])).skills(library).build().unwrap();
    let prompt = agent.session().start().await.unwrap().system_prompt().await;
    assert!(
        prompt.contains("follow it.\n- write: Gated.\nkitchen:\n- tea: Brew green tea.\n"),
        "{prompt}"
    );
    assert!(!prompt.contains("80 C") && !prompt.contains("browse"));
    let guest = agent.session().user("ana").start().await.unwrap();
    assert!(!guest.system_prompt().await.contains("- write"));
    assert!(guest.tools().await.iter().all(|tool| tool.name != "skill_manage"));
}

#[tokio::test]
async fn a_small_context_gets_a_small_catalog_and_the_best_match_beside_the_message() {
    let filler = |library: InMemorySkills, number| {
        let name = format!("chore-{number}");
        library.with_skill(&name, skill(&name, "Does a routine thing.", "Body"))
    };
    let provider = ScriptedProvider::new(["ok", "ok"]);
    let agent = Agent::builder(provider.clone()).skills((0..300).fold(tea(), filler));
    let session = agent.context_length(4096).build().unwrap().session().start().await.unwrap();
    session.send("Good morning!").await.unwrap();
    session.send("How is green tea brewed?").await.unwrap();
    let request = &provider.requests()[1];
    assert!(estimate_tokens(&request.system) < 500 && !request.system.contains("- tea"));
    assert_eq!(request.messages[0].text(), "Good morning!");
    assert!(request.messages[2].text().ends_with("- tea: Brew green tea.]"));
    assert_eq!(request.messages[2].own_text(), "How is green tea brewed?");
}

#[tokio::test]
async fn a_skill_can_be_preloaded_or_attached_and_both_count_as_a_use() {
    let (library, provider) = (tea(), ScriptedProvider::new(["ok", "ok", "ok"]));
    let builder = || Agent::builder(provider.clone()).skills(library.clone());
    let session =
        builder().preload_skills(["tea"]).build().unwrap().session().start().await.unwrap();
    session.send("Thirsty").await.unwrap();
    session.send("Thanks").await.unwrap();
    let agent = builder().build().unwrap();
    let session = agent.session().start().await.unwrap();
    session.send(session.attach_skill("tea", "").await.unwrap()).await.unwrap();

    let requests = provider.requests();
    assert!(requests[0].system.contains("80 C") && requests[0].messages[0].text() == "Thirsty");
    assert!(
        requests[2].messages[0].text().contains("80 C")
            && requests[2].messages[0].own_text() == "/tea"
    );
    let skills = agent.skills().unwrap();
    assert_eq!(skills.find("tea").await.unwrap().usage.use_count, 2);
    assert_eq!(skills.evidence("tea").await.unwrap().len(), 2);
    assert_eq!(
        session.attach_skill("coffee", "x").await.unwrap_err().kind(),
        AgentErrorKind::NotFound
    );
    let missing = builder().preload_skills(["coffee"]).build().unwrap().session().start().await;
    assert!(missing.unwrap_err().to_string().contains("no skill `coffee`"));
}

#[tokio::test]
async fn evidence_records_errors_corrections_and_turns_that_failed() {
    let provider = ScriptedProvider::new([
        view("tea"),
        ScriptedReply::call("kettle", json!({})),
        "Brewed.".into(),
        ScriptedReply::call("flag_lesson", json!({"kind": "correction"})),
        "Sorry.".into(),
        view("tea"),
        ScriptedReply::error(ProviderError::new(ProviderErrorKind::BadRequest, "down")),
    ]);
    let agent = Agent::builder(provider).skills(tea()).learning(Learning::default());
    let agent = agent
        .auxiliary(hermes_core::Task::Review, ScriptedProvider::new(["Nothing."]))
        .build()
        .unwrap();
    let session = agent.session().start().await.unwrap();
    session.send("Tea, please").await.unwrap();
    session.send("いいえ、熱すぎます").await.unwrap();
    session.send("Again").await.unwrap_err();
    session.end("done").await.unwrap();
    let tally = Tally::of(&agent.skills().unwrap().evidence("tea").await.unwrap(), 1);
    assert_eq!((tally.uses, tally.finished, tally.corrected, tally.tool_errors), (2, 1, 1, 1));
}
