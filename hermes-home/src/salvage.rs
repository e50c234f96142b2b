//! Checks `state.db`, and copies what can still be read of a damaged one into a new file.

use std::fs;
use std::io::{Read, Seek, Write};
use std::path::Path;

use hermes_core::memory::SqliteSessions;
use hermes_types::BoxError;
use rusqlite::{Connection, OpenFlags};

use crate::archive::{copy_database, is_damage};
use crate::{Check, Health, Home, HomeError};

const PART: &str = "sessions";
/// After this many unreadable row numbers in a row, the rest of a table is given up.
const MAX_GAP: i64 = 200_000;

pub(crate) async fn check(home: &Home) -> Check {
    let file = home.dir().join("state.db");
    if !file.exists() {
        return Check::new(PART, Health::Ok, "none yet");
    }
    let Some(damage) = find_damage(&file) else {
        return Check::from_result(
            PART,
            home.sessions().await.map(|_| format!("{} is sound", file.display())),
        );
    };
    let copy = file.with_extension("db.salvaged");
    let (shown, aside) = (
        file.display(),
        "stop Hermes, move state.db and any state.db-wal and state.db-shm elsewhere",
    );
    let failed = |outcome: String| {
        Check::new(PART, Health::Failed, format!("{shown} is damaged ({damage}); {outcome}"))
    };
    match salvage(&file, &copy).await {
        Ok(0) => failed("no message in it can be read".into())
            .with_fix(format!("`hermes import` a backup, or {aside} to start afresh")),
        Ok(messages) => {
            failed(format!("{messages} messages were salvaged into {}", copy.display()))
                .with_fix(format!("{aside}, and rename the copy to state.db"))
        }
        Err(error) => failed(format!("salvaging it failed: {error}")),
    }
}

/// Other failures, such as a missing permission, are left for the store to explain.
fn find_damage(file: &Path) -> Option<String> {
    if hermes_files::check_not_emptied(file).is_err() {
        return Some("it is empty, but its write-ahead log is not".into());
    }
    let findings = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .and_then(|database| names(&database, "PRAGMA quick_check"));
    // A full-text index is derived, and our SQLite faults one that the original's finds sound.
    let is_of_the_record = |finding: &&String| *finding != "ok" && !finding.contains("FTS5");
    match findings {
        Ok(findings) => findings.iter().find(is_of_the_record)?.lines().last().map(str::to_owned),
        Err(error) => is_damage(&error).then(|| error.to_string()),
    }
}

/// Works on a scratch copy, so that the damaged file stays as it is. Returns the number of messages.
async fn salvage(file: &Path, copy: &Path) -> Result<i64, BoxError> {
    let folder = file.parent().unwrap_or(file);
    let scratch = tempfile::Builder::new().prefix(".hermes-").tempdir_in(folder);
    let scratch = scratch.map_err(|error| HomeError::io("write to", folder, error))?;
    let (damaged, fresh, result) = (
        scratch.path().join("damaged.db"),
        scratch.path().join("fresh.db"),
        scratch.path().join("result"),
    );
    fs::copy(file, &damaged)?;
    if file.with_extension("db-wal").exists() {
        fs::copy(file.with_extension("db-wal"), damaged.with_extension("db-wal"))?;
    }
    drop(SqliteSessions::open(&fresh).await?);
    mend_header(&damaged)?;

    let (source, target) = (Connection::open(&damaged)?, Connection::open(&fresh)?);
    // This makes SQLite put up with a file that is cut short, or whose schema is partly broken.
    let _ = source.execute_batch("PRAGMA writable_schema = ON");
    target.execute_batch("PRAGMA foreign_keys = OFF; BEGIN")?;
    // The new file keeps its own versions, and its own record of what the search index has seen.
    let tables =
        "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite%'
                  AND name NOT IN ('schema_version', 'hermes_rs_meta', 'hermes_rs_changes')";
    for table in names(&target, tables)? {
        copy_table(&source, &target, &table)?;
    }
    target.execute_batch(
        "INSERT OR IGNORE INTO sessions (id, source, started_at, message_count)
             SELECT session_id, 'cli', min(timestamp), count(*) FROM messages GROUP BY session_id;
         UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id NOT IN (SELECT id FROM sessions);
         DELETE FROM session_model_usage WHERE session_id NOT IN (SELECT id FROM sessions);
         DELETE FROM hermes_rs_messages WHERE message_id NOT IN (SELECT id FROM messages);
         DELETE FROM hermes_rs_vectors WHERE message_id NOT IN (SELECT id FROM messages);
         COMMIT",
    )?;
    let messages: i64 = target.query_row("SELECT count(*) FROM messages", [], |row| row.get(0))?;
    if messages > 0 {
        hermes_files::write_atomic(&result, "")?;
        copy_database(&fresh, &result)?;
        fs::rename(&result, copy)?;
    }
    Ok(messages)
}

