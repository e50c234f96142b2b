//! An in-memory library for tests, and the conformance suite for [`SkillLibrary`](crate::SkillLibrary).

mod conformance;
mod memory;

pub use conformance::check_skill_library;
pub use memory::InMemorySkills;
