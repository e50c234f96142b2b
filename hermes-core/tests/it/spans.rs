//! Spans, named by the OpenTelemetry conventions for generative AI.

use std::io::{Read, Seek};
use std::sync::Arc;

use hermes_core::providers::testing::ScriptedReply;
use hermes_core::types::Usage;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::support::*;

#[tokio::test]
async fn a_turn_holds_its_model_and_tool_calls_and_none_of_their_text() {
    let file = Arc::new(tempfile::tempfile().unwrap());
    let subscriber = tracing_subscriber::fmt()
        .with_writer(file.clone())
        .with_ansi(false)
        .with_span_events(FmtSpan::CLOSE);
    // With a single subscriber, `tracing` would let a test on another thread switch these spans off.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _guard = tracing::subscriber::set_default(subscriber.finish());
    let (session, _) = scripted([
        echo_call("private"),
        ScriptedReply::text("private").with_usage(Usage::new(7, 3)),
    ])
    .await;
    session.send("private").await.unwrap();

    let mut log = String::new();
    (&*file).rewind().and_then(|()| (&*file).read_to_string(&mut log)).unwrap();
    let lines: Vec<_> = log.lines().collect();
    assert!(
        lines.len() == 4
            && lines
                .iter()
                .all(|line| line.contains(r#"invoke_agent{otel.name="invoke_agent hermes""#)),
        "{log}"
    );
    assert!(
        lines[1].contains(
            r#":execute_tool{otel.name="execute_tool echo" gen_ai.operation.name="execute_tool""#
        ),
        "{log}"
    );
    assert!(
        lines[2].contains(r#":chat{otel.name="chat scripted""#)
            && lines[2].contains("gen_ai.usage.input_tokens=7"),
        "{log}"
    );
    assert!(!log.contains("private"));
}