/// Gives a file whose first bytes were overwritten the header of a database with default settings.
fn mend_header(database: &Path) -> std::io::Result<()> {
    const MAGIC: &[u8; 16] = b"SQLite format 3\0";
    let mut file = fs::File::options().read(true).write(true).open(database)?;
    // SQLite reads the log only of a database that has a page.
    if file.metadata()?.len() == 0 {
        file.set_len(4096)?;
    }
    let mut header = [0; 100];
    if file.read_exact(&mut header).is_err() || header.starts_with(MAGIC) {
        return Ok(());
    }
    header.fill(0);
    header[..16].copy_from_slice(MAGIC);
    // Pages of 4096 bytes, WAL, and the fixed payload fractions; schema format 4; UTF-8.
    header[16..24].copy_from_slice(&[0x10, 0, 2, 2, 0, 64, 32, 32]);
    (header[47], header[59]) = (4, 1);
    file.rewind()?;
    file.write_all(&header)
}

fn names(database: &Connection, query: &str) -> rusqlite::Result<Vec<String>> {
    database.prepare(query)?.query_map([], |row| row.get(0))?.collect()
}

/// Copies each row that can be read, stepping over the others. Only failures to write are errors.
fn copy_table(source: &Connection, target: &Connection, table: &str) -> rusqlite::Result<()> {
    let columns_of = |database: &Connection| {
        names(database, &format!("SELECT name FROM pragma_table_info('{table}')"))
    };
    let (mut columns, theirs) = (columns_of(target)?, columns_of(source).unwrap_or_default());
    columns.retain(|column| theirs.contains(column));
    let (list, places) =
        (format!("\"{}\"", columns.join("\", \"")), vec!["?"; columns.len()].join(", "));
    let numbered = source
        .prepare(&format!("SELECT {list}, rowid FROM {table} WHERE rowid >= ?1 ORDER BY rowid"));
    // A table without row numbers can only be read up to its first damage.
    let unnumbered = |_| source.prepare(&format!("SELECT {list}, 0 FROM {table} WHERE ?1 = 0"));
    let Ok(mut read) = numbered.or_else(unnumbered) else { return Ok(()) };
    let mut write =
        target.prepare(&format!("INSERT OR IGNORE INTO {table} ({list}) VALUES ({places})"))?;

    let (mut next, mut last_read) = (0_i64, 0_i64);
    while next.saturating_sub(last_read) < MAX_GAP && next < i64::MAX {
        let mut rows = read.query([next])?;
        loop {
            let row = match rows.next() {
                Ok(Some(row)) => row,
                Ok(None) => return Ok(()),
                Err(_) => break,
            };
            let values = (0..columns.len()).map(|at| row.get_ref_unwrap(at));
            write.execute(rusqlite::params_from_iter(values))?;
            last_read = last_read.max(row.get::<_, i64>(columns.len())?);
        }
        next = next.max(last_read).saturating_add(1);
    }
    Ok(())
}
