//! From a response's bytes to events, with the rules that hold in every format.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use hermes_http::HttpError;
use hermes_types::{Origin, ToolCall, Usage};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::catalog::Known;
use super::failure::{self, Reporter};
use super::formats::Decoder;
use super::framing::Framer;
use crate::{ChatEvent, ChatStream, Price, ProviderError, StopReason};

/// The most tool calls in one reply.
pub(crate) const MAX_CALLS: usize = 1024;
/// How long to wait for the body's end after the reply's, so that the connection can be reused.
const DRAIN_TIME: Duration = Duration::from_millis(20);

/// What a decoder writes to.
#[derive(Default)]
pub(crate) struct Reply {
    events: VecDeque<ChatEvent>,
    /// The latest call, kept until it is known whether a token limit cut it.
    held: Option<ToolCall>,
    calls: usize,
    named_model: bool,
    /// Tool names as sent, and as the caller knows them, where the two differ.
    renamed: Vec<(String, String)>,
    /// The output limit that was sent.
    pub max_tokens: Option<u32>,
    pub has_content: bool,
    pub usage: Option<Usage>,
    pub stop: Option<StopReason>,
    /// The format's end marker has come.
    pub ended: bool,
}

impl Reply {
    pub(crate) fn new(
        origin: Origin,
        renamed: Vec<(String, String)>,
        max_tokens: Option<u32>,
    ) -> Self {
        Self { events: [ChatEvent::Origin(origin)].into(), renamed, max_tokens, ..Self::default() }
    }

    pub(crate) fn model(&mut self, name: Option<&str>) {
        if let Some(name) = name.filter(|name| !self.named_model && !name.is_empty()) {
            self.named_model = true;
            self.events.push_back(ChatEvent::ServedBy(name.to_owned()));
        }
    }

    pub(crate) fn text(&mut self, text: impl Into<String>) {
        let text = text.into();
        if !text.is_empty() {
            self.push(ChatEvent::Text(text));
        }
    }

    pub(crate) fn reasoning(&mut self, text: impl Into<String>) {
        let text = text.into();
        if !text.is_empty() {
            self.push(ChatEvent::Reasoning(text));
        }
    }

    /// Ends the current text part, which may be empty, with a value to send back.
    pub(crate) fn seal_text(&mut self, replay: Value) {
        self.push(ChatEvent::Text(String::new()));
        self.push(ChatEvent::Replay(replay));
    }

    /// Ends the current reasoning part, which may be empty, with a value to send back.
    pub(crate) fn seal_reasoning(&mut self, replay: Value) {
        self.push(ChatEvent::Reasoning(String::new()));
        self.push(ChatEvent::Replay(replay));
    }

    pub(crate) fn call(&mut self, mut call: ToolCall) -> Result<(), ProviderError> {
        self.calls += 1;
        if self.calls > MAX_CALLS {
            return Err(too_many_calls());
        }
        if call.id.is_empty() {
            call.id = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
        }
        if let Some((_, name)) = self.renamed.iter().find(|(sent, _)| *sent == call.name) {
            call.name.clone_from(name);
        }
        self.release(true);
        self.held = Some(call);
        self.has_content = true;
        self.progress();
        Ok(())
    }

    /// The model is at work on something that cannot be shown yet.
    pub(crate) fn progress(&mut self) {
        if self.events.is_empty() {
            self.events.push_back(ChatEvent::Progress);
        }
    }

    /// Whether the reply used up the output limit, for servers that do not say so.
    pub(crate) fn is_at_limit(&self) -> bool {
        let used = self.usage.map_or(0, |usage| usage.output_tokens);
        self.max_tokens.is_some_and(|limit| used >= u64::from(limit))
    }

    fn push(&mut self, event: ChatEvent) {
        self.release(true);
        self.has_content = true;
        self.events.push_back(event);
    }

    fn release(&mut self, is_whole: bool) {
        let Some(mut call) = self.held.take() else { return };
        if is_whole && matches!(call.arguments.trim(), "" | "null") {
            call.arguments = "{}".into();
        }
        self.events.push_back(ChatEvent::ToolCall(call));
    }

    fn finish(&mut self, mut stop: StopReason, pricing: Pricing) {
        // Some servers report a normal end though the arguments stop in mid-air.
        let breaks_off = |call: &ToolCall| {
            is_cut_short(&call.arguments)
                || (stop != StopReason::Complete && call.arguments.trim().is_empty())
        };
        if stop != StopReason::Refused && self.held.as_ref().is_some_and(breaks_off) {
            stop = StopReason::Length;
        }
        self.release(stop != StopReason::Length);
        if let Some(mut usage) = self.usage {
            usage.cost_usd = pricing.cost(&usage);
            self.events.push_back(ChatEvent::Usage(usage));
        }
        self.events.push_back(ChatEvent::Finish(stop));
    }
}

