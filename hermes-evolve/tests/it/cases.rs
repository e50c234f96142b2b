//! Where cases come from.

use hermes_core::memory::InMemorySessions;
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::skills::{Author, SkillFiles, SkillFolder, Skills};
use hermes_core::{Agent, UserId};
use hermes_evolve::{Case, CaseSource, Evolution, Metric, Subject};
use serde_json::json;

use crate::support::*;

fn read(bytes: impl AsRef<[u8]>, metric: &Metric) -> Result<Vec<Case>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Case::read_all(&file, metric).map_err(|error| error.to_string())
}

fn lines(count: usize) -> String {
    cases(count).iter().map(|case| serde_json::to_string(case).unwrap() + "\n").collect()
}

#[test]
fn a_bad_set_is_refused_with_its_line() {
    let with = |line: &str| format!("{}\n{line}\n", lines(10));
    for (text, expected) in [
        (" \n".into(), "is empty"),
        (lines(9), "line 9: a set of 9 different cases is too small"),
        (lines(5).repeat(3), "a set of 5 different"),
        (with("{input: 1}"), "line 12: not valid JSON"),
        (with("[1]"), "line 12: expected an object"),
        (with(r#"{"prompt": "a", "expected": "b"}"#), "line 12: `input` is missing"),
        (with(r#"{"input": " ", "expected": "b"}"#), "line 12: `input` is empty"),
        (with(r#"{"input": "a", "rubric": "b"}"#), "line 12: the exact metric needs `expected`"),
        (with(r#"{"input": "a", "rubric": 3}"#), "line 12: `rubric` must be text"),
        (with(r#"{"input": "word001", "expected": "b"}"#), "line 12: line 2 has the same input"),
        (with(&json!({"input": "a".repeat(32_001), "expected": "b"}).to_string()), "over 32,000"),
    ] {
        let error = read(text, &Metric::Exact).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert!(read(with(r#"{"input": "a"}"#), &Metric::Judge).unwrap_err().contains("line 12"));
}

#[test]
fn a_set_reads_the_same_however_it_was_saved() {
    let text = format!("\u{feff}{}", lines(10).replace('\n', "\r\n"));
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(text, &Metric::Exact).unwrap(), cases(10));
    assert_eq!(read(wide, &Metric::Exact).unwrap(), cases(10));
    let loose = lines(9) + r#"{"input": "6*7", "expected": 42, "rubric": ["a", "b"], "id": 1}"#;
    let expected = Case::new("6*7").with_expected("42").with_rubric("a\nb");
    assert_eq!(read(loose, &Metric::Exact).unwrap()[9], expected);
}

#[tokio::test]
async fn sessions_give_the_owners_requests_for_the_skill_with_secrets_masked() {
    let folder = tempfile::tempdir().unwrap();
    let skills = Skills::new(SkillFolder::open(folder.path()).unwrap());
    skills.create("echo", None, SkillFiles::new(skill().text()), &Author::person()).await.unwrap();
    let model =
        ScriptedProvider::from_fn(|request| match request.messages.last().unwrap().text() {
            text if text.starts_with("Echo") => {
                ScriptedReply::call("skill_view", json!({"name": "echo"}))
            }
            _ => ScriptedReply::text("Done."),
        });
    let builder = Agent::builder(model).skills(skills.clone());
    let agent = builder.sessions(InMemorySessions::default()).build().unwrap();
    let key = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    for (user, requests) in [
        (UserId::owner(), vec!["Hello".into(), format!("Echo {key}"), "No, in capitals".into()]),
        (UserId::owner(), vec!["What time is it?".into()]),
        ("ana".into(), vec!["Echo my diary".to_owned()]),
    ] {
        let session = agent.session().user(user).start().await.unwrap();
        for request in requests {
            session.send(request).await.unwrap();
        }
    }
    let session = agent.session().start().await.unwrap();
    session.send(session.attach_skill("echo", "this one").await.unwrap()).await.unwrap();

    let store = &**agent.sessions().unwrap();
    let mut cases = skill().cases_from_sessions(store, &skills).await.unwrap();
    cases.sort_by_key(|case| case.input.clone());
    let inputs: Vec<_> = cases.iter().map(|case| case.input.as_str()).collect();
    assert_eq!(inputs, ["Echo [REDACTED_SECRET]", "this one"]);
    assert!(cases[0].rubric.as_ref().unwrap().ends_with("No, in capitals"));
    assert_eq!(cases[0].source, CaseSource::Session);
    assert_eq!(
        Subject::soul("Be kind.").cases_from_sessions(store, &skills).await.unwrap().len(),
        3
    );
}

#[tokio::test]
async fn made_up_cases_are_marked_and_too_few_are_an_error() {
    let mut replies =
        vec![json!({"cases": &cases(20)[8..]}).to_string(), "Sorry.".into(), lines(12)];
    let writer = model(move |_| replies.pop().unwrap_or_else(|| STRONG.into()));
    let evolution =
        Evolution::new(skill(), model(echo)).with_metric(Metric::Exact).with_synthesis(20);
    let run = evolution.clone().with_reflection_model(writer).with_judge_model(grading(1.0));
    let report = run.run().await.unwrap();
    assert!(report.cases.iter().all(|case| case.source == CaseSource::ModelMade));
    assert!(report.improved.is_some() && report.to_markdown().contains("20 model-made"));

    let error = evolution.with_reflection_model(model(|_| lines(3))).run().await.unwrap_err();
    assert!(error.to_string().contains("did not write the cases"), "{error}");
}
