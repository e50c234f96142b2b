//! One streamed turn with one tool, on rig. The prompt is the first argument.

use futures::StreamExt;
use rig::prelude::*;
use rig::providers::openai::OpenAI;
use rig::tool::ToolContext;

#[derive(serde::Deserialize)]
struct Arguments {
    path: String,
}

struct ReadFile;

impl Tool for ReadFile {
    const NAME: &'static str = "read_file";
    type Args = Arguments;
    type Output = String;
    type Error = std::io::Error;

    fn description(&self) -> String {
        "Reads a file".into()
    }

    fn parameters(&self) -> serde_json::Value {
        serde_json::json!({
            "type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"],
        })
    }

    async fn call(&self, _: &mut ToolContext, arguments: Arguments) -> std::io::Result<String> {
        std::fs::read_to_string(arguments.path)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let prompt = std::env::args().nth(1).ok_or("give a prompt")?;
    let model = OpenAI::from_env()?.chat("bench");
    let agent = AgentBuilder::new(model).preamble("You are helpful.").tool(ReadFile).build();
    let mut turn = agent.prompt(prompt).max_turns(90).stream();
    while let Some(item) = turn.next().await {
        if let MultiTurnStreamItem::FinalResponse(response) = item? {
            println!("{}", response.output());
        }
    }
    Ok(())
}
