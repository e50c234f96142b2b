//! `hermes sessions`. It is the operator's view: every user's sessions, unless `--user` is given.

mod export;
mod search;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hermes_core::memory::{Change, Deletion, SessionInfo, SessionQuery, SessionStore};
use hermes_core::types::{Scope, Usage};
use serde_json::{Value, json};

use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::output;

/// How long to wait for a running turn to let go of its session.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List sessions, the most recently active first
    List {
        #[command(flatten)]
        filter: Filter,
        /// How many at most
        #[arg(long, default_value_t = 20)]
        limit: usize,
        /// Also sub-agents' sessions, and replaced or archived ones
        #[arg(long)]
        all: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Find messages by a question, keywords or an exact string
    Search(search::Args),
    /// Write out whole conversations
    Export(export::Args),
    /// Give a session a title
    Rename {
        /// Its id, the start of its id, or its title
        session: String,
        /// The new title
        #[arg(required = true)]
        title: Vec<String>,
    },
    /// Delete a conversation for good, from every index too
    Delete {
        /// Its id, the start of its id, or its title
        #[arg(required_unless_present = "user", conflicts_with = "user")]
        session: Option<String>,
        /// Delete every conversation of this guest
        #[arg(long)]
        user: Option<String>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Delete sessions that have long been inactive
    Prune {
        /// An age such as 90, 90d, 12h or 8w, or a date
        #[arg(long, value_name = "AGE", default_value = "90d", value_parser = moment)]
        older_than: SystemTime,
        #[command(flatten)]
        filter: Filter,
        /// Only list what would be deleted
        #[arg(long)]
        dry_run: bool,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Count sessions, messages and tokens
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
struct Filter {
    /// Only sessions from this source, such as cli, cron or telegram
    #[arg(long)]
    source: Option<String>,
    /// Only this guest's sessions
    #[arg(long)]
    user: Option<String>,
    /// Only the owner's sessions
    #[arg(long, conflicts_with = "user")]
    owner: bool,
}

impl Filter {
    fn scope(&self) -> Scope {
        match &self.user {
            Some(name) => Scope::user(name.as_str()),
            None if self.owner => Scope::owner(),
            None => Scope::Shared,
        }
    }

    fn query(&self) -> SessionQuery {
        let mut query = SessionQuery::all();
        query.source = self.source.clone();
        query
    }
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    let store = &*home.sessions().await?;
    match args.command {
        Command::List { filter, limit, all, json } => {
            let mut query = filter.query();
            (query.limit, query.include_hidden, query.jobs_last) = (limit, all, true);
            let mut sessions = store.list(&filter.scope(), &query).await?;
            sessions.sort_by_key(|session| std::cmp::Reverse(session.last_active));
            show(&sessions, json)
        }
        Command::Search(args) => search::run(args, store).await,
        Command::Export(args) => export::run(args, store).await,
        Command::Rename { session, title } => rename(store, &session, title.join(" ")).await,
        Command::Delete { session, user, yes } => {
            let deletion = match user {
                Some(user) => Deletion::user(user),
                None => Deletion::conversation(find(store, &session.unwrap_or_default()).await?.id),
            };
            if delete(home, store, &Scope::Shared, &deletion, yes).await?.is_empty() {
                return Err(Failure::new("that user has no sessions; see `hermes sessions list`"));
            }
            Ok(())
        }
        Command::Prune { older_than, filter, dry_run, yes, json } => {
            let (old, scope) =
                (Deletion::idle_since(older_than, filter.source.as_deref()), filter.scope());
            if dry_run {
                return show(&old.select(store.list(&scope, &SessionQuery::all()).await?)?, json);
            }
            let deleted = delete(home, store, &scope, &old, yes).await?;
            if json || deleted.is_empty() { show(&deleted, json) } else { Ok(()) }
        }
        Command::Stats { json } => {
            let size = |name| std::fs::metadata(home.dir().join(name)).map_or(0, |file| file.len());
            let sessions = store.list(&Scope::Shared, &SessionQuery::all()).await?;
            let bytes = size("state.db") + size("state.db-wal");
            #[cfg(feature = "full")]
            let bytes = match home.database()? {
                Some(database) => database.status().await?.bytes,
                None => bytes,
            };
            output::fields(&stats(&sessions, bytes), json)
        }
    }
}

/// The one session with this id, this title, or an id that starts so.
async fn find(store: &dyn SessionStore, reference: &str) -> Outcome<SessionInfo> {
    let mut sessions = store.list(&Scope::Shared, &SessionQuery::all()).await?;
    if let Some(exact) = sessions.iter().position(|session| session.id.as_str() == reference) {
        return Ok(sessions.swap_remove(exact));
    }
    sessions.retain(|session| {
        session.title.as_deref() == Some(reference)
            || !reference.is_empty() && session.id.as_str().starts_with(reference)
    });
    let problem = match sessions.len() {
        1 => return Ok(sessions.remove(0)),
        0 => "no session has the id or title".to_owned(),
        many => format!("{many} sessions match"),
    };
    Err(Failure::new(format!("{problem} `{reference}`; see `hermes sessions list`")))
}

async fn rename(store: &dyn SessionStore, reference: &str, title: String) -> Outcome {
    let id = find(store, reference).await?.id;
    let lease = tokio::time::timeout(PATIENCE, store.lock(&Scope::Shared, &id)).await;
    let mut lease = lease
        .map_err(|_| Failure::new(format!("{id} is in the middle of a turn; try again")))??;
    store.write(&mut lease, vec![Change::SetTitle(title)]).await?;
    output::note(format_args!("Renamed {id}."));
    Ok(())
}

async fn delete(
    home: &hermes_home::Home,
    store: &dyn SessionStore,
    scope: &Scope,
    deletion: &Deletion,
    yes: bool,
) -> Outcome<Vec<SessionInfo>> {
    let doomed = deletion.select(store.list(scope, &SessionQuery::all()).await?)?;
    if doomed.is_empty() {
        // Deleting nothing still finishes a deletion that was interrupted.
        store.delete(scope, &Deletion::idle_since(UNIX_EPOCH, None)).await?;
        return Ok(doomed);
    }
    let messages: u64 = doomed.iter().map(|session| session.message_count).sum();
    output::confirm(
        &format!("Delete {} with {messages} messages for good?", counted(&doomed)),
        yes,
    )?;
    let deleted = store.delete(scope, deletion).await?;
    home.forget_sessions(&deleted).await?;
    output::note(format_args!("Deleted {}.", counted(&deleted)));
    Ok(deleted)
}

fn counted(sessions: &[SessionInfo]) -> String {
    format!("{} session{}", sessions.len(), if sessions.len() == 1 { "" } else { "s" })
}

fn show(sessions: &[SessionInfo], as_json: bool) -> Outcome {
    if as_json {
        return output::json(&sessions.iter().map(record).collect::<Value>());
    } else if sessions.is_empty() {
        output::note("No sessions.");
        return Ok(());
    }
    let row = |session: &SessionInfo| {
        [
            session.id.to_string(),
            output::time(session.last_active),
            session.source.clone(),
            session.user.name().unwrap_or_default().into(),
            session.message_count.to_string(),
            session.title.clone().unwrap_or_default(),
        ]
    };
    output::table(
        ["id", "last active", "source", "guest", "messages", "title"],
        sessions.iter().map(row),
    );
    Ok(())
}

fn record(session: &SessionInfo) -> Value {
    json!({
        "id": session.id,
        "title": session.title,
        "source": session.source,
        "user": session.user,
        "model": session.model,
        "parent_session_id": session.parent.as_ref().map(|parent| parent.id()),
        "started_at": seconds(session.started_at),
        "last_active": seconds(session.last_active),
        "end_reason": session.end_reason,
        "message_count": session.message_count,
        "usage": session.usage,
    })
}

fn stats(sessions: &[SessionInfo], database_bytes: u64) -> Value {
    let (mut usage, mut sources) = (Usage::default(), BTreeMap::<&str, usize>::new());
    for session in sessions {
        usage += session.usage;
        *sources.entry(&session.source).or_default() += 1;
    }
    json!({
        "sessions": sessions.len(),
        "by_source": sources,
        "messages": sessions.iter().map(|session| session.message_count).sum::<u64>(),
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "database_bytes": database_bytes,
    })
}

/// Unix seconds, as in the database.
fn seconds(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as f64 / 1e6
}

/// An age, or a date with or without a time. Without an offset it is in the local time zone.
fn moment(text: &str) -> Result<SystemTime, String> {
    let text = text.trim().to_uppercase();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[digits.len()..] {
        "M" => Some(60),
        "H" => Some(3600),
        "" | "D" => Some(86_400),
        "W" => Some(7 * 86_400),
        _ => None,
    };
    let age = digits.parse::<u32>().ok().zip(unit).map(|(count, unit)| u64::from(count) * unit);
    let local = || {
        let written = text.parse::<jiff::civil::DateTime>().ok()?;
        hermes_files::system_time_zone().to_timestamp(written).ok()
    };
    age.and_then(|age| SystemTime::now().checked_sub(Duration::from_secs(age)))
        .or_else(|| text.parse::<jiff::Timestamp>().ok().or_else(local)?.try_into().ok())
        .ok_or_else(|| {
            "expected an age such as 30m, 12h, 90d or 8w, or a date such as 2026-01-31".into()
        })
}
