//! The same homes after `hermes storage migrate`. `VERSION.sql.gz` goes with `VERSION.tar.gz`.

use std::path::{Path, PathBuf};

use hermes_testkit::Postgres;

use super::read::{self, Age};
use super::shape::Shapes;
use super::world::World;
use super::{archive, write};
use crate::support::Run;

/// What the database stands in for.
const MOVED: [&str; 11] = [
    "state.db",
    "state.db.index",
    "gateway.db",
    "memories/MEMORY.md",
    "memories/USER.md",
    "memories/MEMORY.md.history.jsonl",
    "memories/USER.md.history.jsonl",
    "memories/users",
    "skills",
    "cron",
    "platforms",
];

#[test]
#[ignore = "needs PostgreSQL"]
fn every_kept_dump_still_works() {
    for path in archive::kept(".sql.gz") {
        eprintln!("restoring {}", path.display());
        check(&archive::load(&home_of(&path)), &archive::load(&path), Age::Unknown);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_fresh_dump_works_on_another_server() {
    let keep = std::env::var_os("HERMES_KEEP_DUMP").map(PathBuf::from);
    let (home, age) = match &keep {
        Some(path) => (&*archive::load(&home_of(path)), Age::Unknown),
        None => (write::fresh(), Age::Fresh),
    };
    let (world, database) = (World::unpack(home), Postgres::start());
    let mut shapes = Shapes::default();
    shapes
        .add("storage migrate", &world.json(&format!("storage migrate --url {}", database.url())));
    move_in(&world, &database);
    shapes.add("storage status", &world.json("storage status"));
    insta::assert_snapshot!("json", shapes);
    // Snapshots and embeddings are not copied, so they are made again here.
    world.ok("curator backup");
    world.ok("config set sessions.embeddings.provider openai");
    world.ok("sessions search bird");

    let mut pg_dump = database.program("pg_dump");
    let dump = pg_dump.args(["--no-owner", "--no-privileges", &database.url()]).output();
    let dump = Run::from(dump.unwrap()).ok();
    check(home, dump.as_bytes(), age);
    if let Some(path) = keep {
        archive::save(&path, dump.as_bytes());
    }
}

fn home_of(dump: &Path) -> PathBuf {
    dump.with_extension("").with_extension("tar.gz")
}

fn check(home: &[u8], dump: &[u8], age: Age) {
    let (world, database) = (World::unpack(home), Postgres::start());
    world.put("dump.sql", dump);
    let mut psql = database.program("psql");
    psql.args(["-Xq", "-v", "ON_ERROR_STOP=1", &database.url(), "-f"]);
    Run::from(psql.arg(world.in_work("dump.sql")).output().unwrap()).ok();
    move_in(&world, &database);
    read::check(&world, age);
}

/// The files go, so that no check can pass on them.
fn move_in(world: &World, database: &Postgres) {
    world.ok(&format!("config set storage.url {}", database.url()));
    for path in MOVED.map(|name| world.sandbox.home().join(name)) {
        std::fs::remove_dir_all(&path).or_else(|_| std::fs::remove_file(&path)).unwrap();
    }
}
