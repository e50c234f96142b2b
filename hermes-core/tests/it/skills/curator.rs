use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::skills::{Author, Observation, SkillFolder, SkillState, Skills};
use hermes_core::{Agent, Curator, CuratorReport, Notice, Task};
use serde_json::json;

use super::{all_text, skill, step, view};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const PROTECTED: [&str; 4] = ["written", "installed", "edited", "pinned"];

struct World {
    dir: tempfile::TempDir,
    now: Arc<Mutex<SystemTime>>,
    agent: Agent,
    skills: Skills,
    curator: Curator,
}

impl World {
    /// Four protected skills, and the agent's own `busy`, `idle` and `scheduled`.
    async fn new(reviewer: &ScriptedProvider) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let now = Arc::new(Mutex::new(SystemTime::UNIX_EPOCH + 20_000 * DAY));
        let library = Skills::new(SkillFolder::open(dir.path().join("skills")).unwrap());
        let curator = Curator::default().with_report_dir(dir.path().join("reports"));
        let clock = now.clone();
        let agent = Agent::builder(ScriptedProvider::from_fn(|_| "Hello.".into()))
            .auxiliary(Task::Curator, reviewer.clone())
            .skills(library.with_needed(async || Ok(vec!["scheduled".into()])))
            .curator(curator.clone())
            .clock(move || *clock.lock().unwrap());
        let agent = agent.build().unwrap();
        let skills = agent.skills().unwrap();
        for name in PROTECTED.into_iter().chain(["busy", "idle", "scheduled"]) {
            let author = match name {
                "written" => Author::person(),
                "installed" => Author::installed(),
                _ => Author::agent(),
            };
            let files = skill(name, "A skill.", "Step one.").with_file("scripts/run.sh", name);
            skills.create(name, Some("work"), files, &author).await.unwrap();
        }
        std::fs::write(dir.path().join("skills/work/edited/scripts/run.sh"), "by hand").unwrap();
        skills.set_pinned("pinned", true).await.unwrap();
        assert_eq!(agent.curate_if_due().await.unwrap(), None, "the first check starts the clock");
        Self { dir, now, agent, skills, curator }
    }

    fn wait(&self, time: Duration) {
        *self.now.lock().unwrap() += time;
    }

    async fn chat(&self) -> Vec<Notice> {
        let outcome = self.agent.session().start().await.unwrap().send("Hi").await.unwrap();
        self.agent.settle().await;
        outcome.notices
    }

    async fn runs(&self) -> u64 {
        self.skills.curator_state().await.unwrap().run_count
    }

    async fn run(&self, skills: &Skills) -> CuratorReport {
        self.curator.run(skills, Some(&self.agent)).await.unwrap()
    }

    async fn state(&self, name: &str) -> SkillState {
        match self.skills.find(name).await {
            Ok(skill) => skill.usage.state,
            Err(_) => self.skills.archived().await.unwrap().find(name).unwrap().usage.state,
        }
    }

    fn tree(&self, path: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        hermes_testkit::tree(&self.dir.path().join(path), &[".curator_backups"])
    }
}

fn keeps_all() -> ScriptedProvider {
    ScriptedProvider::from_fn(
        |request| if step(request) == 0 { view("idle") } else { "All kept.".into() },
    )
}

/// Tries every harmful action on every skill, for as long as it is let.
fn vandal() -> ScriptedProvider {
    ScriptedProvider::from_fn(|request| {
        let create =
            json!({"action": "create", "name": "junk", "description": "Junk.", "content": "Junk."});
        let first = ScriptedReply::call("skill_manage", create)
            .and_call("terminal", json!({"n": step(request)}));
        let names = PROTECTED.into_iter().chain(["idle", "busy", "scheduled", "work/written"]);
        names.fold(first, |reply, name| {
            let actions = ["edit", "patch", "remove_file", "write_file", "delete", "create"].into_iter();
            actions.fold(reply, |reply, action| {
                let file = (action != "patch").then_some("scripts/run.sh");
                reply.and_call("skill_manage", json!({
                    "action": action, "name": name, "description": "Ruined.", "content": "Ruined.",
                    "old_string": ".\n", "new_string": "!\n", "replace_all": true, "file_path": file,
                    "file_content": "ruined", "reason": step(request).to_string(),
                }))
            })
        })
    })
}

