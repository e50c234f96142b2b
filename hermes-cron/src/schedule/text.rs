//! Reading a schedule as people and models write it.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;

use super::{Rule, Schedule, cron, whole_second};
use crate::error::quoted;
use crate::time::after;
use crate::{CronError, LocalTime};

const MAX_CHARS: usize = 200;
const MAX_MINUTES: u32 = 10 * 366 * 24 * 60;
/// How far in the past a one-shot may be, since its author took a while.
const GRACE: Duration = Duration::from_secs(120);
const DAYS: [&str; 7] =
    ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const FORMS: &str = "write a cron expression (`0 9 * * 1-5` is 09:00 on weekdays), an interval \
    (`every 2h`), a delay (`30m`) or a time (`2030-01-31T09:00`). A place or zone does not belong in it: give that as `timezone`, by its IANA name";

impl Schedule {
    /// Reads a schedule that will fire. Times without an offset are in `zone`.
    pub(crate) fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Self, CronError> {
        if text.chars().nth(MAX_CHARS).is_some() {
            let message = format!("a schedule has at most {MAX_CHARS} characters");
            return Err(CronError::invalid(message));
        }
        let schedule = read(text.trim(), now, zone).map_err(CronError::invalid)?;
        match schedule.first(now, zone) {
            None => Err(CronError::invalid(format!(
                "{} can never fire: no date has that day and month",
                quoted(text)
            ))),
            Some(first) if after(first.instant, GRACE) < now => Err(CronError::invalid(format!(
                "{} is in the past, so it can never fire; it is now {}",
                quoted(text),
                LocalTime::new(now, zone).readable()
            ))),
            Some(_) => Ok(schedule),
        }
    }
}

fn read(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Schedule, String> {
    let lower = text.to_lowercase();
    let whole = strip(&lower, "once ");
    if let Some(minutes) = whole.strip_prefix("every ").and_then(interval) {
        return Ok(Schedule::new(Rule::Minutes(minutes?)));
    }
    let delay = strip(whole, "in ");
    if let Some(minutes) = duration(delay) {
        let at = after(whole_second(now), Duration::from_mins(minutes?.into()));
        let once = Schedule::new(Rule::Once(LocalTime::new(at, zone)));
        return Ok(Schedule { display: format!("once in {delay}"), ..once });
    }
    let date = text.split_at_checked(lower.len() - strip(whole, "at ").len()).map(|(_, date)| date);
    if let Some(at) = date.and_then(|date| LocalTime::parse(date, || zone.clone())) {
        return Ok(Schedule::new(Rule::Once(at)));
    }
    let fields: Vec<_> = nickname(whole).split_whitespace().collect();
    let starts_as_cron = |field: &&str| field.chars().all(|c| "0123456789*,-/".contains(c));
    let rule = match fields[..] {
        [minute, hour, day, month, weekday] if fields[..2].iter().all(starts_as_cron) => {
            let (month, weekday) = (numbered(month, &MONTHS, 1), numbered(weekday, &DAYS, 0));
            // A range that ends on Sunday by name ends on 7.
            let to_sunday = |item: &str| match item.strip_suffix("-0") {
                Some(from) if from != "0" => format!("{from}-7"),
                _ => item.into(),
            };
            let weekday = weekday.split(',').map(to_sunday).collect::<Vec<_>>().join(",");
            cron(&[minute, hour, day, &month, &weekday].join(" ").replace('?', "*").to_uppercase())
        }
        [_, _, ..] if fields[..2].iter().all(starts_as_cron) => Err(format!(
            "{} has {} fields, but a cron expression has 5: minute, hour, day of month, month and \
            day of week. `0 9 * * 1-5` is 09:00 on weekdays",
            quoted(text),
            fields.len()
        )),
        _ => phrase(whole, now, zone)
            .ok_or_else(|| format!("{} is not a valid schedule; {FORMS}", quoted(text))),
    };
    rule.map(Schedule::new)
}

fn strip<'a>(text: &'a str, prefix: &str) -> &'a str {
    text.strip_prefix(prefix).unwrap_or(text)
}

/// What follows `every`: `2h`, or just `hour`.
fn interval(text: &str) -> Option<Result<u32, String>> {
    let is_unit = ["minute", "hour", "day", "week"].contains(&text.trim());
    duration(&if is_unit { format!("1 {text}") } else { text.into() })
}

