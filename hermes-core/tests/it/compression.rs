//! Long conversations.

use hermes_core::memory::InMemorySessions;
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{
    ChatRequest, ChatStream, ModelInfo, ProviderError, ProviderErrorKind,
};
use hermes_core::types::testing::ScriptedTool;
use hermes_core::{
    Agent, AgentErrorKind, Compression, Event, Message, Notice, Task, TurnEnd, tool_fn,
};
use serde_json::json;

use crate::support::*;

const MARK: &str = "[CONTEXT COMPACTION — REFERENCE ONLY]";

fn summariser() -> ScriptedProvider {
    ScriptedProvider::from_fn(|_| "They talked.".into())
}

fn paragraph(number: usize) -> String {
    format!("message {number} {}", "and so on ".repeat(60))
}

fn has_summary(messages: &[Message]) -> bool {
    messages.iter().any(|message| message.text().starts_with(MARK))
}

/// Refuses a request of over `limit` tokens, at three bytes each, as `reply` never sees it.
fn limited(
    limit: u32,
    names_limit: bool,
    mut reply: impl FnMut(&ChatRequest) -> ScriptedReply + Send + 'static,
) -> ScriptedProvider {
    ScriptedProvider::from_fn(move |request| {
        if serde_json::to_string(request).unwrap().len() / 3 <= limit as usize {
            return reply(request);
        }
        let error = ProviderError::new(ProviderErrorKind::ContextTooLong, "too long");
        ScriptedReply::error(if names_limit { error.with_context_length(limit) } else { error })
    })
}

#[tokio::test]
async fn old_tool_output_and_arguments_are_trimmed_before_anything_is_summarised() {
    let steps = (0..8).map(|_| echo_call(&"data ".repeat(500))).chain(["Done".into()]);
    let (model, summariser) = (ScriptedProvider::new(steps), summariser());
    let session = start(
        Agent::builder(model.clone())
            .tool(echo())
            .context_length(10_000)
            .auxiliary(Task::Compression, summariser.clone()),
    )
    .await;
    let events = events(session.stream("The task")).await;

    assert!(
        events.iter().any(
            |event| matches!(event, Event::Compressed { before, after, .. } if after < before)
        )
    );
    assert!(summariser.requests().is_empty());
    let last = model.requests().pop().unwrap().messages;
    assert_valid(&last);
    assert_eq!(last.len(), 17);
    assert!(
        results(&last)[0].content.len() < 500
            && last[1].tool_calls().next().unwrap().arguments.len() < 300
    );
    assert_eq!(results(&last)[7].content.len(), 2500);
}

#[tokio::test]
async fn a_summary_keeps_the_task_the_latest_request_the_recent_steps_and_the_todo_list() {
    let mut steps = 0;
    let model = ScriptedProvider::from_fn(move |request| {
        steps += 1;
        match (steps, last_text(request).as_str()) {
            (1, _) | (60, _) => "Noted".into(),
            (2, _) => ScriptedReply::call(
                "todo",
                json!({"todos": [{"id": "1", "content": "Paint the fence"}]}),
            ),
            _ => ScriptedReply::text(paragraph(steps))
                .and_call("echo", json!({"text": "a"}))
                .and_call("echo", json!({"text": "b"})),
        }
    });
    let store = InMemorySessions::new();
    let agent = Agent::builder(model.clone())
        .tool(echo())
        .todo()
        .sessions(store.clone())
        .context_length(6000);
    let session = start(agent.auxiliary(Task::Compression, summariser())).await;
    session.send("The opening task").await.unwrap();
    session.send("The latest request").await.unwrap();

    model.requests().iter().for_each(|request| assert_valid(&request.messages));
    let context = session.messages().await;
    assert_eq!(
        (context[0].own_text().as_ref(), context[2].own_text().as_ref()),
        ("The opening task", "The latest request")
    );
    let summary = context[1].text();
    assert!(
        summary.starts_with(MARK)
            && summary.contains("They talked.")
            && summary.contains("Paint the fence"),
        "{summary}"
    );
    assert!(context.iter().any(|message| message.text() == paragraph(59)));
    assert_eq!(transcript(&store, &session).await.len(), 2 + 1 + 2 + 57 * 3 + 1);
}

#[tokio::test]
async fn the_agent_may_save_notes_before_the_summary() {
    let memory = ScriptedTool::new("memory", "saved");
    let model = ScriptedProvider::from_fn(|request| {
        match request.system.contains("about to be replaced") {
            true if last_text(request).contains("my cat is Miso") => {
                ScriptedReply::call("memory", json!({"content": "Cat: Miso"}))
            }
            _ => "Noted".into(),
        }
    });
    let session = start(Agent::builder(model).tool(memory.clone())).await;
    for text in ["hello".into(), "my cat is Miso".into(), paragraph(1), paragraph(2), paragraph(3)]
    {
        session.send(text).await.unwrap();
    }
    assert!(session.compress().await.unwrap());
    assert_eq!(memory.calls(), [json!({"content": "Cat: Miso"})]);
    assert!(has_summary(&session.messages().await));
}

