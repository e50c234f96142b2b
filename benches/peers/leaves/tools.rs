//! The least use of hermes-tools that links its default features.

use hermes_tools::{Approvals, FileTools, LocalEnv, Shells, TerminalTools};
use hermes_types::ToolContext;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (shells, context) = (Shells::new(LocalEnv::new(".")), ToolContext::new("a", "b"));
    let files = FileTools::new().tools(&shells, &Approvals::default());
    for tool in files.into_iter().chain(TerminalTools::new(shells).tools()) {
        println!("{:?}", tool.call(std::env::var("CALL")?.parse()?, &context).await);
    }
    Ok(())
}
