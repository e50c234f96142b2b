//! The request body.

use serde::Serialize;
use serde_json::{Value, json};

use crate::http::formats::{DataUrl, items, some_text};
use crate::http::history::{self, Block, Piece, Turn};
use crate::http::outgoing::{Choice, Outgoing};
use crate::http::{ReasoningEffort, schema};

/// The service refuses a lower output limit.
const MIN_OUTPUT_TOKENS: u32 = 16;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<&'a str>,
    store: bool,
    stream: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
        content: Content<'a>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Content<'a>,
    },
    /// A reasoning item as it was received.
    #[serde(untagged)]
    Reasoning(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText { text: &'a str },
    InputImage { image_url: DataUrl<'a>, detail: &'static str },
    OutputText { text: &'a str, annotations: [(); 0] },
}

pub(crate) fn body<'a>(request: &'a Outgoing<'a>) -> impl Serialize + 'a {
    let mut input = Vec::with_capacity(request.turns.len() * 2);
    for turn in &request.turns {
        match turn {
            Turn::User(pieces) => input.push(user(pieces)),
            Turn::Model(blocks) => model_turn(blocks, &mut input),
        }
    }
    let tools = request.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: tool.description,
        parameters: &tool.parameters,
        strict: false,
    });
    Body {
        model: request.model(),
        instructions: &request.system,
        input,
        tools: tools.collect(),
        tool_choice: match &request.choice {
            Choice::Auto => None,
            Choice::None => Some(json!("none")),
            Choice::Required => Some(json!("required")),
            Choice::Tool(name) => Some(json!({"type": "function", "name": name})),
        },
        text: request.output.map(|output| {
            let (schema, strict) = schema::closed(&output.schema, true);
            json!({"format": {"type": "json_schema", "name": output.name, "schema": schema, "strict": strict}})
        }),
        max_output_tokens: request.max_tokens.map(|tokens| tokens.max(MIN_OUTPUT_TOKENS)),
        temperature: request.temperature,
        reasoning: request.effort.map(|effort| match effort {
            ReasoningEffort::None => json!({"effort": "none"}),
            effort => json!({"effort": effort.as_str(), "summary": "auto"}),
        }),
        include: (!request.quirks.no_reasoning).then_some(["reasoning.encrypted_content"]),
        prompt_cache_key: request.cache_key.as_deref(),
        store: false,
        stream: true,
    }
}

fn image(image: &hermes_types::Image) -> Part<'_> {
    Part::InputImage { image_url: DataUrl(image), detail: "auto" }
}

fn user<'a>(pieces: &'a [Piece<'a>]) -> Item<'a> {
    let parts = pieces.iter().map(|piece| match piece {
        Piece::Text(text) => Part::InputText { text },
        Piece::Image(picture) => image(picture),
    });
    let content = Content::Parts(parts.collect());
    Item::Message { role: "user", id: None, status: None, phase: None, content }
}

fn model_turn<'a>(blocks: &'a [Block<'a>], input: &mut Vec<Item<'a>>) {
    // With nothing stored on the server, an item that holds only its id would not be found.
    let stands_alone = |item: &Value| {
        some_text(&item["encrypted_content"]).is_some() || items(&item["content"]).next().is_some()
    };
    // An item's id demands the reasoning before it, and that demands the item after it.
    let mut reasoning = Vec::new();
    let mut send_ids = false;
    // The calls of a turn stay together at its end, as DeepSeek refuses a message between them.
    let mut calls = Vec::new();
    for block in blocks {
        let field = |replay: &Option<&'a Value>, name| some_text(&(*replay)?[name]);
        match block {
            Block::Reasoning(_, replay) => {
                let item = replay.filter(|item| stands_alone(item));
                send_ids = item.is_some();
                reasoning.extend(item.map(Item::Reasoning));
            }
            Block::Text(text, _) if history::is_blank(text) => {}
            Block::Text(text, replay) => {
                let id = field(replay, "id").filter(|_| send_ids);
                let content = match id {
                    Some(_) => Content::Parts(vec![Part::OutputText { text, annotations: [] }]),
                    None => Content::Text(text),
                };
                let (status, phase) = (id.map(|_| "completed"), field(replay, "phase"));
                input.append(&mut reasoning);
                input.push(Item::Message { role: "assistant", id, status, phase, content });
            }
            Block::Call(call) => {
                calls.append(&mut reasoning);
                calls.push(Item::FunctionCall {
                    id: field(&call.replay, "id").filter(|_| send_ids),
                    call_id: &call.id,
                    name: &call.name,
                    arguments: call.arguments.as_str(),
                });
            }
        }
    }
    input.append(&mut calls);
    input.extend(history::calls(blocks).map(|call| {
        let output = if call.images.is_empty() {
            Content::Text(&call.result)
        } else {
            let text = Part::InputText { text: &call.result };
            Content::Parts([text].into_iter().chain(call.images.iter().map(image)).collect())
        };
        Item::FunctionCallOutput { call_id: &call.id, output }
    }));
}
