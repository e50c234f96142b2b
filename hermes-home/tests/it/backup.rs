//! A backup from within a running agent.

use hermes_home::RunOptions;
use hermes_testkit::ModelServer;

use crate::{open, scratch};

/// Closing any descriptor of a file drops all of the process's record locks on it.
#[tokio::test]
async fn a_backup_leaves_the_database_locked() {
    let server = ModelServer::new(["Hi"]);
    let config = format!("model: {{base_url: {}, default: m}}", server.base_url());
    let dir = scratch(&[("config.yaml", &config)]);
    let home = open(&dir).unwrap();
    let agent = home.agent(&RunOptions::default()).await.unwrap();
    agent.session().start().await.unwrap().send("Hello").await.unwrap();
    let inode =
        std::os::unix::fs::MetadataExt::ino(&dir.path().join("state.db").metadata().unwrap());
    let is_locked =
        || std::fs::read_to_string("/proc/locks").unwrap().contains(&format!(":{inode} "));
    assert!(is_locked());
    let elsewhere = tempfile::tempdir().unwrap();
    home.dir().backup(elsewhere.path().join("backup.zip")).unwrap();
    assert!(is_locked());
}
