//! The gateway's store in PostgreSQL.

use hermes_gateway::PostgresGatewayStore;
use hermes_gateway::testing::check_gateway_store;
use hermes_postgres::Database;
use hermes_testkit::Postgres;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_conforms() {
    let server = Postgres::start();
    check_gateway_store(&PostgresGatewayStore::new(Database::new(&server.url()).unwrap())).await;
}
