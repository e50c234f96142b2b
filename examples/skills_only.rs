//! Skills without the agent loop: `hermes-skills` in a loop of your own.
//!
//! `cargo run --example skills_only`
#![allow(clippy::print_stdout)]

use hermes_skills::{Author, Catalog, SkillFiles, SkillFolder, Skills, compose_skill};
use hermes_types::{BoxError, Tool, ToolContext, UserId};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let dir = tempfile::tempdir()?;
    let skills = Skills::new(SkillFolder::open(dir.path())?);

    // A person writes a skill, here or with any editor.
    let text = compose_skill("green-tea", "Brew green tea.", "Steep for 5 minutes at 80 °C.");
    skills.create("green-tea", Some("kitchen"), SkillFiles::new(text), &Author::person()).await?;

    // Put the catalog in your system prompt, and offer your model the tools.
    println!("{}\n", skills.list().await?.available().catalog(Catalog::MAX_TOKENS).text);
    let context = ToolContext::new(UserId::owner(), "first-chat");
    let viewed = skills.view_tool().call(json!({"name": "green-tea"}), &context).await?;
    println!("{}\n", viewed.content);

    // The model's change to a person's skill waits until the owner accepts it.
    let patch =
        json!({"action": "patch", "name": "green-tea", "old_string": "5", "new_string": "2"});
    skills.manage_tool(Author::agent().with_reason("it was bitter")).call(patch, &context).await?;
    for proposal in skills.proposals().await? {
        println!("{proposal}\n{}", proposal.diff);
        skills.accept(&proposal.id).await?;
    }

    // No version is lost.
    skills.rollback("green-tea", 1, &Author::person()).await?;
    for version in skills.history("green-tea").await? {
        println!("{} {:7} {}", version.number, version.author.kind, version.author.reason);
    }
    Ok(())
}
