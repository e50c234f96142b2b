//! Cases that a model makes up.

use hermes_core::Provider;
use hermes_core::providers::{ChatRequest, ProviderExt};
use hermes_core::types::text::preview;
use serde_json::Value;

use super::cases::{drop_repeats, too_few};
use crate::text::{fenced, json_objects};
use crate::{Case, CaseSource, EvolveError, EvolveErrorKind, Metric, Subject};

pub(super) const PER_REQUEST: usize = 15;
/// Requests that may bring nothing new.
const MAX_MISSES: usize = 3;

/// `cases`, with more up to `count`.
pub(super) async fn top_up(
    mut cases: Vec<Case>,
    count: usize,
    subject: &Subject,
    metric: &Metric,
    model: &dyn Provider,
) -> Result<Vec<Case>, EvolveError> {
    let (mut misses, mut cause) = (0, String::new());
    while cases.len() < count && misses < MAX_MISSES {
        let had = cases.len();
        let prompt = prompt(&cases, (count - had).min(PER_REQUEST), subject, metric);
        match model.complete(&ChatRequest::new([prompt])).await.map_err(EvolveError::from) {
            Ok(reply) => {
                cases.extend(read(&reply.message.text(), metric));
                drop_repeats(&mut cases);
                cases.truncate(count);
                cause = "its replies held too few".into();
            }
            Err(error) if error.kind() == EvolveErrorKind::Unavailable => cause = error.to_string(),
            Err(error) => return Err(error),
        }
        misses += usize::from(cases.len() == had);
    }
    if cases.len() < Case::MIN {
        let message =
            format!("the model did not write the cases ({cause}): {}", too_few(cases.len()));
        return Err(EvolveError::unavailable(message));
    }
    Ok(cases)
}

fn prompt(cases: &[Case], count: usize, subject: &Subject, metric: &Metric) -> String {
    let check = match metric {
        Metric::Judge => r#""rubric": "what a good answer must do, specific to this request""#,
        _ => r#""expected": "the one right reply, to the letter""#,
    };
    let mut prompt = format!(
        "Write {count} test cases for an assistant that works from these instructions:\n{}\n\n\
         Each is a realistic request that is complete in itself: the assistant starts in an empty \
         folder and cannot ask back. Vary them, and include hard ones that the instructions may not \
         cover well. Reply with one JSON object a line, and nothing else:\n\
         {{\"input\": \"the request\", {check}}}",
        fenced(subject.text())
    );
    if !cases.is_empty() {
        let recent = cases.iter().rev().take(40).map(|case| preview(&case.input, 120));
        let recent = recent.collect::<Vec<_>>().join("\n");
        prompt += &format!("\n\nThese exist already, so write others:\n{}", fenced(&recent));
    }
    prompt
}

/// Lines, a list, or a list within an object.
fn read(reply: &str, metric: &Metric) -> Vec<Case> {
    let objects = json_objects(reply);
    let lists = objects.iter().filter_map(Value::as_object).flat_map(|object| object.values());
    let all = objects.iter().chain(lists.filter_map(Value::as_array).flatten());
    let cases = all.filter_map(|value| Case::from_json(value, metric).ok());
    cases.map(|case| Case { source: CaseSource::ModelMade, ..case }).collect()
}
