use std::fs;
use std::io::Write;
use std::path::Path;

use hermes_home::{HomeDir, HomeErrorKind, Profiles};

use crate::scratch;

fn write_zip(path: &Path, names: &[&str]) {
    let mut zip = zip::ZipWriter::new(fs::File::create(path).unwrap());
    for name in names {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(b"from: archive\n").unwrap();
    }
    zip.finish().unwrap();
}

#[test]
fn a_bad_archive_changes_nothing() {
    let dir = scratch(&[("home/config.yaml", "mine: 1\n"), ("text.zip", "not an archive")]);
    let (home, at) = (HomeDir::new(dir.path().join("home")), |name| dir.path().join(name));
    write_zip(&at("outside.zip"), &["config.yaml", "../../../escaped"]);
    write_zip(&at("unrelated.zip"), &["photos/cat.jpg"]);
    write_zip(&at("whole.zip"), &["config.yaml", "SOUL.md"]);
    let whole = fs::read(at("whole.zip")).unwrap();
    fs::write(at("cut.zip"), &whole[..whole.len() / 2]).unwrap();

    for name in ["outside.zip", "unrelated.zip", "cut.zip", "text.zip", "missing.zip"] {
        assert_eq!(
            home.import(at(name), true).unwrap_err().kind(),
            HomeErrorKind::Invalid,
            "{name}"
        );
    }
    assert_eq!(
        home.import(at("whole.zip"), false).unwrap_err().kind(),
        HomeErrorKind::AlreadyExists
    );
    assert_eq!(fs::read_to_string(home.config_file()).unwrap(), "mine: 1\n");
    assert_eq!(home.path().read_dir().unwrap().count(), 1);
    assert!(!at("escaped").exists());
}

#[test]
fn a_backup_holds_what_an_open_database_has_only_in_its_journal() {
    let (source, target) = (scratch(&[("config.yaml", ""), ("cache/big", "x")]), scratch(&[]));
    let open = |dir: &Path| rusqlite::Connection::open(dir.join("state.db")).unwrap();
    let rows = |database: &rusqlite::Connection| {
        database.query_row("SELECT count(*) FROM t", [], |row| row.get::<_, i64>(0)).unwrap()
    };
    let live = open(source.path());
    live.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1); BEGIN; INSERT INTO t VALUES (2);").unwrap();

    let (home, archive) = (HomeDir::new(source.path()), target.path().join("backup.zip"));
    assert_eq!(home.backup(&archive).unwrap().files, 2);
    assert_eq!(home.backup(&archive).unwrap_err().kind(), HomeErrorKind::AlreadyExists);
    HomeDir::new(target.path()).import(&archive, false).unwrap();
    assert_eq!(rows(&open(target.path())), 1);

    // A connection that stays open during a restore sees the restored rows.
    live.execute_batch("COMMIT").unwrap();
    let kept = home.import(&archive, true).unwrap().replaced_in.unwrap();
    assert_eq!((rows(&live), rows(&open(&kept))), (1, 2));

    fs::write(target.path().join("state.db"), "damaged ".repeat(200)).unwrap();
    HomeDir::new(target.path()).import(&archive, true).unwrap();
    assert_eq!(rows(&open(target.path())), 1);
}

#[cfg(unix)]
#[test]
fn linked_skills_are_saved_and_other_linked_folders_are_not() {
    let dir = scratch(&[
        ("home/skills/own/SKILL.md", ""),
        ("home/workspace/note", ""),
        ("elsewhere/SKILL.md", ""),
    ]);
    let at = |name| dir.path().join(name);
    for (link, target) in [
        ("home/skills/linked", "elsewhere"),
        ("home/workspace/project", "elsewhere"),
        ("home/skills/own/loop", "home/skills"),
    ] {
        std::os::unix::fs::symlink(at(target), at(link)).unwrap();
    }
    let transfer = HomeDir::new(at("home")).backup(at("backup.zip")).unwrap();
    assert_eq!((transfer.files, transfer.notes.len()), (3, 2));
}

#[test]
fn importing_a_profile_says_what_was_left_out() {
    let dir = scratch(&[("config.yaml", "mine: 1\n")]);
    let archive = dir.path().join("work.tar.gz");
    let file = fs::File::create(&archive).unwrap();
    let mut tar =
        tar::Builder::new(flate2::write::GzEncoder::new(file, flate2::Compression::fast()));
    tar.append_path_with_name(dir.path().join("config.yaml"), "work/config.yaml").unwrap();
    let mut link = tar::Header::new_gnu();
    link.set_entry_type(tar::EntryType::Symlink);
    link.set_size(0);
    link.set_mode(0o644);
    tar.append_link(&mut link, "work/SOUL.md", "config.yaml").unwrap();
    tar.into_inner().unwrap().finish().unwrap();

    let imported = Profiles::new(dir.path()).import(&archive, None).unwrap();
    assert_eq!(imported.name, "work");
    assert_eq!(imported.notes, ["left out work/SOUL.md: not a regular file"]);
}
