//! The agent's way to the hub.

use hermes_skills::hub::Tap;
use hermes_types::testing::ScriptedApprover;
use hermes_types::{Approval, Tool, ToolContext, ToolErrorKind, UserId};
use serde_json::{Value, json};

use super::{Library, skill, write};

#[tokio::test]
async fn the_agent_installs_only_from_a_source_and_only_with_the_owners_approval() {
    let (dir, other, library) =
        (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap(), Library::new());
    write(dir.path(), "tea/SKILL.md", skill("tea", "Steep."));
    write(other.path(), "SKILL.md", skill("stray", "Wander."));
    library.hub.add_tap(&Tap::parse(dir.path().to_str().unwrap()).unwrap()).await.unwrap();
    let tool = library.hub.tool();
    let alone = ToolContext::new(UserId::owner(), "s");
    let answering = |approval| alone.clone().with_approver(ScriptedApprover::new(approval));

    let found = tool.call(json!({"action": "search", "query": "tea"}), &alone).await.unwrap();
    let identifier =
        serde_json::from_str::<Value>(&found.content).unwrap()["skills"][0]["identifier"].take();
    let install = json!({"action": "install", "identifier": identifier});
    let guest = ToolContext::new("ana", "s").with_approver(ScriptedApprover::new(Approval::Once));
    for (arguments, context) in [
        (install.clone(), alone.clone()),
        (install.clone(), answering(Approval::Deny)),
        (install.clone(), guest),
        (json!({"action": "install", "identifier": other.path()}), answering(Approval::Always)),
    ] {
        assert_eq!(tool.call(arguments, &context).await.unwrap_err().kind(), ToolErrorKind::Denied);
    }
    library.assert_empty().await;

    tool.call(install, &answering(Approval::Once)).await.unwrap();
    assert!(library.read("tea/SKILL.md").contains("Steep."));
}
