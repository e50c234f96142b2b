//! The providers that speak HTTP.

use hermes_memory::testing::check_memory_provider;
use hermes_memory::{
    FinishedTurn, Hindsight, Honcho, Mem0, MemoryErrorKind, MemoryProvider, OpenViking, Prefetch,
    RetainDb, ServiceAccess, Supermemory,
};
use serde_json::json;

use super::fakes::{self, serve};
use super::server::{KEY, Server};
use super::{AT_ONCE, PATIENCE, variable};

macro_rules! conforms {
    ($($test:ident: $new:path, $fake:ident;)*) => {$(
        #[tokio::test]
        async fn $test() {
            let server = serve(fakes::$fake).await;
            check_memory_provider(&$new(&server.access()).unwrap(), AT_ONCE).await;
        }
    )*};
}

conforms! {
    honcho_conforms: Honcho::new, honcho;
    openviking_conforms: OpenViking::new, openviking;
    mem0_conforms: Mem0::new, mem0;
    self_hosted_mem0_conforms: Mem0::self_hosted, mem0;
    hindsight_conforms: Hindsight::new, hindsight;
    retaindb_conforms: RetainDb::new, retaindb;
    supermemory_conforms: Supermemory::new, supermemory;
}

#[tokio::test]
#[ignore = "needs a Hindsight server"]
async fn full_hindsight_conforms_on_its_real_server() {
    let access = ServiceAccess::new().with_base_url(variable("HERMES_TEST_HINDSIGHT_URL"));
    check_memory_provider(&Hindsight::new(&access).unwrap(), PATIENCE).await;
}

#[tokio::test]
#[ignore = "needs an OpenViking server"]
async fn full_openviking_conforms_on_its_real_server() {
    let access = ServiceAccess::new().with_base_url(variable("HERMES_TEST_OPENVIKING_URL"));
    check_memory_provider(&OpenViking::new(&access).unwrap(), PATIENCE).await;
}

#[tokio::test]
#[should_panic(expected = "recalls another user's fact")]
async fn the_suite_catches_a_provider_that_mixes_users() {
    let mixing: fakes::Fake = |shelf, request| {
        let mut request = request.clone();
        request.body["user_id"] = json!("all");
        request.body["filters"] = json!({"user_id": "all"});
        fakes::mem0(shelf, &request)
    };
    check_memory_provider(&Mem0::new(&serve(mixing).await.access()).unwrap(), AT_ONCE).await;
}

#[tokio::test]
async fn a_write_is_repeated_only_if_the_server_cannot_have_taken_it() {
    for (status, reads, writes, kind) in [
        (429, 3, 3, MemoryErrorKind::Unavailable),
        (502, 3, 1, MemoryErrorKind::Unavailable),
        (401, 1, 1, MemoryErrorKind::Denied),
        (422, 1, 1, MemoryErrorKind::Invalid),
    ] {
        let server = Server::start(move |_| (status, json!({"detail": format!("no {KEY}")}))).await;
        let mem0 = Mem0::new(&server.access()).unwrap();
        mem0.prefetch(&Prefetch::new("ana", "s", "tea")).await.unwrap_err();
        assert_eq!(server.requests().len(), reads);
        let error = mem0.sync(&FinishedTurn::new("ana", "s", "hi", "hello")).await.unwrap_err();
        assert_eq!((server.requests().len(), error.kind()), (reads + writes, kind));
        assert!(error.to_string().contains(&format!("mem0 answered {status}")));
        assert!(!format!("{error} {error:?} {mem0:?}").contains(KEY));
    }
}

#[tokio::test]
async fn an_answer_of_another_shape_is_not_an_empty_memory() {
    let server = Server::start(|_| (200, json!({"hello": "world"}))).await;
    let access = server.access();
    let providers: [&dyn MemoryProvider; 6] = [
        &Honcho::new(&access).unwrap(),
        &OpenViking::new(&access).unwrap(),
        &Mem0::new(&access).unwrap(),
        &Hindsight::new(&access).unwrap(),
        &RetainDb::new(&access).unwrap(),
        &Supermemory::new(&access).unwrap(),
    ];
    for provider in providers {
        let error = provider.prefetch(&Prefetch::new("ana", "s", "tea")).await.unwrap_err();
        assert!(error.to_string().contains("check its address"), "{error}");
    }
}

#[test]
fn bad_settings_are_refused_at_once() {
    for (access, expected) in [
        (ServiceAccess::new(), "needs an API key"),
        (ServiceAccess::new().with_base_url("localhost:8000"), "must start with http"),
        (ServiceAccess::new().with_key("two words"), "holds a space"),
    ] {
        assert!(Honcho::new(&access).unwrap_err().to_string().contains(expected));
    }
}
