//! Three gateways on one database, while they are killed and stopped and the database crashes.

use std::collections::HashMap;
use std::net::TcpListener;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use hermes_testkit::{FakeTelegram, ModelServer, Postgres, Reply};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Sandbox, said, wait_until};

const KEY: &str = "7f3c9a1e5b8d2046c1e9f7a3b5d80c24";
const MESSAGES: usize = 3;
const LEASE_SECONDS: u64 = 5;

/// A gateway with a home of its own, which holds nothing but its settings.
struct Replica {
    sandbox: Sandbox,
    port: u16,
    process: Option<Child>,
}

impl Replica {
    fn new(model: &ModelServer, database: &Postgres, bot: Option<&FakeTelegram>) -> Self {
        let config = format!(
            "storage:\n  url: {}\n  lease_seconds: {LEASE_SECONDS}\ngateway:\n  api_server:\n    \
             max_concurrent_runs: 100\n",
            database.url()
        );
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut replica =
            Self { sandbox: Sandbox::with_model(model, &config), port, process: None };
        if let Some(bot) = bot {
            let settings =
                format!("platforms: {{telegram: {{extra: {{base_url: '{}/bot'}}}}}}\n", bot.url());
            replica.sandbox.write("config.yaml", replica.sandbox.read("config.yaml") + &settings);
            let variables =
                format!("TELEGRAM_BOT_TOKEN={}\nTELEGRAM_ALLOWED_USERS=11\n", FakeTelegram::TOKEN);
            replica.sandbox.write(".env", variables);
        }
        replica.start();
        replica
    }

    fn start(&mut self) {
        let mut command = self.sandbox.command(&["gateway", "run"]);
        command.env("API_SERVER_KEY", KEY).env("API_SERVER_PORT", self.port.to_string());
        self.process =
            Some(command.stdout(Stdio::null()).stderr(Stdio::inherit()).spawn().unwrap());
    }

