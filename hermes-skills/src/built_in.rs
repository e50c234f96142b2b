//! The skills that ship with Hermes.

use crate::{SkillFiles, Skills};

macro_rules! built_in {
    ($($path:literal),*) => {
        [$(($path, include_str!(concat!("../built-in/", $path, "/SKILL.md")))),*]
    };
}

impl Skills {
    /// Adds the read-only skills that ship with Hermes: `claude-code`, `daily-summary` and
    /// `hermes-setup`. Each is offered only with the tools that it needs.
    pub fn with_built_in_skills(self) -> Self {
        built_in![
            "autonomous-ai-agents/claude-code",
            "hermes/hermes-setup",
            "productivity/daily-summary"
        ]
        .into_iter()
        .fold(self, |skills, (path, text)| skills.with_built_in(path, SkillFiles::new(text)))
    }
}
