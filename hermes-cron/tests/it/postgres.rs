//! The job store in PostgreSQL.

use hermes_cron::PostgresJobs;
use hermes_cron::testing::check_job_store;
use hermes_postgres::Database;
use hermes_testkit::Postgres;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_conforms() {
    let server = Postgres::start();
    check_job_store(&PostgresJobs::new(Database::new(&server.url()).unwrap())).await;
}
