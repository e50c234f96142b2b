//! Changing the library, inside a transaction that has it locked.

use hermes_postgres::args;
use hermes_postgres::store::Connection;
use serde_json::{Value, json};

use super::{Result, record, shelf_name};
use crate::files::check_path;
use crate::{Change, RecordKind, Shelf, SkillEntry, SkillError, SkillFiles};

pub(super) async fn apply(db: &mut Connection, changes: &[Change]) -> Result<()> {
    for change in changes {
        match change {
            Change::Put { path, files, expected } => {
                files.check()?;
                expect(db, Shelf::Active, path, expected.as_deref()).await?;
                put(db, Shelf::Active, path, files).await?;
            }
            Change::Move { from, to, expected } => {
                expect(db, from.0, &from.1, Some(expected)).await?;
                expect(db, to.0, &to.1, None).await?;
                let shift = "UPDATE skills SET shelf = $3, path = $4
                    WHERE snapshot = '' AND shelf = $1 AND path = $2";
                db.run(shift, args![shelf_name(from.0), &*from.1, shelf_name(to.0), &*to.1])
                    .await?;
                rename(db, to.0, &to.1).await?;
            }
            Change::Record { kind, key, value, expected } => {
                if record(db, *kind, key).await? != *expected {
                    return Err(SkillError::changed(format_args!("the record `{key}`")));
                }
                set_record(db, *kind, key, value.as_ref()).await?;
            }
        }
    }
    Ok(())
}

/// Checks that the place holds the skill with this digest or, for `None`, nothing.
async fn expect(db: &mut Connection, shelf: Shelf, path: &str, digest: Option<&str>) -> Result<()> {
    check_path(path)?;
    let select = "SELECT digest FROM skills WHERE snapshot = '' AND shelf = $1 AND path = $2";
    let row = db.first(select, args![shelf_name(shelf), path]).await?;
    if row.map(|row| row.get::<String>(0)).transpose()?.as_deref() != digest {
        return Err(SkillError::changed(format_args!("`{path}`")));
    }
    // As in a folder, a skill cannot take the name of a category.
    let below =
        "SELECT FROM skills WHERE snapshot = '' AND shelf = $1 AND starts_with(path, $2) LIMIT 1";
    if digest.is_none()
        && db.first(below, args![shelf_name(shelf), &*format!("{path}/")]).await?.is_some()
    {
        return Err(SkillError::exists(format!(
            "the category `{path}` is in the way; choose another name"
        )));
    }
    Ok(())
}

/// A skill that declares no name has that of its place.
async fn rename(db: &mut Connection, shelf: Shelf, path: &str) -> Result<()> {
    let main = format!("SELECT f.content {} AND f.path = $3", super::FILES);
    let main: Vec<u8> =
        db.one(&main, args![shelf_name(shelf), path, SkillFiles::MAIN]).await?.get(0)?;
    let update = "UPDATE skills SET manifest = $3 WHERE snapshot = '' AND shelf = $1 AND path = $2";
    let manifest = manifest(path, &SkillFiles::new(main));
    Ok(db.run(update, args![shelf_name(shelf), path, &*manifest]).await?)
}

fn manifest(path: &str, files: &SkillFiles) -> String {
    json!(SkillEntry::from_files(path, files).manifest).to_string()
}

pub(super) async fn put(
    db: &mut Connection,
    shelf: Shelf,
    path: &str,
    files: &SkillFiles,
) -> Result<()> {
    let clear = "
        WITH old AS (
            DELETE FROM skills WHERE snapshot = '' AND shelf = $1 AND path = $2 RETURNING file_set)
        DELETE FROM skill_files f USING old WHERE f.file_set = old.file_set
            AND NOT EXISTS (SELECT FROM skills WHERE file_set = old.file_set AND snapshot <> '')";
    db.run(clear, args![shelf_name(shelf), path]).await?;
    let insert = "INSERT INTO skills VALUES ('', $1, $2, $3, $4, nextval('skill_file_sets')) RETURNING file_set";
    let (digest, manifest) = (files.digest(), manifest(path, files));
    let set: i64 =
        db.one(insert, args![shelf_name(shelf), path, &*digest, &*manifest]).await?.get(0)?;
    for (name, file) in files.iter() {
        let insert = "INSERT INTO skill_files VALUES ($1, $2, $3, $4)";
        db.run(insert, args![set, name, file.bytes(), file.is_executable()]).await?;
    }
    Ok(())
}

async fn set_record(
    db: &mut Connection,
    kind: RecordKind,
    key: &str,
    value: Option<&Value>,
) -> Result<()> {
    let Some(value) = value else {
        let delete = "DELETE FROM skill_records WHERE snapshot = '' AND kind = $1 AND key = $2";
        return Ok(db.run(delete, args![kind.as_str(), key]).await?);
    };
    let set = "INSERT INTO skill_records VALUES ('', $1, $2, $3)
        ON CONFLICT (snapshot, kind, key) DO UPDATE SET value = $3";
    Ok(db.run(set, args![kind.as_str(), key, &*value.to_string()]).await?)
}
