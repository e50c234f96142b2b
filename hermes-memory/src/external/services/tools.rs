//! The search tool and the store tool, which differ between providers only in name.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_screen::{Masker, mask_secrets};
use hermes_types::text::preview;
use hermes_types::{
    Notice, Tool, ToolContext, ToolError, ToolOutput, ToolPolicy, ToolSpec, UserId,
};
use serde_json::{Value, json};

use crate::external::driver::incoming;
use crate::{MemoryError, MemoryProvider, Prefetch};

const MAX_QUERY_CHARS: usize = 800;
const MAX_FACT_CHARS: usize = 5000;
pub(super) const MAX_RESULT_CHARS: usize = 8000;

/// What the two tools need of a provider.
#[async_trait]
pub(super) trait Facts: MemoryProvider + Clone + 'static {
    const SEARCH_TOOL: &str;
    const STORE_TOOL: &str;
    const STORE_ARGUMENT: &str = "content";

    async fn search(&self, request: &Prefetch) -> Result<Vec<String>, MemoryError> {
        self.prefetch(request).await
    }

    async fn store(&self, user: &UserId, fact: &str) -> Result<(), MemoryError>;

    fn search_and_store(&self) -> Vec<Arc<dyn Tool>> {
        vec![Arc::new(Search(self.clone())), Arc::new(Store(self.clone()))]
    }
}

/// A required text argument.
pub(super) fn text<'a>(
    arguments: &'a Value,
    name: &str,
    max_chars: usize,
) -> Result<&'a str, ToolError> {
    let text = arguments[name].as_str().map(str::trim);
    text.filter(|text| (1..=max_chars).contains(&text.chars().count())).ok_or_else(|| {
        ToolError::invalid_arguments(format!(
            "`{name}` must be a text of 1 to {max_chars} characters"
        ))
    })
}

/// A required text argument that is fit to be remembered.
pub(super) fn fact<'a>(arguments: &'a Value, name: &str) -> Result<&'a str, ToolError> {
    let fact = text(arguments, name, MAX_FACT_CHARS)?;
    match hermes_screen::screen(fact) {
        Some(found) => Err(ToolError::denied(format!("not saved: the text holds {found}"))),
        None => Ok(fact),
    }
}

pub(super) fn query(arguments: &Value, name: &str) -> Result<String, ToolError> {
    Ok(mask_secrets(text(arguments, name, MAX_QUERY_CHARS)?).into_owned())
}

/// `limit`, or `top_k` as some providers call it, held between 1 and 20.
pub(super) fn limit(arguments: &Value) -> usize {
    arguments["limit"].as_u64().or(arguments["top_k"].as_u64()).unwrap_or(8).clamp(1, 20) as usize
}

struct Search<P>(P);

#[async_trait]
impl<P: Facts> Tool for Search<P> {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"query": {"type": "string"}, "limit": {"type": "integer"}});
        let parameters = json!({"type": "object", "properties": properties, "required": ["query"]});
        ToolSpec::new(P::SEARCH_TOOL, "Search long-term memory about this user.", parameters)
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::default().with_toolset("memory").with_read_only()
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let (user, session) = (context.user().clone(), context.session().clone());
        let mut request = Prefetch::new(user, session, query(&arguments, "query")?);
        request.limit = limit(&arguments);
        let items = self.0.search(&request).await.map_err(ToolError::failed)?;
        Ok(json!({"results": incoming(items, &Masker::new(), MAX_RESULT_CHARS)}).into())
    }
}

struct Store<P>(P);

#[async_trait]
impl<P: Facts> Tool for Store<P> {
    fn spec(&self) -> ToolSpec {
        let name = P::STORE_ARGUMENT;
        let properties =
            json!({name: {"type": "string", "description": "The fact, as a full sentence"}});
        let parameters = json!({"type": "object", "properties": properties, "required": [name]});
        ToolSpec::new(
            P::STORE_TOOL,
            "Store a fact in long-term memory about this user.",
            parameters,
        )
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::default().with_toolset("memory")
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let fact = fact(&arguments, P::STORE_ARGUMENT)?;
        self.0.store(context.user(), fact).await.map_err(ToolError::failed)?;
        context.notify(Notice::Remembered(preview(fact, 200).into()));
        Ok(json!({"success": true}).into())
    }
}
