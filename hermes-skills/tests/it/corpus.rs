use hermes_skills::{Catalog, SkillFolder, Skills};
use serde_json::{Map, Value};

#[tokio::test]
#[ignore = "needs the third-party test data"]
async fn every_third_party_skill_loads_and_stays_reachable() {
    let dir = hermes_testkit::shared("fixtures/skills-corpus");
    let expected = std::fs::read_to_string(dir.join("expected.json")).unwrap();
    let expected: Map<String, Value> = serde_json::from_str(&expected).unwrap();
    let skills = Skills::new(SkillFolder::open(&dir).unwrap());
    let index = skills.list().await.unwrap();
    assert_eq!(index.skills.len(), expected.len());
    for skill in &index.skills {
        let wanted = &expected[&format!("{}/SKILL.md", skill.path)];
        assert_eq!(skill.manifest.name, wanted["name"], "{}", skill.path);
        assert_eq!(skill.manifest.description, wanted["description"], "{}", skill.path);
        assert_eq!(index.find(&skill.id).unwrap().path, skill.path);
        assert!(!skills.files_of(skill).await.unwrap().main_text().is_empty());
    }
    let names: std::collections::BTreeSet<_> =
        expected.values().map(|v| v["name"].to_string()).collect();
    let clashes =
        index.problems.iter().filter(|problem| problem.message.contains("also has the name"));
    assert_eq!(clashes.count(), expected.len() - names.len());

    let catalog = index.catalog(Catalog::MAX_TOKENS);
    assert!(
        Value::from(catalog.text.as_str()).to_string().len() <= 13_000,
        "{}",
        catalog.text.len()
    );
    println!("{} characters, {} omitted", catalog.text.chars().count(), catalog.omitted);
    for (message, wanted) in [
        ("make me an animated gif for Slack", "slack-gif-creator"),
        ("how do I write a reusable Terraform module?", "terraform-module-library"),
    ] {
        let found: Vec<_> = index.suggest(message, 3).iter().map(|skill| &skill.id).collect();
        assert!(found.iter().any(|id| *id == wanted), "{message}: {found:?}");
    }
    assert!(index.suggest("hello, how are you?", 3).is_empty());
}
