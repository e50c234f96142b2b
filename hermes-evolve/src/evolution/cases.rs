//! Evaluation sets: reading one, and splitting it.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Comparison, EvolveError, Metric};

const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_CASES: usize = 10_000;
pub(super) const MAX_FIELD_BYTES: usize = 32_000;
pub(super) const MIN_VALIDATION: usize = 2;

/// A request for the agent, with what a good answer is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Case {
    /// The user's message.
    pub input: String,
    /// The right answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    /// What a judge is to look for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rubric: Option<String>,
    /// Where it comes from.
    #[serde(default)]
    pub source: CaseSource,
}

/// Where a [`Case`] comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CaseSource {
    /// The user supplied it.
    #[default]
    Golden,
    /// It is a request from a real conversation.
    Session,
    /// A model made it up.
    ModelMade,
}

impl Case {
    /// The fewest different cases that can be split: six to test on, two to rank by and two to
    /// learn from.
    #[doc(hidden)]
    pub const MIN: usize = Comparison::MIN_PAIRS + 2 * MIN_VALIDATION;

    /// A case with no answer or rubric yet.
    pub fn new(input: impl Into<String>) -> Self {
        Self { input: input.into(), expected: None, rubric: None, source: CaseSource::Golden }
    }

    /// Sets the right answer.
    pub fn with_expected(self, expected: impl Into<String>) -> Self {
        Self { expected: Some(expected.into()), ..self }
    }

    /// Sets the rubric.
    pub fn with_rubric(self, rubric: impl Into<String>) -> Self {
        Self { rubric: Some(rubric.into()), ..self }
    }

    /// Reads a file of JSON lines, each with `input` and with what `metric` needs. It may have
    /// 10,000 cases, 32 MiB, and 32,000 bytes in a field. An error names the line at fault.
    pub fn read_all(path: impl AsRef<Path>, metric: &Metric) -> Result<Vec<Self>, EvolveError> {
        let path = path.as_ref();
        let text = hermes_files::read_text(path, MAX_FILE_BYTES).map_err(EvolveError::invalid)?;
        parse(text.as_str(), metric)
            .map_err(|fault| EvolveError::invalid(format!("{}{fault}", path.display())))
    }

    pub(super) fn from_json(value: &Value, metric: &Metric) -> Result<Self, String> {
        if !value.is_object() {
            return Err(r#"expected an object such as {"input": "…", "expected": "…"}"#.into());
        }
        let input = value["input"].as_str().ok_or("`input` is missing, or is not text")?;
        let expected = match &value["expected"] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        let rubric = match &value["rubric"] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            Value::Array(items) if items.iter().all(Value::is_string) => {
                Some(items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"))
            }
            _ => return Err("`rubric` must be text, or a list of texts".into()),
        };
        let stated = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let source = CaseSource::deserialize(&value["source"]).unwrap_or_default();
        let case = Self {
            input: input.into(),
            expected: stated(expected),
            rubric: stated(rubric),
            source,
        };
        case.check(metric).map(|()| case)
    }

    pub(super) fn check(&self, metric: &Metric) -> Result<(), String> {
        let fields = [Some(&self.input), self.expected.as_ref(), self.rubric.as_ref()];
        Err(match (metric, &self.expected, &self.rubric) {
            _ if self.input.trim().is_empty() => "`input` is empty",
            _ if fields.iter().flatten().any(|text| text.len() > MAX_FIELD_BYTES) => {
                "a field is over 32,000 bytes"
            }
            (Metric::Exact, None, _) => "the exact metric needs `expected`; add it, or use a judge",
            (Metric::Judge, None, None) => "it needs `expected` or `rubric`",
            _ => return Ok(()),
        }
        .into())
    }
}

/// The error goes on from a file's name.
fn parse(text: &str, metric: &Metric) -> Result<Vec<Case>, String> {
    let mut cases = Vec::new();
    let mut first = HashMap::new();
    let mut last_line = 0;
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let fault = |why: String| format!(", line {number}: {why}");
        let value = serde_json::from_str(line.trim_start_matches('\u{feff}')).map_err(|error| {
            fault(format!("not valid JSON at column {}; write one object a line", error.column()))
        })?;
        let case = Case::from_json(&value, metric).map_err(fault)?;
        let (at, line) =
            *first.entry(case.input.trim().to_owned()).or_insert((cases.len(), number));
        match cases.get(at) {
            None if at == MAX_CASES => return Err(fault("a set may have 10,000 cases".into())),
            None => cases.push(case),
            Some(Case { expected, rubric, .. })
                if (expected, rubric) == (&case.expected, &case.rubric) => {}
            Some(_) => {
                return Err(fault(format!("line {line} has the same input with another answer")));
            }
        }
        last_line = number;
    }
    match cases.len() {
        0 => Err(format!(" is empty; it needs at least {} cases, one a line", Case::MIN)),
        count if count < Case::MIN => Err(format!(" ends at line {last_line}: {}", too_few(count))),
        _ => Ok(cases),
    }
}

pub(super) fn too_few(count: usize) -> String {
    format!(
        "a set of {count} different cases is too small to split into train, validation and test; \
         at least {} are needed",
        Case::MIN
    )
}

/// No input may be in two splits.
pub(super) fn drop_repeats(cases: &mut Vec<Case>) {
    let mut seen = HashSet::new();
    cases.retain(|case| seen.insert(case.input.trim().to_owned()));
}

/// How many cases there are for each purpose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Split {
    /// For reflection to learn from.
    pub train: usize,
    /// For ranking the candidates.
    pub validation: usize,
    /// For the final comparison. The search never sees them.
    pub test: usize,
}

impl Split {
    /// The test gets most, since a gain that it is too small to show is thrown away.
    pub(super) fn of(count: usize) -> Self {
        let test = (count * 2 / 5).max(Comparison::MIN_PAIRS);
        let validation = (count.saturating_sub(test) * 2 / 5).max(MIN_VALIDATION);
        Self { train: count.saturating_sub(test + validation), validation, test }
    }

    /// Made smaller, so that a run of so many rollouts has most of them left for its search.
    pub(super) fn within(self, rollouts: usize) -> Self {
        Self {
            test: self.test.min((rollouts / 6).max(Comparison::MIN_PAIRS)),
            validation: self.validation.min((rollouts / 10).max(MIN_VALIDATION)),
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, ..Config::default() })]

        #[test]
        fn a_written_set_reads_back_and_a_cut_line_is_named(
            texts in prop::collection::vec("\\PC{0,12}", 10..20),
            at in 0_usize..10,
        ) {
            let case = |(number, text)| Case::new(format!("{number} {text}")).with_expected("\"a\"\n");
            let cases: Vec<_> = texts.iter().enumerate().map(case).collect();
            let mut lines: Vec<_> = cases.iter().map(|c| serde_json::to_string(c).unwrap()).collect();
            prop_assert_eq!(parse(&lines.join("\n"), &Metric::Exact).unwrap(), cases);
            lines[at].pop();
            let fault = parse(&lines.join("\n"), &Metric::Exact).unwrap_err();
            let expected = format!(", line {}:", at + 1);
            prop_assert!(fault.starts_with(&expected));
        }

        #[test]
        fn a_split_uses_every_case_once(count in Case::MIN..MAX_CASES) {
            let Split { train, validation, test } = Split::of(count);
            prop_assert!(train >= 2 && validation >= 2 && test >= 6);
            prop_assert_eq!(train + validation + test, count);
        }
    }
}