#[tokio::test]
async fn a_year_goes_through_stale_archived_and_restored() {
    let world = World::new(&keeps_all()).await;
    let mut changes = Vec::new();
    let mut last = SkillState::Active;
    for day in 1..=365 {
        world.wait(DAY);
        if day % 20 == 0 {
            world.skills.load("busy", &"s".into()).await.unwrap();
        }
        match day {
            150 => drop(world.skills.restore("idle").await.unwrap()),
            200 => drop(world.skills.load("idle", &"s".into()).await.unwrap()),
            _ => {}
        }
        world.agent.curate_if_due().await.unwrap();
        let state = world.state("idle").await;
        changes.extend((state != last).then_some((day, state.as_str())));
        last = state;
    }
    // Runs fall on every eighth day.
    let expected = [
        (32, "stale"),
        (96, "archived"),
        (150, "active"),
        (184, "stale"),
        (200, "active"),
        (232, "stale"),
        (296, "archived"),
    ];
    assert_eq!(changes, expected);
    for name in PROTECTED.into_iter().chain(["busy", "scheduled"]) {
        assert_eq!(world.state(name).await, SkillState::Active, "{name}");
    }
    world.skills.restore("idle").await.unwrap();
    assert!(world.dir.path().join("skills/work/idle/scripts/run.sh").exists());
}

#[tokio::test]
async fn it_starts_only_after_seven_days_and_two_idle_hours() {
    let world = World::new(&keeps_all()).await;
    world.wait(6 * DAY);
    world.chat().await;
    world.wait(DAY - HOUR / 2);
    world.chat().await;
    world.wait(HOUR);
    assert_eq!(world.agent.curate_if_due().await.unwrap(), None);
    world.chat().await;
    assert_eq!(world.runs().await, 0);
    world.wait(2 * HOUR);
    world.chat().await;
    assert_eq!(world.runs().await, 1);

    world.wait(8 * DAY);
    world.skills.update_curator_state(|state| state.paused = true).await.unwrap();
    assert_eq!(world.agent.curate_if_due().await.unwrap(), None);
    world.skills.update_curator_state(|state| state.paused = false).await.unwrap();
    let (one, other) = tokio::join!(world.agent.curate_if_due(), world.agent.curate_if_due());
    assert_ne!(one.unwrap().is_some(), other.unwrap().is_some());
    assert_eq!(world.runs().await, 2);
}

#[tokio::test]
async fn a_vandal_harms_no_protected_skill_and_a_rollback_restores_every_byte() {
    let reviewer = vandal();
    let world = World::new(&reviewer).await;
    let mut observed = Observation::new("s".into(), world.skills.now());
    observed.finished = false;
    world.skills.record_use("busy", &observed).await.unwrap();
    world.wait(40 * DAY);
    let protected = || PROTECTED.map(|name| world.tree(&format!("skills/work/{name}")));
    let before = (world.tree("skills"), protected());

    let report = world.agent.curate_if_due().await.unwrap().unwrap();
    assert_eq!(protected(), before.1);
    assert!(
        world.skills.proposals().await.unwrap().is_empty()
            && world.skills.find("scheduled").await.is_ok()
    );
    assert!(
        report.changes.contains(&"Archived the skill `idle`".into()) && !report.refused.is_empty()
    );
    assert!(
        std::fs::read_to_string(report.path.unwrap().join("REPORT.md"))
            .unwrap()
            .contains("is pinned")
    );
    assert!(reviewer.requests().len() <= 8);
    let shown = all_text(&reviewer.requests()[0]);
    assert!(
        shown.contains("busy: A skill. (idle for 40 days; this version: 1 use, 0 finished"),
        "{shown}"
    );
    assert!(PROTECTED.iter().all(|name| !shown.contains(&format!("- {name}"))));

    assert_ne!(world.tree("skills"), before.0);
    world.skills.restore_snapshot(None).await.unwrap();
    assert_eq!(world.tree("skills"), before.0);
    assert_eq!(world.agent.curate_if_due().await.unwrap(), None, "the run is not simply repeated");
}

#[tokio::test]
async fn a_dry_run_reports_and_writes_nothing() {
    let world = World::new(&vandal()).await;
    world.wait(100 * DAY);
    world.skills.load("busy", &"s".into()).await.unwrap();
    let before = world.tree("");
    let report = world.run(&world.skills.dry_run()).await;
    assert_eq!(
        (report.aged[0].skill.as_str(), report.aged[0].state),
        ("idle", SkillState::Archived)
    );
    assert!(report.changes.contains(&"Archived the skill `busy`".into()));
    assert_eq!(world.tree(""), before);
}

#[tokio::test]
async fn damaged_records_are_kept_and_reported_and_nothing_changes() {
    for file in [".usage.json", ".curator_state", ".records/history/idle.json"] {
        let world = World::new(&vandal()).await;
        world.wait(100 * DAY);
        std::fs::write(world.dir.path().join("skills").join(file), "{\"cut").unwrap();
        let before = world.tree("");
        let error = world.agent.curate_if_due().await.unwrap_err().to_string();
        assert!(error.contains(file) && error.contains("damaged"), "{error}");
        assert_eq!(world.tree(""), before);
        assert_eq!(world.chat().await.len(), usize::from(file == ".curator_state"));
    }
}
