//! A skill that lacks one rule, and models that act on what they are told.

use hermes_core::providers::ChatRequest;
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::skills::{SkillFiles, compose_skill};
use hermes_core::tools::LocalEnv;
use hermes_evolve::{Case, Evolution, Metric, Subject};

pub(crate) const WEAK: &str = "Repeat the user's word.";
pub(crate) const STRONG: &str = "Repeat the user's word in capitals.";

pub(crate) fn skill() -> Subject {
    Subject::skill("echo", SkillFiles::new(compose_skill("echo", "Repeat a word.", WEAK)))
}

pub(crate) fn cases(count: usize) -> Vec<Case> {
    let case = |n| Case::new(format!("word{n:03}")).with_expected(format!("WORD{n:03}"));
    (0..count).map(case).collect()
}

pub(crate) fn prompt(request: &ChatRequest) -> String {
    request.messages[0].text().into_owned()
}

pub(crate) fn model(
    mut reply: impl FnMut(&ChatRequest) -> String + Send + 'static,
) -> ScriptedProvider {
    ScriptedProvider::from_fn(move |request| ScriptedReply::text(reply(request)))
}

pub(crate) fn echo(request: &ChatRequest) -> String {
    let word = prompt(request);
    if request.system.contains("capitals") { word.to_uppercase() } else { word }
}

pub(crate) fn rewriting(text: &str) -> ScriptedProvider {
    let reply = format!("```\n{text}\n```");
    model(move |_| reply.clone())
}

pub(crate) fn grading(score: f64) -> ScriptedProvider {
    model(move |_| format!(r#"{{"feedback": "So it is.", "score": {score}}}"#))
}

/// An evolution whose reflection always gives `rewrite`.
pub(crate) fn evolution(task: impl hermes_core::Provider + 'static, rewrite: &str) -> Evolution {
    Evolution::new(skill(), task)
        .with_reflection_model(rewriting(rewrite))
        .with_judge_model(grading(1.0))
        .with_metric(Metric::Exact)
        .with_cases(cases(20))
        .with_max_rounds(2)
}

pub(crate) fn with_shell(evolution: Evolution) -> Evolution {
    evolution.with_setup(async |builder, trial| Ok(builder.env(LocalEnv::new(trial.workspace))))
}
