use hermes_home::HomeErrorKind;

use crate::{open, scratch};

const ROLLBACK: &str = "sessions: {journal_mode: delete}\n";
const WAL: &str = "sessions: {journal_mode: wal}\n";

#[tokio::test]
async fn both_databases_take_their_journal_from_the_config_and_keep_it() {
    let new_home: &[_] = &[(ROLLBACK, "delete"), ("", "delete")];
    let used_home: &[_] = &[("", "wal"), (ROLLBACK, "delete"), ("", "delete"), (WAL, "wal")];
    for starts in [new_home, used_home] {
        let dir = scratch(&[]);
        for &(config, expected) in starts {
            std::fs::write(dir.path().join("config.yaml"), config).unwrap();
            let home = open(&dir).unwrap();
            drop((home.sessions().await.unwrap(), home.gateway_store().await.unwrap()));
            for name in ["state.db", "gateway.db"] {
                let database = rusqlite::Connection::open(dir.path().join(name)).unwrap();
                let mode: String =
                    database.query_row("PRAGMA journal_mode", [], |row| row.get(0)).unwrap();
                assert_eq!(mode, expected, "{name} with {config:?}");
            }
        }
    }
}

#[tokio::test]
async fn damage_to_either_database_is_corrupt() {
    let junk = "not a database at all".repeat(100);
    let dir = scratch(&[("state.db", junk.as_str()), ("gateway.db", junk.as_str())]);
    let home = open(&dir).unwrap();
    let errors = [home.sessions().await.err(), home.gateway_store().await.err()];
    assert_eq!(errors.map(|error| error.unwrap().kind()), [HomeErrorKind::Corrupt; 2]);
}
