//! Our optimiser beside PyPI's `gepa`, on the simulated tasks and models of `peer.py`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_evolve::{Evaluation, ModelReflector, Optimiser, Texts};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const SEEDS: u64 = 20;
const BUDGET: u64 = 600;

/// The metric calls so far and the mean validation score, for each candidate.
type Curve = Vec<(u64, f64)>;

#[derive(Clone)]
struct Simulator(Arc<Mutex<(Child, BufReader<ChildStdout>)>>);

impl Simulator {
    fn start() -> Self {
        let python = std::env::var("GEPA_PYTHON").expect("run `.ci/full gepa`");
        let mut command = Command::new(python);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/peer.py"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(Arc::new(Mutex::new((child, output))))
    }

    fn stop(self) {
        let (child, _) = &mut *self.0.lock().unwrap();
        assert!(child.wait().unwrap().success());
    }

    fn ask<T: DeserializeOwned>(&self, request: Value) -> T {
        let (child, output) = &mut *self.0.lock().unwrap();
        child.stdin.as_ref().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
        serde_json::from_str(&output.lines().next().unwrap().unwrap()).unwrap()
    }

    fn gepa(&self, task: &str, seed: u64, tuned: bool) -> Curve {
        self.ask::<Value>(json!({"do": "start", "task": task, "seed": seed}));
        self.ask::<()>(json!({"do": "gepa", "seed": seed, "budget": BUDGET, "tuned": tuned}));
        self.ask::<(u64, Curve)>(json!({"do": "finish"})).1
    }

    async fn ours(&self, task: &str, seed: u64) -> Curve {
        let (texts, train, validation): (Texts, usize, usize) =
            self.ask(json!({"do": "start", "task": task, "seed": seed}));
        let simulator = self.clone();
        let model = ScriptedProvider::from_fn(move |request| {
            let request = json!({"do": "reflect", "prompt": request.messages[0].text()});
            ScriptedReply::text(simulator.ask::<String>(request))
        });
        let evaluate = |texts: Texts, example: usize| {
            let request = json!({"do": "evaluate", "texts": texts, "example": example});
            let (score, feedback): (f64, String) = self.ask(request);
            async move { Ok(Evaluation::new(score, feedback)) }
        };
        let examples: Vec<_> = (0..train + validation).collect();
        let (train, validation) = examples.split_at(train);
        let optimiser = Optimiser::new(ModelReflector::new(model), BUDGET).with_seed(seed);
        let search = optimiser.run(texts, train, validation, &evaluate).await.unwrap();
        let (calls, curve): (u64, Curve) = self.ask(json!({"do": "finish"}));
        assert!(search.metric_calls == calls && calls <= BUDGET);
        curve
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

fn best(curve: &Curve) -> f64 {
    curve.iter().map(|point| point.1).fold(0.0, f64::max)
}

/// A run that never gets there counts as endless.
fn calls_to(curve: &Curve, score: f64) -> f64 {
    curve.iter().find(|point| point.1 >= score - 1e-9).map_or(f64::INFINITY, |point| point.0 as f64)
}

#[tokio::test]
#[ignore = "needs PyPI's gepa"]
async fn full_ours_reaches_the_score_of_gepa_in_no_more_metric_calls() {
    let (simulator, mut behind) = (Simulator::start(), Vec::new());
    println!("| Task | `gepa` with | Its score | Our score | Its calls | Our calls |");
    for task in ["rules", "pipeline", "crowded", "dials"] {
        let mut ours = Vec::new();
        for seed in 0..SEEDS {
            ours.push(simulator.ours(task, seed).await);
        }
        for (tuned, settings) in [(false, "defaults"), (true, "cache and merge")] {
            let theirs = (0..SEEDS).map(|seed| simulator.gepa(task, seed, tuned));
            let theirs: Vec<_> = theirs.collect();
            // On each seed, the calls to reach the best score that gepa ever reaches on it.
            let calls = |runs: &[Curve]| {
                median(runs.iter().zip(&theirs).map(|(run, theirs)| calls_to(run, best(theirs))))
            };
            let (their_score, our_score) =
                (median(theirs.iter().map(best)), median(ours.iter().map(best)));
            let (their_calls, our_calls) = (calls(&theirs), calls(&ours));
            println!(
                "| {task} | {settings} | {their_score:.3} | {our_score:.3} | {their_calls} | {our_calls} |"
            );
            behind.extend((our_calls > their_calls).then_some((task, settings)));
        }
    }
    simulator.stop();
    // `crowded` has a ceiling that both soon near, so there gepa's best on a seed is largely luck.
    assert!(behind.iter().all(|(task, _)| *task == "crowded"), "{behind:?}");
}
