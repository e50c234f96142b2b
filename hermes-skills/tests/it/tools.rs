use hermes_skills::{Author, Catalog, InMemorySkills, SkillFiles, Skills, compose_skill};
use hermes_types::testing::check_tool;
use hermes_types::text::estimate_tokens;
use hermes_types::{Tool, ToolContext, UserId};
use serde_json::{Value, json};

use crate::support::Scratch;

async fn call(tool: &dyn Tool, arguments: Value) -> Result<Value, String> {
    let output = tool.call(arguments, &ToolContext::new(UserId::owner(), "s1")).await;
    output
        .map(|output| serde_json::from_str(&output.content).unwrap())
        .map_err(|error| error.to_string())
}

#[tokio::test]
async fn the_tools_take_a_skill_through_its_life() {
    let scratch = Scratch::new();
    let skills = &scratch.skills;
    let (list, view, manage) =
        (skills.list_tool(), skills.view_tool(), skills.manage_tool(Author::agent()));
    let content = "Run ${HERMES_SKILL_DIR}/scripts/brew.sh for ${HERMES_SESSION_ID}.";
    let create = json!({"action": "create", "name": "tea", "description": "Brew: tea", "content": content, "category": "kitchen"});
    check_tool(&manage, create).await;
    check_tool(&view, json!({"name": "tea"})).await;
    check_tool(&list, json!({})).await;
    for arguments in [
        json!({"action": "write_file", "name": "tea", "file_path": "scripts/brew.sh", "file_content": "#!/bin/sh\necho one"}),
        json!({"action": "patch", "name": "tea", "file_path": "scripts/brew.sh", "old_string": "one", "new_string": "two"}),
    ] {
        call(&manage, arguments).await.unwrap();
    }
    let listed = call(&list, json!({"query": "brewing", "category": ""})).await.unwrap();
    assert_eq!(
        listed["skills"],
        json!([{"name": "tea", "description": "Brew: tea", "category": "kitchen"}])
    );
    let viewed = call(&view, json!({"name": "tea"})).await.unwrap();
    let filled = format!("Run {}/scripts/brew.sh for s1.", scratch.path("kitchen/tea").display());
    assert!(viewed["content"].as_str().unwrap().contains(&filled), "{viewed}");
    assert_eq!(viewed["linked_files"], json!({"scripts": ["scripts/brew.sh"]}));
    let script = call(&view, json!({"name": "tea", "file_path": "scripts/brew.sh"})).await.unwrap();
    assert_eq!(script["content"], "#!/bin/sh\necho two");
    assert_eq!(
        skills.files("tea").await.unwrap().get("scripts/brew.sh").unwrap().is_executable(),
        cfg!(unix)
    );

    assert!(call(&view, json!({"name": "coffee"})).await.unwrap_err().ends_with("there is: tea"));
    assert!(
        call(&view, json!({"name": "tea", "file_path": "x"}))
            .await
            .unwrap_err()
            .ends_with("scripts/brew.sh")
    );
    assert!(
        call(&manage, json!({"action": "patch", "name": "tea"}))
            .await
            .unwrap_err()
            .contains("old_string")
    );
    call(&manage, json!({"action": "delete", "name": "tea", "absorbed_into": ""})).await.unwrap();
    assert!(scratch.path(".archive/tea/scripts/brew.sh").exists());
}

#[tokio::test]
async fn gates_decide_what_is_offered() {
    let mut library = InMemorySkills::new();
    for (name, front) in [
        (
            "everywhere",
            "required_environment_variables: [{name: TEA_KEY}]\nmetadata: {hermes: {config: [{key: tea.cups, default: 1}]}}",
        ),
        ("mac", "platforms: [Darwin]"),
        ("boxed", "environments: [docker]"),
        ("disabled", ""),
        ("needs-web", "metadata: {hermes: {requires_toolsets: [web]}}"),
        ("without-web", "metadata: {hermes: {fallback_for_toolsets: [web]}}"),
    ] {
        library = library.with_skill(name, SkillFiles::new(format!("---\n{front}\n---\nBody")));
    }
    let skills = Skills::new(library).with_platform("linux").with_disabled(["disabled"]);
    let offered = async |skills: &Skills, web: bool| {
        let index = skills.list().await.unwrap().available().for_tools(|_| web);
        index.skills.into_iter().map(|skill| skill.id).collect::<Vec<_>>()
    };
    assert_eq!(offered(&skills, true).await, ["everywhere", "needs-web"]);
    let other = skills.clone().with_platform("macos").with_environment("docker");
    assert_eq!(offered(&other, false).await, ["boxed", "everywhere", "mac", "without-web"]);
    assert!(
        call(&skills.view_tool(), json!({"name": "mac"}))
            .await
            .unwrap_err()
            .contains("only for Darwin")
    );

    let skills = skills.with_variable_check(|_| false).with_config(json!({"tea": {"cups": 4}}));
    let viewed = call(&skills.view_tool(), json!({"name": "everywhere"})).await.unwrap();
    assert_eq!((&viewed["setup_needed"], &viewed["config"]["tea.cups"]), (&json!(true), &json!(4)));
}

#[tokio::test]
async fn the_catalog_keeps_its_size_and_the_pinned_and_used_skills() {
    let mut library = InMemorySkills::new();
    for number in 0..600 {
        let about = if number == 333 {
            "緑茶の淹れ方".into()
        } else {
            "Does a routine thing well. ".repeat(20)
        };
        let files = SkillFiles::new(compose_skill(&format!("s{number}"), &about, "Body"));
        library = library.with_skill(&format!("c{}/s{number}", number % 200), files);
    }
    let skills = Skills::new(library);
    skills.set_pinned("s599", true).await.unwrap();
    skills.load("s598", &"s".into()).await.unwrap();
    let index = skills.list().await.unwrap();
    for max_tokens in [Catalog::MAX_TOKENS, 200] {
        let Catalog { text, omitted, .. } = index.catalog(max_tokens);
        assert!(
            estimate_tokens(&text) <= max_tokens && estimate_tokens(&text) > max_tokens * 3 / 4
        );
        assert!(text.contains("- s599: ") && text.contains("- s598: "));
        assert!(
            text.contains(&format!("{omitted} more"))
                && omitted + text.matches("\n- ").count() == 600
        );
    }
    assert_eq!(index.suggest("緑茶を飲みたい", 3)[0].id, "s333");
    assert_eq!(
        call(&skills.list_tool(), json!({})).await.unwrap()["skills"].as_array().unwrap().len(),
        60
    );
}
