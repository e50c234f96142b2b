//! Snapshots: copies of the rows, which share their files.

use hermes_postgres::args;
use hermes_postgres::store::{Connection, Row};

use super::Result;
use crate::{SkillError, Snapshot};

pub(super) async fn list(db: &mut Connection) -> Result<Vec<Snapshot>> {
    let rows =
        db.all("SELECT id, reason, created_at FROM skill_snapshots ORDER BY id", &[]).await?;
    let read =
        |row: &Row| Ok(Snapshot { id: row.get(0)?, reason: row.get(1)?, created_at: row.get(2)? });
    rows.iter().map(read).collect()
}

pub(super) async fn save(db: &mut Connection, wanted: Snapshot, keep: usize) -> Result<Snapshot> {
    let older = list(db).await?;
    let new = wanted.after(&older);
    let insert = "INSERT INTO skill_snapshots VALUES ($1, $2, $3)";
    db.run(insert, args![&*new.id, &*new.reason, new.created_at]).await?;
    copy(db, "", &new.id).await?;
    for old in older.iter().rev().skip(keep - 1) {
        clear(db, &old.id).await?;
    }
    drop_unused_files(db).await.map(|()| new)
}

pub(super) async fn restore(db: &mut Connection, id: &str, backup: Snapshot) -> Result<Snapshot> {
    if !list(db).await?.iter().any(|snapshot| snapshot.id == id) {
        return Err(SkillError::not_found(format!("there is no snapshot `{id}`")));
    }
    // The backup must not push out the snapshot that is about to be restored.
    let backup = save(db, backup, usize::MAX).await?;
    clear(db, "").await?;
    copy(db, id, "").await?;
    drop_unused_files(db).await.map(|()| backup)
}

async fn copy(db: &mut Connection, from: &str, to: &str) -> Result<()> {
    let copy = "
        WITH s AS (INSERT INTO skills
            SELECT $2, shelf, path, digest, manifest, file_set FROM skills WHERE snapshot = $1)
        INSERT INTO skill_records SELECT $2, kind, key, value FROM skill_records WHERE snapshot = $1";
    Ok(db.run(copy, args![from, to]).await?)
}

async fn clear(db: &mut Connection, id: &str) -> Result<()> {
    let clear = "
        WITH s AS (DELETE FROM skills WHERE snapshot = $1),
             r AS (DELETE FROM skill_records WHERE snapshot = $1)
        DELETE FROM skill_snapshots WHERE id = $1";
    Ok(db.run(clear, args![id]).await?)
}

async fn drop_unused_files(db: &mut Connection) -> Result<()> {
    let unused = "DELETE FROM skill_files f WHERE NOT EXISTS (SELECT FROM skills WHERE file_set = f.file_set)";
    Ok(db.run(unused, &[]).await?)
}
