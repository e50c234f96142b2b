//! `hermes gateway`, `pairing` and `send`, against the strict Bot API of the test kit.

mod soak;

use std::process::{Child, Stdio};

use hermes_testkit::{FakeTelegram, Fault, ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::{Sandbox, model_config, said, wait_until};

/// A gateway in the foreground, killed when it is dropped.
struct Process(Child);

impl Process {
    fn start(sandbox: &Sandbox, profile: &str) -> Self {
        let mut command = sandbox.command(&["-p", profile, "gateway", "run"]);
        Self(command.stdout(Stdio::null()).stderr(Stdio::inherit()).spawn().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn bot_config(telegram: &FakeTelegram) -> String {
    format!("platforms: {{telegram: {{extra: {{base_url: '{}/bot'}}}}}}\n", telegram.url())
}

fn bot_env(more: &str) -> String {
    format!("TELEGRAM_BOT_TOKEN={}\n{more}\n", FakeTelegram::TOKEN)
}

fn home(model: &ModelServer, telegram: &FakeTelegram, env: &str) -> Sandbox {
    let sandbox = Sandbox::with_model(model, &bot_config(telegram));
    sandbox.write(".env", bot_env(env));
    sandbox
}

/// Writes, and waits for the next message.
#[track_caller]
pub(crate) fn chat(telegram: &FakeTelegram, user: i64, text: &str) -> String {
    let before = telegram.texts(user).len();
    telegram.write(user, text);
    wait_until(|| telegram.texts(user).len() > before);
    telegram.texts(user).remove(before)
}

fn status(sandbox: &Sandbox, profile: &str) -> Value {
    sandbox.run(&["-p", profile, "gateway", "status", "--json"]).json()
}

fn tools(request: &Value) -> Vec<&str> {
    let tools = request["tools"].as_array().unwrap().iter();
    tools.map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

#[test]
fn a_fact_saved_in_the_terminal_is_known_to_the_owner_in_the_next_session() {
    let model = ModelServer::from_fn(|request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        match last["content"].as_str().is_some_and(|text| text.starts_with("remember")) {
            true => Reply::call(
                "memory",
                json!({"action": "add", "target": "user", "content": "Keeps bees"}),
            ),
            false => Reply::text("ok"),
        }
    });
    let telegram = FakeTelegram::start();
    let sandbox = home(&model, &telegram, "TELEGRAM_ALLOWED_USERS=11,22");
    let mut gateway = Process::start(&sandbox, "default");
    let request_for = |user, text| {
        assert_eq!(chat(&telegram, user, text), "ok");
        let is_it = |request: &Value| {
            said(request, "user").last().is_some_and(|last| last.starts_with(text))
        };
        model.requests().into_iter().find(is_it).unwrap()
    };
    assert!(!request_for(11, "before").to_string().contains("Keeps bees"));
    sandbox.run(&["-z", "remember this"]).ok();
    chat(&telegram, 11, "/new");
    let of_owner = request_for(11, "after");
    assert!(said(&of_owner, "system")[0].contains("Keeps bees"));
    assert!(
        ["terminal", "send_message", "cronjob"].iter().all(|tool| tools(&of_owner).contains(tool))
    );

    telegram.write(33, "a stranger");
    let of_guest = request_for(22, "guest");
    assert!(!of_guest.to_string().contains("Keeps bees"));
    let barred =
        "terminal process read_file write_file patch search_files skill_manage send_message";
    assert!(!barred.split(' ').any(|tool| tools(&of_guest).contains(&tool)));

    sandbox.run(&["send", "-t", "telegram:44", "**hello**"]).ok();
    assert_eq!(telegram.texts(44), ["hello"]);
    assert!(sandbox.run(&["gateway", "stop"]).ok().contains("has stopped"));
    assert!(gateway.0.wait().unwrap().success());
    assert!(telegram.texts(33).is_empty() && telegram.violations().is_empty());
}

#[test]
fn pairing_lets_a_guest_in_with_the_tools_that_the_owner_lists() {
    let (model, telegram) = (ModelServer::from_fn(|_| Reply::text("ok")), FakeTelegram::start());
    let sandbox = home(&model, &telegram, "");
    sandbox.run(&["config", "set", "gateway.guest_tools", "[todo, termnial]"]).ok();
    let _gateway = Process::start(&sandbox, "default");
    let offer = chat(&telegram, 5, "hello");
    assert_eq!(sandbox.run(&["pairing", "list", "--json"]).json()["pending"][0]["user_id"], "5");
    assert!(
        sandbox
            .run(&["pairing", "approve", "telegram", "WRONG"])
            .fails(1)
            .contains("has that code")
    );
    sandbox.run(&["pairing", "approve", "telegram", offer.rsplit(' ').next().unwrap()]).ok();
    assert_eq!(chat(&telegram, 5, "hello"), "ok");
    let request = &model.requests()[0];
    assert!(tools(request).contains(&"todo") && !tools(request).contains(&"memory"));
    let log = sandbox.read("logs/errors.log");
    assert!(log.contains("termnial") && !log.contains("todo"), "{log}");
    sandbox.run(&["pairing", "revoke", "telegram", "5"]).ok();
    sandbox.run(&["pairing", "revoke", "telegram", "5"]).fails(1);
}

#[test]
fn profiles_run_side_by_side_but_not_on_one_bot() {
    let models = ["default", "work"].map(|name| ModelServer::from_fn(move |_| Reply::text(name)));
    let bots = [FakeTelegram::start(), FakeTelegram::start()];
    let sandbox = home(&models[0], &bots[0], "TELEGRAM_ALLOWED_USERS=11");
    let _default = Process::start(&sandbox, "default");
    assert_eq!(chat(&bots[0], 11, "who?"), "default");
    assert!(sandbox.run(&["gateway", "run"]).fails(1).contains("already running"));

    sandbox.write("profiles/work/config.yaml", sandbox.read("config.yaml"));
    sandbox.write("profiles/work/.env", sandbox.read(".env"));
    let refusal = sandbox.run(&["-p", "work", "gateway", "run"]).fails(1);
    assert!(refusal.contains("profile `default`") && !refusal.contains("fake-token"), "{refusal}");

    sandbox.write("profiles/work/config.yaml", model_config(&models[1]) + &bot_config(&bots[1]));
    sandbox
        .run(&[
            "-p",
            "work",
            "cron",
            "create",
            "every 1d",
            "Report.",
            "--name",
            "daily",
            "--deliver",
            "telegram",
        ])
        .ok();
    let jobs = "profiles/work/cron/jobs.json";
    let mut stored: Value = serde_json::from_str(&sandbox.read(jobs)).unwrap();
    stored["jobs"][0]["next_run_at"] =
        jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S+00:00").to_string().into();
    sandbox.write(jobs, stored.to_string());
    let _work = Process::start(&sandbox, "work");
    wait_until(|| bots[1].texts(11).iter().any(|text| text.contains("work")));
    assert_eq!(bots[0].texts(11), ["default"]);
    assert_ne!(status(&sandbox, "work")["pid"], status(&sandbox, "default")["pid"]);
    assert!(sandbox.read("profiles/work/logs/gateway.log").contains("has started"));
}

#[test]
fn status_shows_a_lasting_conflict_and_no_log_holds_the_token() {
    let (model, telegram) = (ModelServer::from_fn(|_| Reply::text("ok")), FakeTelegram::start());
    let sandbox = home(&model, &telegram, "TELEGRAM_ALLOWED_USERS=11");
    telegram.intercept(|method, _| {
        (method == "getUpdates").then(|| Fault::Error(409, "Conflict".into()))
    });
    let _gateway = Process::start(&sandbox, "default");
    let platform = || status(&sandbox, "default")["platforms"]["telegram"].clone();
    wait_until(|| platform()["failures"].as_u64() >= Some(2));
    assert!(sandbox.run(&["gateway", "status"]).ok().contains("another program is receiving"));
    telegram.intercept(|_, _| None);
    chat(&telegram, 11, "hi");
    assert_eq!(platform(), json!({"state": "connected", "error_message": null, "failures": 0}));

    drop(telegram);
    wait_until(|| {
        platform()["error_message"].as_str().is_some_and(|why| why.contains("cannot connect"))
    });
    for file in ["logs/gateway.log", "logs/errors.log", "gateway_state.json"] {
        assert!(!sandbox.read(file).contains("fake-token"));
    }
}

#[test]
fn it_starts_in_the_background_with_only_the_scheduler_and_refuses_bad_settings() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run(&["gateway", "status"]).ok().contains("not running"));
    assert!(!sandbox.home().exists());
    let started = sandbox.run(&["gateway", "start"]);
    let stopped = sandbox.run(&["gateway", "stop"]);
    assert!(started.ok().contains("is running") && stopped.ok().contains("has stopped"));

    sandbox.write(".env", bot_env("TELEGRAM_WEBHOOK_URL=http://127.0.0.1/hook"));
    assert!(sandbox.run(&["gateway", "start"]).fails(1).contains("TELEGRAM_WEBHOOK_SECRET"));
}

#[cfg(target_os = "linux")]
#[test]
fn install_writes_a_unit_for_the_profile_and_keeps_one_that_differs() {
    let sandbox = Sandbox::new();
    sandbox.write("profiles/work/config.yaml", "");
    // With no `systemctl` to find, the machine's own services stay as they are.
    let run = |verb: &[&str]| -> crate::support::Run {
        let mut command = sandbox.command(&[&["-p", "work", "gateway"], verb].concat());
        command.env("PATH", sandbox.work()).output().unwrap().into()
    };
    run(&["install"]).ok();
    let unit = sandbox.user().join(".config/systemd/user/hermes-gateway-work.service");
    assert!(std::fs::read_to_string(&unit).unwrap().contains(r#"" "-p" "work" "gateway" "run""#));
    std::fs::write(&unit, "# mine").unwrap();
    assert!(run(&["install"]).fails(1).contains("--force"));
    run(&["install", "--force"]).ok();
    run(&["uninstall"]).ok();
    assert!(!unit.exists());
}

#[test]
#[ignore = "needs the test data"]
fn the_originals_chat_is_carried_on_and_its_pairings_listed() {
    let (model, telegram) = (ModelServer::from_fn(|_| Reply::text("ok")), FakeTelegram::start());
    let sandbox = Sandbox::copy_of(&hermes_testkit::shared("fixtures/python-home"));
    // The curator of that home is due, and would ask the model first.
    let config = model_config(&model) + &bot_config(&telegram) + "curator: {enabled: false}\n";
    sandbox.write("config.yaml", config);
    sandbox.write(".env", bot_env("TELEGRAM_ALLOWED_USERS=1001,1002"));
    std::fs::remove_dir_all(sandbox.home().join("cron")).unwrap();
    let gateway = Process::start(&sandbox, "default");
    chat(&telegram, 1001, "and after that?");
    drop(gateway);
    assert!(said(&model.requests()[0], "user")[0].contains("明日の天気"));
    assert!(sandbox.run(&["pairing", "list"]).ok().contains("Ren"));
    sandbox.run(&["pairing", "revoke", "telegram", "1002"]).ok();
    assert!(sandbox.read(".env").contains("TELEGRAM_ALLOWED_USERS=1001\n"));
}
