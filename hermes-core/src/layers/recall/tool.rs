//! The `session_search` tool.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::SystemTime;

use hermes_memory::{
    MemoryError, MemoryErrorKind, SearchQuery, SessionInfo, SessionQuery, SessionStore,
    StoredMessage,
};
use hermes_types::{
    FnTool, MessageId, Role, Scope, SessionId, ToolContext, ToolError, ToolPolicy, tool_fn,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Recall, date, excerpt};
use crate::turn::TurnContext;

const NAME: &str = "session_search";

/// How many sessions are considered when they are ordered by date, or sifted for listing.
const CONSIDERED: usize = 100;

/// Of a longer session, this many messages are shown from each end.
const EACH_END: usize = 15;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A question, keywords or an exact string.
    query: Option<String>,
    limit: Option<usize>,
    sort: Option<Sort>,
    /// Default: user,assistant
    role_filter: Option<String>,
    session_id: Option<String>,
    around_message_id: Option<i64>,
    window: Option<usize>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Sort {
    Newest,
    Oldest,
}

/// The conversations that one call may see.
struct Past {
    store: Arc<dyn SessionStore>,
    scope: Scope,
    /// The session that asks.
    current: SessionId,
    now: SystemTime,
}

impl Recall {
    /// The `session_search` tool by itself, for use outside an agent. Each call sees the
    /// conversations of its own user.
    pub fn tool(store: impl SessionStore + 'static) -> FnTool {
        let store: Arc<dyn SessionStore> = Arc::new(store);
        let description = "Search past conversations with this user. Give session_id to read one, \
                           or no arguments to list recent ones.";
        let run = move |arguments, context: ToolContext| {
            let turn = TurnContext::of(&context);
            let now = turn.map_or_else(|_| SystemTime::now(), |turn| turn.session.agent.now());
            let (scope, current) = (context.scope(), context.session().clone());
            let past = Past { store: store.clone(), scope, current, now };
            async move { run(arguments, &past).await }
        };
        let policy = ToolPolicy::default().with_toolset("session_search").with_read_only();
        tool_fn(NAME, description, run).with_policy(policy)
    }
}

async fn run(arguments: Arguments, past: &Past) -> Result<Value, ToolError> {
    let given = |text: &Option<String>| text.clone().filter(|text| !text.trim().is_empty());
    let limit = arguments.limit.unwrap_or(3).clamp(1, 10);
    match (given(&arguments.session_id), given(&arguments.query)) {
        (Some(id), None) => read(past, &id, &arguments).await,
        (Some(id), Some(_)) if arguments.around_message_id.is_some() => {
            read(past, &id, &arguments).await
        }
        (_, Some(text)) => search(past, text, limit, &arguments).await,
        (None, None) => recent(past, limit).await,
    }
}

fn failure(error: MemoryError) -> ToolError {
    match error.kind() {
        MemoryErrorKind::Invalid => ToolError::invalid_arguments(error),
        MemoryErrorKind::NotFound => {
            ToolError::invalid_arguments(format!("{error}. Leave out session_id and give a query."))
        }
        _ => ToolError::failed(error),
    }
}

fn roles(filter: Option<&str>) -> Result<Vec<Role>, ToolError> {
    let filter = filter.filter(|text| !text.trim().is_empty()).unwrap_or("user,assistant");
    let role = |name: &str| {
        let mut all = [Role::User, Role::Assistant, Role::Tool].into_iter();
        all.find(|role| role.as_str().eq_ignore_ascii_case(name)).ok_or_else(|| {
            ToolError::invalid_arguments(format!(
                "`{name}` is no role. Use user, assistant or tool."
            ))
        })
    };
    filter.split([',', ' ']).filter(|name| !name.is_empty()).map(role).collect()
}

