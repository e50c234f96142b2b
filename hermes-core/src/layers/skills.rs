//! Skills: the catalog in the prompt, the skill tools, and the evidence of each use.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use async_trait::async_trait;
use hermes_skills::{
    Author, Catalog, LoadedSkill, Observation, SkillError, SkillErrorKind, SkillIndex, Skills,
};
use hermes_types::{Message, Notice, Part, SessionId, Text, Tool, ToolContext};
use serde::{Deserialize, Serialize};

use crate::layer::{Layer, PromptContext, Section, Slot, TurnReport};
use crate::session::SessionContext;
use crate::toolbox::Toolbox;
use crate::turn::TurnContext;
use crate::{Agent, AgentBuilder, AgentError, Session, TurnEnd, lock};

pub(crate) const VIEW: &str = "skill_view";
pub(crate) const MANAGE: &str = "skill_manage";

const FOLLOW: &str = "The user asks you to follow this skill.";
const MAX_SUGGESTIONS: usize = 3;
/// The catalog takes at most one part in this many of the context.
const CONTEXT_SHARE: usize = 12;

#[derive(Default)]
struct SkillLayer {
    skills: Option<Skills>,
    preload: Vec<String>,
    /// The skills of the newest prompt, which spare that session's first turn a second listing.
    last_listed: Mutex<Option<(SessionId, SkillIndex)>>,
}

/// What a session remembers about skills.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    /// The catalog left skills out, so the best matches travel with each message.
    suggest: bool,
    /// Preloaded skills that the frozen prompt holds, and those that a turn has counted.
    in_prompt: Vec<String>,
    preloaded: Vec<String>,
    /// Loaded for the next turn.
    waiting: Vec<(String, SystemTime)>,
    /// Loaded in a turn that has not reported its end.
    in_use: Vec<(String, SystemTime)>,
    /// Used in the last turn, and so the subject of a correction.
    last_used: Vec<String>,
    /// What a newer version that shares the store has added.
    #[serde(flatten)]
    rest: serde_json::Map<String, serde_json::Value>,
}

impl State {
    const KEY: &str = "skills";

    fn update<T>(session: &SessionContext, change: impl FnOnce(&mut Self) -> T) -> T {
        session.update_state(Self::KEY, change)
    }
}

impl AgentBuilder {
    /// Adds skills: a catalog in the prompt, and the tools `skills_list`, `skill_view` and
    /// `skill_manage`. Takes a [`SkillLibrary`](hermes_skills::SkillLibrary), or [`Skills`] with
    /// further settings. From here on they go by the agent's [clock](Self::clock).
    pub fn skills(mut self, skills: impl Into<Skills>) -> Self {
        self.layer_mut::<SkillLayer>().skills = Some(skills.into());
        self
    }

    /// Gives every session the text of these skills from its start. A session does not start if
    /// one of them is missing.
    pub fn preload_skills(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.layer_mut::<SkillLayer>().preload.extend(names.into_iter().map(Into::into));
        self
    }
}

impl Agent {
    /// The skills that were given to [`AgentBuilder::skills`], acting for the owner.
    pub fn skills(&self) -> Option<Skills> {
        let (skills, agent) = (self.layer::<SkillLayer>()?.skills.clone()?, self.clone());
        Some(skills.with_clock(move || agent.now()))
    }

    pub(crate) fn require_skills(&self, what: &str) -> Result<Skills, AgentError> {
        let missing = || AgentError::invalid(format!("{what} needs `AgentBuilder::skills`"));
        self.skills().ok_or_else(missing)
    }
}

