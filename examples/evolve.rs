//! Improves a plain prompt against a metric of your own.
//!
//! `cargo run --example evolve`
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod support;

use hermes_core::providers::{ChatRequest, ProviderExt};
use hermes_core::types::BoxError;
use hermes_evolve::{Evaluation, Meter, ModelReflector, Optimiser, Progress, Texts};

type Example = (&'static str, &'static str);

const TRAIN: [Example; 3] = [("cow", "calf"), ("dog", "puppy"), ("sheep", "lamb")];
const VALIDATION: [Example; 4] =
    [("cat", "kitten"), ("horse", "foal"), ("lion", "cub"), ("duck", "duckling")];

/// Half of the score is for being right, and half for being short.
fn metric(answer: &str, young: &str) -> Evaluation {
    let words = answer.split_whitespace().count();
    match (answer.to_lowercase().contains(young), words) {
        (true, 1) => Evaluation::new(1.0, "Good."),
        (true, _) => Evaluation::new(0.5 + 0.5 / words as f64, "Too long: answer in one word."),
        (false, _) => Evaluation::new(0.0, format!("Answer in one word. Here that is: {young}")),
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let meter = Meter::new().with_max_calls(50).with_max_cost_usd(0.25);
    let model = &meter.wrap(support::model().await?);

    let evaluate = |texts: Texts, (animal, young): Example| async move {
        let question = format!("What is a young {animal} called?");
        let request = ChatRequest::new([question.as_str()]).with_system(&texts["prompt"]);
        let reply = model.complete(&request.with_temperature(0.0)).await?;
        let answer = reply.message.text();
        Ok(metric(&answer, young).with_trace(format!("Input: {question}\nAnswer: {answer}")))
    };
    let optimiser = Optimiser::new(ModelReflector::new(model.clone()), 40)
        .with_max_reflections(3)
        .with_progress(|step| {
            if !matches!(step, Progress::Evaluated { .. }) {
                println!("{step}");
            }
        });
    let seed = [("prompt", "You answer questions about animals.")];
    let search = optimiser.run(seed, &TRAIN, &VALIDATION, &evaluate).await?;

    let (first, best) = (&search.candidates[0], search.best());
    println!("\nFrom {:.2} to {:.2}, with {}:", first.score, best.score, meter.spent());
    println!("{}", best.texts["prompt"]);
    Ok(())
}
