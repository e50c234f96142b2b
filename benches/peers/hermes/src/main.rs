//! One streamed turn with one tool, on Hermes. The prompt is the first argument.

use hermes_core::providers::{HttpProvider, WireFormat};
use hermes_core::{Agent, Event, ToolError, tool_fn};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {
    path: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let prompt = std::env::args().nth(1).ok_or("give a prompt")?;
    let (url, key) = (std::env::var("OPENAI_BASE_URL")?, std::env::var("OPENAI_API_KEY")?);
    let model = HttpProvider::new(WireFormat::ChatCompletions, &url, "bench")?.with_key(key);
    let read_file = tool_fn("read_file", "Reads a file", async |arguments: Arguments, _| {
        std::fs::read_to_string(arguments.path).map_err(|e| ToolError::failed(e.to_string()))
    });
    let agent = Agent::builder(model).soul("You are helpful.").tool(read_file).build()?;
    let session = agent.session().start().await?;
    let mut turn = session.stream(prompt);
    while let Some(event) = turn.next().await {
        if let Event::Done(outcome) = event? {
            println!("{}", outcome.text);
        }
    }
    Ok(())
}
