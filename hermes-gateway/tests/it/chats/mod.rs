//! The router and the Telegram channel, against the strict Bot API of the test kit.

mod asking;
mod faults;
mod files;
mod markup;
mod people;
mod restarts;
mod schedule;

use std::sync::Arc;
use std::time::{Duration, Instant};

use hermes_core::memory::InMemorySessions;
use hermes_core::providers::ChatRequest;
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::{Agent, AgentBuilder};
use hermes_gateway::{Access, Gateway, GatewayBuilder, GatewayError, Telegram, TelegramBuilder};
use hermes_testkit::{BotMessage, FakeTelegram};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

const OWNER: i64 = 1;
const GUEST: i64 = 2;
const GROUP: i64 = -100;

/// The model of these tests. `call TOOL JSON` calls a tool and then repeats its result, `stall TEXT`
/// never finishes, `say TEXT` is answered with the text, and all else with `re: ` before it.
fn obey(request: &ChatRequest) -> ScriptedReply {
    let last = request.messages.last().unwrap();
    if let Some(result) = last.tool_result() {
        return ScriptedReply::text(format!("result: `{}`", result.content));
    }
    let text = last.own_text();
    match text.split_once(' ') {
        Some(("call", call)) => {
            let (name, arguments) = call.split_once(' ').unwrap();
            ScriptedReply::call(name, arguments.parse().unwrap())
        }
        Some(("stall", text)) => ScriptedReply::text(text).then_stall(),
        Some(("say", text)) => ScriptedReply::text(text),
        _ => ScriptedReply::text(format!("re: {text}")),
    }
}

struct World {
    telegram: FakeTelegram,
    model: ScriptedProvider,
}

impl World {
    fn new() -> Self {
        Self { telegram: FakeTelegram::start(), model: ScriptedProvider::from_fn(obey) }
    }

    fn agent(&self) -> AgentBuilder {
        Agent::builder(self.model.clone()).sessions(InMemorySessions::new())
    }

    fn bot(&self) -> TelegramBuilder {
        Telegram::builder(FakeTelegram::TOKEN).base_url(format!("{}/bot", self.telegram.url()))
    }

    fn gateway_for(&self, access: Access) -> GatewayBuilder {
        Gateway::builder().channel(self.bot().build().unwrap(), access)
    }

    fn gateway(&self) -> GatewayBuilder {
        self.gateway_for(Access::owner("1").with_users(["2", "3"]))
    }

    /// The first message in `chat` that holds `text`, once there is one.
    async fn sees(&self, chat: i64, text: &str) -> BotMessage {
        let find = || self.telegram.messages(chat).into_iter().find(|it| it.text.contains(text));
        let began = Instant::now();
        loop {
            if let Some(message) = find() {
                return message;
            }
            let (texts, violations) = (self.telegram.texts(chat), self.telegram.violations());
            assert!(began.elapsed() < PATIENCE, "no `{text}` in {texts:#?}; {violations:?}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Writes in private, and waits for a message that holds `expected`.
    async fn chat(&self, user: i64, text: &str, expected: &str) -> BotMessage {
        self.telegram.write(user, text);
        self.sees(user, expected).await
    }

    fn last_request(&self) -> ChatRequest {
        self.model.requests().pop().unwrap()
    }

    #[track_caller]
    fn assert_no_rule_was_broken(&self) {
        assert_eq!(self.telegram.violations(), [""; 0]);
    }
}

const PATIENCE: Duration = Duration::from_secs(90);

async fn until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

struct Running {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), GatewayError>>,
}

fn run(gateway: GatewayBuilder, agent: AgentBuilder) -> Running {
    Running::new(gateway.build().unwrap(), agent.build().unwrap())
}

impl Running {
    fn new(gateway: Gateway, agent: Agent) -> Self {
        let (stop, stopped) = oneshot::channel();
        let task =
            tokio::spawn(async move { gateway.run(agent, async { _ = stopped.await }).await });
        Self { stop, task }
    }

    async fn stop(self) {
        self.stop.send(()).unwrap();
        self.task.await.unwrap().unwrap();
    }

    async fn crash(self) {
        self.task.abort();
        assert!(self.task.await.unwrap_err().is_cancelled());
    }
}
