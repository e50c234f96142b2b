//! Streaming: many sessions at once, and the delay of one token.

use std::path::Path;
use std::time::Instant;

use hermes_core::memory::{FileMemory, SqliteSessions};
use hermes_core::skills::SkillFolder;
use hermes_core::tools::LocalEnv;
use hermes_core::{Agent, Event, TurnEnd};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::Outcome;
use crate::measure::Figures;
use crate::server::{GATHERED_TOKENS, Server, nanoseconds_now};

/// An agent with every default layer, which stores all that is said.
pub(crate) async fn full_agent(server: &Server, home: &Path) -> Outcome<Agent> {
    Ok(Agent::builder(server.provider()?)
        .memory(FileMemory::open(home.join("memories"))?)
        .sessions(SqliteSessions::open(home.join("state.db")).await?)
        .skills(SkillFolder::open(home.join("skills"))?)
        .env(LocalEnv::new(home))
        .build()?)
}

/// The server ends no reply until all have begun. Any failure is an error.
pub(crate) async fn at_once(count: usize, figures: &mut Figures) -> Outcome {
    let (server, home) = (Server::start()?, tempfile::tempdir()?);
    let (agent, start) = (full_agent(&server, home.path()).await?, Instant::now());
    let mut sessions = JoinSet::new();
    for user in 0..count {
        let starting = agent.session().user(format!("user-{user}")).start();
        sessions.spawn(async move {
            let session = starting.await?;
            let (mut turn, mut tokens) = (session.stream(format!("Gather {count} streams")), 0);
            while let Some(event) = turn.next().await {
                match event? {
                    Event::Text(text) => tokens += text.split_whitespace().count(),
                    Event::Done(done) if done.end == TurnEnd::Complete => return Ok(tokens),
                    _ => {}
                }
            }
            Outcome::Err("a turn did not complete".into())
        });
    }
    while let Some(tokens) = sessions.join_next().await {
        if tokens?? != GATHERED_TOKENS {
            return Err("a session lost tokens".into());
        }
    }
    figures.add("seconds", start.elapsed().as_secs_f64());
    figures.peak_memory()
}

/// Milliseconds from the server's sending a token to the caller's having it. The two clients take
/// turns, so that both meet the same noise.
pub(crate) async fn token_delay(count: usize, figures: &mut Figures) -> Outcome {
    const ROUNDS: usize = 10;
    let (server, home) = (Server::start()?, tempfile::tempdir()?);
    let session = full_agent(&server, home.path()).await?.session().start().await?;
    let client = hermes_http::client_for(&server.base_url)?;
    let prompt = format!("Stream {} tokens", count.div_ceil(ROUNDS));
    let mut arrived = |side, text: &str| -> Outcome {
        let now = nanoseconds_now();
        for sent in text.split_whitespace() {
            figures.add(side, now.saturating_sub(sent.parse()?) as f64 / 1e6);
        }
        Ok(())
    };
    for _ in 0..ROUNDS {
        let body = json!({"stream": true, "messages": [{"role": "user", "content": prompt}]});
        let request = client.post(format!("{}/chat/completions", server.base_url)).json(&body);
        let mut response = request.send().await?;
        while let Some(chunk) = response.chunk().await? {
            for data in str::from_utf8(&chunk)?.split("data: ") {
                let event: Value = serde_json::from_str(data).unwrap_or_default();
                arrived("bare", event["choices"][0]["delta"]["content"].as_str().unwrap_or(""))?;
            }
        }
        let mut turn = session.stream(prompt.as_str());
        while let Some(event) = turn.next().await {
            if let Event::Text(text) = event? {
                arrived("agent", &text)?;
            }
        }
    }
    Ok(())
}
