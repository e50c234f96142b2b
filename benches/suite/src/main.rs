//! Our side of the benchmarks, and the model server that every side talks to.
//!
//! `hermes-bench NAME ARGUMENTS` runs one and prints its samples as JSON. With no
//! name, each runs once at a small size. `benches/compare` runs them in full, beside the peers.

#![allow(clippy::print_stdout)]

mod corpus;
mod gateway;
mod growth;
mod measure;
mod server;
mod store;
mod streams;

use std::path::Path;
use std::time::Duration;

use hermes_types::BoxError;

use crate::measure::Figures;

type Outcome<T = ()> = Result<T, BoxError>;

const USAGE: &str = "usage: hermes-bench [serve | history HOME MESSAGES | skills HOME COUNT | search HOME \
                     | append HOME COUNT | streams SESSIONS | delay TOKENS | growth KIND SIZE \
                     | gateway TURNS IDLE_SECONDS]";

#[tokio::main]
async fn main() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    if arguments.is_empty() { run_all_small().await } else { run(&arguments).await }
}

async fn run(arguments: &[&str]) -> Outcome {
    let mut figures = Figures::default();
    match *arguments {
        ["serve"] => server::serve().await?,
        ["history", home, count] => corpus::write_history(Path::new(home), count.parse()?).await?,
        ["skills", home, count] => corpus::write_skills(Path::new(home), count.parse()?)?,
        ["search", home] => store::search(Path::new(home), &mut figures).await?,
        ["append", home, count] => {
            store::append(Path::new(home), count.parse()?, &mut figures).await?
        }
        ["streams", count] => streams::at_once(count.parse()?, &mut figures).await?,
        ["delay", count] => streams::token_delay(count.parse()?, &mut figures).await?,
        ["growth", kind, size] => growth::run(kind, size.parse()?, &mut figures).await?,
        ["gateway", turns, idle] => {
            gateway::serve(turns.parse()?, Duration::from_secs(idle.parse()?), &mut figures).await?
        }
        _ => return Err(USAGE.into()),
    }
    println!("{figures}");
    Ok(())
}

async fn run_all_small() -> Outcome {
    let folder = tempfile::tempdir()?;
    let home = folder.path().to_str().ok_or("the temporary folder's name is not Unicode")?;
    let runs: [&[&str]; 6] = [
        &["history", home, "600"],
        &["search", home],
        &["append", home, "20"],
        &["streams", "20"],
        &["delay", "20"],
        &["gateway", "200", "1"],
    ];
    for arguments in runs {
        run(arguments).await?;
    }
    for kind in growth::KINDS {
        run(&["growth", kind, "20"]).await?;
    }
    Ok(())
}
