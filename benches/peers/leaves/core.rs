//! The least use of hermes-core without its default features: the loop on a provider of one's own.

use hermes_core::providers::{ChatEvent, ChatRequest, ChatStream, ProviderError, StopReason};
use hermes_core::{Agent, Provider, async_trait};

struct Fixed;

#[async_trait]
impl Provider for Fixed {
    async fn stream(&self, _: &ChatRequest) -> Result<ChatStream, ProviderError> {
        let text = ChatEvent::Text("Done.".into());
        Ok(ChatStream::from_events([text, ChatEvent::Finish(StopReason::Complete)]))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = Agent::builder(Fixed).build()?.session().start().await?;
    println!("{}", session.send("Hello").await?.text);
    Ok(())
}
