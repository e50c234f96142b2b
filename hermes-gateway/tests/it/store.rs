use hermes_gateway::InMemoryGatewayStore;
use hermes_gateway::testing::check_gateway_store;

#[tokio::test]
async fn the_in_memory_store_conforms() {
    check_gateway_store(&InMemoryGatewayStore::new()).await;
}

#[cfg(feature = "sqlite")]
mod sqlite {
    use hermes_gateway::{GatewayErrorKind, SqliteGatewayStore};

    #[tokio::test]
    async fn it_conforms() {
        let dir = tempfile::tempdir().unwrap();
        let store = SqliteGatewayStore::open(dir.path().join("new/gateway.db")).await.unwrap();
        super::check_gateway_store(&store).await;
    }

    #[tokio::test]
    async fn a_damaged_or_newer_file_is_refused_and_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("gateway.db");
        drop(SqliteGatewayStore::open(&path).await.unwrap());
        let mut newer = std::fs::read(&path).unwrap();
        // The last byte of the header's user version.
        newer[63] = 2;
        for bytes in [newer, b"not a database at all".repeat(100)] {
            std::fs::write(&path, &bytes).unwrap();
            let error = SqliteGatewayStore::open(&path).await.unwrap_err();
            assert_eq!(error.kind(), GatewayErrorKind::Corrupt, "{error}");
            assert_eq!(std::fs::read(&path).unwrap(), bytes);
        }
    }

    #[tokio::test]
    async fn an_emptied_file_is_refused_and_its_log_is_kept() {
        let dir = tempfile::tempdir().unwrap();
        let (path, log) = (dir.path().join("gateway.db"), dir.path().join("gateway.db-wal"));
        std::fs::write(&path, "").unwrap();
        std::fs::write(&log, "the last updates").unwrap();
        let error = SqliteGatewayStore::open(&path).await.unwrap_err();
        assert_eq!(error.kind(), GatewayErrorKind::Corrupt, "{error}");
        assert_eq!([&path, &log].map(|file| std::fs::read(file).unwrap().len()), [0, 16]);
    }
}
