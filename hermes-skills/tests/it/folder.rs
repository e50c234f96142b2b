use std::fs;

use hermes_skills::SkillErrorKind::{AlreadyExists, Corrupt, Denied, Invalid, NotFound};
use hermes_skills::testing::check_skill_library;
use hermes_skills::{Author, InMemorySkills, Observation, Patch, SkillFolder, SkillOrigin, Skills};

#[cfg(unix)]
use crate::support::link;
use crate::support::{Scratch, files, proposal, refused, text};

#[tokio::test]
async fn both_libraries_conform() {
    assert_eq!(check_skill_library(InMemorySkills::new()).await, [""; 0]);
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(check_skill_library(SkillFolder::open(dir.path()).unwrap()).await, [""; 0]);
}

#[tokio::test]
async fn reading_creates_nothing() {
    let scratch = Scratch::new();
    assert!(scratch.ids().await.is_empty() && scratch.skills.proposals().await.unwrap().is_empty());
    assert!(!scratch.path("").exists());
}

#[tokio::test]
async fn a_bad_skill_hides_no_other_and_is_reported_with_file_and_line() {
    let scratch = Scratch::new();
    scratch.add("a/b/good", "good");
    scratch.write("colon/SKILL.md", "---\nname: colon\ndescription: a: b\n---\nBody");
    scratch.write("binary/SKILL.md", [0, 0, 0, 1, 0, 0, 0, 0, 9]);
    scratch.write("huge/SKILL.md", "x".repeat(2 << 20));
    for hidden in ["a/b/good/references/x", "node_modules/x", ".archive/x"] {
        scratch.add(hidden, "hidden");
    }
    let index = scratch.skills.list().await.unwrap();
    assert_eq!(scratch.ids().await, ["good", "colon"]);
    assert_eq!(index.skills[0].category.as_deref(), Some("a"));
    let problems: Vec<_> = index.problems.iter().map(ToString::to_string).collect();
    assert_eq!(problems.len(), 3, "{problems:?}");
    assert!(
        problems.iter().any(|problem| problem.contains("SKILL.md:3: not valid YAML")),
        "{problems:?}"
    );
}

#[tokio::test]
async fn files_saved_on_windows_read_like_clean_ones_and_keep_their_form() {
    let scratch = Scratch::new();
    let crlf = |name| text(name, "Café one.").replace('\n', "\r\n");
    let utf16 = |text: String| {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()
    };
    scratch.write("a/SKILL.md", format!("\u{feff}{}", crlf("bom")));
    scratch.write("b/skill.md", utf16(crlf("wide")));
    for name in ["bom", "wide"] {
        assert_eq!(scratch.skills.files(name).await.unwrap().main_text(), text(name, "Café one."));
    }
    scratch.skills.patch("wide", &Patch::new("one", "two"), &Author::person()).await.unwrap();
    assert_eq!(
        fs::read(scratch.path("b/skill.md")).unwrap(),
        utf16(crlf("wide").replace("one", "two"))
    );
}

#[tokio::test]
async fn the_listed_name_works_everywhere_and_clashing_skills_go_by_path() {
    let scratch = Scratch::new();
    scratch.add("notes", "meeting-notes");
    scratch.add("a/one", "deploy");
    scratch.add("deploy", "deploy");
    let (skills, person) = (&scratch.skills, &Author::person());
    assert_eq!(scratch.ids().await, ["deploy", "./deploy", "meeting-notes"]);
    assert!(
        skills.list().await.unwrap().problems[0].message.contains("also has the name `deploy`")
    );
    let catalog = skills.list().await.unwrap().catalog(hermes_skills::Catalog::MAX_TOKENS).text;
    for (name, path) in [("deploy", "a/one"), ("./deploy", "deploy"), ("meeting-notes", "notes")] {
        assert!(catalog.contains(&format!("\n- {name}: ")), "{catalog}");
        assert_eq!(skills.load(name, &"s".into()).await.unwrap().skill.path, path);
        skills.patch(name, &Patch::new("one.", path), person).await.unwrap();
        assert!(scratch.read(&format!("{path}/SKILL.md")).ends_with(&format!("Step {path}\n")));
    }
    assert_eq!(skills.find("a/one").await.unwrap().id, "deploy");
    skills.archive("meeting-notes", person).await.unwrap();
    assert_eq!(skills.restore("meeting-notes").await.unwrap(), "notes");
}

