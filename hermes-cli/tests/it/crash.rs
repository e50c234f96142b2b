//! SIGKILL at random points of a turn whose tools append to a file, and `chat -c` afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use hermes_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::Sandbox;

const STEPS: usize = 3;
const TASK: &str = "Append the marks";
const CARRY_ON: &str = "Carry on";

fn messages(request: &Value) -> &[Value] {
    request["messages"].as_array().unwrap()
}

/// Asks for two appends in each of `STEPS` steps, and answers at once when told to carry on.
fn reply(request: &Value) -> Reply {
    let messages = messages(request);
    let step = messages.iter().filter(|message| message["tool_calls"].is_array()).count();
    if step == STEPS || messages.last().unwrap()["content"].as_str().unwrap().contains(CARRY_ON) {
        return Reply::text("Finished");
    }
    let append = |side| json!({"command": format!("echo {step}{side} >> marks")});
    Reply::call("terminal", append('a')).and_call("terminal", append('b'))
}

/// The result of each call by the mark that it appends. Asserts one result for each call, in order.
fn results_by_mark(messages: &[Value]) -> BTreeMap<String, String> {
    let mut results = BTreeMap::new();
    let mut rest = messages.iter();
    while let Some(message) = rest.next() {
        assert_ne!(message["role"], "tool", "a result without a call: {messages:#?}");
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            let result = rest.next().unwrap();
            assert_eq!(result["tool_call_id"], call["id"], "{messages:#?}");
            let mark = call["function"]["arguments"].as_str().unwrap().split(' ').nth(1).unwrap();
            results.insert(mark.into(), result["content"].as_str().unwrap().into());
        }
    }
    results
}

/// Kills a run for each seed, and returns how many calls were left in each state.
fn kill_and_resume(seeds: std::ops::Range<u64>) -> BTreeMap<&'static str, usize> {
    let listener = Arc::new(Mutex::new(mpsc::channel().0));
    let tell = listener.clone();
    let server = ModelServer::from_fn(move |request| {
        tell.lock().unwrap().send(Instant::now()).unwrap_or_default();
        reply(request)
    });
    let mut states = BTreeMap::new();
    let mut step_time = Duration::from_millis(50);
    for seed in seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let sandbox = Sandbox::with_model(&server, "skills:\n  creation_nudge_interval: 0\n");
        let (sender, requests) = mpsc::channel();
        *listener.lock().unwrap() = sender;
        let earlier = server.requests().len();

        // The point is a request, and a share of the time that a step takes on this machine.
        let mut child = sandbox.command(&["chat", "-Q", "-q", TASK]).spawn().unwrap();
        let arrivals = (0..random.usize(1..=STEPS + 1))
            .map(|_| requests.recv_timeout(Duration::from_secs(120)).unwrap());
        if let [.., before, last] = arrivals.collect::<Vec<_>>()[..] {
            step_time = last - before;
        }
        std::thread::sleep(step_time.mul_f64(random.f64()));
        child.kill().unwrap();
        child.wait().unwrap();

        assert_eq!(
            sandbox.run(&["chat", "-Q", "-c", "-q", CARRY_ON]).ok(),
            "Finished\n",
            "seed {seed}"
        );
        let (after, before): (Vec<_>, Vec<_>) = server
            .requests()
            .split_off(earlier)
            .into_iter()
            .partition(|request| request.to_string().contains(CARRY_ON));
        let resumed = messages(&after[0]);
        assert!(
            resumed.starts_with(messages(before.last().unwrap())),
            "seed {seed}: a stored message was lost"
        );

        let marks = std::fs::read_to_string(sandbox.work().join("marks")).unwrap_or_default();
        let made: BTreeSet<_> = marks.lines().collect();
        assert_eq!(made.len(), marks.lines().count(), "seed {seed}: a call ran twice");
        let results = results_by_mark(resumed);
        assert!(
            made.iter().all(|mark| results.contains_key(*mark)),
            "seed {seed}: a call ran unrecorded"
        );
        for (mark, result) in &results {
            let (state, must_have_run) = match result {
                result if result.contains("outcome unknown") => ("unknown", None),
                result if result.contains("not started") => ("not started", Some(false)),
                _ => ("finished", Some(true)),
            };
            assert!(
                must_have_run.is_none_or(|ran| ran == made.contains(mark.as_str())),
                "seed {seed}: {mark} {result}"
            );
            *states.entry(state).or_default() += 1;
        }
    }
    states
}

#[test]
fn a_killed_turn_resumes_exactly() {
    // Whether a kill lands inside a call depends on the machine, so go on until one has.
    let mut rounds = (0..5).map(|round| kill_and_resume(round * 20..(round + 1) * 20));
    assert!(rounds.any(|states| states.contains_key("finished") && states.contains_key("unknown")));
}

#[test]
#[ignore = "slow"]
fn full_a_turn_killed_at_200_points_resumes_exactly() {
    let states = kill_and_resume(0..200);
    println!("{states:?}");
    assert_eq!(states.len(), 3);
}
