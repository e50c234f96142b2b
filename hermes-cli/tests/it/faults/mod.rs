//! Each kind of stored data under each fault: `kinds` has the table, and `trial` the rules.
//!
//! What a turn writes on the side, `SOUL.md` and a rollback of the skills have modules of their own.

mod checkpoints;
mod facts;
mod home;
pub(crate) mod inject;
mod kinds;
mod outbox;
mod rollback;
mod soul;
mod trial;

macro_rules! under_each_fault {
    ($($name:ident: $kind:ident,)*) => {$(
        mod $name {
            use super::kinds::$kind;
            use super::trial::Trial;

            #[test]
            #[ignore = "needs the right to mount"]
            fn on_a_full_disk() {
                Trial::new($kind).fill_the_disk();
            }

            #[test]
            #[ignore = "needs the right to mount"]
            fn in_a_read_only_home() {
                Trial::new($kind).forbid_writing();
            }

            #[test]
            #[ignore = "needs strace"]
            fn killed_at_each_step() {
                Trial::new($kind).kill_at_each_step();
            }

            #[test]
            fn cut_short() {
                Trial::new($kind).cut_each_file();
            }

            #[test]
            fn with_other_writers() {
                Trial::new($kind).write_at_once();
            }
        }
    )*};
}

under_each_fault! {
    config: CONFIG,
    env: ENV,
    notes: NOTES,
    user_notes: USER_NOTES,
    note_history: NOTE_HISTORY,
    sessions: SESSIONS,
    new_skills: NEW_SKILLS,
    skill_versions: SKILL_VERSIONS,
    skill_archive: SKILL_ARCHIVE,
    taps: TAPS,
    jobs: JOBS,
    extended_jobs: EXTENDED_JOBS,
    runs: RUNS,
    pairings: PAIRINGS,
    tokens: TOKENS,
    profiles: PROFILES,
    imports: IMPORTS,
}
