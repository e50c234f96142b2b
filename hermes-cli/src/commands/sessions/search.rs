//! `hermes sessions search`

use std::time::{Duration, SystemTime};

use hermes_core::memory::{MemoryErrorKind, SearchHit, SearchQuery, SessionStore, StoredMessage};
use hermes_core::types::Role;
use serde_json::{Value, json};

use super::{Filter, moment, seconds};
use crate::failure::{Failure, Outcome};
use crate::output;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A question, keywords, or an exact string. Put -- before one that starts with a dash
    #[arg(required = true)]
    query: Vec<String>,
    /// How many messages at most
    #[arg(long, default_value_t = 10)]
    limit: usize,
    #[command(flatten)]
    filter: Filter,
    /// Only messages with these roles: user, assistant, tool
    #[arg(long, value_delimiter = ',', value_parser = role)]
    role: Vec<Role>,
    /// Only messages since this date, or this age such as 7d
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<SystemTime>,
    /// Only messages before this date or age
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<SystemTime>,
    /// Show this many messages on each side of a hit
    #[arg(short = 'C', long, value_name = "N", default_value_t = 0)]
    context: usize,
    /// Do not first index and embed what is new
    #[arg(long)]
    no_wait: bool,
    /// Print a JSON array, best first
    #[arg(long)]
    json: bool,
}

fn role(name: &str) -> Result<Role, String> {
    serde_json::from_value(name.to_lowercase().into())
        .map_err(|_| "expected user, assistant or tool".into())
}

pub(super) async fn run(args: Args, store: &dyn SessionStore) -> Outcome {
    let mut query = SearchQuery::new(args.query.join(" ")).with_limit(args.limit);
    (query.source, query.roles) = (args.filter.source.clone(), args.role);
    (query.since, query.until, query.context) = (args.since, args.until, args.context);
    if !args.no_wait {
        catch_up(store).await;
    }
    let hits =
        store.search(&args.filter.scope(), &query).await.map_err(|error| match error.kind() {
            MemoryErrorKind::Invalid => Failure::usage(error.to_string()),
            _ => error.into(),
        })?;
    if args.json {
        return output::json(&hits.iter().map(record).collect::<Value>());
    } else if hits.is_empty() {
        output::note("Nothing found.");
    }
    hits.iter().for_each(print);
    Ok(())
}

async fn catch_up(store: &dyn SessionStore) {
    let mut work = store.catch_up();
    let result = match tokio::time::timeout(Duration::from_secs(3), &mut work).await {
        Ok(result) => result,
        Err(_) => {
            output::note("Indexing new messages. What is done is kept; --no-wait skips this.");
            work.await
        }
    };
    if let Err(error) = result {
        output::warn(format_args!("the search may rank less well: {error}"));
    }
}

fn message(stored: &StoredMessage) -> Value {
    json!({
        "message_id": stored.id,
        "role": stored.message.role,
        "author": stored.message.author,
        "timestamp": seconds(stored.timestamp),
        "content": stored.message.own_text(),
    })
}

fn record(hit: &SearchHit) -> Value {
    let mut record = message(&hit.message);
    record["session_id"] = json!(hit.session.id);
    record["source"] = json!(hit.session.source);
    record["user"] = json!(hit.session.user);
    record["snippet"] = hit.marked_snippet(">>>", "<<<").into();
    record["score"] = hit.score.into();
    record["before"] = hit.before.iter().map(message).collect();
    record["after"] = hit.after.iter().map(message).collect();
    record
}

fn print(hit: &SearchHit) {
    let title = hit.session.title.as_deref().unwrap_or_default();
    let heading = format!("{}  {}  {title}", output::time(hit.message.timestamp), hit.session.id);
    output::line(heading.trim_end());
    let said = |mark: char, stored: &StoredMessage, text: &str| {
        let speaker = stored.message.author.as_deref().unwrap_or(stored.message.role.as_str());
        output::line(format_args!("{mark} {}", output::one_line(&format!("{speaker}: {text}"))));
    };
    let beside =
        |stored: &StoredMessage| said(' ', stored, &output::fit(&stored.message.own_text(), 200));
    hit.before.iter().for_each(beside);
    said('>', &hit.message, &hit.snippet);
    hit.after.iter().for_each(beside);
    output::line("");
}
