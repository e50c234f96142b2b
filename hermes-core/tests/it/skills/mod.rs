//! Skills, learning and the curator in the loop.

mod curator;
mod layer;
mod learning;

use hermes_core::providers::ChatRequest;
use hermes_core::providers::testing::ScriptedReply;
use hermes_core::skills::{SkillFiles, compose_skill};
use hermes_core::types::Role;
use serde_json::json;

fn skill(name: &str, description: &str, body: &str) -> SkillFiles {
    SkillFiles::new(compose_skill(name, description, body))
}

fn view(name: &str) -> ScriptedReply {
    ScriptedReply::call("skill_view", json!({"name": name}))
}

/// Everything that the model reads in a request.
fn all_text(request: &ChatRequest) -> String {
    format!("{}\n{}", request.system, serde_json::to_string(&request.messages).unwrap())
}

/// How many tool results the request holds since the last message in the user's role.
fn step(request: &ChatRequest) -> usize {
    let turn = request.messages.iter().rev().take_while(|message| message.role != Role::User);
    turn.filter(|message| message.role == Role::Tool).count()
}
