//! Installing from sources.

mod github;
mod locations;
mod scanning;
mod tool;

use std::path::Path;

use hermes_skills::hub::{Hub, InstallOptions};
use hermes_skills::{SkillError, SkillFolder, Skills, compose_skill};
use serde_json::Value;
use tempfile::TempDir;

struct Library {
    dir: TempDir,
    skills: Skills,
    hub: Hub,
}

impl Library {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let skills = Skills::new(SkillFolder::open(dir.path()).unwrap());
        Self { hub: Hub::new(skills.clone(), dir.path().join(".hub")), skills, dir }
    }

    async fn install(&self, identifier: &str) -> Result<String, SkillError> {
        self.hub.install(&self.hub.fetch(identifier).await?, &InstallOptions::default()).await
    }

    fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.dir.path().join(path)).unwrap()
    }

    fn lock(&self) -> Value {
        serde_json::from_str(&self.read(".hub/lock.json")).unwrap()
    }

    async fn assert_empty(&self) {
        assert!(
            self.skills.list().await.unwrap().skills.is_empty()
                && self.hub.installed().await.unwrap().is_empty()
        );
        let names =
            std::fs::read_dir(self.dir.path()).unwrap().map(|entry| entry.unwrap().file_name());
        assert!(names.into_iter().all(|name| name.to_string_lossy().starts_with('.')));
    }
}

fn skill(name: &str, body: &str) -> String {
    compose_skill(name, &format!("All about {name}."), body)
}

fn write(root: &Path, path: &str, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    std::fs::write(root.join(path), content).unwrap();
}
