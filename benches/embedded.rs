//! Tokens a second of the embedded model beside Ollama's, on the same weights and threads.
//!
//! `.ci/full embedded` runs it. It fails if either rate is under half of Ollama's.
#![allow(clippy::print_stdout)]

use std::time::Instant;

use hermes_core::providers::{ChatRequest, Embedded, ModelHub, ProviderExt};
use hermes_types::BoxError;
use serde_json::{Value, json};

const ROUNDS: usize = 5;
const OUTPUT_TOKENS: u32 = 128;
const TARGET: f64 = 0.5;

#[derive(Clone, Copy)]
enum Phase {
    /// A new prompt, and one token.
    Prompt,
    /// The same prompt again, now cached, and a long reply.
    Output,
}

impl Phase {
    fn max_tokens(self) -> u32 {
        match self {
            Self::Prompt => 1,
            Self::Output => OUTPUT_TOKENS,
        }
    }
}

/// Tokens for each second on the clock, and for each second of CPU time.
type Rates = [f64; 2];

async fn embedded(model: &Embedded, prompt: &str, phase: Phase) -> Result<Rates, BoxError> {
    let request =
        ChatRequest::new([prompt]).with_temperature(0.0).with_max_tokens(phase.max_tokens());
    let (start, cpu) = (Instant::now(), cpu_seconds(std::process::id()));
    let usage = model.complete(&request).await?.usage;
    let tokens = match phase {
        Phase::Prompt => usage.input_tokens - usage.cache_read_tokens,
        Phase::Output => usage.output_tokens,
    } as f64;
    Ok([tokens / start.elapsed().as_secs_f64(), tokens / (cpu_seconds(std::process::id()) - cpu)])
}

/// Timed by Ollama itself, so HTTP and its scheduler do not count against it.
async fn ollama(threads: u32, prompt: &str, phase: Phase) -> Result<Rates, BoxError> {
    let url = variable("REAL_OLLAMA_NATIVE")?;
    let server = variable("REAL_OLLAMA_PID").ok().and_then(|id| id.parse().ok());
    let server_cpu = || server.map_or(f64::NAN, cpu_seconds);
    let request = json!({
        "model": variable("REAL_MODEL")?,
        "messages": [{"role": "user", "content": prompt}],
        "stream": false,
        "options": {"temperature": 0, "num_predict": phase.max_tokens(), "num_thread": threads},
    });
    let cpu = server_cpu();
    let response = hermes_http::client_for(&url)?.post(&url).json(&request).send().await?;
    let reply: Value = response.error_for_status()?.json().await?;
    let prefix = match phase {
        Phase::Prompt => "prompt_eval",
        Phase::Output => "eval",
    };
    let number = |name| reply[format!("{prefix}_{name}")].as_f64().ok_or("Ollama gave no timing");
    let tokens = number("count")?;
    Ok([tokens / number("duration")? * 1e9, tokens / (server_cpu() - cpu)])
}

/// The CPU time of a process and its living children, from Linux's `/proc`.
fn cpu_seconds(process: u32) -> f64 {
    let ticks = |entry: std::fs::DirEntry| {
        let id: u32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |index: usize| fields.get(index)?.parse::<u32>().ok();
        (id == process || field(1)? == process).then_some(f64::from(field(11)? + field(12)?))
    };
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.filter_map(ticks).sum::<f64>() / 100.0
}

/// About 600 tokens. The round comes first, so that no cache holds the rest.
fn prompt(round: usize) -> String {
    let log: String = (1..=36)
        .map(|day| format!("On day {day} the ship sailed {} miles and the crew rested. ", day * 7))
        .collect();
    format!("{round}. {log}\nWrite a very long story about this voyage, day by day.")
}

fn median(samples: &[Rates], index: usize) -> f64 {
    let mut rates: Vec<f64> = samples.iter().map(|rates| rates[index]).collect();
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}

fn variable(name: &str) -> Result<String, String> {
    std::env::var(name).map_err(|_| format!("{name} is not set; run `.ci/full embedded`"))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let threads: u32 = variable("RAYON_NUM_THREADS")?.parse()?;
    let hub = ModelHub::new(variable("HERMES_MODEL_CACHE")?);
    let model = Embedded::from_hub(hub, Embedded::DEFAULT_MODEL);
    embedded(&model, "Warm up.", Phase::Prompt).await?;
    ollama(threads, "Warm up.", Phase::Prompt).await?;

    let mut rows = [("prompt", Phase::Prompt), ("output", Phase::Output)]
        .map(|(name, phase)| (name, phase, Vec::new(), Vec::new()));
    for round in 0..ROUNDS {
        for (_, phase, ours, theirs) in &mut rows {
            ours.push(embedded(&model, &prompt(round), *phase).await?);
            theirs.push(ollama(threads, &prompt(round), *phase).await?);
        }
    }

    println!("{threads} threads, median of {ROUNDS} rounds\n");
    println!("| Tokens | Embedded | Ollama | Ratio |\n|---|---|---|---|");
    for (index, unit) in ["second", "CPU second"].into_iter().enumerate() {
        for (name, _, ours, theirs) in &rows {
            let (ours, theirs) = (median(ours, index), median(theirs, index));
            println!("| {name}, per {unit} | {ours:.0} | {theirs:.0} | {:.2} |", ours / theirs);
        }
    }
    match rows.iter().find(|(_, _, ours, theirs)| median(ours, 0) < TARGET * median(theirs, 0)) {
        Some((name, ..)) => Err(format!("the {name} rate is under half of Ollama's").into()),
        None => Ok(()),
    }
}
