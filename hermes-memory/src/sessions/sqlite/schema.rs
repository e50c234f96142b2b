//! The tables of `state.db`: those of Python Hermes Agent, and ours, named `hermes_rs_*`.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use super::error::{Failure, Result};
use crate::{MemoryError, MemoryErrorKind};

/// The version of the original's tables that we know.
const ORIGINAL_VERSION: i64 = 22;

/// The version of our tables.
const FORMAT: i64 = 1;

const SESSIONS: &str = "\
    id TEXT PRIMARY KEY, source TEXT NOT NULL, user_id TEXT, session_key TEXT, chat_id TEXT, \
    chat_type TEXT, thread_id TEXT, display_name TEXT, origin_json TEXT, \
    expiry_finalized INTEGER DEFAULT 0, model TEXT, model_config TEXT, system_prompt TEXT, \
    parent_session_id TEXT REFERENCES sessions(id), started_at REAL NOT NULL, ended_at REAL, \
    end_reason TEXT, message_count INTEGER DEFAULT 0, tool_call_count INTEGER DEFAULT 0, \
    input_tokens INTEGER DEFAULT 0, output_tokens INTEGER DEFAULT 0, \
    cache_read_tokens INTEGER DEFAULT 0, cache_write_tokens INTEGER DEFAULT 0, \
    reasoning_tokens INTEGER DEFAULT 0, cwd TEXT, git_branch TEXT, git_repo_root TEXT, \
    billing_provider TEXT, billing_base_url TEXT, billing_mode TEXT, estimated_cost_usd REAL, \
    actual_cost_usd REAL, cost_status TEXT, cost_source TEXT, pricing_version TEXT, title TEXT, \
    api_call_count INTEGER DEFAULT 0, handoff_state TEXT, handoff_platform TEXT, \
    handoff_error TEXT, compression_failure_cooldown_until REAL, compression_failure_error TEXT, \
    compression_fallback_streak INTEGER NOT NULL DEFAULT 0, profile_name TEXT, \
    rewind_count INTEGER NOT NULL DEFAULT 0, archived INTEGER NOT NULL DEFAULT 0";

const MESSAGES: &str = "\
    id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT NOT NULL REFERENCES sessions(id), \
    role TEXT NOT NULL, content TEXT, tool_call_id TEXT, tool_calls TEXT, tool_name TEXT, \
    effect_disposition TEXT, timestamp REAL NOT NULL, token_count INTEGER, finish_reason TEXT, \
    reasoning TEXT, reasoning_content TEXT, reasoning_details TEXT, codex_reasoning_items TEXT, \
    codex_message_items TEXT, platform_message_id TEXT, observed INTEGER DEFAULT 0, \
    active INTEGER NOT NULL DEFAULT 1, compacted INTEGER NOT NULL DEFAULT 0, api_content TEXT";

