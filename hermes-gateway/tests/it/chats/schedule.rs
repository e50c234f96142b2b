//! From a sentence in a chat to a digest in that chat, on a simulated clock.

use std::sync::Mutex;
use std::time::SystemTime;

use hermes_cron::{InMemoryJobs, Jobs, Scheduler};
use serde_json::{Value, json};

use super::*;

const SENTENCE: &str = "every weekday at 8am India time, send me a digest of AI news";
const DIGEST: &str = "Today in AI: nothing much.";

fn time(text: &str) -> SystemTime {
    text.parse::<jiff::Timestamp>().unwrap().try_into().unwrap()
}

fn model(request: &ChatRequest) -> ScriptedReply {
    let last = request.messages.last().unwrap();
    if last.tool_result().is_some() {
        ScriptedReply::text("It is scheduled.")
    } else if last.own_text() == SENTENCE {
        let job = json!({"action": "create", "schedule": "0 8 * * 1-5", "timezone": "Asia/Kolkata", "prompt": "Sum up the news."});
        ScriptedReply::call("cronjob", job)
    } else {
        ScriptedReply::text(DIGEST)
    }
}

/// The user 7, a guest, has written the sentence. `texts` gives what the bot has sent them.
async fn the_digest_comes_on_monday(bot: TelegramBuilder, texts: impl AsyncFn() -> Vec<String>) {
    let now = Arc::new(Mutex::new(time("2027-01-01T12:00:00Z")));
    let clock = now.clone();
    let jobs = Jobs::new(InMemoryJobs::new()).with_clock(move || *clock.lock().unwrap());
    let agent = Agent::builder(ScriptedProvider::from_fn(model)).tool(jobs.tool()).build().unwrap();
    let gateway =
        Gateway::builder().channel(bot.build().unwrap(), Access::owner("1").with_users(["7"]));
    let gateway = gateway.build().unwrap();
    let scheduler = Scheduler::new(jobs.clone(), agent.clone()).with_delivery(gateway.clone());
    let running = Running::new(gateway, agent);
    let began = Instant::now();
    while texts().await.is_empty() {
        assert!(began.elapsed() < PATIENCE);
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert_eq!(jobs.list().await.unwrap()[0].user.name(), Some("telegram:7"));

    for (moment, runs) in
        [("02T02:30:00Z", 0), ("03T02:30:00Z", 0), ("04T02:29:59Z", 0), ("04T02:30:00Z", 1)]
    {
        *now.lock().unwrap() = time(&format!("2027-01-{moment}"));
        assert_eq!(scheduler.tick().await.unwrap().len(), runs, "{moment}");
    }
    running.stop().await;
    let texts = texts().await;
    assert!(texts.len() == 2 && texts[1].contains(DIGEST), "{texts:?}");
}

#[tokio::test]
async fn the_sentence_brings_a_digest_on_monday_and_none_at_the_weekend() {
    let world = World::new();
    world.telegram.write(7, SENTENCE);
    the_digest_comes_on_monday(world.bot(), async || world.telegram.texts(7)).await;
    assert!(world.telegram.texts(OWNER).is_empty());
    world.assert_no_rule_was_broken();
}

#[tokio::test]
#[ignore = "needs npm's telegram-test-api: see .ci/setup/telegram.sh"]
async fn it_does_so_on_telegram_test_api_too() {
    let url = std::env::var("TELEGRAM_TEST_API_URL").expect("TELEGRAM_TEST_API_URL");
    let (client, token) =
        (hermes_http::client_for(&url).unwrap(), format!("{}:smoke", std::process::id()));
    let post = async |path: &str, body: Value| -> Value {
        client.post(format!("{url}/{path}")).json(&body).send().await.unwrap().json().await.unwrap()
    };
    let (from, chat) = (
        json!({"id": 7, "is_bot": false, "first_name": "Ana"}),
        json!({"id": 7, "type": "private"}),
    );
    post(
        "sendMessage",
        json!({"botToken": token, "date": 1, "from": from, "chat": chat, "text": SENTENCE}),
    )
    .await;
    let texts = async || -> Vec<String> {
        let history = post("getUpdatesHistory", json!({"token": token})).await;
        let sent =
            history["result"].as_array().unwrap().iter().filter(|it| it["message"]["chat_id"] == 7);
        sent.map(|it| it["message"]["text"].as_str().unwrap().to_owned()).collect()
    };
    the_digest_comes_on_monday(Telegram::builder(token.as_str()).base_url(&url), texts).await;
}
