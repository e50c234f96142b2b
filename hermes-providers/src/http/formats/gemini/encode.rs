//! The request body.

use serde::Serialize;
use serde_json::{Value, json};

use crate::http::formats::{FOREIGN_CALL_SIGNATURE, some_text};
use crate::http::history::{self, Arguments, Block, Piece, Turn};
use crate::http::outgoing::{Choice, Outgoing};
use crate::http::{ReasoningEffort, schema};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<Instruction<'a>>,
    contents: Vec<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<[Tools<'a>; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_config: Option<Value>,
    generation_config: Generation,
}

#[derive(Serialize)]
struct Instruction<'a> {
    parts: [Payload<'a>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tools<'a> {
    function_declarations: Vec<Declaration<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    parameters_json_schema: &'a Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Generation {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_mime_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_json_schema: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_config: Option<Value>,
}

#[derive(Serialize)]
struct Content<'a> {
    role: &'static str,
    parts: Vec<Part<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(flatten)]
    data: Payload<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    thought: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thought_signature: Option<&'a str>,
}

impl<'a> From<Payload<'a>> for Part<'a> {
    fn from(data: Payload<'a>) -> Self {
        Self { data, thought: false, thought_signature: None }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Payload<'a> {
    Text(&'a str),
    InlineData(Blob<'a>),
    FunctionCall(FunctionCall<'a>),
    FunctionResponse(FunctionResponse<'a>),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Blob<'a> {
    mime_type: &'a str,
    data: &'a str,
}

#[derive(Serialize)]
struct FunctionCall<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    name: &'a str,
    args: Arguments<'a>,
}

#[derive(Serialize)]
struct FunctionResponse<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    name: &'a str,
    response: Outcome<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome<'a> {
    Output(&'a str),
    Error(&'a str),
}

pub(crate) fn body<'a>(request: &'a Outgoing<'a>) -> impl Serialize + 'a {
    let declarations = request.tools.iter().map(|tool| Declaration {
        name: &tool.name,
        description: tool.description,
        parameters_json_schema: &tool.parameters,
    });
    let calling = match &request.choice {
        Choice::Auto => None,
        Choice::None => Some(json!({"mode": "NONE"})),
        Choice::Required => Some(json!({"mode": "ANY"})),
        Choice::Tool(name) => Some(json!({"mode": "ANY", "allowedFunctionNames": [name]})),
    };
    // Some models refuse tools beside an output schema, and with calls turned off none is needed.
    let has_tools =
        !(request.tools.is_empty() || request.output.is_some() && request.choice == Choice::None);
    Body {
        system_instruction: (!request.system.is_empty())
            .then(|| Instruction { parts: [Payload::Text(&request.system)] }),
        contents: contents(&request.turns),
        tools: has_tools.then(|| [Tools { function_declarations: declarations.collect() }]),
        tool_config: calling
            .filter(|_| has_tools)
            .map(|calling| json!({"functionCallingConfig": calling})),
        generation_config: Generation {
            max_output_tokens: request.max_tokens,
            temperature: request.temperature,
            response_mime_type: request.output.map(|_| "application/json"),
            response_json_schema: request
                .output
                .map(|output| schema::portable(&output.schema).into_owned()),
            thinking_config: (!request.quirks.no_reasoning).then(|| thinking(request)),
        },
    }
}

fn thinking(request: &Outgoing<'_>) -> Value {
    let mut config = json!({"includeThoughts": request.effort != Some(ReasoningEffort::None)});
    match request.effort {
        None => {}
        Some(effort) if request.model().contains("gemini-2") => {
            config["thinkingBudget"] = effort.budget().into();
        }
        Some(ReasoningEffort::None) => config["thinkingLevel"] = "MINIMAL".into(),
        Some(ReasoningEffort::XHigh | ReasoningEffort::Max) => {
            config["thinkingLevel"] = "HIGH".into()
        }
        Some(effort) => config["thinkingLevel"] = effort.as_str().to_uppercase().into(),
    }
    config
}

fn contents<'a>(turns: &'a [Turn<'a>]) -> Vec<Content<'a>> {
    let mut contents: Vec<Content<'a>> = Vec::with_capacity(turns.len() * 2);
    let mut add = |role, part: Part<'a>| match contents.last_mut() {
        Some(last) if last.role == role => last.parts.push(part),
        _ => contents.push(Content { role, parts: vec![part] }),
    };
    for turn in turns {
        match turn {
            Turn::User(pieces) => pieces.iter().for_each(|piece| {
                let data = match piece {
                    Piece::Text(text) => Payload::Text(text),
                    Piece::Image(image) => Payload::InlineData(Blob {
                        mime_type: &image.media_type,
                        data: &image.base64,
                    }),
                };
                add("user", data.into());
            }),
            Turn::Model(blocks) => {
                model_parts(blocks).for_each(|part| add("model", part));
                for call in history::calls(blocks) {
                    let response =
                        if call.is_error { Outcome::Error } else { Outcome::Output }(&call.result);
                    let result = FunctionResponse {
                        id: field(call.replay, "id"),
                        name: &call.name,
                        response,
                    };
                    add("user", Payload::FunctionResponse(result).into());
                }
            }
        }
    }
    contents
}

fn field<'a>(replay: Option<&'a Value>, name: &str) -> Option<&'a str> {
    some_text(&replay?[name])
}

fn model_parts<'a>(blocks: &'a [Block<'a>]) -> impl Iterator<Item = Part<'a>> {
    // Only the first call of a turn is checked for a signature.
    let mut stand_in = Some(FOREIGN_CALL_SIGNATURE);
    blocks.iter().filter_map(move |block| match block {
        Block::Text(text, replay) => Some(Part {
            thought_signature: field(*replay, "signature"),
            ..Payload::Text(text).into()
        }),
        Block::Reasoning(text, replay) => {
            let thought_signature = Some(field(*replay, "signature")?);
            Some(Part { data: Payload::Text(text), thought: true, thought_signature })
        }
        Block::Call(call) => {
            let sent = FunctionCall {
                id: field(call.replay, "id"),
                name: &call.name,
                args: call.arguments,
            };
            let thought_signature = field(call.replay, "signature").or(stand_in.take());
            Some(Part { thought_signature, ..Payload::FunctionCall(sent).into() })
        }
    })
}
