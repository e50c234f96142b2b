//! `fact_store` and `fact_feedback`.

use async_trait::async_trait;
use hermes_screen::Masker;
use hermes_types::text::preview;
use hermes_types::{Notice, Tool, ToolContext, ToolError, ToolOutput, ToolPolicy, ToolSpec};
use serde_json::{Value, json};

use super::{Holographic, db};
use crate::external::driver::incoming;
use crate::external::services::tools::{MAX_RESULT_CHARS, fact, limit, query};

const ACTIONS: [&str; 6] = ["add", "search", "probe", "update", "remove", "list"];

fn fact_id(arguments: &Value) -> Result<i64, ToolError> {
    let id = &arguments["fact_id"];
    let id = id.as_i64().or_else(|| id.as_str()?.trim().parse().ok());
    id.ok_or_else(|| ToolError::invalid_arguments("`fact_id` must be the number of a fact"))
}

fn no_such_fact() -> ToolError {
    ToolError::failed("no fact has that `fact_id`; search for it first")
}

pub(super) struct FactStore(pub(super) Holographic);

#[async_trait]
impl Tool for FactStore {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "action": {"type": "string", "enum": ACTIONS},
            "content": {"type": "string", "description": "The fact to add or update"},
            "query": {"type": "string", "description": "For search"},
            "entity": {"type": "string", "description": "For probe: a name"},
            "fact_id": {"type": "integer"},
            "category": {"type": "string", "enum": ["user_pref", "project", "tool", "general"]},
            "tags": {"type": "string"},
        });
        let parameters =
            json!({"type": "object", "properties": properties, "required": ["action"]});
        ToolSpec::new("fact_store", "Store and search long-term facts about this user.", parameters)
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::default().with_toolset("memory")
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let (store, user, limit) = (&self.0, context.user(), limit(&arguments));
        let changed =
            |found: bool| found.then(|| json!({"success": true}).into()).ok_or_else(no_such_fact);
        let facts = match arguments["action"].as_str().unwrap_or_default() {
            "add" => {
                let content = fact(&arguments, "content")?.to_owned();
                let notice = Notice::Remembered(preview(&content, 200).into());
                let optional =
                    |name, default: &str| fact(&arguments, name).unwrap_or(default).to_owned();
                let (category, tags) = (optional("category", "general"), optional("tags", ""));
                let id = store.write(user, move |db| db::add(db, &content, &category, &tags)).await;
                let id = id.map_err(ToolError::failed)?;
                context.notify(notice);
                return Ok(json!({"success": true, "fact_id": id}).into());
            }
            "update" => {
                let (id, content) = (fact_id(&arguments)?, fact(&arguments, "content")?.to_owned());
                let found = store.write(user, move |db| db::update(db, id, &content)).await;
                return changed(found.map_err(ToolError::failed)?);
            }
            "remove" => {
                let id = fact_id(&arguments)?;
                return changed(
                    store
                        .write(user, move |db| db::remove(db, id))
                        .await
                        .map_err(ToolError::failed)?,
                );
            }
            action @ ("search" | "probe") => {
                let query = query(&arguments, if action == "probe" { "entity" } else { "query" })?;
                store.read(user, move |db| db::search(db, &query, limit)).await
            }
            "list" => store.read(user, move |db| db::list(db, limit)).await,
            _ => {
                let message = format!("`action` must be one of {}", ACTIONS.join(", "));
                return Err(ToolError::invalid_arguments(message));
            }
        };
        let mut facts = facts.map_err(ToolError::failed)?;
        let room = MAX_RESULT_CHARS / facts.len().max(1);
        facts.retain_mut(|fact| {
            fact.content = incoming(vec![fact.content.clone()], &Masker::new(), room).concat();
            !fact.content.is_empty()
        });
        Ok(json!({"results": facts}).into())
    }
}

pub(super) struct FactFeedback(pub(super) Holographic);

#[async_trait]
impl Tool for FactFeedback {
    fn spec(&self) -> ToolSpec {
        let action = json!({"type": "string", "enum": ["helpful", "unhelpful"]});
        let properties = json!({"action": action, "fact_id": {"type": "integer"}});
        let parameters =
            json!({"type": "object", "properties": properties, "required": ["action", "fact_id"]});
        ToolSpec::new("fact_feedback", "Rate a stored fact, which moves it up or down.", parameters)
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::default().with_toolset("memory")
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let helpful = match arguments["action"].as_str() {
            Some("helpful") => true,
            Some("unhelpful") => false,
            _ => return Err(ToolError::invalid_arguments("`action` must be helpful or unhelpful")),
        };
        let id = fact_id(&arguments)?;
        let trust = self.0.write(context.user(), move |db| db::rate(db, id, helpful)).await;
        let trust = trust.map_err(ToolError::failed)?.ok_or_else(no_such_fact)?;
        Ok(json!({"success": true, "trust_score": trust}).into())
    }
}
