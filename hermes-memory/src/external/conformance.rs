//! The conformance suite for [`MemoryProvider`].
#![allow(clippy::expect_used, reason = "a failed check is a panic")]

use std::sync::Arc;
use std::time::{Duration, Instant};

use hermes_types::{Tool, ToolContext, ToolSpec, UserId};
use serde_json::{Value, json};

use crate::{EndedSession, FinishedTurn, MemoryErrorKind, MemoryProvider, Prefetch};

const QUESTION: &str = "Which tea do I prefer?";

/// Checks that `provider`, which must be empty, keeps the contract of [`MemoryProvider`]. What it
/// is told must come back within `patience`.
///
/// Tools that take `content` and `query`, or an `action` of `add` and `search`, are checked as a
/// pair that stores and finds. Forgetting is checked unless it is `Unsupported`.
///
/// Returns the names of the checks that were skipped: `tools`, `forget`.
///
/// # Panics
///
/// On the first rule that the provider breaks.
pub async fn check_memory_provider(
    provider: &dyn MemoryProvider,
    patience: Duration,
) -> Vec<&'static str> {
    assert!(!provider.name().is_empty(), "a provider needs a name");
    // Two guests whose names a careless mapping to ids would confuse.
    let teas =
        [(UserId::owner(), "sencha"), ("tg:Ana 界".into(), "oolong"), ("tg/ana".into(), "rooibos")];
    let recalled = async |user: &UserId| {
        let items = provider.prefetch(&Prefetch::new(user.clone(), "later", QUESTION)).await;
        items.expect("prefetch").join("\n").to_lowercase()
    };
    for (number, (user, tea)) in teas.iter().enumerate() {
        let known = recalled(user).await;
        assert!(!known.contains(tea), "the provider must start empty, but knows: {known}");
        let (session, message) = (format!("chat/{number} 界"), format!("I prefer {tea} tea."));
        let turn = FinishedTurn::new(user.clone(), &*session, &message, "Noted, \"friend\".");
        provider.sync(&turn).await.expect("sync");
        let ended = EndedSession::new(user.clone(), session, vec![message]);
        provider.end_session(&ended).await.expect("end_session");
    }
    for (user, tea) in &teas {
        until(patience, "a synced fact is recalled", async || recalled(user).await.contains(tea))
            .await;
    }
    for (user, own) in &teas {
        let known = recalled(user).await;
        for (_, tea) in teas.iter().filter(|(_, tea)| tea != own) {
            assert!(!known.contains(tea), "{user:?} recalls another user's fact: {known}");
        }
    }
    let silent = EndedSession::new(UserId::owner(), "never-synced", Vec::new());
    provider.end_session(&silent).await.expect("the end of a session that was never synced");
    let odd = Prefetch::new(UserId::owner(), "later", "--help \"tea* AND (茶 NEAR/ 'x'; $(y) %_");
    provider.prefetch(&odd).await.expect("no query is a syntax error");

    let [(owner, _), (guest, guests_tea), (other, others_tea)] = &teas;
    let mut skipped = Vec::new();
    if !check_tools(&provider.tools(), patience, guest, [owner, other]).await {
        skipped.push("tools");
    }

    match provider.forget(guest).await {
        Err(error) if error.kind() == MemoryErrorKind::Unsupported => {
            skipped.push("forget");
            return skipped;
        }
        forgotten => forgotten.expect("forget"),
    }
    until(patience, "a guest is forgotten", async || !recalled(guest).await.contains(guests_tea))
        .await;
    assert!(
        recalled(other).await.contains(others_tea),
        "forgetting one user must spare the others"
    );
    provider.forget(&"nobody".into()).await.expect("forgetting an unknown guest");
    skipped
}

/// Returns whether there was a pair of tools to check.
async fn check_tools(
    tools: &[Arc<dyn Tool>],
    patience: Duration,
    user: &UserId,
    others: [&UserId; 2],
) -> bool {
    for spec in tools.iter().map(|tool| tool.spec()) {
        assert!(ToolSpec::is_portable_name(&spec.name), "`{}` is not a portable name", spec.name);
        assert_eq!(spec.parameters["type"], "object", "the schema of `{}`", spec.name);
    }
    let find = |names: &[&str], action: &str, text: &str| {
        tools.iter().find_map(|tool| {
            let properties = &tool.spec().parameters["properties"];
            let name = names.iter().find(|name| properties.get(name).is_some())?;
            let mut arguments = json!({*name: text});
            if properties.get("action").is_some() {
                arguments["action"] = action.into();
            }
            Some((tool.clone(), arguments))
        })
    };
    let store = find(&["content", "conclusion"], "add", "My bicycle is a green Brompton.");
    let (Some(store), Some(search)) = (store, find(&["query"], "search", "bicycle")) else {
        return false;
    };
    let call = async |(tool, arguments): &(Arc<dyn Tool>, Value), user: &UserId| {
        let output = tool.call(arguments.clone(), &ToolContext::new(user.clone(), "tools")).await;
        let output = output.expect("a tool call");
        assert!(!output.is_error, "a tool call failed: {}", output.content);
        output.content.to_lowercase()
    };
    call(&store, user).await;
    until(patience, "a stored fact is found", async || {
        call(&search, user).await.contains("brompton")
    })
    .await;
    for other in others {
        assert!(!call(&search, other).await.contains("brompton"), "{other:?} finds another's fact");
    }
    let empty = store.0.call(json!({}), &ToolContext::new(user.clone(), "tools")).await;
    assert!(empty.is_err(), "storing nothing must fail");
    true
}

async fn until(patience: Duration, what: &str, holds: impl AsyncFn() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < patience, "waited {patience:?} in vain until {what}");
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
