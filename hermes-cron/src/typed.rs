//! Numbers and switches as a person, or a spreadsheet, writes them in a job.

use hermes_core::types::text::yes_or_no;
use serde_json::Value;

const NUMBERS: [&str; 5] =
    ["/schedule/minutes", "/repeat/times", "/repeat/completed", "/max_turns", "/timeout_seconds"];
const SWITCHES: [&str; 2] = ["/enabled", "/no_agent"];

/// The job with `"30"` and `30.0` as `30`, and `"Yes"` as `true`. What is in doubt stays as it is.
pub(crate) fn as_meant(mut job: Value) -> Value {
    let mut mend = |path, meaning: fn(&str) -> Option<Value>| {
        let Some(value) = job.pointer_mut(path) else { return };
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if let Some(meant) = meaning(text.trim()) {
            *value = meant;
        }
    };
    for path in NUMBERS {
        mend(path, |text| {
            Some(text.strip_suffix(".0").unwrap_or(text).parse::<i64>().ok()?.into())
        });
    }
    for path in SWITCHES {
        mend(path, |text| yes_or_no(text).map(Value::from));
    }
    job
}
