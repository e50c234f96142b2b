//! The reply. Each payload is a whole response that holds only the new parts.

use hermes_types::{ToolCall, Usage};
use serde_json::{Map, Value, json};

use crate::http::formats::{
    Decoder, arguments_text, items, parse_checked, some_text, text, tokens,
};
use crate::http::reply::Reply;
use crate::{ProviderError, ProviderErrorKind, StopReason};

pub(crate) struct GeminiDecoder;

impl Decoder for GeminiDecoder {
    fn payload(&mut self, json: &str, reply: &mut Reply) -> Result<(), ProviderError> {
        let response = parse_checked(json)?;
        reply.model(response["modelVersion"].as_str());
        let counts = &response["usageMetadata"];
        if let Some(input) = counts["promptTokenCount"].as_u64() {
            let thoughts = tokens(&counts["thoughtsTokenCount"]);
            let mut usage =
                Usage::new(input, tokens(&counts["candidatesTokenCount"]).saturating_add(thoughts));
            usage.cache_read_tokens = tokens(&counts["cachedContentTokenCount"]);
            usage.reasoning_tokens = thoughts;
            reply.usage = Some(usage);
        }
        if some_text(&response["promptFeedback"]["blockReason"]).is_some() {
            reply.stop = Some(StopReason::Refused);
        }
        let candidate = &response["candidates"][0];
        items(&candidate["content"]["parts"]).try_for_each(|part| read_part(part, reply))?;
        if let Some(reason) = some_text(&candidate["finishReason"])
            && reason != "FINISH_REASON_UNSPECIFIED"
        {
            reply.stop = Some(stop_reason(reason, text(&candidate["finishMessage"]))?);
        }
        Ok(())
    }
}

fn read_part(part: &Value, reply: &mut Reply) -> Result<(), ProviderError> {
    let signature = some_text(&part["thoughtSignature"]);
    let seal = signature.map(|signature| json!({"signature": signature}));
    if let sent @ Value::Object(_) = &part["functionCall"] {
        let mut call =
            ToolCall::new(text(&sent["id"]), text(&sent["name"]), arguments_text(&sent["args"]));
        // An id goes back only if Gemini gave it.
        let kept = [("id", some_text(&sent["id"])), ("signature", signature)].into_iter();
        let kept: Map<_, _> =
            kept.filter_map(|(name, value)| Some((name.into(), value?.into()))).collect();
        call.replay = (!kept.is_empty()).then(|| kept.into());
        reply.call(call)?;
    } else if part["thought"] == true {
        reply.reasoning(text(&part["text"]));
        seal.into_iter().for_each(|seal| reply.seal_reasoning(seal));
    } else {
        reply.text(text(&part["text"]));
        seal.into_iter().for_each(|seal| reply.seal_text(seal));
    }
    Ok(())
}

fn stop_reason(reason: &str, detail: &str) -> Result<StopReason, ProviderError> {
    Ok(match reason {
        "STOP" => StopReason::Complete,
        "MAX_TOKENS" | "CONTINUATION" => StopReason::Length,
        "SAFETY" | "RECITATION" | "LANGUAGE" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII"
        | "MODEL_ARMOR" | "ESCALATION" => StopReason::Refused,
        _ if reason.starts_with("IMAGE_") => StopReason::Refused,
        "MALFORMED_FUNCTION_CALL"
        | "MALFORMED_RESPONSE"
        | "UNEXPECTED_TOOL_CALL"
        | "TOO_MANY_TOOL_CALLS"
        | "MISSING_THOUGHT_SIGNATURE"
        | "OTHER" => {
            let message = format!("the service gave up on the reply: {reason} {detail}");
            return Err(ProviderError::new(ProviderErrorKind::Overloaded, message.trim_end()));
        }
        other => StopReason::Other(other.to_owned()),
    })
}
