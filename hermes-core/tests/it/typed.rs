//! A typed final answer.

use hermes_core::providers::ToolChoice;
use hermes_core::providers::testing::ScriptedProvider;
use hermes_core::{Agent, AgentErrorKind};

use crate::support::*;

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct City {
    name: String,
    people: u32,
}

const OSLO: &str = r#"{"name": "Oslo", "people": 7}"#;

#[tokio::test]
async fn the_answer_is_found_after_tools_and_inside_a_fence_or_prose() {
    for answer in [OSLO.into(), format!("```json\n{OSLO}\n```"), format!("Here it is: {OSLO}.")] {
        let (session, model) = scripted([echo_call("look it up"), answer.as_str().into()]).await;
        assert_eq!(
            session.send_as::<City>("Which?").await.unwrap(),
            City { name: "Oslo".into(), people: 7 }
        );
        assert!(last_text(&model.requests()[0]).contains(r#""people""#));
    }
}

#[tokio::test]
async fn a_wrong_answer_gets_exactly_one_repair() {
    let (session, model) = scripted([r#"{"name": "Oslo"}"#.into(), OSLO.into()]).await;
    assert_eq!(session.send_as::<City>("Which?").await.unwrap().people, 7);
    let repair = &model.requests()[1];
    assert!(last_text(repair).contains("missing field `people`"));
    assert!(repair.output_schema.is_some() && repair.tool_choice == ToolChoice::None);

    let (session, model) = scripted(["Oslo".into(), "Oslo!".into(), "Plain again".into()]).await;
    assert_eq!(
        session.send_as::<City>("Which?").await.unwrap_err().kind(),
        AgentErrorKind::BadReply
    );
    assert_eq!(session.send("Never mind").await.unwrap().text, "Plain again");
    assert!(model.requests()[2].output_schema.is_none());
}

#[tokio::test]
async fn a_type_that_is_no_object_travels_inside_one() {
    let model = ScriptedProvider::new([r#"{"value": [1, 2]}"#, "[3]"]);
    let session = start(Agent::builder(model.clone())).await;
    assert_eq!(session.send_as::<Vec<u8>>("Numbers").await.unwrap(), [1, 2]);
    assert_eq!(session.send_as::<Vec<u8>>("More").await.unwrap(), [3]);
    assert_eq!(model.requests()[0].output_schema.as_ref().unwrap().schema["type"], "object");
}