/// Each object's kind, name and definition. The original adds those that only it needs.
const OBJECTS: &[(&str, &str, &str)] = &[
    ("TABLE", "schema_version", "(version INTEGER NOT NULL)"),
    (
        "TABLE",
        "session_model_usage",
        "(session_id TEXT NOT NULL REFERENCES sessions(id) ON DELETE CASCADE, model TEXT NOT NULL,
          billing_provider TEXT NOT NULL DEFAULT '', billing_base_url TEXT NOT NULL DEFAULT '',
          billing_mode TEXT NOT NULL DEFAULT '', task TEXT NOT NULL DEFAULT '',
          api_call_count INTEGER NOT NULL DEFAULT 0, input_tokens INTEGER NOT NULL DEFAULT 0,
          output_tokens INTEGER NOT NULL DEFAULT 0, cache_read_tokens INTEGER NOT NULL DEFAULT 0,
          cache_write_tokens INTEGER NOT NULL DEFAULT 0, reasoning_tokens INTEGER NOT NULL DEFAULT 0,
          estimated_cost_usd REAL NOT NULL DEFAULT 0, actual_cost_usd REAL NOT NULL DEFAULT 0,
          cost_status TEXT, cost_source TEXT, first_seen REAL, last_seen REAL,
          PRIMARY KEY (session_id, model, billing_provider, billing_base_url, billing_mode, task))",
    ),
    ("INDEX", "idx_sessions_parent", "ON sessions(parent_session_id)"),
    ("INDEX", "idx_messages_session", "ON messages(session_id, timestamp)"),
    ("TABLE", "hermes_rs_meta", "(key TEXT PRIMARY KEY, value) WITHOUT ROWID"),
    // A row for each session that we created or wrote to. `user` is NULL for the owner. `title`
    // holds one that `sessions.title`, being unique across users, cannot.
    (
        "TABLE",
        "hermes_rs_sessions",
        "(session_id TEXT PRIMARY KEY REFERENCES sessions(id) ON DELETE CASCADE, user TEXT,
          title TEXT, revision INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID",
    ),
    (
        "TABLE",
        "hermes_rs_state",
        "(session_id TEXT NOT NULL REFERENCES sessions(id) ON DELETE CASCADE, key TEXT NOT NULL,
          value TEXT NOT NULL, PRIMARY KEY (session_id, key))",
    ),
    // What the original's columns cannot hold. `copy` marks what a compaction put in.
    (
        "TABLE",
        "hermes_rs_messages",
        "(message_id INTEGER PRIMARY KEY REFERENCES messages(id) ON DELETE CASCADE,
          copy INTEGER NOT NULL DEFAULT 0, author TEXT, origin TEXT, parts TEXT)",
    ),
    (
        "TABLE",
        "hermes_rs_vectors",
        "(message_id INTEGER PRIMARY KEY REFERENCES messages(id) ON DELETE CASCADE,
          vector BLOB NOT NULL)",
    ),
    ("INDEX", "hermes_rs_messages_in_order", "ON messages(session_id)"),
    // Messages that the search index must look at again. Triggers fill it, so that it also hears
    // of what other programs change.
    (
        "TABLE",
        "hermes_rs_changes",
        "(seq INTEGER PRIMARY KEY AUTOINCREMENT, message_id INTEGER NOT NULL)",
    ),
    (
        "TRIGGER",
        "hermes_rs_on_insert",
        "AFTER INSERT ON messages WHEN new.id < (SELECT max(id) FROM messages)
         BEGIN INSERT INTO hermes_rs_changes(message_id) VALUES (new.id); END",
    ),
    (
        "TRIGGER",
        "hermes_rs_on_update",
        "AFTER UPDATE ON messages
         WHEN new.content IS NOT old.content OR new.session_id IS NOT old.session_id
           OR new.timestamp IS NOT old.timestamp
           OR (new.active OR new.compacted) IS NOT (old.active OR old.compacted)
         BEGIN INSERT INTO hermes_rs_changes(message_id) VALUES (new.id); END",
    ),
    (
        "TRIGGER",
        "hermes_rs_on_reassign",
        "AFTER UPDATE OF user_id, source ON sessions
         WHEN new.user_id IS NOT old.user_id OR new.source IS NOT old.source
         BEGIN INSERT INTO hermes_rs_changes(message_id)
           SELECT id FROM messages WHERE session_id = new.id; END",
    ),
    (
        "TRIGGER",
        "hermes_rs_on_delete",
        "AFTER DELETE ON messages BEGIN
           INSERT INTO hermes_rs_changes(message_id) VALUES (old.id);
           DELETE FROM hermes_rs_messages WHERE message_id = old.id;
           DELETE FROM hermes_rs_vectors WHERE message_id = old.id;
         END",
    ),
];

/// The original's full-text tables, and their arguments.
pub(super) const FULL_TEXT: [(&str, &str); 2] =
    [("messages_fts", "content"), ("messages_fts_trigram", "content, tokenize='trigram'")];

const FULL_TEXT_PARTS: [&str; 4] = ["", "_insert", "_delete", "_update"];

