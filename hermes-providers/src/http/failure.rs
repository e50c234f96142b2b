//! Turns what a service says went wrong into a kind that the caller can act on.

use std::time::Duration;

use hermes_types::Secret;
use hermes_types::text::preview;
use serde_json::Value;

use crate::{ProviderError, ProviderErrorKind as Kind};

const MAX_MESSAGE_CHARS: usize = 1000;

const QUOTA: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "credit balance is too low",
    "insufficient balance",
    "insufficient credits",
];
const RATE_LIMIT: &[&str] =
    &["rate_limit", "rate limit", "resource_exhausted", "tokens per min", "too many requests"];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "prompt is too long",
    "input is too long",
    "exceed context limit",
    "maximum context length",
    "maximum model length",
    "maximum prompt length",
    "exceeds the context window",
    "exceeds the context length",
    "exceeds the available context size",
    "exceeds the maximum number of tokens allowed",
    "than the context length",
    "reduce the length of the messages",
];
/// Phrases that the context length follows.
const BEFORE_LIMIT: &[&str] = &[
    "too large for model with",
    "maximum context length is",
    "maximum model length",
    "maximum prompt length is",
    "tokens allowed",
    "available context size",
    " > ",
];
const REFUSED: &[&str] = &["content_filter", "content_policy", "was flagged"];
const AUTH: &[&str] = &[
    "authentication_error",
    "permission_error",
    "api_key_invalid",
    "invalid_api_key",
    "invalid api key",
    "incorrect api key",
    "api key not valid",
];
/// Mistakes of the client that llama.cpp answers with status 500.
const CLIENT_MISTAKE: &[&str] =
    &["is not supported", "--jinja", "failed to parse tool call arguments"];

/// The error for a response with a failure status.
pub(crate) fn from_body(status: u16, body: &[u8]) -> ProviderError {
    match serde_json::from_slice(body) {
        Ok(json) => from_json(Some(status), &json),
        Err(_) => from_json(Some(status), &Value::String(readable(body))),
    }
}

/// The error in a JSON body, which came with a failure `status` or else inside a stream.
pub(crate) fn from_json(status: Option<u16>, body: &Value) -> ProviderError {
    let body = body.get(0).unwrap_or(body);
    let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
    let said = [&error["message"], &error["detail"]].into_iter().find(|said| !said.is_null());
    let mut message = text_of(said.unwrap_or(error));
    if let Some(upstream) = error.pointer("/metadata/raw") {
        message = format!("{message}: {}", text_of(upstream));
    }
    let details = || error["details"].as_array().into_iter().flatten();
    let tags = [&error["type"], &error["code"], &error["status"]].into_iter();
    let tags = tags.chain(details().map(|detail| &detail["reason"])).filter_map(Value::as_str);
    let clues = tags.fold(message.clone(), |clues, tag| clues + "\n" + tag).to_lowercase();
    let inner_status = [&error["code"], &error["status_code"]].into_iter().find_map(|code| {
        u16::try_from(code.as_u64()?).ok().filter(|code| (400..600).contains(code))
    });

    let kind = kind_of(status.or(inner_status), &clues);
    let message = match status {
        Some(status) if message.is_empty() => format!("status {status}"),
        Some(status) => format!("status {status}: {message}"),
        None => message,
    };
    let mut failure = ProviderError::new(kind, message);
    if kind == Kind::ContextTooLong {
        let stated = error["n_ctx"].as_u64().and_then(|tokens| u32::try_from(tokens).ok());
        let in_text = || {
            let after = BEFORE_LIMIT.iter().find_map(|phrase| clues.split_once(phrase))?.1;
            numbers(after.lines().next()?).next()
        };
        if let Some(tokens) = stated.or_else(in_text).filter(|&tokens| tokens > 0) {
            failure = failure.with_context_length(tokens);
        }
    }
    let wait = details().find_map(|detail| {
        let seconds = detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok()?;
        Duration::try_from_secs_f64(seconds).ok()
    });
    wait.into_iter().fold(failure, ProviderError::with_retry_after)
}

/// The order matters: a rate limit on tokens reads much like an overflow.
fn kind_of(status: Option<u16>, clues: &str) -> Kind {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| clues.contains(phrase));
    match status {
        _ if status == Some(402) || says(QUOTA) => Kind::Quota,
        _ if status == Some(429) || says(RATE_LIMIT) => Kind::RateLimited,
        _ if status == Some(413) || says(OVERFLOW) => Kind::ContextTooLong,
        _ if says(REFUSED) => Kind::Refused,
        _ if matches!(status, Some(401 | 403)) || says(AUTH) => Kind::Auth,
        // The model wrote a call that the service could not read. Another try may do better.
        _ if says(&["tool_use_failed"]) => Kind::Overloaded,
        Some(408) => Kind::Transport,
        Some(500) if says(CLIENT_MISTAKE) => Kind::BadRequest,
        Some(409 | 500 | 502..) => Kind::Overloaded,
        Some(_) => Kind::BadRequest,
        None if says(&["invalid_request", "invalid_prompt", "not_found"]) => Kind::BadRequest,
        None => Kind::Overloaded,
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

/// The whole numbers in `text`, which may have commas between their thousands.
pub(crate) fn numbers(text: &str) -> impl Iterator<Item = u32> {
    text.split(|c: char| !c.is_ascii_digit() && c != ',').filter_map(|digits| {
        let grouped = digits.trim_matches(',').split(',').skip(1).all(|group| group.len() == 3);
        if grouped { digits.replace(',', "") } else { digits.rsplit(',').next()?.to_owned() }
            .parse()
            .ok()
    })
}

/// A body that is not JSON, as one line. Of an HTML page that is its title, or else its text.
pub(crate) fn readable(body: &[u8]) -> String {
    let body = String::from_utf8_lossy(body);
    let text = if body.trim_start().starts_with('<') {
        let title = body.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
        let tags = title.map_or(&*body, |(title, _)| title).split('<');
        let texts = tags.map(|tag| tag.split_once('>').map_or(tag, |(_, text)| text));
        texts.fold("an HTML page:".to_owned(), |all, text| all + " " + text)
    } else {
        body.into_owned()
    };
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Makes errors fit to show: named after their server, short, and free of its secrets.
#[derive(Clone)]
pub(crate) struct Reporter {
    pub endpoint: String,
    pub secrets: Vec<Secret>,
}

impl Reporter {
    pub(crate) fn report(&self, error: ProviderError) -> ProviderError {
        let mut message = error.to_string().replace(char::is_control, " ");
        for secret in &self.secrets {
            message = mask(&message, secret.expose());
        }
        error.with_message(format!("{}: {}", self.endpoint, preview(&message, MAX_MESSAGE_CHARS)))
    }
}

/// Hides each word that holds the secret or a run of it, since services quote keys in part.
fn mask(message: &str, secret: &str) -> String {
    const RUN: usize = 8;
    let in_key =
        |c: char| c.is_alphanumeric() || "-_*".contains(c) || (c != ' ' && secret.contains(c));
    let quotes = |word: &str| {
        word == secret
            || (word.len() >= RUN
                && secret
                    .as_bytes()
                    .windows(RUN)
                    .any(|run| memchr::memmem::find(word.as_bytes(), run).is_some()))
    };
    let masked = message.split_inclusive(|c| !in_key(c)).flat_map(|piece| {
        let (word, rest) = piece.split_at(piece.trim_end_matches(|c| !in_key(c)).len());
        [if !word.is_empty() && quotes(word) { "[hidden]" } else { word }, rest]
    });
    masked.collect()
}

#[cfg(test)]
mod tests;
