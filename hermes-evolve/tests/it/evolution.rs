//! Whole runs through the agent loop.

use std::collections::HashSet;

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{ProviderError, ProviderErrorKind};
use hermes_core::types::Usage;
use hermes_evolve::{Evolution, EvolveErrorKind, Meter, Metric, Subject};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_weak_skill_gains_and_reflection_sees_only_training_cases() {
    let (task, reflection) = (model(echo), rewriting(STRONG));
    let run = evolution(task.clone(), "").with_reflection_model(reflection.clone()).run();
    let report = tokio::spawn(run).await.unwrap().unwrap();
    assert_eq!(report.improved, Some(skill().text().replace(WEAK, STRONG)));
    assert_eq!(report.comparison.map(|it| (it.pairs, it.before, it.after)), Some((8, 0.0, 1.0)));

    let shown = prompt(&reflection.requests()[0]);
    assert!(shown.contains(WEAK) && shown.contains("had to be exactly: WORD"));
    let held_out: HashSet<_> = task.requests()[..8 + 4].iter().map(prompt).collect();
    assert!(held_out.len() == 12 && !held_out.iter().any(|word| shown.contains(word)));

    let markdown = report.to_markdown();
    for part in ["| Test | 0.000 | 1.000 |", &format!("+{STRONG}"), "| 1 (finalist) | 0 |", "1.0 |"]
    {
        assert!(markdown.contains(part), "{part} in {markdown}");
    }
    assert!(!markdown.contains("word0") && report.to_svg().matches("<circle").count() == 2);
}

#[tokio::test]
async fn a_soul_is_improved_too_and_one_that_passes_is_left_alone() {
    let run = |soul| {
        let evolution = Evolution::new(Subject::soul(soul), model(echo)).with_metric(Metric::Exact);
        let evolution = evolution.with_reflection_model(rewriting(STRONG));
        evolution.with_judge_model(grading(1.0)).with_cases(cases(10)).run()
    };
    assert_eq!(run(WEAK).await.unwrap().improved, Some(format!("{STRONG}\n")));
    let report = run(STRONG).await.unwrap();
    assert_eq!((report.improved, report.baseline, report.rollouts), (None, Some(1.0), 6));
}

#[tokio::test]
async fn a_judge_grades_and_what_it_garbles_is_counted_not_scored() {
    let mut garbled = None;
    let judge = model(move |request| {
        let question = prompt(request);
        assert!(question.starts_with("Grade") != question.contains(STRONG));
        let word = question.split("Input: ").nth(1).map(|rest| rest[..7].to_owned());
        match word {
            Some(word) if *garbled.get_or_insert(word.clone()) == word => r#"{"score": 7}"#.into(),
            Some(word) if question.contains(&format!("Answer: {word}")) => {
                r#"I think: ```json {"feedback": "Too quiet.", "score": 0.25} ```"#.into()
            }
            _ => r#"{"feedback": "Good.", "score": "1"}"#.into(),
        }
    });
    let reflection = rewriting(STRONG);
    let evolution = evolution(model(echo), "").with_reflection_model(reflection.clone());
    let report = evolution.with_metric(Metric::Judge).with_judge_model(judge).run().await.unwrap();
    assert_eq!(report.comparison.map(|it| (it.pairs, it.before, it.after)), Some((7, 0.25, 1.0)));
    assert_eq!((report.left_out, report.spent.unreadable_grades), (2, 8));
    assert!(prompt(&reflection.requests()[0]).contains("Too quiet."));
}

#[tokio::test]
async fn a_command_sees_the_answer_and_a_fresh_workspace() {
    let writer = ScriptedProvider::from_fn(|request| match request.messages.len() {
        1 => ScriptedReply::call(
            "terminal",
            json!({"command": format!("echo {} >> out", echo(request))}),
        ),
        _ => ScriptedReply::text("It's $(done)."),
    });
    let check = r#"[[ $(cat) == "It's \$(done)." && $EVAL_OUTPUT == It* ]] || exit 1
        [[ $(cat out) == "$EVAL_EXPECTED" ]] || echo '{"score": 0.5, "feedback": "Louder."}'"#;
    let reflection = rewriting(STRONG);
    let run = with_shell(evolution(writer, "")).with_reflection_model(reflection.clone());
    let report = run.clone().with_metric(Metric::command(check)).run().await.unwrap();
    assert_eq!(report.comparison.map(|it| (it.before, it.after)), Some((0.5, 1.0)));
    let shown = prompt(&reflection.requests()[0]);
    assert!(shown.contains("Call: terminal") && shown.contains("Louder."));

    let error = run.with_metric(Metric::command("./absent.sh")).run().await.unwrap_err();
    assert!(error.to_string().contains("full path"));
}

#[tokio::test]
async fn a_short_outage_is_retried_and_a_long_one_is_an_error() {
    let failing = |kind, mut failures: u32| {
        ScriptedProvider::from_fn(move |request| {
            failures = failures.saturating_sub(1);
            match failures {
                0 => ScriptedReply::text(echo(request)),
                _ => ScriptedReply::error(ProviderError::new(kind, "not now")),
            }
        })
    };
    let run = |kind, failures| evolution(failing(kind, failures), STRONG).run();
    let report = run(ProviderErrorKind::Overloaded, 5).await.unwrap();
    assert_eq!((report.comparison.unwrap().pairs, report.left_out), (8, 0));
    let error = run(ProviderErrorKind::Overloaded, 999).await.unwrap_err();
    assert!(error.kind() == EvolveErrorKind::Unavailable && error.to_string().contains("not now"));
    assert_eq!(run(ProviderErrorKind::Auth, 2).await.unwrap_err().kind(), EvolveErrorKind::Denied);
}

#[tokio::test]
async fn every_cap_holds_and_leaves_room_for_the_final_test() {
    for (calls, cost, gains) in
        [(1, 9.0, false), (20, 9.0, false), (40, 9.0, true), (999, 0.2, false), (999, 0.5, true)]
    {
        let usage = Usage::new(1, 1).with_cost_usd(0.01);
        let all = ScriptedProvider::from_fn(move |request| {
            let reply = match prompt(request) {
                text if text.contains("Reply with only a JSON") => r#"{"score": 1}"#.into(),
                text if text.contains("rewrite") => STRONG.into(),
                _ => echo(request),
            };
            ScriptedReply::text(reply).with_usage(usage)
        });
        let meter = Meter::new().with_max_calls(calls).with_max_cost_usd(cost);
        let evolution = Evolution::new(skill(), meter.wrap(all.clone())).with_meter(meter);
        let evolution = evolution.with_metric(Metric::Exact).with_cases(cases(200));
        assert!(evolution.estimate().unwrap().calls <= calls);
        let report = evolution.run().await.unwrap();
        assert_eq!(report.spent.calls as usize, all.requests().len());
        assert!(report.spent.calls <= calls && report.spent.cost_usd <= cost + 1e-9);
        assert_eq!(report.improved.is_some(), gains, "{calls} calls, ${cost}: {report}");
    }
}
