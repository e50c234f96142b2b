//! The library in PostgreSQL.

use hermes_postgres::Database;
use hermes_skills::testing::check_skill_library;
use hermes_skills::{
    Author, PostgresSkills, SkillErrorKind, SkillFile, SkillFiles, SkillOrigin, Skills,
    compose_skill,
};
use hermes_testkit::Postgres;

fn library(server: &Postgres) -> PostgresSkills {
    PostgresSkills::new(Database::new(&server.url()).unwrap())
}

fn sample(name: &str) -> SkillFiles {
    SkillFiles::new(compose_skill(name, "Does a thing.", "Run scripts/go.sh."))
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_conforms() {
    check_skill_library(library(&Postgres::start())).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn another_replica_can_run_a_skills_script_and_has_its_own_external_skills() {
    let (server, dir) = (Postgres::start(), tempfile::tempdir().unwrap());
    let script = SkillFile::new("#!/bin/sh\necho went\n").with_executable(true);
    let (first, person) = (Skills::new(library(&server)), Author::person());
    first
        .create("go", Some("ops"), sample("go").with_file("scripts/go.sh", script), &person)
        .await
        .unwrap();
    let clash = first.create("ops", None, sample("ops"), &person).await.unwrap_err();
    assert_eq!(clash.kind(), SkillErrorKind::AlreadyExists);

    hermes_files::write_atomic(dir.path().join("team/lint/SKILL.md"), sample("lint").main_text())
        .unwrap();
    let second = library(&server).with_cache_dir(dir.path().join("cache"));
    let second = Skills::new(second.with_external_dir(dir.path().join("team")));
    let loaded = second.load("go", &"one".into()).await.unwrap();
    let ran = std::process::Command::new(loaded.dir.unwrap() + "/scripts/go.sh").output();
    assert_eq!(ran.unwrap().stdout, b"went\n");
    assert_eq!(second.find("lint").await.unwrap().origin, SkillOrigin::External);
    assert_eq!(second.files("lint").await.unwrap(), sample("lint"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn old_snapshots_go_with_the_files_that_only_they_had() {
    let server = Postgres::start();
    let (skills, person) = (Skills::new(library(&server).with_snapshots_kept(2)), Author::person());
    skills.create("go", None, sample("go"), &person).await.unwrap();
    for number in 0..4 {
        skills.snapshot("a test").await.unwrap();
        skills
            .replace("go", sample("go").with_file("assets/n", number.to_string()), &person)
            .await
            .unwrap();
    }
    assert_eq!(skills.snapshots().await.unwrap().len(), 2);
    assert_eq!(server.sql("SELECT count(DISTINCT file_set) FROM hermes_default.skill_files"), "3");
}