impl Session {
    /// `message` with the text of a skill attached, ready to [`send`](Self::send). This is what
    /// `/SKILL-NAME` does. An unknown name is [`NotFound`](crate::AgentErrorKind::NotFound).
    pub async fn attach_skill(
        &self,
        name: &str,
        message: impl Into<Message>,
    ) -> Result<Message, AgentError> {
        let (session, message) = (&self.context, message.into());
        let skills = session.agent.require_skills("loading a skill")?.for_user(&session.user);
        let loaded = prepare(session, skills.load(name, &session.id).await?).await;
        let used = (loaded.skill.id.clone(), session.agent.now());
        State::update(session, |state| state.waiting.push(used));
        let is_blank = message.text().trim().is_empty();
        let message =
            if is_blank { message.with_part(Text::new(format!("/{name}"))) } else { message };
        Ok(message.with_part(Text::injected(format!("\n\n{}", instruction(&loaded)))))
    }
}

/// The step between loading a skill and showing it to the model, by whichever road.
async fn prepare(session: &Arc<SessionContext>, mut loaded: LoadedSkill) -> LoadedSkill {
    super::env::place_skill(session, &mut loaded).await;
    loaded
}

fn instruction(loaded: &LoadedSkill) -> String {
    format!("{FOLLOW}\n{}", loaded.to_prompt())
}

pub(crate) fn skills_of(session: &SessionContext) -> Option<Skills> {
    Some(session.agent.skills()?.for_user(&session.user))
}

/// Whether `message` carries a skill that a person asked for.
pub(crate) fn carries_skill(message: &Message) -> bool {
    let is_skill = |text: &Text| text.injected && text.text.contains(FOLLOW);
    message.parts.iter().any(|part| matches!(part, Part::Text(text) if is_skill(text)))
}

/// The skills of the last turn that ended.
pub(crate) fn last_used(session: &SessionContext) -> Vec<String> {
    State::update(session, |state| state.last_used.clone())
}

async fn offered(skills: &Skills, tools: &Toolbox) -> Result<SkillIndex, SkillError> {
    let is_offered = |name: &str| {
        tools
            .iter()
            .any(|tool| tool.spec.name == name || tool.policy.toolset.as_deref() == Some(name))
    };
    Ok(skills.list().await?.available().for_tools(is_offered))
}

#[async_trait]
impl Layer for SkillLayer {
    fn check(&self, agent: &Agent) -> Result<(), AgentError> {
        agent.require_skills("preloading skills").map(drop)
    }

    async fn tools(&self, session: &Arc<SessionContext>) -> Vec<Arc<dyn Tool>> {
        let Some(skills) = session.agent.skills() else { return Vec::new() };
        let view = skills.view_tool_with(|loaded: LoadedSkill, context: ToolContext| async move {
            let session = TurnContext::of(&context)?.session.clone();
            let used = (loaded.skill.id.clone(), session.agent.now());
            State::update(&session, |state| state.in_use.push(used));
            Ok(prepare(&session, loaded).await)
        });
        vec![
            Arc::new(skills.list_tool()),
            Arc::new(view),
            Arc::new(skills.manage_tool(Author::agent())),
        ]
    }

    async fn prompt(&self, prompt: &PromptContext<'_>) -> Result<Vec<Section>, AgentError> {
        let session = prompt.session;
        let Some(skills) = skills_of(session) else { return Ok(Vec::new()) };
        let mut catalog = Catalog::default();
        if prompt.offers(VIEW) {
            match offered(&skills, prompt.tools).await {
                Ok(index) => {
                    catalog = index
                        .catalog(Catalog::MAX_TOKENS.min(prompt.context_length / CONTEXT_SHARE));
                    *lock(&self.last_listed) =
                        (catalog.omitted > 0).then(|| (session.id.clone(), index));
                }
                Err(error) => {
                    if error.kind() == SkillErrorKind::Unavailable {
                        prompt.note_outage();
                    }
                    session.notify(Notice::Warning(format!("No skills are offered: {error}")))
                }
            }
        }
        let mut sections = vec![Section::new(Slot::Skills, catalog.text)];
        for name in &self.preload {
            let loaded = prepare(session, skills.preview(name, &session.id).await?).await;
            sections.push(Section::new(Slot::Instructions, instruction(&loaded)));
        }
        State::update(session, |state| {
            state.suggest = catalog.omitted > 0;
            state.in_prompt.clone_from(&self.preload);
        });
        Ok(sections)
    }