#[tokio::test]
async fn no_name_or_path_leads_out() {
    let scratch = Scratch::new();
    scratch.add("tea", "tea");
    scratch.add("../private", "private");
    let (skills, person, before) = (&scratch.skills, &Author::person(), scratch.tree());
    let tea = skills.find("tea").await.unwrap();
    let absolute = scratch.outside.path().join("private/SKILL.md").display().to_string();
    for path in
        ["../private", "../../private/SKILL.md", &absolute, "references/../../x", "..\\x", "C:x"]
    {
        refused(skills.find(path).await, Invalid);
        refused(skills.file_of(&tea, path).await, Invalid);
        refused(skills.write_file("tea", path, "x", person).await, Invalid);
        refused(skills.create(path, None, files("new", "x"), person).await, Invalid);
        refused(skills.create("new", Some(path), files("new", "x"), person).await, Invalid);
        let with_path = files("new", "x").with_file(path, "x");
        refused(skills.create("new", None, with_path, &Author::installed()).await, Invalid);
    }
    assert_eq!(scratch.tree(), before);
}

#[cfg(unix)]
#[tokio::test]
async fn links_to_skills_are_followed_and_links_out_of_one_are_not() {
    let scratch = Scratch::new();
    scratch.add("tea", "tea");
    scratch.add("../dotfiles/linked", "linked");
    scratch.write("../vault/key.txt", "private");
    link("../dotfiles/linked", scratch.path("linked"));
    link(scratch.path(""), scratch.path("circle"));
    link("../../vault", scratch.path("tea/references"));
    link("../../vault/key.txt", scratch.path("tea/key.txt"));
    fs::create_dir(scratch.path("leak")).unwrap();
    link("../../vault/key.txt", scratch.path("leak/SKILL.md"));
    let (skills, person) = (&scratch.skills, &Author::person());
    assert_eq!(scratch.ids().await, ["linked", "tea"]);
    assert_eq!(skills.files("tea").await.unwrap().iter().count(), 1);
    let (tea, before) = (skills.find("tea").await.unwrap(), scratch.tree());
    for path in ["key.txt", "references/key.txt"] {
        refused(skills.file_of(&tea, path).await, Denied);
        refused(skills.write_file("tea", path, "x", person).await, Denied);
    }
    assert_eq!(scratch.read("../vault/key.txt"), "private");
    assert_eq!(scratch.tree(), before, "the records of a failed write are taken back");
    skills.archive("linked", person).await.unwrap();
    skills.restore("linked").await.unwrap();
    assert!(skills.files("linked").await.is_ok());
}

#[tokio::test]
async fn a_new_skill_never_swallows_a_category_or_enters_a_skill() {
    let scratch = Scratch::new();
    scratch.add("research/arxiv", "arxiv");
    scratch.write("drafts/idea.txt", "mine");
    let (skills, hub, before) = (&scratch.skills, &Author::installed(), scratch.tree());
    for (name, category) in
        [("research", None), ("x", Some("research/arxiv")), ("arxiv", None), ("drafts", None)]
    {
        refused(skills.create(name, category, files(name, "x"), hub).await, AlreadyExists);
    }
    assert_eq!(scratch.tree(), before);
}

#[tokio::test]
async fn an_update_leaves_generated_files_alone() {
    let scratch = Scratch::new();
    scratch.add("tool", "tool");
    scratch.write("tool/.git/HEAD", "ref");
    scratch.write("tool/scripts/old.sh", "old");
    scratch.skills.replace("tool", files("tool", "New."), &Author::installed()).await.unwrap();
    assert_eq!(scratch.read("tool/.git/HEAD"), "ref");
    assert!(!scratch.path("tool/scripts").exists());
}

