//! Finds the time that a question is about. Days are those of UTC, with slack for other zones.

use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::civil::Date;
use jiff::{SignedDuration, Span};

const DAY: f64 = 86_400e6;
const YEAR: f64 = 365.2425;

/// Things are often told a little before they happen, and up to a week after.
const SLACK: (f64, f64) = (2.0, 7.0);

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Phrases, with how many days ago the period began and how many it lasted.
const RELATIVE: [(&[&str], f64, f64); 7] = [
    (&["day before yesterday", "前天", "一昨日"], 2.0, 1.0),
    (&["yesterday", "last night", "昨天", "昨晚", "昨日", "어제"], 1.0, 1.0),
    (&["today", "this morning", "今天", "今日", "오늘"], 0.0, 1.0),
    (&["this week", "这周", "本周", "今週", "이번 주"], 6.0, 7.0),
    (&["last week", "上周", "上个星期", "先週", "지난주"], 13.0, 13.0),
    (&["last month", "上个月", "先月", "지난달"], 60.0, 55.0),
    (&["last year", "去年", "작년"], 730.0, 700.0),
];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Period {
    /// Days since the epoch.
    days: Range<f64>,
    /// No year was given, so the same days of any year will do.
    yearly: bool,
    /// The bytes of the question that name it.
    pub(super) span: Range<usize>,
}

impl Period {
    pub(super) fn find(text: &str, now: SystemTime) -> Option<Self> {
        let elapsed = now.duration_since(UNIX_EPOCH).unwrap_or(Duration::ZERO);
        let today = (elapsed.as_secs() / 86_400) as f64;
        let words = words(text);
        let dated = (0..words.len()).find_map(|at| written_date(text, &words, at));
        if let Some(period) = dated.and_then(|date| date.period(today)) {
            return Some(period);
        }
        let lower = text.to_ascii_lowercase();
        let relative = RELATIVE.iter().find_map(|(phrases, ago, length)| {
            let (at, phrase) = phrases.iter().find_map(|p| Some((lower.find(p)?, p)))?;
            let days = today - ago..today - ago + length;
            Some(Self { days, yearly: false, span: at..at + phrase.len() })
        });
        relative.or_else(|| {
            let (year, span) = words.iter().find_map(|w| Some((year(&text[w.clone()])?, w)))?;
            Written { year: Some(year), month: None, day: None, span: span.clone() }.period(today)
        })
    }

    /// From 0 to 1: how well a message written at `time` fits.
    pub(super) fn affinity(&self, time: u64) -> f32 {
        let length = self.days.end - self.days.start;
        let mut offset = time as f64 / DAY - self.days.start;
        if self.yearly {
            offset = (offset + SLACK.0).rem_euclid(YEAR) - SLACK.0;
        }
        let precision = if length > 90.0 { 0.3 } else { 1.0 };
        match offset {
            _ if (0.0..length).contains(&offset) => precision,
            _ if (-SLACK.0..length + SLACK.1).contains(&offset) => precision * 0.6,
            _ => 0.0,
        }
    }

    /// The period in microseconds since the epoch, with or without the days around it.
    pub(super) fn times(&self, slack: bool) -> Range<u64> {
        let (before, after) = if slack { SLACK } else { (0.0, 0.0) };
        ((self.days.start - before) * DAY) as u64..((self.days.end + after) * DAY) as u64
    }
}

struct Written {
    year: Option<i16>,
    month: Option<i8>,
    day: Option<i8>,
    span: Range<usize>,
}

impl Written {
    fn period(self, today: f64) -> Option<Period> {
        let epoch = Date::constant(1970, 1, 1);
        let now = epoch.checked_add(SignedDuration::from_hours(today as i64 * 24)).ok()?;
        let (month, day) = (self.month.unwrap_or(1), self.day.unwrap_or(1));
        let latest = now.year() - i16::from((month, day) > (now.month(), now.day()));
        let start = Date::new(self.year.unwrap_or(latest), month, day).ok()?;
        let length = match (self.month, self.day) {
            (None, _) => Span::new().years(1),
            (_, None) => Span::new().months(1),
            _ => Span::new().days(1),
        };
        let days = |date: Date| date.duration_since(epoch).as_secs_f64() / 86_400.0;
        let days = days(start)..days(start.checked_add(length).ok()?);
        Some(Period { days, yearly: self.year.is_none(), span: self.span })
    }
}

