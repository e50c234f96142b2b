//! When a job runs.

mod text;

use std::fmt;
use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::LocalTime;
use crate::error::quoted;
use crate::time::after;

/// Occurrences are counted no further than this.
const MAX_COUNTED: u32 = 10_000;

/// When a job runs: once, at an interval, or by a cron expression.
///
/// [`JobSpec::schedule`](crate::JobSpec::schedule) lists the ways to write one.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    rule: Rule,
    display: String,
    unknown: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    /// A damaged job's.
    Unreadable,
    Once(LocalTime),
    Minutes(u32),
    Cron(String, Box<Cron>),
}

impl Schedule {
    fn new(rule: Rule) -> Self {
        let display = match &rule {
            Rule::Unreadable => String::new(),
            Rule::Once(at) => at.format("once at %Y-%m-%d %H:%M"),
            Rule::Minutes(minutes) => format!("every {minutes}m"),
            Rule::Cron(expression, _) => expression.clone(),
        };
        Self { rule, display, unknown: Map::new() }
    }

    pub(crate) fn unreadable() -> Self {
        Self::new(Rule::Unreadable)
    }

    /// Whether it runs only once.
    pub fn is_once(&self) -> bool {
        matches!(self.rule, Rule::Once(_))
    }

    pub(crate) fn is_readable(&self) -> bool {
        self.rule != Rule::Unreadable
    }

    /// The date and time of a one-shot that was set by the clocks of `zone`, and not by a delay.
    pub(crate) fn wall_time(&self, zone: &TimeZone) -> Option<String> {
        let Rule::Once(at) = self.rule else { return None };
        let is_by_clock =
            self.display.starts_with("once at") && LocalTime::new(at.instant, zone) == at;
        is_by_clock.then(|| at.format("%Y-%m-%dT%T"))
    }

    pub(crate) fn is_interval(&self) -> bool {
        matches!(self.rule, Rule::Minutes(_))
    }

    /// Whether the original's cron library reads it as ours does. They differ over `L`, `W`, `#`,
    /// `5/10`, ranges that do not ascend, and days that are restricted in both fields.
    pub(crate) fn is_portable(&self) -> bool {
        let Rule::Cron(expression, _) = &self.rule else { return true };
        let fields: Vec<_> = expression.split_whitespace().collect();
        let number = |text: &str| text.parse::<u8>().ok();
        let is_plain = |item: &str| {
            let (range, step) = item.split_once('/').map_or((item, None), |(a, b)| (a, Some(b)));
            match range.split_once('-') {
                Some((from, to)) => number(from).zip(number(to)).is_some_and(|(a, b)| a < b),
                None => range == "*" || (step.is_none() && number(range).is_some()),
            }
        };
        let is_free = |field: usize| fields.get(field) == Some(&"*");
        fields.iter().flat_map(|field| field.split(',')).all(is_plain) && (is_free(2) || is_free(4))
    }

    /// The first run of a job that starts at `now`. A one-shot's may be past.
    pub(crate) fn first(&self, now: Timestamp, zone: &TimeZone) -> Option<LocalTime> {
        match &self.rule {
            Rule::Once(at) => Some(LocalTime::new(at.instant, zone)),
            _ => self.following(now, zone),
        }
    }

    /// The run that follows one at `time`.
    pub(crate) fn following(&self, time: Timestamp, zone: &TimeZone) -> Option<LocalTime> {
        let start = whole_second(time);
        let next = match &self.rule {
            Rule::Unreadable | Rule::Once(_) => return None,
            Rule::Minutes(minutes) => after(start, Duration::from_mins((*minutes).into())),
            Rule::Cron(_, cron) => {
                let start = start.to_zoned_datetime(zone.clone());
                cron.find_next_occurrence(&start, false).ok()?.timestamp()
            }
        };
        (next > time).then(|| LocalTime::new(next, zone))
    }

    /// Moves on from a run that was due at `due`: how many more fell due up to `now`, and the first
    /// after that. An interval keeps its beat unless runs were missed; then it starts afresh.
    pub(crate) fn advance(
        &self,
        due: Timestamp,
        now: Timestamp,
        zone: &TimeZone,
    ) -> (u32, Option<LocalTime>) {
        let (mut missed, mut next) = (0, self.following(due, zone));
        while let Some(past) = next.filter(|next| next.instant <= now && missed < MAX_COUNTED) {
            (missed, next) = (missed + 1, self.following(past.instant, zone));
        }
        (missed, if missed == 0 { next } else { self.following(now, zone) })
    }
}

fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Five fields, or the original's six and seven, which end in the second and the year.
fn cron(expression: &str) -> Result<Rule, String> {
    let mut fields: Vec<_> = expression.split_whitespace().collect();
    let expression = fields.join(" ");
    if let Some(up_to_seconds) = fields.get_mut(..6) {
        up_to_seconds.rotate_right(1);
    }
    let parser =
        CronParser::builder().sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard);
    match parser.build().parse(&fields.join(" ")) {
        Ok(cron) => Ok(Rule::Cron(expression, cron.into())),
        Err(error) => Err(format!(
            "{} is not a valid cron expression ({}); its fields are minute (0-59), hour (0-23), \
            day of month (1-31), month (1-12) and day of week (0-7, Sunday is 0 and 7)",
            quoted(&expression),
            error.to_string().trim_end_matches('.')
        )),
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_readable() { &self.display } else { "?" })
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_at: Option<LocalTime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    minutes: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expr: Option<String>,
    display: Option<String>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl Serialize for Schedule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (kind, run_at, minutes, expr) = match &self.rule {
            Rule::Unreadable => return serializer.serialize_none(),
            Rule::Once(at) => ("once", Some(*at), None, None),
            Rule::Minutes(minutes) => ("interval", None, Some(*minutes), None),
            Rule::Cron(expression, _) => ("cron", None, None, Some(expression.clone())),
        };
        let (display, unknown) = (Some(self.display.clone()), self.unknown.clone());
        Stored { kind: kind.into(), run_at, minutes, expr, display, unknown }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Schedule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Stored::deserialize(deserializer)?;
        let rule = match stored.kind.as_str() {
            "once" => stored.run_at.map(Rule::Once).ok_or("it has no `run_at`".into()),
            "interval" => (stored.minutes.filter(|minutes| *minutes > 0).map(Rule::Minutes))
                .ok_or("it needs `minutes` above zero".into()),
            "cron" => cron(stored.expr.as_deref().unwrap_or_default()),
            other => Err(format!("its kind {} is not once, interval or cron", quoted(other))),
        };
        let Self { rule, display, .. } = Self::new(rule.map_err(serde::de::Error::custom)?);
        Ok(Self { rule, display: stored.display.unwrap_or(display), unknown: stored.unknown })
    }
}