/// Whether `arguments` are the start of some JSON, without its end.
pub(crate) fn is_cut_short(arguments: &str) -> bool {
    !arguments.trim().is_empty()
        && serde_json::from_str::<IgnoredAny>(arguments).is_err_and(|error| error.is_eof())
}

pub(crate) fn too_many_calls() -> ProviderError {
    ProviderError::transport(format!("the reply is over the limit of {MAX_CALLS} tool calls"))
        .with_transient(false)
}

/// Where a cost comes from: the user's price, else the service's own figure, else the list price.
#[derive(Clone, Copy)]
pub(crate) struct Pricing {
    pub configured: Option<Price>,
    pub listed: Option<&'static Known>,
}

impl Pricing {
    fn cost(self, usage: &Usage) -> Option<f64> {
        let configured = self.configured.map(|price| price.cost(usage));
        configured.or(usage.cost_usd).or_else(|| self.listed?.cost(usage))
    }
}

/// Reads one response.
pub(crate) struct Reader {
    pub response: reqwest::Response,
    pub decoder: Box<dyn Decoder>,
    pub reply: Reply,
    pub pricing: Pricing,
    pub reporter: Reporter,
}

struct Reading {
    reader: Reader,
    framer: Framer,
    first: Option<Bytes>,
    payloads: usize,
    is_over: bool,
    error: Option<ProviderError>,
}

impl Reader {
    /// The events of a body whose `first` bytes have been read already.
    pub(crate) fn into_stream(self, first: Bytes) -> ChatStream {
        let reading = Box::new(Reading {
            reader: self,
            framer: Framer::default(),
            first: Some(first),
            payloads: 0,
            is_over: false,
            error: None,
        });
        ChatStream::new(futures::stream::unfold(reading, async |mut reading| {
            Some((reading.next().await?, reading))
        }))
    }
}

impl Reading {
    async fn next(&mut self) -> Option<Result<ChatEvent, ProviderError>> {
        loop {
            if let Some(event) = self.reader.reply.events.pop_front() {
                return Some(Ok(event));
            }
            if self.is_over {
                return self.error.take().map(Err);
            }
            if let Err(error) = self.read().await {
                self.is_over = true;
                self.error = Some(self.reader.reporter.report(error));
            }
        }
    }

    async fn read(&mut self) -> Result<(), ProviderError> {
        let Reader { response, decoder, reply, pricing, .. } = &mut self.reader;
        let chunk = match self.first.take() {
            Some(first) => Ok(Some(first)),
            None => response.chunk().await,
        };
        let mut on_payload = |name: &str, data: &str| {
            self.payloads += 1;
            if reply.ended { Ok(()) } else { decode(&mut **decoder, name, data, reply) }
        };
        if let Ok(Some(bytes)) = &chunk {
            self.framer.push(bytes, &mut on_payload)?;
            if !reply.ended {
                return Ok(());
            }
            _ = tokio::time::timeout(DRAIN_TIME, response.chunk()).await;
        } else {
            self.framer.finish(&mut on_payload)?;
        }
        decoder.end(reply)?;
        let Some(stop) = reply.stop.take() else {
            return Err(ProviderError::transport(match (chunk, self.framer.head()) {
                (Err(error), _) => format!("the reply broke off: {}", HttpError::from(error)),
                (_, []) => "the reply is empty".to_owned(),
                (_, head)
                    if !reply.has_content && (self.payloads == 0 || head.starts_with(b"{")) =>
                {
                    format!("expected a model's reply, but got {}", failure::readable(head))
                }
                _ => "the reply broke off before its end".to_owned(),
            }));
        };
        reply.finish(stop, *pricing);
        self.is_over = true;
        Ok(())
    }
}

fn decode(
    decoder: &mut dyn Decoder,
    name: &str,
    data: &str,
    reply: &mut Reply,
) -> Result<(), ProviderError> {
    if name == "error" {
        let body = serde_json::from_str(data).unwrap_or_else(|_| data.into());
        return Err(failure::from_json(None, &body));
    }
    if data == "[DONE]" {
        reply.ended = true;
    } else if data.starts_with('{') && (matches!(name, "" | "message") || decoder.knows(name)) {
        decoder.payload(data, reply)?;
    }
    Ok(())
}