#[tokio::test]
async fn read_only_skills_are_changed_by_a_local_copy() {
    let scratch = Scratch::new();
    scratch.add("../team/ops/shared", "shared");
    let folder = SkillFolder::open(scratch.path(""))
        .unwrap()
        .with_external_dir(scratch.outside.path().join("team"));
    let skills = Skills::new(folder).with_built_in("help/setup", files("setup", "Step one."));
    for (name, origin) in [("shared", SkillOrigin::External), ("setup", SkillOrigin::BuiltIn)] {
        assert_eq!(skills.find(name).await.unwrap().origin, origin);
        refused(skills.archive(name, &Author::person()).await, Denied);
        let hiding =
            proposal(skills.create(name, None, files(name, "Mine."), &Author::agent()).await);
        skills.reject(&hiding.id).await.unwrap();
        let proposed =
            proposal(skills.patch(name, &Patch::new("one", "two"), &Author::agent()).await);
        skills.accept(&proposed.id).await.unwrap();
        assert_eq!(skills.find(name).await.unwrap().origin, SkillOrigin::Local);
        proposal(skills.patch(name, &Patch::new("two", "three"), &Author::agent()).await);
    }
    assert!(scratch.read("../team/ops/shared/SKILL.md").contains("Step one."));
    let index = skills.list().await.unwrap();
    assert_eq!((index.skills.len(), index.problems), (2, Vec::new()));
    assert!(scratch.read("ops/shared/SKILL.md").contains("Step two."));
}

#[tokio::test]
async fn damaged_records_are_kept_and_hide_no_skill() {
    let scratch = Scratch::new();
    let skills = &scratch.skills;
    skills.create("tea", None, files("tea", "Step one."), &Author::agent()).await.unwrap();
    let newer = scratch.read(".records/history/tea.json").replace("\"format\":1", "\"format\":2");
    for (file, damage) in [
        (".usage.json", "{\"tea\": "),
        (".usage.json", "{\"tea\": {\"pinned\": 3}}"),
        (".records/history/tea.json", &newer),
    ] {
        let sound = scratch.read(file);
        scratch.write(file, damage);
        assert!(skills.load("tea", &"s".into()).await.is_ok());
        refused(skills.check_records().await, Corrupt);
        refused(skills.patch("tea", &Patch::new("one", "two"), &Author::agent()).await, Corrupt);
        assert_eq!(scratch.read(file), damage);
        scratch.write(file, sound);
    }
}

