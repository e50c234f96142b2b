use hermes_gateway::InMemoryGatewayStore;
use hermes_gateway::testing::check_gateway_store;

#[tokio::test]
async fn the_in_memory_store_conforms() {
    check_gateway_store(InMemoryGatewayStore::new()).await;
}