    fn wait_until_listening(&mut self) {
        wait_until(|| {
            assert_eq!(self.process.as_mut().unwrap().try_wait().unwrap(), None, "a gateway ended");
            std::net::TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What a load balancer and a patient client do together.
struct Clients {
    ports: Vec<u16>,
    random: Mutex<fastrand::Rng>,
    /// The session, the message and its answer, of each turn that got a 200.
    acknowledged: Mutex<Vec<(String, String, String)>>,
    retries: AtomicUsize,
}

impl Clients {
    /// Fails the test on a refusal that does not invite a retry.
    async fn call(&self, port: u16, path: &str, body: Option<&Value>) -> Result<Value, u16> {
        let url = format!("http://127.0.0.1:{port}{path}");
        let client = hermes_http::client_for(&url).unwrap();
        let request = body.map_or_else(|| client.get(&url), |body| client.post(&url).json(body));
        let response = request.bearer_auth(KEY).send().await.map_err(|_| 0_u16)?;
        let (status, may_retry) =
            (response.status(), response.headers().contains_key("retry-after"));
        let body: Value = response.json().await.map_err(|_| 0_u16)?;
        let exists = status == 409 && path == "/api/sessions";
        assert!(status.is_success() || may_retry || exists, "{path}: {status} {body}");
        if may_retry { Err(status.as_u16()) } else { Ok(body) }
    }

    /// Returns the body that was accepted, and the answer to it.
    async fn insist(&self, path: &str, body: impl Fn(usize) -> Option<Value>) -> (Value, Value) {
        for attempt in 0..1500 {
            let port = self.ports[self.random.lock().unwrap().usize(..self.ports.len())];
            let body = body(attempt);
            if let Ok(answer) = self.call(port, path, body.as_ref()).await {
                return (body.unwrap_or_default(), answer);
            }
            self.retries.fetch_add(1, Ordering::Relaxed);
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        panic!("{path} never worked");
    }

    /// All of a session's messages are sent at once, each to any replica.
    async fn converse(&self, number: usize) {
        let id = format!("soak{number}");
        self.insist("/api/sessions", |_| Some(json!({"id": id}))).await;
        let send = async |message: usize| {
            let body =
                |attempt| Some(json!({"message": format!("mark{number}m{message}t{attempt}")}));
            let (sent, answer) = self.insist(&format!("/api/sessions/{id}/chat"), body).await;
            let [sent, answer] = [&sent["message"], &answer["message"]["content"]].map(text);
            self.acknowledged.lock().unwrap().push((id.clone(), sent, answer));
        };
        futures::future::join_all((0..MESSAGES).map(send)).await;
    }

    async fn schedule(&self, number: usize) {
        let job = |attempt| {
            let due = jiff::Timestamp::now() + Duration::from_secs(2);
            let prompt = format!("markjob{number}t{attempt}");
            Some(json!({"name": prompt, "prompt": prompt, "schedule": format!("{due:.0}")}))
        };
        self.insist("/api/jobs", job).await;
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn marks(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| word.starts_with("mark"))
        .filter(|word| word.contains(|c: char| c.is_ascii_digit()))
}

fn soak(sessions: usize, at_once: usize) {
    // The model names every message that it was shown, so a turn that missed one gives itself away.
    let fired = Arc::new(Mutex::new(HashMap::<String, usize>::new()));
    let jobs = fired.clone();
    let model = ModelServer::from_fn(move |request| {
        let shown = said(request, "user").join(" ");
        for job in marks(&shown).filter(|mark| mark.starts_with("markjob")).take(1) {
            *jobs.lock().unwrap().entry(job.into()).or_default() += 1;
        }
        Reply::text(format!("saw {}", marks(&shown).collect::<Vec<_>>().join("+")))
    });
    let database = Postgres::start();
    let mut replicas = [(); 3].map(|()| Replica::new(&model, &database, None));
    replicas.iter_mut().for_each(Replica::wait_until_listening);
    let clients = Arc::new(Clients {
        ports: replicas.iter().map(|replica| replica.port).collect(),
        random: fastrand::Rng::with_seed(1).into(),
        acknowledged: Mutex::default(),
        retries: AtomicUsize::new(0),
    });
    let (runtime, own, began) =
        (tokio::runtime::Runtime::new().unwrap(), clients.clone(), Instant::now());
    let load = std::thread::spawn(move || {
        let work = stream::iter(0..sessions).for_each_concurrent(at_once, async |number| {
            if number % 5 == 0 {
                own.schedule(number).await;
            }
            own.converse(number).await;
        });
        tokio::runtime::Runtime::new().unwrap().block_on(work);
    });
    let done = || clients.acknowledged.lock().unwrap().len();
    let reach = |tenths: usize| {
        while done() < sessions * MESSAGES * tenths / 10 && !load.is_finished() {
            std::thread::sleep(Duration::from_millis(5));
        }
    };

    for (at, replica) in replicas.iter_mut().enumerate() {
        reach(at + 1);
        replica.kill();
        replica.start();
        replica.wait_until_listening();
    }
    reach(4);
    replicas[0].signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(LEASE_SECONDS + 2));
    replicas[0].signal(Signal::CONT);
    reach(6);
    let before_the_crash = done();
    database.crash();
    for replica in &replicas {
        let refused = runtime.block_on(clients.call(replica.port, "/api/sessions", None));
        assert_eq!(refused, Err(503), "a request while the database is down");
    }
    database.resume();
    load.join().unwrap();
    let elapsed = began.elapsed();
    assert!(done() > before_the_crash, "the load was over before the faults were");
    for replica in &replicas {
        wait_until(|| runtime.block_on(clients.call(replica.port, "/api/sessions", None)).is_ok());
    }

    let mut answered = HashMap::new();
    for id in (0..sessions).map(|number| format!("soak{number}")) {
        let path = format!("/api/sessions/{id}/messages");
        let mut shown = Vec::new();
        for message in
            runtime.block_on(clients.insist(&path, |_| None)).1["data"].as_array().unwrap()
        {
            let content = text(&message["content"]);
            if message["role"] == "user" {
                shown.push(content);
            } else if content.starts_with("saw") {
                assert_eq!(content, format!("saw {}", shown.join("+")), "{id} is interleaved");
                let earlier = answered.insert((id.clone(), shown.last().unwrap().clone()), content);
                assert_eq!(earlier, None, "{id} has two answers to one message");
            }
        }
    }
    assert_eq!(done(), sessions * MESSAGES);
    for (id, sent, answer) in clients.acknowledged.lock().unwrap().iter() {
        assert_eq!(answered.get(&(id.clone(), sent.clone())), Some(answer), "{sent} is lost");
    }

    let count = |sql: &str| database.sql(sql).parse::<usize>().unwrap();
    let started = "SELECT count(DISTINCT job) FROM hermes_default.job_runs";
    let waiting = "SELECT count(*) FROM hermes_default.jobs WHERE id NOT IN (SELECT job FROM hermes_default.job_runs)";
    wait_until(|| {
        std::thread::sleep(Duration::from_millis(500));
        count(waiting) == 0 && fired.lock().unwrap().len() * 2 > sessions / 5
    });
    let (jobs, fired) = (count(started), fired.lock().unwrap());
    assert!(jobs >= sessions / 5, "only {jobs} jobs started");
    assert_eq!(count("SELECT count(*) FROM hermes_default.job_runs"), jobs, "a job has two runs");
    assert!(fired.values().all(|times| *times == 1), "a job fired twice: {fired:?}");
    for replica in &replicas {
        let files = ["state.db", "gateway.db", "cron/jobs.json", "memories/MEMORY.md"];
        assert!(!files.iter().any(|file| replica.sandbox.home().join(file).exists()));
    }
    #[allow(clippy::print_stdout)]
    {
        let (retries, size) =
            (&clients.retries, database.sql("SELECT pg_size_pretty(pg_database_size('postgres'))"));
        let reached = fired.len();
        println!(
            "{} turns in {elapsed:.0?}, {retries:?} retries; {jobs} jobs, of which {reached} reached the model; {size}",
            done()
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_lose_nothing_under_faults() {
    soak(60, 4);
}

#[test]
#[ignore = "needs PostgreSQL, and takes minutes"]
fn full_replicas_serve_a_thousand_sessions_under_faults() {
    soak(1000, 24);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_replica_polls_telegram_and_a_chat_outlives_it_and_an_outage() {
    let model = ModelServer::from_fn(|request| {
        Reply::text(marks(&said(request, "user").join(" ")).collect::<Vec<_>>().join(" "))
    });
    let (database, telegram, its_own) =
        (Postgres::start(), FakeTelegram::start(), FakeTelegram::start());
    let answered = |bot: &FakeTelegram, count| wait_until(|| bot.texts(11).len() >= count);
    // A gateway that starts before its database waits for it.
    database.crash();
    let mut first = Replica::new(&model, &database, Some(&telegram));
    first.wait_until_listening();
    database.resume();
    telegram.write(11, "mark1");
    answered(&telegram, 1);
    // The second has a server of its own for the same bot, which shows whether it polls.
    let mut second = Replica::new(&model, &database, Some(&its_own));
    second.wait_until_listening();
    std::thread::sleep(Duration::from_secs(LEASE_SECONDS));
    assert_eq!(its_own.calls("getUpdates").len(), 0, "two replicas poll");

    first.kill();
    wait_until(|| !its_own.calls("getUpdates").is_empty());
    database.crash();
    // The first update's number has been seen, so this one is a repeat.
    its_own.write(11, "mark1");
    its_own.write(11, "mark2");
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(its_own.unconfirmed(), 2, "a message was acknowledged and not stored");
    database.resume();
    answered(&its_own, 1);
    assert_eq!([telegram.texts(11), its_own.texts(11)], [["mark1"], ["mark1 mark2"]]);
}
