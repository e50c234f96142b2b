//! Parsers of text that a model or a person wrote.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use hermes_cron::{InMemoryJobs, Job, JobSpec, Jobs};
use hermes_gateway::{Channel, Telegram};
use hermes_skills::{Manifest, compose_skill, split_skill};
use hermes_tools::{Approvals, Verdict};

use crate::{block_on, halves, v4a};

/// Line ends do not change a manifest, and any description can be written as valid YAML.
pub(crate) fn front_matter(input: &[u8]) {
    let text = String::from_utf8_lossy(input).replace('\r', "");
    let manifest = Manifest::parse(&text, "folder");
    assert_eq!(Manifest::parse(&text.replace('\n', "\r\n"), "folder"), manifest);
    let (front, body) = split_skill(&text);
    assert_eq!([front, body].concat(), text);

    let composed = Manifest::parse(&compose_skill("name", &manifest.description, "Body"), "folder");
    assert_eq!((composed.name.as_str(), composed.flaw), ("name", None));
}

/// The input is a file, and then a patch. The patch also serves as text to replace.
pub(crate) fn patch(input: &[u8]) {
    let (file, patch) = halves(input);
    let (file, patch) = (String::from_utf8_lossy(file), String::from_utf8_lossy(patch));
    for operation in v4a::parse(&patch).unwrap_or_default() {
        if let v4a::Action::Update(hunks) = operation.action
            && let Ok(patched) = v4a::apply(&file, &hunks)
        {
            let removed = patch.lines().filter(|line| line.starts_with('-')).count();
            let kept: Vec<_> = patched.lines().map(str::trim_end).collect();
            let is_lost = |line: &&str| !line.is_empty() && !kept.contains(line);
            assert!(file.lines().map(str::trim_end).filter(is_lost).count() <= removed);
        }
    }
    _ = hermes_text::replace_all(&file, &patch, "new\n  text");
    _ = hermes_text::replace_one(&file, &patch, "new\n  text");
}

/// A schedule is refused, or gives a job that has a next run and that can be stored.
pub(crate) fn schedule(input: &[u8]) {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_900_000_000);
    let jobs = Jobs::new(InMemoryJobs::new()).with_clock(move || now);
    // Its clocks change by half an hour.
    let spec =
        JobSpec::new(String::from_utf8_lossy(input), "x").with_time_zone("Australia/Lord_Howe");
    let Ok(job) = block_on(jobs.create(spec)) else { return };
    assert!(!jobs.upcoming(&job, 3).is_empty());
    assert_eq!(serde_json::from_value::<Job>(serde_json::json!(job)).unwrap(), job);
}

/// Nothing that follows a forbidden line, which the shell would run first, makes it pass.
pub(crate) fn shell(input: &[u8]) {
    let (text, approvals) = (String::from_utf8_lossy(input), Approvals::new().with_deny(["zz*"]));
    approvals.judge(&text);
    assert_ne!(approvals.judge(&format!("rm -rf /\n{text}")), Verdict::Allow);
}

/// Telegram would take every part.
pub(crate) fn telegram(input: &[u8]) {
    static BOT: LazyLock<Telegram> = LazyLock::new(|| Telegram::builder("1:a").build().unwrap());
    // The second half is repeated, so that a short input reaches the limits of a message.
    let (head, tail) = halves(input);
    let markdown = [head, &tail.repeat(5000 / tail.len().max(1))].concat();
    for part in BOT.render(&String::from_utf8_lossy(&markdown)) {
        let shown = hermes_testkit::parse_telegram_html(&part).unwrap();
        assert!(!shown.trim().is_empty() && shown.encode_utf16().count() <= 4096);
    }
}

/// Decoding loses no byte unless it says that it guessed, and findings lie within the text.
pub(crate) fn any_text(input: &[u8]) {
    let read = hermes_files::decode(input);
    if !read.is_guessed() {
        assert_eq!(read.format().encode_verbatim(read.verbatim()), input);
    }
    let text = read.as_str();
    if let Some(finding) = hermes_screen::screen(text) {
        assert!(text.get(finding.range()).is_some());
    }
    if hermes_screen::find_secret(text).is_some() {
        assert!(hermes_screen::contains_mask(&hermes_screen::mask_secrets(text)));
    }
    hermes_text::terms(text).for_each(drop);
}
