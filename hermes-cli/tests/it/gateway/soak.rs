//! Many users write at once while the gateway is killed again and again.
#![allow(clippy::print_stdout)]

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::*;

const MESSAGES: usize = 3;

/// The marks in a text, such as `u1007m2` for the user 1007's third message.
fn marks(text: &str) -> Vec<(i64, usize)> {
    let mark = |word: &str| {
        let (user, number) = word.strip_prefix('u')?.split_once('m')?;
        Some((user.parse().ok()?, number.parse().ok()?))
    };
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(mark).collect()
}

/// Has each message's mark written to a file by a command, and then answers with it.
fn model(request: &Value) -> Reply {
    let asked = said(request, "user").pop().unwrap_or_default();
    let Some(&(user, number)) = marks(&asked).first() else { return Reply::text("nothing") };
    match request["messages"].as_array().unwrap().last().unwrap()["role"] == "tool" {
        true => Reply::text(format!("done u{user}m{number}")),
        false => Reply::call(
            "terminal",
            json!({"command": format!("echo u{user}m{number} >> \"$SOAK_LEDGER\"")}),
        ),
    }
}

fn soak(users: i64, kills: usize) {
    let (model, telegram) = (ModelServer::from_fn(model), FakeTelegram::start());
    let sandbox = home(&model, &telegram, "TELEGRAM_ALLOW_ALL_USERS=true");
    let ledger = sandbox.work().join("ledger");
    let settings =
        "gateway: {guest_tools: [terminal, memory, session_search]}\napprovals: {mode: off}\n";
    sandbox.write("config.yaml", sandbox.read("config.yaml") + settings);
    let start = || {
        let mut command = sandbox.command(&["gateway", "run"]);
        Process(command.env("SOAK_LEDGER", &ledger).stderr(Stdio::null()).spawn().unwrap())
    };
    let (users, total) = (1000..1000 + users, users as usize * MESSAGES);
    for number in 0..MESSAGES {
        // Alike, so that recall would bring up another user's if it could.
        users.clone().for_each(|user| {
            telegram.write(user, &format!("u{user}m{number} is my zeppelin locker number"))
        });
    }
    let ran = || marks(&std::fs::read_to_string(&ledger).unwrap_or_default());
    let replies = |user| marks(&telegram.texts(user).join(" "));
    let accounted =
        || users.clone().map(|user| BTreeSet::from_iter(replies(user)).len()).sum::<usize>();

    let (mut random, began) = (fastrand::Rng::with_seed(9), Instant::now());
    for _ in 0..kills {
        let (before, _killed_when_dropped) = (ran().len(), start());
        let more = random.usize(1..=total / kills / 4);
        wait_until(|| ran().len() >= before + more || accounted() == total);
    }
    assert!(accounted() < total, "the kills must come while there is work");
    let _gateway = start();
    while accounted() < total {
        let before = accounted();
        wait_until(|| accounted() > before);
        std::thread::sleep(Duration::from_millis(100));
    }

    let ran = ran();
    assert_eq!(BTreeSet::from_iter(&ran).len(), ran.len(), "a tool ran twice");
    let (mut answered, mut repeats) = (0, 0);
    for user in users.clone() {
        let mut texts = telegram.texts(user);
        let sent = texts.len();
        // A kill between a send and its record repeats the message. It may also strand a draft.
        texts.dedup_by_key(|text| marks(text));
        repeats += sent - texts.len();
        let in_order: Vec<_> = (0..MESSAGES).map(|number| (user, number)).collect();
        assert_eq!(marks(&texts.join(" ")), in_order, "{texts:?}");
        for text in texts.iter().filter(|text| !text.contains("interrupted")) {
            assert!(
                text.starts_with("done") && marks(text).iter().all(|mark| ran.contains(mark)),
                "{text}"
            );
            answered += 1;
        }
    }
    for request in model.requests() {
        let owners = BTreeSet::from_iter(
            marks(&request.to_string().replace("\\n", " ")).into_iter().map(|mark| mark.0),
        );
        assert!(owners.len() <= 1, "one request holds the text of {owners:?}");
    }
    assert!(answered > 0 && answered < total);
    println!(
        "{total} messages, {kills} kills: {answered} answered, {} interrupted, {repeats} replies repeated, {} tool runs, {:?}",
        total - answered,
        ran.len(),
        began.elapsed()
    );
}

#[test]
#[ignore = "slow"]
fn twenty_users_and_two_kills() {
    soak(20, 2);
}

#[test]
#[ignore = "slow"]
fn full_two_hundred_users_and_ten_kills() {
    soak(200, 10);
}