    async fn before_turn(&self, turn: &Arc<TurnContext>, message: &Message) -> Option<String> {
        let session = &turn.session;
        let skills = skills_of(session)?;
        record(session, &skills, None).await;
        let mut texts = Vec::new();
        for name in &self.preload {
            let (is_counted, is_in_prompt) = State::update(session, |state| {
                (state.preloaded.contains(name), state.in_prompt.contains(name))
            });
            if is_counted || session.is_subagent() {
                continue;
            }
            match skills.load(name, &session.id).await {
                Ok(loaded) => {
                    let used = (loaded.skill.id.clone(), session.agent.now());
                    State::update(session, |state| {
                        state.preloaded.push(name.clone());
                        state.waiting.push(used);
                    });
                    // A resumed session keeps its prompt, so there the skill goes with the message.
                    if !is_in_prompt {
                        texts.push(instruction(&prepare(session, loaded).await));
                    }
                }
                Err(error) => turn.notify(Notice::Warning(error.to_string())),
            }
        }
        let suggest = State::update(session, |state| {
            state.in_use = std::mem::take(&mut state.waiting);
            state.suggest && state.in_use.is_empty()
        });
        let listed = lock(&self.last_listed).take_if(|(id, _)| *id == session.id);
        let index = match listed {
            _ if !suggest => None,
            Some((_, index)) => Some(index),
            None => offered(&skills, &turn.tools).await.ok(),
        };
        if let Some(index) = index {
            let best = index.suggest(&message.own_text(), MAX_SUGGESTIONS);
            let lines: Vec<_> =
                best.iter().map(|skill| format!("\n- {}", skill.summary(160))).collect();
            if !lines.is_empty() {
                texts.push(format!(
                    "[Skills that may fit; load one with {VIEW}:{}]",
                    lines.concat()
                ));
            }
        }
        (!texts.is_empty()).then(|| texts.join("\n\n"))
    }

    async fn after_turn(&self, turn: &Arc<TurnContext>, report: &TurnReport<'_>) {
        if let Some(skills) = skills_of(&turn.session) {
            record(&turn.session, &skills, Some(report)).await;
        }
    }

    async fn session_end(&self, session: &Arc<SessionContext>, _: &[Message]) {
        if let Some(skills) = skills_of(session) {
            record(session, &skills, None).await;
        }
    }
}

/// Records each skill in use. Without a report, their turn failed or its process died.
async fn record(session: &SessionContext, skills: &Skills, report: Option<&TurnReport<'_>>) {
    let used = State::update(session, |state| {
        let mut used = std::mem::take(&mut state.in_use);
        used.sort();
        used.dedup_by(|later, first| later.0 == first.0);
        if report.is_some() || !used.is_empty() {
            state.last_used = used.iter().map(|(id, _)| id.clone()).collect();
        }
        used
    });
    for (id, loaded_at) in used {
        let mut observed = Observation::new(session.id.clone(), loaded_at);
        observed.finished = report.is_some_and(|report| report.outcome.end == TurnEnd::Complete);
        let results = report.into_iter().flat_map(|report| report.messages);
        for result in results.filter_map(Message::tool_result).filter(|result| result.name != VIEW)
        {
            observed.steps += 1;
            observed.tool_errors += u32::from(result.is_error);
        }
        if let Err(error) = skills.record_use(&id, &observed).await {
            tracing::warn!(%error, skill = id, "the use of a skill was not recorded");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_state_keeps_the_fields_of_a_newer_version() {
        let stored = json!({"waiting": [["tea", SystemTime::UNIX_EPOCH]], "later": [1]});
        let state: State = serde_json::from_value(stored.clone()).unwrap();
        let saved = json!(state);
        assert_eq!((&saved["waiting"], &saved["later"]), (&stored["waiting"], &stored["later"]));
    }
}
