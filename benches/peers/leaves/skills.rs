//! The least use of hermes-skills that links its default features.

use hermes_skills::{Author, SkillFolder, Skills};
use hermes_types::{Tool, ToolContext};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tool = Skills::new(SkillFolder::open("skills")?).manage_tool(Author::agent());
    println!("{:?}", tool.call(std::env::var("CALL")?.parse()?, &ToolContext::new("a", "b")).await);
    Ok(())
}
