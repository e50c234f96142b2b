//! What came of an evolution.

use std::fmt::{self, Write};

use serde::Serialize;

use super::plot;
use crate::text::fenced_as;
use crate::{
    Case, CaseSource, Comparison, Evolution, GateResult, Models, Search, Spent, Split, Subject,
};

/// The result of [`Evolution::run`]. It displays as one line.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The skill's name, or `SOUL.md`.
    pub subject: String,
    /// The whole new text, if one passed every gate.
    pub improved: Option<String>,
    /// The evidence for it, or why there is none.
    pub reason: String,
    /// The place, among the search's candidates, of the one that was put through the gates.
    pub finalist: Option<usize>,
    /// How that one differs from the present text.
    pub diff: String,
    /// How it did at each gate, up to the first that it failed.
    pub gates: Vec<GateResult>,
    /// The present text's mean score on the test split.
    pub baseline: Option<f64>,
    /// The two texts on the test split.
    pub comparison: Option<Comparison>,
    /// The search, if it came to one.
    pub search: Option<Search>,
    /// The evaluation set. It may be private, so no other form of the report holds it.
    #[serde(skip)]
    pub cases: Vec<Case>,
    /// How many of the cases were used for what.
    pub split: Split,
    /// Runs of the agent.
    pub rollouts: u64,
    /// Those that had no score after a second try, and were left out.
    pub left_out: u64,
    /// Requests and cost.
    pub spent: Spent,
    /// Whether a cap ended it before any candidate was tested. A higher one could go on from there.
    pub capped: bool,
    /// The models.
    pub models: Models,
    metric: &'static str,
    seed: u64,
}

impl Report {
    pub(super) fn new(evolution: &Evolution) -> Self {
        Self {
            subject: evolution.subject.name().into(),
            improved: None,
            reason: String::new(),
            finalist: None,
            diff: String::new(),
            gates: Vec::new(),
            baseline: None,
            comparison: None,
            search: None,
            cases: Vec::new(),
            split: Split::default(),
            rollouts: 0,
            left_out: 0,
            spent: Spent::default(),
            capped: false,
            models: evolution.models(),
            metric: evolution.metric.name(),
            seed: evolution.seed,
        }
    }

    pub(super) fn set_finalist(
        &mut self,
        index: usize,
        subject: &Subject,
        rewrite: &str,
        gates: Vec<GateResult>,
    ) {
        let new = subject.with_body(rewrite);
        self.diff = hermes_text::unified_diff(subject.file_name(), subject.text(), &new);
        (self.finalist, self.gates) = (Some(index), gates);
    }

    /// The whole report, fit for a pull request: scores, gates, diff, lineage, plot and cost.
    pub fn to_markdown(&self) -> String {
        let mut text = String::new();
        let _ = self.write_result(&mut text).and_then(|()| self.write_method(&mut text));
        text
    }

    /// The validation score of each candidate against the rollouts so far, as an SVG image.
    pub fn to_svg(&self) -> String {
        plot::svg(&self.points(), self.rollouts)
    }

    fn points(&self) -> Vec<(u64, f64)> {
        let candidates = self.search.iter().flat_map(|search| &search.candidates);
        candidates.map(|candidate| (candidate.metric_calls, candidate.score)).collect()
    }

