//! Reading schedules, and the times that they give.

use hermes_cron::{CronError, CronErrorKind, InMemoryJobs, Job, JobSpec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::support::{Clock, FRIDAY};

fn plan(now: &str, zone: &str, schedule: &str) -> Result<(Job, Vec<String>), CronError> {
    let jobs = Clock::at(now).jobs(InMemoryJobs::new());
    let job = futures::FutureExt::now_or_never(
        jobs.create(JobSpec::new(schedule, "x").with_time_zone(zone)),
    );
    let job = job.unwrap()?;
    let times = jobs.upcoming(&job, 3).iter().map(|time| time.readable()).collect();
    Ok((job, times))
}

fn times(now: &str, zone: &str, schedule: &str) -> Vec<String> {
    plan(now, zone, schedule).unwrap().1
}

#[test]
fn weekdays_are_monday_to_friday_and_sunday_is_both_0_and_7() {
    assert_eq!(
        times("2030-01-03T00:00Z", "UTC", "0 9 * * 1-5"),
        [
            "Thu 2030-01-03 09:00 +00:00",
            "Fri 2030-01-04 09:00 +00:00",
            "Mon 2030-01-07 09:00 +00:00"
        ]
    );
    for sunday in ["0 9 * * 0", "0 9 * * 7", "0 9 * * SUN", "0 9 * * sun-sun"] {
        assert_eq!(times(FRIDAY, "UTC", sunday)[0], "Sun 2030-01-06 09:00 +00:00");
    }
}

#[test]
fn every_way_of_writing_a_schedule_is_stored_in_the_originals_terms() {
    for (text, stored, first) in [
        ("30m", "once in 30m", "Fri 2030-01-04 15:00"),
        ("in 2 hours", "once in 2 hours", "Fri 2030-01-04 16:30"),
        ("1h30m", "once in 1h30m", "Fri 2030-01-04 16:00"),
        ("2030-02-01T09:00", "once at 2030-02-01 09:00", "Fri 2030-02-01 09:00"),
        ("2030-02-01 09:00:00", "once at 2030-02-01 09:00", "Fri 2030-02-01 09:00"),
        ("Once at 2030-02-01 09:00", "once at 2030-02-01 09:00", "Fri 2030-02-01 09:00"),
        ("2030-02-01T09:00:00Z", "once at 2030-02-01 09:00", "Fri 2030-02-01 14:30"),
        ("tomorrow at 9:15 pm", "once at 2030-01-05 21:15", "Sat 2030-01-05 21:15"),
        ("Every 2h", "every 120m", "Fri 2030-01-04 16:30"),
        ("every hour", "every 60m", "Fri 2030-01-04 15:30"),
        (" 0  8 * * mon-fri ", "0 8 * * 1-5", "Mon 2030-01-07 08:00"),
        ("0 8 ? feb sat-sun", "0 8 * 2 6-7", "Sat 2030-02-02 08:00"),
        ("@daily", "0 0 * * *", "Sat 2030-01-05 00:00"),
        ("every weekday at 8am", "0 8 * * 1-5", "Mon 2030-01-07 08:00"),
        ("daily at 12am", "0 0 * * *", "Sat 2030-01-05 00:00"),
        ("Tuesdays and thurs at 17:30", "30 17 * * 2,4", "Tue 2030-01-08 17:30"),
        ("0 0 29 2 *", "0 0 29 2 *", "Sun 2032-02-29 00:00"),
        ("0 0 L * *", "0 0 L * *", "Thu 2030-01-31 00:00"),
    ] {
        let (job, times) = plan(FRIDAY, "Asia/Kolkata", text).unwrap();
        assert_eq!(
            (job.schedule.to_string().as_str(), &times[0]),
            (stored, &format!("{first} +05:30"))
        );
        assert_eq!(times.len(), if job.schedule.is_once() { 1 } else { 3 }, "{text}");
    }
}

#[test]
fn what_is_invalid_or_can_never_fire_is_refused_with_the_reason() {
    for (text, reason) in [
        ("", "not a valid schedule"),
        ("whenever", "not a valid schedule"),
        ("monday at 9", "not a valid schedule"),
        ("every day at 25:00", "not a valid schedule"),
        ("every weekday at 8am IST", "give that as `timezone`"),
        ("2030-02-30T09:00", "not a valid schedule"),
        ("-5m", "not a valid schedule"),
        ("61 * * * *", "minute (0-59)"),
        ("0 9 * * 8", "not a valid cron expression"),
        ("*/0 * * * *", "not a valid cron expression"),
        ("0 9 * *", "has 4 fields"),
        ("0 0 9 * * 1-5", "has 6 fields"),
        ("0 0 30 2 *", "can never fire"),
        ("0 0 31 4,6 *", "can never fire"),
        ("2020-01-01T09:00", "in the past"),
        ("every 0m", "from 1 minute"),
        ("every 30s", "whole number of minutes"),
        ("99999999999999999999999d", "to 10 years"),
        (&"* ".repeat(1000), "at most 200"),
    ] {
        let error = plan(FRIDAY, "UTC", text).unwrap_err();
        assert_eq!(error.kind(), CronErrorKind::Invalid);
        assert!(error.to_string().contains(reason), "{text}: {error}");
    }
    for (zone, hint) in [
        ("IST", "Asia/Kolkata"),
        ("new york", "as America/New_York"),
        ("../../etc/passwd", "IANA"),
        ("Etc/Unknown", "IANA"),
    ] {
        let error = plan(FRIDAY, zone, "30m").unwrap_err().to_string();
        assert!(error.contains("not a known time zone") && error.contains(hint), "{error}");
    }
}

#[test]
fn a_time_in_a_daylight_saving_gap_runs_when_the_gap_ends() {
    assert_eq!(
        times("2030-03-09T00:00-05:00", "America/New_York", "30 2 * * *"),
        [
            "Sat 2030-03-09 02:30 -05:00",
            "Sun 2030-03-10 03:00 -04:00",
            "Mon 2030-03-11 02:30 -04:00"
        ]
    );
    assert_eq!(
        times("2030-03-10T01:00-05:00", "America/New_York", "*/30 * * * *"),
        [
            "Sun 2030-03-10 01:30 -05:00",
            "Sun 2030-03-10 03:00 -04:00",
            "Sun 2030-03-10 03:30 -04:00"
        ]
    );
    assert_eq!(
        times(FRIDAY, "America/New_York", "2030-03-10T02:30"),
        ["Sun 2030-03-10 03:30 -04:00"]
    );
}

#[test]
fn a_time_that_comes_twice_runs_once_unless_the_job_runs_by_wildcard() {
    assert_eq!(
        times("2030-11-03T00:00-04:00", "America/New_York", "30 1,13 * * *"),
        [
            "Sun 2030-11-03 01:30 -04:00",
            "Sun 2030-11-03 13:30 -05:00",
            "Mon 2030-11-04 01:30 -05:00"
        ]
    );
    for hourly in ["30 * * * *", "every 1h"] {
        assert_eq!(
            times("2030-11-03T00:30-04:00", "America/New_York", hourly),
            [
                "Sun 2030-11-03 01:30 -04:00",
                "Sun 2030-11-03 01:30 -05:00",
                "Sun 2030-11-03 02:30 -05:00"
            ]
        );
    }
}

#[test]
fn the_originals_sixth_field_is_the_second() {
    let record = json!({"id": "a", "schedule": {"kind": "cron", "expr": "0 9 * * * 30"}, "next_run_at": FRIDAY});
    let jobs = Clock::at(FRIDAY).jobs(InMemoryJobs::new());
    let times = jobs.upcoming(&serde_json::from_value(record).unwrap(), 2);
    assert_eq!(times[1].to_string(), "2030-01-04T09:00:30+00:00");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_refused_or_gives_a_job_that_reads_back(
        text in prop_oneof![
            "\\PC{0,30}",
            "(once |in |at |every |İ){0,3}[0-9]{0,22} ?(m|h|d|w|s|am|pm|:[0-9]{2}|weekday|界){0,2}",
            "([0-9]{1,2}|\\*)([-/,][0-9]{1,2})?( ([0-9]|\\*|l|w|fri|\\?)([-/,#][0-9])?){4}",
            "[-+]?[0-9]{4,6}-[01][0-9]-[0-3][0-9](T[0-2][0-9]:[0-6][0-9])?(Z|[-+][0-2][0-9]:30)?",
        ],
    ) {
        if let Ok((job, times)) = plan(FRIDAY, "Australia/Lord_Howe", &text) {
            prop_assert!(!times.is_empty());
            prop_assert_eq!(&serde_json::from_value::<Job>(json!(job)).unwrap(), &job);
        }
    }

    #[test]
    fn a_daily_job_runs_once_on_each_day_round_a_change_of_clocks(
        minute in 0..60, hour in 0..5,
        (zone, start) in prop::sample::select(vec![
            ("Europe/London", "2030-03-29T12:00Z"), ("Europe/London", "2030-10-25T12:00Z"),
            ("Australia/Lord_Howe", "2030-04-05T00:00Z"), ("America/Santiago", "2030-09-06T15:00Z"),
        ]),
    ) {
        let mut days = times(start, zone, &format!("{minute} {hour} * * *"));
        days.iter_mut().for_each(|time| time.truncate(3));
        prop_assert_eq!(days, ["Sat", "Sun", "Mon"]);
    }
}