#[tokio::test]
async fn a_failed_summary_loses_nothing_and_the_user_is_told() {
    let down = || {
        ScriptedReply::error(ProviderError::new(ProviderErrorKind::Overloaded, "summariser down"))
    };
    for failure in [down as fn() -> ScriptedReply, || " ".into()] {
        let agent =
            Agent::builder(ScriptedProvider::from_fn(|_| "Noted".into())).context_length(2000);
        let session = start(
            agent.auxiliary(Task::Compression, ScriptedProvider::from_fn(move |_| failure())),
        )
        .await;
        let mut notices = Vec::new();
        for number in 0..11 {
            notices.extend(session.send(paragraph(number)).await.unwrap().notices);
        }
        assert!(
            matches!(notices.first(), Some(Notice::Warning(text)) if text.contains("could not be summarised"))
        );
        session.compress().await.unwrap_err();
        assert_eq!(session.messages().await.len(), 22);
    }
}

#[tokio::test]
async fn an_unknown_context_length_is_learnt_from_the_first_overflow() {
    for names_limit in [true, false] {
        let model = limited(4000, names_limit, |_| "Noted".into());
        let session = start(Agent::builder(model.clone())).await;
        for number in 0..80 {
            assert_eq!(session.send(paragraph(number)).await.unwrap().text, "Noted");
        }
        assert!(session.context_use().await.limit <= 4000);
        assert!(model.requests().len() < 110, "{} requests", model.requests().len());
    }
}

#[tokio::test]
async fn a_result_and_a_prompt_made_for_a_larger_context_are_fitted_after_an_overflow() {
    let model =
        limited(
            4000,
            true,
            |request| if request.messages.len() == 1 { call("dump") } else { "Done".into() },
        );
    let wordy = tool_fn(
        "wordy",
        format!("Does it. {}", "More words. ".repeat(2000)),
        async |_: Nothing, _| Ok(""),
    );
    for agent in [Agent::builder(model.clone()), Agent::builder(model.clone()).tool(wordy)] {
        let session = start(agent.tool(ScriptedTool::new("dump", "line\n".repeat(100_000)))).await;
        let outcome = session.send("Go").await.unwrap();
        assert_eq!((outcome.text.as_str(), outcome.end), ("Done", TurnEnd::Complete));
        assert!(outcome.model_calls <= 4);
    }
}

#[tokio::test]
async fn a_message_that_cannot_fit_fails_at_once_and_does_not_spoil_the_session() {
    let model = limited(2000, true, |_| "Noted".into());
    let session = start(Agent::builder(model.clone())).await;
    session.send("hello").await.unwrap();
    let error = session.send("long ".repeat(4000)).await.unwrap_err();
    assert_eq!(error.provider_error().unwrap().kind(), ProviderErrorKind::ContextTooLong);
    assert_eq!(model.requests().len(), 2);
    assert_eq!(session.send("a short one").await.unwrap().text, "Noted");
}

#[tokio::test]
async fn with_compression_off_an_overflow_is_an_error() {
    let session = start(
        Agent::builder(limited(1000, true, |_| "Noted".into())).compression(Compression::off()),
    )
    .await;
    let mut number = 0;
    let error = loop {
        number += 1;
        if let Err(error) = session.send(paragraph(number)).await {
            break error;
        }
    };
    assert_eq!(
        (error.kind(), has_summary(&session.messages().await)),
        (AgentErrorKind::Provider, false)
    );
}

#[tokio::test]
async fn a_long_latest_message_is_not_summarised_over_and_over() {
    let steps =
        ["Hi".into()].into_iter().chain((0..30).map(|_| echo_call("x"))).chain(["Done".into()]);
    let summariser = summariser();
    let agent = Agent::builder(ScriptedProvider::new(steps)).tool(echo()).context_length(8000);
    let session = start(agent.auxiliary(Task::Compression, summariser.clone())).await;
    session.send("hello").await.unwrap();
    session.send("word ".repeat(4300)).await.unwrap();
    assert!(summariser.requests().len() <= 1, "{} summaries", summariser.requests().len());
}

#[tokio::test]
async fn a_huge_paste_takes_few_calls_to_get_past() {
    let session = start(Agent::builder(limited(8000, true, |_| "Noted".into()))).await;
    session.send("hello").await.unwrap();
    session.send("long ".repeat(400_000)).await.unwrap_err();
    let outcome = session.send("never mind").await.unwrap();
    assert!(outcome.end == TurnEnd::Complete && outcome.model_calls <= 3, "{outcome:?}");
}

#[tokio::test]
async fn undo_after_compression_reaches_the_transcript_and_stops_at_the_summary() {
    let store = InMemorySessions::new();
    let session = start(Agent::builder(summariser()).sessions(store.clone())).await;
    for number in 0..4 {
        session.send(paragraph(number)).await.unwrap();
    }
    assert!(session.compress().await.unwrap());
    assert_eq!(session.undo().await.unwrap().text(), paragraph(3));
    assert_eq!(transcript(&store, &session).await.len(), 6);
    assert_eq!(session.undo().await.unwrap_err().kind(), AgentErrorKind::NotFound);
    assert!(has_summary(&session.messages().await));
}

/// A provider that tells its context length only when it is asked.
struct Reticent(ScriptedProvider);

#[hermes_core::async_trait]
impl hermes_core::Provider for Reticent {
    async fn stream(&self, request: &ChatRequest) -> Result<ChatStream, ProviderError> {
        self.0.stream(request).await
    }

    async fn describe(&self) -> Result<ModelInfo, ProviderError> {
        Ok(self.model().with_context_length(1_000_000))
    }
}

#[tokio::test]
async fn the_service_is_asked_for_the_context_length_before_the_first_compression() {
    let session = start(Agent::builder(Reticent(summariser()))).await;
    for _ in 0..4 {
        assert_eq!(session.send("word ".repeat(40_000)).await.unwrap().model_calls, 1);
    }
    assert_eq!(session.context_use().await.limit, 1_000_000);
}
