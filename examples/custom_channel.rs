//! A channel of your own: here, lines of `NAME: TEXT` on stdin. The gateway adds access control,
//! a session for each person, the slash commands, approvals and retries.
//!
//! `printf 'ana: Hello\neve: Let me in\n' | cargo run --example custom_channel`
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod support;

use hermes_core::types::BoxError;
use hermes_core::{Agent, async_trait};
use hermes_gateway::{
    Access, Channel, Chat, Gateway, GatewayError, Inbox, Incoming, Outgoing, Sent,
};

struct Console;

#[async_trait]
impl Channel for Console {
    fn name(&self) -> &str {
        "console"
    }

    async fn listen(&self, inbox: Inbox) -> Result<(), GatewayError> {
        while let Some(line) = tokio::task::block_in_place(|| std::io::stdin().lines().next()) {
            let line = line?;
            let (name, text) = line.split_once(": ").unwrap_or(("ana", &line));
            inbox.receive(Incoming::new(Chat::new("console", name), name, text)).await?;
        }
        Ok(())
    }

    async fn send(&self, message: &Outgoing) -> Result<Sent, GatewayError> {
        println!("to {}: {}", message.chat.chat_id, message.text);
        Ok(Sent::default())
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let agent = Agent::builder(support::model().await?).build()?;
    // Ana is the owner and Bo a guest. Anyone else is ignored.
    let access = Access::owner("ana").with_users(["bo"]);
    let gateway = Gateway::builder().channel(Console, access).build()?;
    Ok(gateway.run(agent, std::future::pending()).await?)
}
