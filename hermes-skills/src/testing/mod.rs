//! The conformance suite for [`SkillLibrary`](crate::SkillLibrary).

mod conformance;

pub use conformance::check_skill_library;
