use std::collections::BTreeMap;
use std::time::SystemTime;

use hermes_core::memory::{SessionInfo, SessionQuery, SessionStore};
use hermes_core::types::{Scope, Usage};
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::Value;

use crate::HomeError;

/// What the agent used and did over a period.
///
/// A session's tokens and cost count in full, on the day of its last message.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Insights {
    /// The whole period.
    pub total: Tally,
    /// By local date, as `YYYY-MM-DD`.
    pub days: BTreeMap<String, Tally>,
    /// By the model that each session last ran on.
    pub models: BTreeMap<String, Tally>,
    /// By where each session took place.
    pub sources: BTreeMap<String, Tally>,
}

/// The sums over some sessions.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// How many sessions.
    pub sessions: u64,
    /// How many model calls they made.
    pub model_calls: u64,
    /// What those used. The cost is unknown if that of any session is.
    pub usage: Usage,
    /// The cost of the sessions whose price is known, in US dollars.
    pub known_cost_usd: f64,
    /// The calls of each tool.
    pub tools: BTreeMap<String, u64>,
    /// How often the model loaded each skill.
    pub skills: BTreeMap<String, u64>,
}

impl Insights {
    /// Sums up the sessions within `scope` that were active since `since`, those of sub-agents
    /// included.
    pub async fn gather(
        store: &dyn SessionStore,
        scope: &Scope,
        since: SystemTime,
        source: Option<&str>,
    ) -> Result<Self, HomeError> {
        let (mut insights, zone) = (Self::default(), hermes_files::system_time_zone());
        let sources = if source.is_some() { vec![source] } else { vec![None, Some("subagent")] };
        for source in sources {
            let mut query = SessionQuery::default();
            (query.source, query.limit) = (source.map(str::to_owned), 200);
            loop {
                let page = store.list(scope, &query).await.map_err(HomeError::other)?;
                let recent: Vec<_> =
                    page.iter().filter(|session| session.last_active >= since).collect();
                for session in &recent {
                    insights.add(store, scope, session, since, &zone).await?;
                }
                if recent.len() < query.limit {
                    break;
                }
                query.offset += page.len();
            }
        }
        Ok(insights)
    }

    async fn add(
        &mut self,
        store: &dyn SessionStore,
        scope: &Scope,
        session: &SessionInfo,
        since: SystemTime,
        zone: &TimeZone,
    ) -> Result<(), HomeError> {
        for tally in self.tallies(session, session.last_active, zone) {
            tally.sessions += 1;
            tally.model_calls += session.model_calls;
            tally.usage += session.usage;
            tally.known_cost_usd += session.usage.cost_usd.unwrap_or(0.0);
        }
        let transcript = store.transcript(scope, &session.id).await.map_err(HomeError::other)?;
        for stored in transcript.iter().filter(|stored| stored.timestamp >= since) {
            for call in stored.message.tool_calls() {
                let arguments = (call.name == "skill_view")
                    .then(|| serde_json::from_str::<Value>(&call.arguments).ok());
                let skill = arguments
                    .flatten()
                    .and_then(|arguments| arguments["name"].as_str().map(str::to_owned));
                for tally in self.tallies(session, stored.timestamp, zone) {
                    *tally.tools.entry(call.name.clone()).or_default() += 1;
                    if let Some(skill) = &skill {
                        *tally.skills.entry(skill.clone()).or_default() += 1;
                    }
                }
            }
        }
        Ok(())
    }

    fn tallies(
        &mut self,
        session: &SessionInfo,
        when: SystemTime,
        zone: &TimeZone,
    ) -> [&mut Tally; 4] {
        let when = jiff::Timestamp::try_from(when).unwrap_or_default();
        let day = zone.to_datetime(when).date().to_string();
        [
            &mut self.total,
            self.days.entry(day).or_default(),
            self.models
                .entry(session.model.clone().unwrap_or_else(|| "unknown".into()))
                .or_default(),
            self.sources.entry(session.source.clone()).or_default(),
        ]
    }
}
