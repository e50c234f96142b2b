use std::sync::Arc;
use std::time::Duration;

use hermes_testkit::{McpHttpServer, mcp_command};
use hermes_tools::{McpClient, McpServer};
use hermes_types::{Tool, ToolContext, UserId};
use serde_json::{Value, json};

fn on_stdio() -> McpServer {
    let (python, script) = mcp_command();
    McpServer::stdio("calc", python, [script])
}

/// The tool's result, or its error.
async fn call(tools: &[Arc<dyn Tool>], name: &str, arguments: Value) -> Result<String, String> {
    let tool = tools.iter().find(|tool| tool.spec().name == format!("mcp__calc__{name}")).unwrap();
    let output = tool.call(arguments, &ToolContext::new(UserId::owner(), "s")).await;
    let output = output.map_err(|error| error.to_string())?;
    let result: Value = serde_json::from_str(&output.content).unwrap();
    result["result"].as_str().map(str::to_owned).filter(|_| !output.is_error).ok_or(output.content)
}

async fn failure(server: McpServer) -> String {
    McpClient::new(server).connect().await.err().unwrap().to_string()
}

#[tokio::test]
#[ignore = "needs the Python MCP SDK"]
async fn a_program_is_called_and_started_again_after_a_crash() {
    let client = McpClient::new(
        on_stdio().with_variable("MODE", "production").with_variable("API_KEY", "correct horse"),
    );
    let tools = client.connect().await.unwrap();
    hermes_types::testing::check_tool(&tools[0], json!({"a": 1, "b": 2})).await;
    assert!(
        call(&tools, "add", json!({"a": "one", "b": 2})).await.unwrap_err().contains("integer")
    );
    for (name, value) in [
        ("MODE", "production"),
        ("API_KEY", "[REDACTED_SECRET]"),
        ("HERMES_TEST_MCP_PYTHON", "unset"),
    ] {
        assert_eq!(call(&tools, "variable", json!({"name": name})).await.unwrap(), value);
    }
    assert!(call(&tools, "crash", json!({})).await.unwrap_err().contains("may or may not"));
    assert_eq!(call(&tools, "add", json!({"a": 2, "b": 3})).await.unwrap(), "5");
    client.close().await;
}

#[tokio::test]
#[ignore = "needs the Python MCP SDK"]
async fn an_http_server_is_called_and_found_again_after_a_restart() {
    let server = McpHttpServer::start(0);
    let (url, port) = (server.url(), server.port);
    let tools = McpClient::new(McpServer::http("calc", &url).with_header("X-Team", "blue"))
        .connect()
        .await
        .unwrap();
    assert_eq!(call(&tools, "header", json!({"name": "x-team"})).await.unwrap(), "blue");
    assert!(failure(McpServer::http("calc", url + "/wrong")).await.contains("404"));
    drop(server);
    // Off this thread, so that the client gets to see its idle connections close.
    let _restarted = tokio::task::spawn_blocking(move || McpHttpServer::start(port)).await.unwrap();
    assert_eq!(call(&tools, "add", json!({"a": 2, "b": 3})).await.unwrap(), "5");
}

#[tokio::test]
#[ignore = "needs the Python MCP SDK"]
async fn tools_are_filtered_cached_and_timed() {
    let cache = tempfile::tempdir().unwrap();
    let server = on_stdio()
        .with_cache(cache.path())
        .with_include(["add", "s*", "crash"])
        .with_exclude(["crash"]);
    let first = McpClient::new(server.clone());
    first.connect().await.unwrap();
    first.close().await;

    let second = McpClient::new(
        server.with_start_wait(Duration::ZERO).with_timeout(Duration::from_millis(200)),
    );
    let tools = second.tools().await.unwrap();
    let names: Vec<_> = tools.iter().map(|tool| tool.spec().name).collect();
    assert_eq!(names, ["mcp__calc__add", "mcp__calc__stall"]);
    assert!(
        call(&tools, "stall", json!({}))
            .await
            .unwrap_err()
            .contains("no answer within 0.2 seconds")
    );
    second.close().await;
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    assert!(
        failure(McpServer::stdio("x", "/no/such/program", ["a"])).await.contains("cannot start")
    );
    let dying = McpServer::stdio("x", "sh", ["-c", "echo no database >&2; exit 1"]);
    assert!(failure(dying).await.contains("no database"));
    let mute =
        McpServer::stdio("x", "sleep", ["600"]).with_connect_timeout(Duration::from_millis(50));
    assert!(failure(mute).await.contains("no answer"));
}

#[tokio::test]
async fn a_mute_server_is_waited_for_only_once() {
    let cache = tempfile::tempdir().unwrap();
    let mute = McpServer::stdio("x", "sleep", ["600"]).with_cache(cache.path());
    // The second wait would outlast the test.
    for wait in [Duration::from_millis(50), Duration::from_secs(3600)] {
        let client = McpClient::new(mute.clone().with_start_wait(wait));
        assert!(client.tools().await.err().unwrap().to_string().contains("not answered yet"));
        client.close().await;
    }
}