#[tokio::test]
async fn the_originals_counters_keep_their_unknown_fields() {
    let scratch = Scratch::new();
    scratch.add("tea", "tea");
    scratch.write(".usage.json", r#"{"tea": {"use_count": 2, "created_at": "2026-01-05T08:06:29.502026+00:00", "x": 1}, "gone": {}}"#);
    scratch.skills.load("tea", &"s".into()).await.unwrap();
    let usage: serde_json::Value = serde_json::from_str(&scratch.read(".usage.json")).unwrap();
    assert_eq!((&usage["tea"]["use_count"], &usage["tea"]["x"]), (&3.into(), &1.into()));
    assert_eq!(usage["tea"]["created_at"], "2026-01-05T08:06:29.502026+00:00");
    assert!(usage["gone"].is_object());
}

#[tokio::test]
async fn a_damaged_snapshot_changes_nothing_and_old_ones_are_pruned() {
    let scratch = Scratch::new();
    scratch.add("tea", "tea");
    for _ in 0..8 {
        scratch.skills.snapshot("manual").await.unwrap();
    }
    let snapshots = scratch.skills.snapshots().await.unwrap();
    assert_eq!(snapshots.len(), 5);
    scratch.add("coffee", "coffee");
    scratch.write(".hub/lock.json", "{}");
    let tarball = format!(".curator_backups/{}/skills.tar.gz", snapshots[4].id);
    let bytes = fs::read(scratch.path(&tarball)).unwrap();
    scratch.write(&tarball, &bytes[..bytes.len() - 6]);
    refused(scratch.skills.restore_snapshot(None).await, Corrupt);
    refused(scratch.skills.restore_snapshot(Some("../tea")).await, NotFound);
    assert_eq!(scratch.ids().await, ["coffee", "tea"]);
    scratch.skills.restore_snapshot(Some(&snapshots[0].id)).await.unwrap();
    assert_eq!(scratch.ids().await, ["tea"]);
    assert_eq!(
        scratch.skills.snapshots().await.unwrap().len(),
        6,
        "one for the rollback that worked"
    );
    assert!(!scratch.path(".hub").exists(), "the lock file goes with the skills that it names");
}

#[tokio::test]
async fn the_cache_is_used_and_never_outlives_a_change() {
    let scratch = Scratch::new();
    (0..40).for_each(|number| scratch.add(&format!("s{number}"), &format!("s{number}")));
    // Files are cached only once they are two seconds old.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    let describe = async || {
        let folder = SkillFolder::open(scratch.path(""))
            .unwrap()
            .with_cache_file(scratch.path("../cache.json"));
        Skills::new(folder).find("s7").await.unwrap().manifest.description
    };
    assert_eq!(describe().await, "How to s7.");
    scratch.write("../cache.json", scratch.read("../cache.json").replace("How to s7.", "Cached"));
    assert_eq!(describe().await, "Cached");
    scratch.write("s7/SKILL.md", scratch.read("s7/SKILL.md").replace("How", "Why"));
    assert_eq!(describe().await, "Why to s7.");
    scratch.write("../cache.json", "{damaged");
    assert_eq!(describe().await, "Why to s7.");
}

#[tokio::test]
async fn what_a_killed_rollback_had_moved_out_is_never_deleted() {
    let scratch = Scratch::new();
    scratch.add(".staging/old/tea", "tea");
    scratch.skills.create("new", None, files("new", "x"), &Author::person()).await.unwrap();
    assert!(scratch.path(".curator_backups/interrupted-1/old/tea/SKILL.md").exists());
    assert!(scratch.skills.snapshots().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_newer_snapshot_is_not_restored() {
    let scratch = Scratch::new();
    scratch.add("tea", "tea");
    let id = scratch.skills.snapshot("manual").await.unwrap().id;
    scratch.write(&format!(".curator_backups/{id}/manifest.json"), r#"{"format": 2}"#);
    scratch.add("coffee", "coffee");
    assert!(refused(scratch.skills.restore_snapshot(Some(&id)).await, Corrupt).contains("newer"));
    assert_eq!(scratch.ids().await, ["coffee", "tea"]);
}

#[tokio::test]
async fn a_rewritten_record_keeps_the_fields_of_a_later_release() {
    let scratch = Scratch::new();
    let (skills, person) = (&scratch.skills, &Author::person());
    let used = &Observation::new("s".into(), skills.now());
    skills.create("tea", None, files("tea", "Steep."), person).await.unwrap();
    skills.record_use("tea", used).await.unwrap();
    let history = ["", "/versions/0", "/versions/0/author", "/versions/0/files/SKILL.md"];
    let evidence = ["", "/uses/0", "/uses/0/observed"];
    let records = [
        (".records/history/tea.json", &history[..]),
        (".records/evidence/tea.json", &evidence[..]),
    ];
    for (file, places) in records {
        let mut record: serde_json::Value = serde_json::from_str(&scratch.read(file)).unwrap();
        for place in places {
            record["value"].pointer_mut(place).unwrap()["later"] = "kept".into();
        }
        scratch.write(file, record.to_string());
    }
    skills.patch("tea", &Patch::new("Steep.", "Pour."), person).await.unwrap();
    skills.record_use("tea", used).await.unwrap();
    for (file, places) in records {
        assert_eq!(scratch.read(file).matches("\"kept\"").count(), places.len(), "{file}");
    }
}
