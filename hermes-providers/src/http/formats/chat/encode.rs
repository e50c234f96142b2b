//! The request body.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::http::formats::{
    CacheMark, DataUrl, FOREIGN_CALL_SIGNATURE, FunctionTool, function_tools,
};
use crate::http::history::{self, Block, Piece, Turn};
use crate::http::outgoing::{Choice, Outgoing};
use crate::http::service::Quirks;
use crate::http::{ReasoningEffort, schema};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<FunctionTool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<&'a str>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Default, Serialize)]
struct Message<'a> {
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheMark>,
    },
    ImageUrl {
        image_url: ImageUrl<'a>,
    },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: DataUrl<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(crate) fn body<'a>(request: &'a Outgoing<'a>) -> impl Serialize + 'a {
    let quirks = request.quirks;
    let switch_off = quirks.thinking_switch
        && (request.effort == Some(ReasoningEffort::None) || request.choice.is_forced());
    let effort = request.effort.filter(|_| !switch_off).map(ReasoningEffort::as_str);
    Body {
        model: request.model(),
        messages: messages(request),
        tools: function_tools(request),
        tool_choice: match &request.choice {
            Choice::Auto => None,
            Choice::None => Some(json!("none")),
            Choice::Required => Some(json!("required")),
            Choice::Tool(name) => Some(json!({"type": "function", "function": {"name": name}})),
        },
        response_format: request.output.map(|output| {
            if quirks.no_output_schema {
                return json!({"type": "json_object"});
            }
            let (schema, strict) = schema::closed(&output.schema, true);
            let named = json!({"name": output.name, "schema": schema, "strict": strict});
            json!({"type": "json_schema", "json_schema": named})
        }),
        max_tokens: request.max_tokens.filter(|_| !quirks.max_completion_tokens),
        max_completion_tokens: request.max_tokens.filter(|_| quirks.max_completion_tokens),
        temperature: request.temperature,
        reasoning_effort: effort.filter(|_| !quirks.router),
        reasoning: effort.filter(|_| quirks.router).map(|effort| json!({"effort": effort})),
        thinking: switch_off.then(|| json!({"type": "disabled"})),
        prompt_cache_key: request.cache_key.as_deref(),
        stream: true,
        stream_options: (!quirks.no_stream_options)
            .then_some(StreamOptions { include_usage: true }),
    }
}

fn messages<'a>(request: &'a Outgoing<'a>) -> Vec<Message<'a>> {
    let mut messages = Vec::with_capacity(request.turns.len() * 2 + 1);
    if !request.system.is_empty() {
        messages.push(plain("system", &request.system));
    }
    for turn in &request.turns {
        match turn {
            Turn::User(pieces) => {
                let after_result = messages.last().is_some_and(|last| last.role == "tool");
                if request.quirks.mistral_history && after_result {
                    messages.push(plain("assistant", "Noted."));
                }
                messages.push(Message {
                    role: "user",
                    content: Some(user_content(pieces)),
                    ..Message::default()
                });
            }
            Turn::Model(blocks) => {
                messages.push(assistant(blocks, request.quirks));
                messages.extend(history::calls(blocks).map(|call| Message {
                    tool_call_id: Some(&call.id),
                    ..plain("tool", &call.result)
                }));
            }
        }
    }
    // Other models behind a router cache without being asked.
    if request.provider.prompt_cache && request.quirks.router && request.model().contains("claude")
    {
        messages.first_mut().into_iter().for_each(mark);
        messages.last_mut().into_iter().for_each(mark);
    }
    messages
}

fn plain<'a>(role: &'static str, text: &'a str) -> Message<'a> {
    Message { role, content: Some(Content::Text(text.into())), ..Message::default() }
}

fn user_content<'a>(pieces: &'a [Piece<'a>]) -> Content<'a> {
    if pieces.iter().all(|piece| matches!(piece, Piece::Text(_))) {
        return Content::Text(history::user_text(pieces));
    }
    let parts = pieces.iter().map(|piece| match piece {
        Piece::Text(text) => Part::Text { text: Cow::Borrowed(text), cache_control: None },
        Piece::Image(image) => Part::ImageUrl { image_url: ImageUrl { url: DataUrl(image) } },
    });
    Content::Parts(parts.collect())
}

fn assistant<'a>(blocks: &'a [Block<'a>], quirks: Quirks) -> Message<'a> {
    let replayed = |field: &str| {
        blocks.iter().find_map(|block| match block {
            Block::Reasoning(_, replay) => (*replay)?.get(field),
            _ => None,
        })
    };
    let extra_content = replayed("extra_content");
    let calls = history::calls(blocks).enumerate().map(|(index, call)| {
        let stand_in = (quirks.signed_calls && index == 0 && extra_content.is_none())
            .then(|| Cow::Owned(json!({"google": {"thought_signature": FOREIGN_CALL_SIGNATURE}})));
        Call {
            id: &call.id,
            function: Function { name: &call.name, arguments: call.arguments.as_str() },
            extra_content: call
                .replay
                .and_then(|own| own.get("extra_content"))
                .map(Cow::Borrowed)
                .or(stand_in),
        }
    });
    let tool_calls: Vec<_> = calls.collect();
    let wants_reasoning = quirks.reasoning_content || replayed("reasoning_content").is_some();
    Message {
        role: "assistant",
        tool_call_id: None,
        content: Some(history::model_text(blocks))
            .filter(|text| !text.is_empty())
            .map(Content::Text),
        reasoning_content: (wants_reasoning && !tool_calls.is_empty())
            .then(|| history::model_reasoning(blocks)),
        reasoning_details: replayed("reasoning_details"),
        extra_content,
        tool_calls,
    }
}

fn mark(message: &mut Message<'_>) {
    let mut parts = match message.content.take() {
        Some(Content::Text(text)) => vec![Part::Text { text, cache_control: None }],
        Some(Content::Parts(parts)) => parts,
        None => return,
    };
    if let Some(Part::Text { cache_control, .. }) =
        parts.iter_mut().rfind(|part| matches!(part, Part::Text { .. }))
    {
        *cache_control = Some(CacheMark {});
    }
    message.content = Some(Content::Parts(parts));
}