/// Refuses a newer database and adds whatever is missing. A complete one is only read.
pub(super) fn prepare(db: &mut Connection) -> Result<()> {
    let present = names(db)?;
    check_versions(db, &present)?;
    if OBJECTS.iter().all(|(_, name, _)| present.contains(*name)) && has_all_full_text(&present) {
        return Ok(());
    }
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let present = names(&db)?;
    for (table, columns) in [("sessions", SESSIONS), ("messages", MESSAGES)] {
        db.execute_batch(&format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"))?;
        add_missing_columns(&db, table, columns)?;
    }
    for (kind, name, definition) in OBJECTS.iter().filter(|(_, name, _)| !present.contains(*name)) {
        db.execute_batch(&format!("CREATE {kind} {name} {definition}"))?;
        if *kind == "TRIGGER" {
            // Changes may have gone unheard, so no existing search index can be trusted.
            db.execute("DELETE FROM hermes_rs_meta WHERE key = 'index'", [])?;
        }
    }
    for (table, arguments) in FULL_TEXT {
        if !has_full_text(&present, table) {
            build_full_text(&db, table, arguments)?;
        }
    }
    let first_version = "INSERT INTO schema_version SELECT ?
                         WHERE NOT EXISTS (SELECT 1 FROM schema_version)";
    db.execute(first_version, [ORIGINAL_VERSION])?;
    db.execute("INSERT OR IGNORE INTO hermes_rs_meta VALUES ('format', ?)", [FORMAT])?;
    db.commit()?;
    // A database that we have not opened before may never have had them.
    if present.contains("hermes_rs_meta") && !has_all_full_text(&present) {
        tell_of_rebuild("missing");
    }
    Ok(())
}

fn has_all_full_text(present: &HashSet<String>) -> bool {
    FULL_TEXT.iter().all(|(table, _)| has_full_text(present, table))
}

fn tell_of_rebuild(state: &str) {
    tracing::warn!(
        target: "hermes::repair",
        "the full-text tables of the session database were {state}, and were rebuilt"
    );
}

/// Makes the full-text tables anew, provided that the messages themselves are sound.
pub(super) fn repair_full_text(db: &mut Connection) -> Result<()> {
    for table in ["sessions", "messages"] {
        let check = format!("PRAGMA quick_check({table})");
        if db.query_row(&check, [], |row| row.get::<_, String>(0))? != "ok" {
            let damaged = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
            let place = format!("the table `{table}` fails its check");
            return Err(rusqlite::Error::SqliteFailure(damaged, Some(place)).into());
        }
    }
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (table, arguments) in FULL_TEXT {
        build_full_text(&db, table, arguments)?;
    }
    db.commit()?;
    tell_of_rebuild("damaged");
    Ok(())
}

fn names(db: &Connection) -> Result<HashSet<String>> {
    let mut names = db.prepare("SELECT name FROM sqlite_master")?;
    Ok(names.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
}

fn check_versions(db: &Connection, present: &HashSet<String>) -> Result<()> {
    for (table, column, known) in [
        ("schema_version", "max(version) FROM schema_version", ORIGINAL_VERSION),
        ("hermes_rs_meta", "value FROM hermes_rs_meta WHERE key = 'format'", FORMAT),
    ] {
        if !present.contains(table) {
            continue;
        }
        let found = db.query_row(&format!("SELECT {column}"), [], |row| row.get(0)).optional()?;
        if let Some(found) = found.flatten().filter(|found: &i64| *found > known) {
            let message = format!(
                "{} is from a newer version of Hermes ({table} says {found}; this one reads up to \
                 {known}). It was left as it is: upgrade to open it",
                db.path().unwrap_or("the session database"),
            );
            return Err(Failure::Refused(MemoryError::new(MemoryErrorKind::Corrupt, message)));
        }
    }
    Ok(())
}

/// Brings a table of an older version up to what we read. The version number stays, so that the
/// original still runs its own migrations.
fn add_missing_columns(db: &Connection, table: &str, columns: &str) -> Result<()> {
    for column in columns.split(", ") {
        let name = column.split(' ').next().unwrap_or(column);
        if !db.column_exists(None::<&str>, table, name)? {
            db.execute_batch(&format!("ALTER TABLE {table} ADD COLUMN {column}"))?;
        }
    }
    Ok(())
}

fn has_full_text(present: &HashSet<String>, table: &str) -> bool {
    FULL_TEXT_PARTS.iter().all(|part| present.contains(&format!("{table}{part}")))
}

fn build_full_text(db: &Connection, table: &str, arguments: &str) -> Result<()> {
    for trigger in &FULL_TEXT_PARTS[1..] {
        db.execute_batch(&format!("DROP TRIGGER IF EXISTS {table}{trigger}"))?;
    }
    if db.execute_batch(&format!("DROP TABLE IF EXISTS {table}")).is_err() {
        // A virtual table that cannot be opened cannot be dropped either.
        let version: i64 = db.pragma_query_value(None, "schema_version", |row| row.get(0))?;
        db.execute_batch(&format!(
            "PRAGMA writable_schema = ON; DELETE FROM sqlite_master WHERE name = '{table}';
             PRAGMA schema_version = {}; PRAGMA writable_schema = RESET",
            version + 1
        ))?;
    }
    for shadow in ["data", "idx", "content", "docsize", "config"] {
        db.execute_batch(&format!("DROP TABLE IF EXISTS {table}_{shadow}"))?;
    }
    let text = "COALESCE(new.content, '') || ' ' || COALESCE(new.tool_name, '') || ' ' \
                || COALESCE(new.tool_calls, '')";
    let insert = format!("INSERT INTO {table}(rowid, content) VALUES (new.id, {text});");
    let delete = format!("DELETE FROM {table} WHERE rowid = old.id;");
    Ok(db.execute_batch(&format!(
        "CREATE VIRTUAL TABLE {table} USING fts5({arguments});
         INSERT INTO {table}(rowid, content) SELECT new.id, {text} FROM messages AS new;
         CREATE TRIGGER {table}_insert AFTER INSERT ON messages BEGIN {insert} END;
         CREATE TRIGGER {table}_delete AFTER DELETE ON messages BEGIN {delete} END;
         CREATE TRIGGER {table}_update AFTER UPDATE ON messages BEGIN {delete} {insert} END;"
    ))?)
}

/// One of our own settings.
pub(super) fn meta(db: &Connection, key: &str) -> Result<Option<String>> {
    let mut select = db.prepare_cached("SELECT value FROM hermes_rs_meta WHERE key = ?")?;
    Ok(select.query_row([key], |row| row.get(0)).optional()?)
}

pub(super) fn set_meta(db: &Connection, key: &str, value: &str) -> Result<()> {
    db.execute("INSERT OR REPLACE INTO hermes_rs_meta VALUES (?, ?)", [key, value])?;
    Ok(())
}