/// The minutes of `90m`, `2 hours` or `1h30m`, or `None` if that is not what the text is.
fn duration(text: &str) -> Option<Result<u32, String>> {
    let (mut rest, mut seconds) = (text.trim(), 0u64);
    loop {
        let (count, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let tail = tail.trim_start();
        let (unit, tail) =
            tail.split_at(tail.find(|c: char| !c.is_alphabetic()).unwrap_or(tail.len()));
        let unit: u64 = match unit {
            _ if count.is_empty() => return None,
            "s" | "sec" | "secs" | "second" | "seconds" => 1,
            "m" | "min" | "mins" | "minute" | "minutes" => 60,
            "h" | "hr" | "hrs" | "hour" | "hours" => 60 * 60,
            "d" | "day" | "days" => 24 * 60 * 60,
            "w" | "week" | "weeks" => 7 * 24 * 60 * 60,
            _ => return None,
        };
        seconds = seconds.saturating_add(unit.saturating_mul(count.parse().unwrap_or(u64::MAX)));
        rest = tail.trim_start();
        if rest.is_empty() {
            break;
        }
    }
    let minutes = u32::try_from(seconds / 60).ok().filter(|_| seconds % 60 == 0);
    Some(minutes.filter(|minutes| (1..=MAX_MINUTES).contains(minutes)).ok_or_else(|| {
        format!("{} must be a whole number of minutes, from 1 minute to 10 years", quoted(text))
    }))
}

fn nickname(text: &str) -> &str {
    match text {
        "@hourly" | "hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        other => other,
    }
}

/// `mon-fri` as `1-5`. The original takes only digits.
fn numbered(field: &str, names: &[&str], first: usize) -> String {
    let replace = |field: String, (number, name): (usize, &&str)| {
        field.replace(name, &number.to_string()).replace(&name[..3], &number.to_string())
    };
    (first..).zip(names).fold(field.into(), replace)
}

/// `every weekday at 8am`, `mon and thu 17:30`, `tomorrow at noon`. Every word must be understood.
fn phrase(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Rule> {
    let text = text.replace(" am", "am").replace(" pm", "pm").replace(',', " ");
    let (mut time, mut days, mut days_ahead, mut repeats) = (None, Vec::new(), None, false);
    let mut is_plural = false;
    for word in text.split_whitespace() {
        let singular = word.strip_suffix('s').unwrap_or(word);
        let day = DAYS.iter().position(|day| singular.len() >= 3 && day.starts_with(singular));
        is_plural |= word.ends_with("days") || word == "weekends";
        match (singular, day) {
            ("at" | "on" | "and", _) => {}
            ("every" | "each", _) => repeats = true,
            ("daily" | "everyday", _) => (repeats, days) = (true, vec!["*".into()]),
            ("day", _) => days.push("*".into()),
            ("weekday", _) => days.push("1-5".into()),
            ("weekend", _) => days.push("0,6".into()),
            ("today", _) => days_ahead = Some(0),
            ("tomorrow", _) => days_ahead = Some(1),
            (_, Some(day)) => days.push(day.to_string()),
            _ if time.is_none() => time = Some(time_of_day(word)?),
            _ => return None,
        }
    }
    let time = time?;
    match days_ahead {
        Some(ahead) if days.is_empty() && !repeats => {
            let date = zone.to_datetime(now).date().checked_add(jiff::Span::new().days(ahead));
            let at = zone.to_timestamp(date.ok()?.to_datetime(time)).ok()?;
            Some(Rule::Once(LocalTime::new(at, zone)))
        }
        // `monday at 9` could be once or weekly, so it is neither.
        None if !days.is_empty() && (repeats || is_plural) => {
            cron(&format!("{} {} * * {}", time.minute(), time.hour(), days.join(","))).ok()
        }
        _ => None,
    }
}

fn time_of_day(word: &str) -> Option<Time> {
    let word = match word {
        "noon" => "12pm",
        "midnight" => "12am",
        other => other,
    };
    let half_day = [("am", 0), ("pm", 12)]
        .into_iter()
        .find_map(|(suffix, hours)| Some((word.strip_suffix(suffix)?, hours)));
    let digits = half_day.map_or(word, |(digits, _)| digits);
    let (hour, minute) = digits.split_once(':').unwrap_or((digits, "0"));
    let (hour, minute) = (hour.parse::<i8>().ok()?, minute.parse().ok()?);
    let hour = match half_day {
        Some((_, hours)) => (1..=12).contains(&hour).then(|| hour % 12 + hours)?,
        None => hour,
    };
    Time::new(hour, minute, 0, 0).ok()
}
