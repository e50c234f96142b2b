//! What Telegram does wrong, and the webhook.

use std::sync::Mutex;

use hermes_core::{ToolContext, tool_fn};
use hermes_gateway::GatewayErrorKind;
use hermes_testkit::Fault;
use serde_json::{Map, Value, json};

use super::*;

#[tokio::test]
async fn only_the_part_whose_markup_is_refused_is_sent_again_as_plain_text() {
    let world = World::new();
    world.telegram.intercept(|_, call| {
        let is_second = call["text"].as_str()?.contains("bbb") && call["parse_mode"] == "HTML";
        is_second.then(|| Fault::Error(400, "Bad Request: can't parse entities".into()))
    });
    let gateway = world.gateway().build().unwrap();
    let parts = ["a", "b", "c"].map(|letter| format!("**{}** <&>", letter.repeat(3000)));
    gateway.send(&gateway.find_chat("telegram").await.unwrap(), &parts.join("\n\n")).await.unwrap();
    let messages = world.telegram.messages(OWNER);
    let is_bold: Vec<_> =
        messages.iter().map(|message| message.source.starts_with("<b>")).collect();
    assert_eq!(is_bold, [true, false, true]);
    assert_eq!(messages[1].text.trim(), "b".repeat(3000) + " <&>");
    assert_eq!(world.telegram.calls("sendMessage").len(), 4);
}

#[tokio::test]
async fn a_429_on_an_edit_is_waited_out_and_the_answer_arrives_once() {
    let world = World::new();
    let mut first = Some(Fault::RetryAfter(4));
    world.telegram.intercept(move |method, _| first.take_if(|_| method == "editMessageText"));
    let running = run(world.gateway(), world.agent());
    world.chat(OWNER, "stall half a thought", "half").await;
    world.telegram.write(OWNER, "/stop");
    world.chat(GUEST, "hi", "re: hi").await;
    world.sees(OWNER, "Stopped.").await;
    running.stop().await;
    assert_eq!(world.telegram.texts(OWNER), ["half a thought\n\nStopped."]);
    let edits = world.telegram.calls("editMessageText");
    assert_eq!(edits.len(), 2);
    assert!(edits[1].1 - edits[0].1 >= Duration::from_secs(4));
    world.assert_no_rule_was_broken();
}

#[tokio::test]
async fn a_reply_grows_by_edits_and_one_that_changes_nothing_is_not_sent() {
    use futures::StreamExt;
    use hermes_core::providers::{ChatEvent, ChatStream, Provider, ProviderError, StopReason};

    struct Gated(Mutex<Option<futures::channel::mpsc::UnboundedReceiver<ChatEvent>>>);

    #[hermes_core::async_trait]
    impl Provider for Gated {
        async fn stream(&self, _: &ChatRequest) -> Result<ChatStream, ProviderError> {
            Ok(ChatStream::new(self.0.lock().unwrap().take().unwrap().map(Ok)))
        }
    }

    let (world, (model, events)) = (World::new(), futures::channel::mpsc::unbounded());
    let running = run(world.gateway(), Agent::builder(Gated(Mutex::new(Some(events)))));
    world.telegram.write(OWNER, "count");
    for word in ["one", " two", " three"] {
        model.unbounded_send(ChatEvent::Text(word.into())).unwrap();
        world.sees(OWNER, word).await;
    }
    model.unbounded_send(ChatEvent::Finish(StopReason::Complete)).unwrap();
    drop(model);
    running.stop().await;
    assert_eq!(world.telegram.texts(OWNER), ["one two three"]);
    assert_eq!(world.telegram.calls("editMessageText").len(), 2);
}

