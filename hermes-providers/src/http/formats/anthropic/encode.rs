//! The request body.

use hermes_types::Image;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::http::formats::{CacheMark, some_text};
use crate::http::history::{self, Arguments, Block, Piece, Turn};
use crate::http::outgoing::{Choice, Outgoing};
use crate::http::{ReasoningEffort, schema};

const MIN_THINKING_BUDGET: u32 = 1024;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Marked<'a>>,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    output_config: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    stream: bool,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheMark>,
}

impl<'a> From<Content<'a>> for Marked<'a> {
    fn from(content: Content<'a>) -> Self {
        Self { content, cache_control: None }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: Source<'a>,
    },
    Thinking {
        thinking: &'a str,
        signature: &'a str,
    },
    RedactedThinking {
        data: &'a str,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: Arguments<'a>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Output<'a>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(&'a str),
    Blocks(Vec<Content<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

pub(crate) fn body<'a>(request: &'a Outgoing<'a>) -> impl Serialize + 'a {
    let mut system = Vec::from_iter(
        Some(&*request.system)
            .filter(|text| !text.is_empty())
            .map(|text| Content::Text { text }.into()),
    );
    let mut messages = messages(&request.turns);
    if request.provider.prompt_cache {
        // The last mark writes the cache. The one before it is where the last request wrote.
        let users = messages.iter_mut().rev().filter(|message| message.role == "user").take(2);
        let ends = users.filter_map(|message| message.content.last_mut()).chain(system.last_mut());
        ends.for_each(|end| end.cache_control = Some(CacheMark {}));
    }
    let mut output_config = Map::new();
    if let Some(output) = request.output {
        let schema = schema::closed(&output.schema, false).0;
        output_config.insert("format".into(), json!({"type": "json_schema", "schema": schema}));
    }
    let thinking = thinking(request, &messages, &mut output_config);
    let is_thinking = thinking.as_ref().is_some_and(|thinking| thinking["type"] != "disabled");
    let tools = request.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: tool.description,
        input_schema: &tool.parameters,
    });
    Body {
        model: request.model(),
        max_tokens: request.max_tokens,
        system,
        messages,
        tools: tools.collect(),
        tool_choice: match &request.choice {
            Choice::Auto => None,
            Choice::None => Some(json!({"type": "none"})),
            Choice::Required => Some(json!({"type": "any"})),
            Choice::Tool(name) => Some(json!({"type": "tool", "name": name})),
        },
        thinking,
        output_config,
        temperature: request.temperature.filter(|_| !is_thinking),
        stream: true,
    }
}

fn thinking(
    request: &Outgoing<'_>,
    messages: &[Message<'_>],
    output_config: &mut Map<String, Value>,
) -> Option<Value> {
    let effort = request.effort.filter(|_| !request.choice.is_forced())?;
    let is_claude = request.model().contains("claude");
    let takes_budget = request.provider.known.map_or(!is_claude, |known| known.thinking_budget);
    if effort == ReasoningEffort::None {
        return Some(json!({"type": "disabled"}));
    }
    if !takes_budget {
        let level = if effort == ReasoningEffort::Minimal { "low" } else { effort.as_str() };
        output_config.insert("effort".into(), level.into());
        return Some(json!({"type": "adaptive", "display": "summarized"}));
    }
    let budget = effort.budget().min(request.max_tokens? / 4 * 3);
    (budget >= MIN_THINKING_BUDGET && open_turn_has_thinking(messages))
        .then(|| json!({"type": "enabled", "budget_tokens": budget}))
}

/// With a budget, a tool loop under way must have begun with thinking. Another model's has not.
fn open_turn_has_thinking(messages: &[Message<'_>]) -> bool {
    let starts_with = |message: &Message<'_>, test: fn(&Content<'_>) -> bool| {
        message.content.first().is_some_and(|first| test(&first.content))
    };
    let opening = messages.iter().rposition(|message| {
        message.role == "user"
            && !starts_with(message, |first| matches!(first, Content::ToolResult { .. }))
    });
    opening.and_then(|at| messages.get(at + 1)).is_none_or(|reply| {
        starts_with(reply, |first| {
            matches!(first, Content::Thinking { .. } | Content::RedactedThinking { .. })
        })
    })
}

fn messages<'a>(turns: &'a [Turn<'a>]) -> Vec<Message<'a>> {
    let mut messages: Vec<Message<'a>> = Vec::with_capacity(turns.len() * 2);
    let mut add = |role, content: Content<'a>| match messages.last_mut() {
        Some(last) if last.role == role => last.content.push(content.into()),
        _ => messages.push(Message { role, content: vec![content.into()] }),
    };
    for turn in turns {
        match turn {
            Turn::User(pieces) => pieces.iter().for_each(|piece| match piece {
                Piece::Text(text) => add("user", Content::Text { text }),
                Piece::Image(picture) => add("user", image(picture)),
            }),
            Turn::Model(blocks) => {
                blocks
                    .iter()
                    .filter_map(model_content)
                    .for_each(|content| add("assistant", content));
                history::calls(blocks).for_each(|call| add("user", result(call)));
            }
        }
    }
    messages
}

fn image(image: &Image) -> Content<'_> {
    Content::Image { source: Source { media_type: &image.media_type, data: &image.base64 } }
}

fn model_content<'a>(block: &'a Block<'a>) -> Option<Content<'a>> {
    match block {
        Block::Text(text, _) => (!history::is_blank(text)).then_some(Content::Text { text }),
        Block::Reasoning(thinking, replay) => match some_text(&(*replay)?["redacted"]) {
            Some(data) => Some(Content::RedactedThinking { data }),
            None => Some(Content::Thinking {
                thinking,
                signature: some_text(&(*replay)?["signature"])?,
            }),
        },
        Block::Call(call) => {
            Some(Content::ToolUse { id: &call.id, name: &call.name, input: call.arguments })
        }
    }
}

fn result<'a>(call: &'a history::Call<'a>) -> Content<'a> {
    let content = if call.images.is_empty() {
        Output::Text(&call.result)
    } else {
        let text = Content::Text { text: &call.result };
        Output::Blocks([text].into_iter().chain(call.images.iter().map(image)).collect())
    };
    Content::ToolResult { tool_use_id: &call.id, content, is_error: call.is_error }
}
