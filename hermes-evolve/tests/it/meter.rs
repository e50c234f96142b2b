//! The caps on requests and cost.

use hermes_core::providers::testing::{ScriptedProvider, ScriptedReply};
use hermes_core::providers::{
    ChatRequest, Fallback, ModelInfo, Price, ProviderError, ProviderErrorKind, ProviderExt, Retry,
};
use hermes_core::types::Usage;
use hermes_evolve::{Checkpoint, EvolveError, EvolveErrorKind, Meter};

fn costing(cost: f64) -> ScriptedProvider {
    let usage = Usage::new(10, 5).with_cost_usd(cost);
    ScriptedProvider::from_fn(move |_| ScriptedReply::text("Yes.").with_usage(usage))
}

#[tokio::test(start_paused = true)]
async fn retries_count_and_a_refusal_is_known_under_any_wrapper() {
    let busy = || ProviderError::new(ProviderErrorKind::Overloaded, "busy");
    let down = ScriptedProvider::from_fn(move |_| ScriptedReply::error(busy()));
    let meter = Meter::new().with_max_calls(2);
    let model = Fallback::new(Retry::new(meter.wrap(down.clone()))).or(meter.wrap(down.clone()));
    let error = EvolveError::from(model.complete(&ChatRequest::new(["Hi"])).await.unwrap_err());
    assert_eq!((error.kind(), down.requests().len()), (EvolveErrorKind::CapReached, 2));
    assert_eq!((meter.spent().calls, meter.spent().failed_calls), (2, 2));
}

#[tokio::test]
async fn the_cap_on_cost_holds_across_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    for expected in [2, 1, 0] {
        let meter = Meter::new().with_max_cost_usd(1.0);
        meter.resume(&Checkpoint::open(folder.path().join("run.jsonl")).unwrap());
        let (model, request) = (meter.wrap(costing(0.3)), ChatRequest::new(["Hi"]));
        let answers = [model.complete(&request).await, model.complete(&request).await];
        assert_eq!(answers.iter().flatten().count(), expected);
        assert!(meter.spent().cost_usd <= 1.0);
    }
}

#[tokio::test]
async fn requests_under_way_count_at_the_models_price() {
    let mut info = ModelInfo::new("dear");
    info.price = Some(Price::new(0.0, 400.0));
    let model = Meter::new().with_max_cost_usd(1.0).wrap(costing(0.4).with_model(info));
    let request = ChatRequest::new(["Hi"]);
    let open = [model.stream(&request).await, model.stream(&request).await];
    assert!(open.iter().all(Result::is_ok) && model.stream(&request).await.is_err());
}