#[tokio::test]
async fn conflicts_are_reported_until_a_poll_succeeds_and_no_error_holds_the_token() {
    let (world, seen) = (World::new(), Arc::new(Mutex::new(Vec::new())));
    let conflict = || Fault::Error(409, "Conflict: terminated by other getUpdates request".into());
    let echo = Fault::Error(502, format!("no route to /bot{}/getUpdates", FakeTelegram::TOKEN));
    let mut faults = vec![echo, Fault::Disconnect, conflict(), conflict()];
    world.telegram.intercept(move |method, _| faults.pop_if(|_| method == "getUpdates"));
    let log = seen.clone();
    let gateway = world.gateway().on_status(move |_, error| {
        log.lock().unwrap().push(error.map(|error| (error.kind(), format!("{error} {error:?}"))));
    });
    let running = run(gateway, world.agent());
    world.chat(OWNER, "hi", "re: hi").await;
    running.stop().await;
    let seen = seen.lock().unwrap();
    let kinds: Vec<_> = seen.iter().map(|it| it.as_ref().map(|it| it.0)).collect();
    let (conflict, down) = (Some(GatewayErrorKind::Conflict), Some(GatewayErrorKind::Unavailable));
    assert_eq!(kinds, [conflict, conflict, down, down, None]);
    assert!(!format!("{seen:?}").contains("fake-token"));
}

#[tokio::test]
async fn a_wrong_token_ends_the_run_with_the_reason() {
    let world = World::new();
    let bot = Telegram::builder("1:wrong").base_url(world.telegram.url()).build().unwrap();
    let gateway = Gateway::builder().channel(bot, Access::default()).build().unwrap();
    let error =
        gateway.run(world.agent().build().unwrap(), std::future::pending()).await.unwrap_err();
    assert!(error.to_string().contains("does not accept the bot token"), "{error}");
}

#[tokio::test]
async fn a_blocked_bot_an_outage_junk_and_a_flood_never_stop_other_chats() {
    let world = World::new();
    let mut outage = vec![Fault::Disconnect, Fault::Error(502, "Bad Gateway".into())];
    world.telegram.intercept(move |method, call| match call["chat_id"].as_i64() {
        Some(3) => Some(Fault::Error(403, "Forbidden: bot was blocked by the user".into())),
        Some(OWNER) if method == "sendMessage" => outage.pop(),
        _ => None,
    });
    world.telegram.write(3, "blocked");
    world.telegram.send(3, 3, json!({"chat": "junk"}));
    for _ in 0..150 {
        world.telegram.write(GUEST, "call wait {}");
    }
    let wait = |_: Map<String, Value>, _: ToolContext| std::future::pending::<Result<String, _>>();
    let running = run(world.gateway(), world.agent().tool(tool_fn("wait", "Waits.", wait)));
    world.telegram.write(OWNER, "one");
    world.chat(OWNER, "two", "re: two").await;
    assert_eq!(world.telegram.texts(OWNER), ["re: one", "re: two"]);
    world.sees(GUEST, "Too many of your messages").await;
    assert_eq!(world.telegram.texts(GUEST).len(), 1);
    let to_blocked =
        || world.telegram.calls("sendMessage").iter().filter(|call| call.0["chat_id"] == 3).count();
    until(|| to_blocked() == 1 && world.telegram.unconfirmed() == 0).await;
    running.crash().await;
}

#[tokio::test]
async fn the_webhook_needs_its_secret_and_a_repeat_is_ignored() {
    let world = World::new();
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let url = format!("http://{address}/hook");
    let bot = world.bot().webhook(&url, address, "s3cret").build().unwrap();
    let running = run(Gateway::builder().channel(bot, Access::owner("1")), world.agent());
    until(|| !world.telegram.calls("setWebhook").is_empty()).await;
    let client = hermes_http::client_for(&url).unwrap();
    let post = async |secret: &str, body: String| {
        let request = client.post(&url).header("X-Telegram-Bot-Api-Secret-Token", secret);
        request.body(body).send().await.unwrap().status().as_u16()
    };
    let update =
        |text: &str| world.telegram.update(OWNER, OWNER, json!({"text": text})).to_string();
    assert_eq!(post("wrong", update("forged")).await, 403);
    assert_eq!(post("s3cret", "{".into()).await, 400);
    let once = update("once");
    for body in [once.clone(), once, update("last")] {
        assert_eq!(post("s3cret", body).await, 200);
    }
    world.sees(OWNER, "re: last").await;
    running.stop().await;
    assert_eq!(world.telegram.texts(OWNER), ["re: once", "re: last"]);
}
