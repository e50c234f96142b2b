//! Files that people edit and we rewrite. The input is the file, and then a change to it.

use std::fs;

use hermes_home::{ConfigEditor, Home, HomeDir, parse_value};
use hermes_memory::{FileMemory, NoteEdit, Notebook};
use hermes_types::Scope;
use tempfile::TempDir;

use crate::{block_on, halves};

fn folder_with(name: &str, bytes: &[u8]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    folder
}

/// A value is saved and reads back, with every other as it was, or the file is untouched.
pub(crate) fn env(input: &[u8]) {
    let (file, value) = halves(input);
    let value = String::from_utf8_lossy(value);
    let folder = folder_with(".env", file);
    let variables = || {
        let home = Home::open_with_env(folder.path(), [("OUTSIDE", "x")]).ok()?;
        let pairs = home.env().in_file().map(|(name, value)| (name.to_owned(), value.to_owned()));
        Some(pairs.collect::<std::collections::BTreeMap<_, _>>())
    };
    let before = variables();
    if HomeDir::new(folder.path()).set_env("KEY", &value).is_err() {
        return assert_eq!(fs::read(folder.path().join(".env")).unwrap(), file);
    }
    let (mut wanted, after) = (before.expect("an unreadable file was saved"), variables().unwrap());
    assert_eq!(after["KEY"], value);
    wanted.insert("KEY".into(), value.into());
    // Another variable may be made from this one.
    if !hermes_files::decode(file).as_str().contains("${KEY") {
        assert_eq!(after, wanted);
    }
}

/// `KEY=VALUE` is saved and reads back, or the file is untouched.
pub(crate) fn config(input: &[u8]) {
    let (file, change) = halves(input);
    let change = String::from_utf8_lossy(change);
    let (key, value) = change.split_once('=').unwrap_or((&change, ""));
    let Ok(value) = parse_value(key, value) else { return };
    let folder = folder_with("config.yaml", file);
    let dir = HomeDir::new(folder.path());
    _ = Home::open_with_env(folder.path(), [("OUTSIDE", "x")]);
    if dir.set_config(key, value.clone()).is_err() {
        return assert_eq!(fs::read(dir.config_file()).unwrap(), file);
    }
    let saved = ConfigEditor::read(&dir).expect("the saved file parses");
    assert_eq!(saved.get(key).unwrap_or_default(), value);
    _ = dir.edit_config(|config| config.unset(key));
    ConfigEditor::read(&dir).expect("the saved file parses");
}

/// Adding a note keeps every other, and what is acknowledged is what is read afterwards.
pub(crate) fn notes(input: &[u8]) {
    let (file, note) = halves(input);
    let folder = folder_with("MEMORY.md", file);
    let notebook = Notebook::new(FileMemory::open(folder.path()).unwrap());
    block_on(async {
        let before = notebook.store().read(&Scope::Shared).await;
        let add = [NoteEdit::add(String::from_utf8_lossy(note))];
        let Ok(acknowledged) = notebook.edit(&Scope::Shared, &add).await else {
            return assert_eq!(fs::read(folder.path().join("MEMORY.md")).unwrap(), file);
        };
        assert!(acknowledged.starts_with(&before.unwrap().entries));
        assert_eq!(notebook.store().read(&Scope::Shared).await.unwrap().entries, acknowledged);
    });
}