async fn search(
    past: &Past,
    text: String,
    limit: usize,
    arguments: &Arguments,
) -> Result<Value, ToolError> {
    let mut query = SearchQuery::new(text).with_limit(arguments.sort.map_or(limit, |_| CONSIDERED));
    query.roles = roles(arguments.role_filter.as_deref())?;
    query.outside_context_of = Some(past.current.clone());
    (query.context, query.per_session, query.asked_at) = (2, Some(1), past.now);
    let mut hits = past.store.search(&past.scope, &query).await.map_err(failure)?;
    if let Some(sort) = arguments.sort {
        // By date, a session that shares one word with the query would come before the subject.
        let least = hits.first().map_or(0.0, |best| best.strength / 2.0);
        hits.retain(|hit| hit.strength >= least);
        match sort {
            Sort::Newest => hits.sort_by_key(|hit| Reverse(hit.message.timestamp)),
            Sort::Oldest => hits.sort_by_key(|hit| hit.message.timestamp),
        }
    }
    let results = hits.iter().take(limit).map(|hit| {
        let mut result = about(&hit.session);
        result["when"] = date(hit.message.timestamp).into();
        result["matched_role"] = hit.message.message.role.as_str().into();
        result["match_message_id"] = hit.message.id.get().into();
        // Marks inside a secret would keep it from being recognised.
        let masked = excerpt(&hit.snippet, 500);
        let is_clean = masked == hit.snippet;
        result["snippet"] = if is_clean { hit.marked_snippet(">>>", "<<<") } else { masked }.into();
        let around = hit.before.iter().chain([&hit.message]).chain(&hit.after);
        result["messages"] = around.map(|stored| message(stored, 300)).collect();
        result
    });
    Ok(listing(results.collect()))
}

async fn read(past: &Past, id: &str, arguments: &Arguments) -> Result<Value, ToolError> {
    let all = past.store.transcript(&past.scope, &id.into()).await.map_err(failure)?;
    let (shown, max_chars): (Vec<_>, _) = match arguments.around_message_id.map(MessageId::new) {
        Some(wanted) => {
            let at = all.iter().position(|stored| stored.id == wanted).ok_or_else(|| {
                let problem = format!(
                    "Message {wanted} is not in that session. Leave out around_message_id."
                );
                ToolError::invalid_arguments(problem)
            })?;
            let reach = arguments.window.unwrap_or(5).clamp(1, 20);
            (
                all[at.saturating_sub(reach)..all.len().min(at + reach + 1)].iter().collect(),
                10_000 / reach,
            )
        }
        None => {
            let (start, rest) = all.split_at(EACH_END.min(all.len()));
            (start.iter().chain(&rest[rest.len().saturating_sub(EACH_END)..]).collect(), 600)
        }
    };
    let messages: Value = shown.iter().map(|stored| message(stored, max_chars)).collect();
    let not_shown = all.len() - shown.len();
    Ok(json!({"success": true, "session_id": id, "messages": messages, "not_shown": not_shown}))
}

async fn recent(past: &Past, limit: usize) -> Result<Value, ToolError> {
    let (scope, mut query) = (&past.scope, SessionQuery::default());
    (query.limit, query.jobs_last) = (CONSIDERED * 10, true);
    let mut found = past.store.list(scope, &query).await.map_err(failure)?;
    found.retain(|info| info.id != past.current && info.message_count > 0 && info.source != "tool");
    let mut results = Vec::new();
    for info in found.iter().take(limit) {
        let transcript = past.store.transcript(scope, &info.id).await.map_err(failure)?;
        let mut result = about(info);
        result["preview"] =
            transcript.first().map(|first| excerpt(&first.message.own_text(), 150)).into();
        results.push(result);
    }
    Ok(listing(results))
}

fn listing(results: Vec<Value>) -> Value {
    json!({"success": true, "count": results.len(), "results": results})
}

fn about(session: &SessionInfo) -> Value {
    let mut about = json!({"session_id": session.id, "when": date(session.last_active), "source": session.source});
    if let Some(title) = &session.title {
        about["title"] = title.as_str().into();
    }
    about
}

fn message(stored: &StoredMessage, max_chars: usize) -> Value {
    let message = &stored.message;
    // An earlier search's result may quote a session that has since been deleted.
    let content = match message.tool_result() {
        Some(result) if result.name == NAME => "(left out; search again)".into(),
        _ => excerpt(&message.own_text(), max_chars),
    };
    let mut shown = json!({"id": stored.id, "role": message.role, "content": content});
    if let Some(author) = &message.author {
        shown["author"] = author.as_str().into();
    }
    if message.tool_calls().next().is_some() {
        let calls = message.tool_calls().map(|call| format!("{} {}", call.name, call.arguments));
        shown["tool_calls"] = calls.map(|call| excerpt(&call, 200)).collect();
    }
    shown
}
