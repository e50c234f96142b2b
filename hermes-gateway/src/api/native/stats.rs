//! Figures by day.

use std::collections::BTreeMap;
use std::time::SystemTime;

use hermes_core::memory::{SessionQuery, SessionStore};
use hermes_core::skills::{AuthorKind, Skills};
use hermes_core::types::Scope;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Result;
use crate::api::call::{Call, Json, Query, within};
use crate::api::error::ApiError;
use crate::api::reply::List;

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct Period {
    /// How many days, up to today. The default is 30.
    #[schemars(range(min = 1, max = 366))]
    days: Option<u32>,
    /// The IANA time zone that days are counted in. The default is UTC.
    time_zone: Option<String>,
}

/// One day. A session's tokens and cost count in full on the day of its last message.
#[derive(Default, Serialize, JsonSchema)]
pub(in crate::api) struct Day {
    /// `YYYY-MM-DD`.
    date: String,
    sessions: u64,
    model_calls: u64,
    input_tokens: u64,
    output_tokens: u64,
    /// The cost of the sessions whose price is known.
    cost_usd: f64,
    /// The sessions that used tokens at an unknown price.
    unpriced_sessions: u64,
    /// The skills that the agent wrote.
    skills_learnt: u64,
    /// The later versions that it wrote.
    skills_improved: u64,
}

struct Calendar {
    zone: TimeZone,
    days: BTreeMap<Date, Day>,
}

impl Calendar {
    fn date(&self, time: SystemTime) -> Date {
        self.zone.to_datetime(time.try_into().unwrap_or_default()).date()
    }

    fn day(&mut self, time: SystemTime) -> Option<&mut Day> {
        let date = self.date(time);
        self.days.get_mut(&date)
    }

    fn is_before(&self, time: SystemTime) -> bool {
        self.days.first_key_value().is_some_and(|(first, _)| self.date(time) < *first)
    }

    async fn add_sessions(&mut self, store: &dyn SessionStore) -> Result<()> {
        let mut query = SessionQuery::all();
        query.limit = 1000;
        loop {
            let page = store.list(&Scope::Shared, &query).await?;
            for session in &page {
                let Some(day) = self.day(session.last_active) else { continue };
                let usage = session.usage;
                day.sessions += 1;
                day.model_calls += session.model_calls;
                day.input_tokens += usage.input_tokens;
                day.output_tokens += usage.output_tokens;
                day.cost_usd += usage.cost_usd.unwrap_or_default();
                day.unpriced_sessions +=
                    u64::from(usage.cost_usd.is_none() && usage.total_tokens() > 0);
            }
            if page.get(query.limit - 1).is_none_or(|last| self.is_before(last.last_active)) {
                return Ok(());
            }
            query.offset += page.len();
        }
    }

    async fn add_skills(&mut self, skills: &Skills) -> Result<()> {
        let mut all = skills.list().await?.skills;
        all.extend(skills.archived().await?.skills);
        all.retain(|skill| skill.usage.last_active_at().is_some_and(|time| !self.is_before(time)));
        all.sort_by(|a, b| a.id.cmp(&b.id));
        all.dedup_by(|a, b| a.id == b.id);
        for skill in all {
            // One damaged history, which its own route reports, does not hide the other figures.
            for version in skills.history(&skill.id).await.unwrap_or_default() {
                if !matches!(version.author.kind, AuthorKind::Agent | AuthorKind::Curator) {
                    continue;
                }
                // The original keeps no history, so a skill of its making is older than its first version.
                let made = skill.usage.created_at.filter(|_| version.number == 1);
                match self.day(made.unwrap_or(version.created_at)) {
                    Some(day) if version.number == 1 => day.skills_learnt += 1,
                    Some(day) => day.skills_improved += 1,
                    None => {}
                }
            }
        }
        Ok(())
    }
}

pub(in crate::api) async fn by_day(
    call: Call,
    Query(period): Query<Period>,
) -> Result<Json<List<Day>>> {
    let count = within("days", period.days, 30, 1..=366)?;
    let zone = period.time_zone.map_or(Some(TimeZone::UTC), |name| hermes_files::time_zone(&name));
    let zone =
        zone.ok_or_else(|| ApiError::field("time_zone", "use a name such as Europe/Paris"))?;
    let mut calendar = Calendar { zone, days: BTreeMap::new() };
    let today = calendar.date(SystemTime::now());
    for date in std::iter::successors(Some(today), |date| date.yesterday().ok()).take(count) {
        calendar.days.insert(date, Day { date: date.to_string(), ..Day::default() });
    }
    let agent = call.agent().await?;
    if let Some(store) = agent.sessions() {
        calendar.add_sessions(&**store).await?;
    }
    if let Some(skills) = agent.skills() {
        calendar.add_skills(&skills).await?;
    }
    Ok(Json(calendar.days.into_values().collect()))
}
