//! A support bot on axum, where each user has their own orders, notes and conversation. Given a
//! model's name it serves until stopped; otherwise it sends itself requests on a scripted model.
//!
//! `cargo run --example support_bot`
#![allow(clippy::print_stdout, reason = "an example shows its result")]

use std::net::SocketAddr;

use axum::extract::{Path, State};
use axum::{Router, http::StatusCode, routing::post};
use hermes_core::memory::{FileMemory, SqliteSessions};
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{ChatRequest, HttpProvider};
use hermes_core::types::Role;
use hermes_core::{Agent, AgentError, AgentErrorKind, ToolContext, ToolError, tool_fn};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const ORDERS: [(u32, &str, &str); 2] = [(17, "ana", "a teapot"), (18, "ben", "a kettle")];

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    /// The order number.
    id: u32,
}

/// The user comes from the context, never from the arguments, which the model writes.
fn item(order: &Order, context: &ToolContext) -> Result<&'static str, ToolError> {
    let user = context.user().name();
    let found = ORDERS.iter().find(|(id, buyer, _)| *id == order.id && user == Some(buyer));
    found.map(|(.., item)| *item).ok_or_else(|| ToolError::failed("You have no such order"))
}

async fn order_status(order: Order, context: ToolContext) -> Result<String, ToolError> {
    Ok(format!("Order {}, {}, has shipped", order.id, item(&order, &context)?))
}

async fn start_return(order: Order, context: ToolContext) -> Result<String, ToolError> {
    Ok(format!("A label to return {} is on its way", item(&order, &context)?))
}

async fn answer(agent: &Agent, user: &str, text: String) -> Result<String, AgentError> {
    let session = agent.session().user(user).resume_or_start(format!("support-{user}")).await?;
    Ok(session.send(text).await?.text)
}

/// A real service takes the user from its login, not from the path.
async fn chat(
    State(agent): State<Agent>,
    Path(user): Path<String>,
    text: String,
) -> Result<String, StatusCode> {
    answer(&agent, &user, text).await.map_err(|error| {
        println!("The turn of {user} failed: {error}");
        match error.kind() {
            AgentErrorKind::Invalid => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        }
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = std::env::args().nth(1);
    let builder = match &model {
        Some(name) => Agent::builder(HttpProvider::from_env(name)?),
        None => Agent::builder(ScriptedProvider::from_fn(script)),
    };
    let data = tempfile::tempdir()?;
    let agent = builder
        .soul("You are the support desk of a kitchen shop.")
        .memory(FileMemory::open(data.path().join("memories"))?)
        .sessions(SqliteSessions::open(data.path().join("state.db")).await?)
        .tool(tool_fn("order_status", "Look up an order", order_status))
        .tool(tool_fn("start_return", "Send a label to return an order", start_return))
        .build()?;

    let app = Router::new().route("/chat/{user}", post(chat)).with_state(agent.clone());
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, app).into_future());

    if model.is_some() {
        println!("curl -d 'Where is order 17?' http://{address}/chat/ana");
        tokio::signal::ctrl_c().await?;
    } else {
        assert!(ask(address, "ana", "Where is order 17?").await?.contains("teapot"));
        assert!(ask(address, "ben", "Where is order 17?").await?.contains("no such order"));
        assert!(ask(address, "ana", "Return order 17.").await?.contains("label"));
        assert!(ask(address, "ana", "What have I said?").await?.contains("Return order 17."));
        assert!(!ask(address, "ben", "What have I said?").await?.contains("Return"));
    }
    agent.settle().await;
    Ok(())
}

/// Stands in for a model: it calls a tool, repeats a result, or lists what the user has said.
fn script(request: &ChatRequest) -> ScriptedReply {
    let Some((last, earlier)) = request.messages.split_last() else { return "Hello".into() };
    match &*last.own_text() {
        result if last.role == Role::Tool => ScriptedReply::text(result),
        "Where is order 17?" => ScriptedReply::call("order_status", json!({"id": 17})),
        "Return order 17." => ScriptedReply::call("start_return", json!({"id": 17})),
        _ => {
            let said = earlier.iter().filter(|message| message.role == Role::User);
            ScriptedReply::text(said.map(|message| message.text()).collect::<Vec<_>>().join(" "))
        }
    }
}

async fn ask(address: SocketAddr, user: &str, text: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(address).await?;
    let head = format!("POST /chat/{user} HTTP/1.0\r\nContent-Length: {}", text.len());
    stream.write_all(format!("{head}\r\n\r\n{text}").as_bytes()).await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    assert!(response.starts_with("HTTP/1.0 200"), "{response}");
    let body = response.split_once("\r\n\r\n").map_or("", |(_, body)| body);
    println!("{user}: {text}\n  {body}");
    Ok(body.to_owned())
}
