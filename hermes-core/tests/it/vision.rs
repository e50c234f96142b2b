use hermes_core::providers::ModelInfo;
use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::types::{Part, ToolResult};
use hermes_core::{Agent, Task};
use serde_json::json;

const PICTURE: &str = "data:image/png;base64,iVBORw0KGgo=";

fn model(sees: bool, image_url: &str) -> ScriptedProvider {
    let mut info = ModelInfo::new("main");
    info.vision = Some(sees);
    let look = ScriptedReply::call(
        "vision_analyze",
        json!({"image_url": image_url, "question": "Colour?"}),
    );
    ScriptedProvider::new([look, ScriptedReply::text("ok")]).with_model(info)
}

async fn look(main: ScriptedProvider, helper: &ScriptedProvider) -> ToolResult {
    let agent = Agent::builder(main.clone())
        .auxiliary(Task::Vision, helper.clone())
        .vision()
        .build()
        .unwrap();
    agent.session().start().await.unwrap().send("Look").await.unwrap();
    main.requests().pop().unwrap().messages.pop().unwrap().tool_result().unwrap().clone()
}

#[tokio::test]
async fn a_model_that_sees_gets_the_picture_and_another_gets_a_description() {
    let helper = ScriptedProvider::new([ScriptedReply::text("Red.")]);
    assert_eq!(look(model(true, PICTURE), &helper).await.images[0].data_url(), PICTURE);
    assert!(look(model(false, "data:text/html;base64,AA=="), &helper).await.is_error);
    assert!(helper.requests().is_empty());

    let described = look(model(false, PICTURE), &helper).await;
    assert!(described.images.is_empty() && described.content.contains("Red."));
    let asked = helper.requests().remove(0).messages.remove(0);
    assert!(asked.text() == "Colour?" && matches!(asked.parts[1], Part::Image(_)));
}

#[tokio::test]
async fn the_tool_is_not_offered_when_no_model_can_see() {
    let agent = Agent::builder(model(false, PICTURE)).vision().build().unwrap();
    assert_eq!(agent.session().start().await.unwrap().tools().await, []);
}
