//! An agent with every default layer, all in one folder.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use hermes_core::memory::{FileMemory, SqliteSessions};
use hermes_core::providers::{HttpProvider, WireFormat};
use hermes_core::skills::SkillFolder;
use hermes_core::tools::LocalEnv;
use hermes_core::{Agent, AgentBuilder};
use hermes_testkit::ModelServer;

pub(crate) fn write(dir: &Path, path: &str, text: &str) {
    std::fs::create_dir_all(dir.join(path).parent().unwrap()).unwrap();
    std::fs::write(dir.join(path), text).unwrap();
}

pub(crate) async fn builder(server: &ModelServer, dir: &Path) -> AgentBuilder {
    let model = HttpProvider::new(WireFormat::ChatCompletions, server.base_url(), "test-model");
    Agent::builder(model.unwrap())
        .clock(|| UNIX_EPOCH + Duration::from_secs(1_800_000_000))
        .memory(FileMemory::open(dir.join("memories")).unwrap())
        .sessions(SqliteSessions::open(dir.join("state.db")).await.unwrap())
        .skills(SkillFolder::open(dir.join("skills")).unwrap())
        .env(LocalEnv::new(dir))
}
