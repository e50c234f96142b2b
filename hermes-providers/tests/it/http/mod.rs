//! `HttpProvider` against loopback servers: scripted ones, recorded replies and real models.

mod bad_input;
mod chat;
mod histories;
mod listing;
mod outage;
mod real;
mod recorded;
mod repair;
mod requests;
mod server;

use futures::StreamExt;
use hermes_providers::{
    ChatRequest, ChatResponse, ChatStream, Provider, ProviderError, ResponseCollector, WireFormat,
};

const FORMATS: [WireFormat; 5] = [
    WireFormat::ChatCompletions,
    WireFormat::Responses,
    WireFormat::AnthropicMessages,
    WireFormat::Gemini,
    WireFormat::Ollama,
];

fn hello() -> ChatRequest {
    ChatRequest::new(["Hello"])
}

/// Whatever arrived, and how it ended.
async fn gather(
    provider: &impl Provider,
) -> (hermes_types::Message, Result<ChatResponse, ProviderError>) {
    let mut collector = ResponseCollector::default();
    let read = async |stream: Result<ChatStream, _>, collector: &mut ResponseCollector| {
        let mut stream = stream?;
        while let Some(event) = stream.next().await {
            collector.push(event?);
        }
        Ok(())
    };
    let ended = read(provider.stream(&hello()).await, &mut collector).await;
    (collector.message().clone(), ended.and_then(|()| collector.finish()))
}