/// The runs of ASCII letters and digits.
fn words(text: &str) -> Vec<Range<usize>> {
    let mut words: Vec<Range<usize>> = Vec::new();
    for (at, _) in text.bytes().enumerate().filter(|(_, byte)| byte.is_ascii_alphanumeric()) {
        match words.last_mut() {
            Some(word) if word.end == at => word.end += 1,
            _ => words.push(at..at + 1),
        }
    }
    words
}

fn year(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| (1990..2040).contains(year))
}

fn day(word: &str) -> Option<i8> {
    let number = ["st", "nd", "rd", "th"].iter().find_map(|end| word.strip_suffix(end));
    number.unwrap_or(word).parse().ok().filter(|day| (1..=31).contains(day))
}

/// A date whose month is the word at `at`: `2023-05-08`, `2023年5月8日`, `8 May 2023`, `May 8th`.
fn written_date(text: &str, words: &[Range<usize>], at: usize) -> Option<Written> {
    let span = |offset: isize| words.get(at.checked_add_signed(offset)?).cloned();
    let word = |offset| span(offset).map_or("", |span| &text[span]);
    let follows =
        |offset, marks: &[char]| span(offset).is_some_and(|s| text[s.end..].starts_with(marks));
    let (year, month, day, first, last);
    if let Some(number) = word(0).parse().ok().filter(|month| (1..=12).contains(month)) {
        year = self::year(word(-1)).filter(|_| follows(-1, &['-', '/', '年']));
        if year.is_none() && !follows(0, &['月']) {
            return None;
        }
        day = self::day(word(1)).filter(|_| follows(0, &['-', '/']) || follows(1, &['日', '号']));
        (month, first, last) = (number, -isize::from(year.is_some()), isize::from(day.is_some()));
    } else {
        let name = word(0).to_ascii_lowercase();
        let index = MONTHS.iter().position(|month| name.len() >= 3 && month.starts_with(&name))?;
        let before = if word(-1) == "of" { -2 } else { -1 };
        let (day_before, day_after) = (self::day(word(before)), self::day(word(1)));
        let year_at = 1 + isize::from(day_after.is_some());
        (year, day) = (self::year(word(year_at)), day_before.or(day_after));
        // On their own, `may`, `march`, `Jan` and `April` are as likely a verb or a person.
        let introduced = ["in", "during", "since", "last", "this", "early", "late", "mid", "of"];
        if year.is_none() && day.is_none() && !introduced.contains(&&*word(-1).to_ascii_lowercase())
        {
            return None;
        }
        month = index as i8 + 1;
        first = if day_before.is_some() { before } else { 0 };
        last = year_at - isize::from(year.is_none());
    }
    Some(Written { year, month: Some(month), day, span: span(first)?.start..span(last)?.end })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Day 19,485 is 8 May 2023, and the question is asked on day 19,700.
    fn days(text: &str) -> Option<(f64, f64)> {
        let period = Period::find(text, UNIX_EPOCH + Duration::from_secs(19_700 * 86_400 + 5))?;
        Some((period.days.start, period.days.end))
    }

    #[test]
    fn a_day_can_be_written_in_many_ways() {
        for text in ["on 8 May, 2023?", "May 8th", "the 8th of may", "2023-05-08", "2023年5月8日"]
        {
            assert_eq!(days(text), Some((19_485.0, 19_486.0)), "{text}");
        }
        assert_eq!(days("what happened in May"), Some((19_478.0, 19_509.0)));
        assert_eq!(days("in 2023"), Some((19_358.0, 19_723.0)));
        assert_eq!(days("我昨天说了什么"), Some((19_699.0, 19_700.0)));
    }

    #[test]
    fn other_words_and_numbers_are_no_date() {
        for text in ["May I ask", "did April call", "port 8080", "v1-2-3", "31 February"] {
            assert_eq!(days(text), None, "{text}");
        }
    }
}
