//! The list of skills in the system prompt.

use std::cmp::Reverse;

use hermes_types::text::{estimate_tokens, preview};

use crate::manifest::one_line;
use crate::{Skill, SkillIndex, SkillState};

const HEADING: &str = "# Skills\nSkills are written procedures, shared by all users. \
    When one fits the task, load it with skill_view first and follow it.\n";

/// The lengths to which descriptions are cut, until all skills fit.
const DESCRIPTION_CHARS: [usize; 3] = [400, 200, 100];

/// The names and descriptions of skills, as a part of a system prompt.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Catalog {
    /// The text. Empty if there are no skills.
    pub text: String,
    /// How many skills did not fit.
    pub omitted: usize,
}

impl crate::Skills {
    /// The catalog of the available skills at its usual size, for a system prompt.
    pub async fn prompt(&self) -> Result<Catalog, crate::SkillError> {
        Ok(self.list().await?.available().catalog(Catalog::MAX_TOKENS))
    }
}

impl Catalog {
    /// The usual limit, which keeps the text under 12,000 characters.
    /// The value may change in any release.
    pub const MAX_TOKENS: usize = 3000;
}

impl Skill {
    /// Its id and description on one line, the latter cut to `max_chars`.
    pub fn summary(&self, max_chars: usize) -> String {
        let description = &self.manifest.description;
        let description = one_line(&description[..description.floor_char_boundary(8 * max_chars)]);
        let line = format!("{}: {}", preview(&self.id, 200), preview(&description, max_chars));
        hermes_screen::strip_hidden(&line).into_owned()
    }
}

impl SkillIndex {
    /// The catalog of these skills in at most about `max_tokens`, however many they are.
    ///
    /// Descriptions are shortened first. If that is not enough, the pinned and the most used
    /// skills are kept, and a last line says how to search for the rest.
    pub fn catalog(&self, max_tokens: usize) -> Catalog {
        if self.skills.is_empty() {
            return Catalog::default();
        }
        let mut ranked: Vec<_> = self.skills.iter().collect();
        ranked.sort_by_key(|Skill { usage, .. }| {
            let is_active = usage.state != SkillState::Stale;
            Reverse((usage.pinned, is_active, usage.use_count, usage.last_active_at()))
        });
        let room =
            max_tokens.saturating_sub(estimate_tokens(HEADING) + estimate_tokens(&more(99_999)));
        let mut lines = Vec::new();
        for max_chars in DESCRIPTION_CHARS {
            lines = fill(&ranked, max_chars, room);
            if lines.len() == ranked.len() {
                break;
            }
        }
        let omitted = ranked.len() - lines.len();
        lines.sort_by_key(|(skill, _)| (&skill.category, &skill.id));
        let (mut text, mut category) = (HEADING.to_owned(), &None);
        for (skill, line) in lines {
            if skill.category != *category {
                category = &skill.category;
                text += &category_line(skill);
            }
            text += &line;
        }
        if omitted > 0 {
            text += &more(omitted);
        }
        text.truncate(text.trim_end().len());
        Catalog { text, omitted }
    }
}

fn more(count: usize) -> String {
    format!("{count} more are not listed here; search them with skills_list and a query.")
}

fn category_line(skill: &Skill) -> String {
    let line = |name: &String| format!("{}:\n", preview(&one_line(name), 64));
    skill.category.as_ref().map(line).unwrap_or_default()
}

/// The lines of as many skills as fit, in order.
fn fill<'a>(ranked: &[&'a Skill], max_chars: usize, mut room: usize) -> Vec<(&'a Skill, String)> {
    let mut lines: Vec<(&Skill, String)> = Vec::new();
    for &skill in ranked {
        let line = format!("- {}\n", skill.summary(max_chars));
        let is_new = !lines.iter().any(|(other, _)| other.category == skill.category);
        let heading = if is_new { estimate_tokens(&category_line(skill)) } else { 0 };
        let Some(rest) = room.checked_sub(estimate_tokens(&line) + heading) else { break };
        room = rest;
        lines.push((skill, line));
    }
    lines
}