    fn write_result(&self, out: &mut String) -> fmt::Result {
        writeln!(out, "# Evolution of `{}`\n\n{}", self.subject, cell(&self.to_string()))?;
        writeln!(out, "\n## Scores\n\n| Split | Before | After |\n|---|---|---|")?;
        let figure = |score: Option<f64>| score.map_or("not run".into(), |it| format!("{it:.3}"));
        let on_validation = |index: usize| Some(self.search.as_ref()?.candidates.get(index)?.score);
        let before = figure(self.comparison.map(|it| it.before).or(self.baseline));
        writeln!(out, "| Test | {before} | {} |", figure(self.comparison.map(|it| it.after)))?;
        let (before, after) =
            (figure(on_validation(0)), figure(self.finalist.and_then(on_validation)));
        writeln!(out, "| Validation, by which it was chosen | {before} | {after} |")?;
        if self.finalist.is_some() {
            writeln!(out, "\n## Gates\n\n| Gate | Result | Detail |\n|---|---|---|")?;
            for GateResult { gate, passed, detail } in &self.gates {
                let verdict = if *passed { "passed" } else { "failed" };
                writeln!(out, "| {gate} | {verdict} | {} |", cell(detail))?;
            }
            let title = if self.improved.is_some() { "Diff" } else { "Diff, not proposed" };
            writeln!(out, "\n## {title}\n\n{}", fenced_as("diff", &self.diff))?;
        }
        let Some(search) = &self.search else { return Ok(()) };
        writeln!(out, "\n## Lineage\n\n| Candidate | Parent | Validation | Rollouts so far |")?;
        writeln!(out, "|---|---|---|---|")?;
        for (index, candidate) in search.candidates.iter().enumerate() {
            let role = match index {
                0 => " (current)",
                _ if Some(index) == self.finalist => " (finalist)",
                _ => "",
            };
            let parents: Vec<_> = candidate.parents.iter().map(usize::to_string).collect();
            let (score, calls) = (candidate.score, candidate.metric_calls);
            writeln!(out, "| {index}{role} | {} | {score:.3} | {calls} |", parents.join(", "))?;
        }
        let (rounds, stop) = (search.reflections, search.stop);
        writeln!(out, "\nRounds: {rounds}. The search ended because {stop}.")?;
        if !search.refusals.is_empty() {
            writeln!(out, "\nRewrites that were refused before any rollout:\n")?;
            search.refusals.iter().try_for_each(|reason| writeln!(out, "- {}", cell(reason)))?;
        }
        let plot = fenced_as("text", &plot::text(&self.points(), self.rollouts));
        writeln!(out, "\n## Validation score against rollouts\n\n{plot}")
    }

    fn write_method(&self, out: &mut String) -> fmt::Result {
        let Self { spent, rollouts, left_out, split, metric, seed, .. } = self;
        let Spent { input_tokens, output_tokens, failed_calls, unreadable_grades, .. } = spent;
        writeln!(out, "\n## Cost and method\n")?;
        writeln!(out, "- Cost: {spent}; {input_tokens} tokens in and {output_tokens} out.")?;
        writeln!(out, "- Rollouts: {rollouts}. Left out for lack of a score: {left_out}.")?;
        writeln!(
            out,
            "- Failed requests: {failed_calls}. Unreadable grades: {unreadable_grades}."
        )?;
        let sources = [
            (CaseSource::Golden, "golden"),
            (CaseSource::Session, "from sessions"),
            (CaseSource::ModelMade, "model-made"),
        ];
        let sources = sources.iter().filter_map(|(source, name)| {
            let count = self.cases.iter().filter(|case| case.source == *source).count();
            (count > 0).then(|| format!("{count} {name}"))
        });
        let sources = sources.collect::<Vec<_>>().join(", ");
        let sources = if sources.is_empty() { "none" } else { &sources };
        writeln!(out, "- Cases: {sources}. Used: {split}. Metric: {metric}. Seed: {seed}.")?;
        let Models { task, reflection, judge } = &self.models;
        writeln!(
            out,
            "- Models: `{task}` for the task, `{reflection}` to reflect, `{judge}` to judge."
        )
    }
}

/// Text of a model's or a command's on one line, where Markdown makes no link, tag or mention of it.
fn cell(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let line =
        ["\\", "|", "[", "<"].iter().fold(line, |line, c| line.replace(c, &format!("\\{c}")));
    line.replace('@', "(at)")
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.improved {
            Some(_) => write!(f, "Improved on the test split: {}.", self.reason),
            None => write!(f, "No improvement found: {}.", self.reason),
        }
    }
}
