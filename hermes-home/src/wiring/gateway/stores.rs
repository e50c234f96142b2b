//! Where the gateway keeps its state.

use std::sync::Arc;
use std::time::Duration;

use hermes_gateway::{GatewayStore, Pairings, SqliteGatewayOptions, SqliteGatewayStore};

use crate::{Home, HomeError};

impl Home {
    /// The gateway's routes, queues and API records.
    pub async fn gateway_store(&self) -> Result<Arc<dyn GatewayStore>, HomeError> {
        crate::wiring::storage::validate(self)?;
        #[cfg(feature = "postgres")]
        if let Some(database) = self.database()? {
            return Ok(Arc::new(hermes_gateway::PostgresGatewayStore::new(database)));
        }
        let path = self.dir().join("gateway.db");
        let store = SqliteGatewayStore::open_with(path, self.gateway_file_options()?).await;
        Ok(Arc::new(store.map_err(HomeError::other)?))
    }

    pub(in crate::wiring) fn gateway_file_options(
        &self,
    ) -> Result<SqliteGatewayOptions, HomeError> {
        let mut options = SqliteGatewayOptions::default();
        options.wal = self.sqlite_options()?.wal;
        Ok(options)
    }

    /// Who has been let in by a pairing code, and who is waiting.
    pub async fn pairings(&self) -> Result<Pairings, HomeError> {
        if self.uses_database() {
            return Ok(Pairings::in_store(self.gateway_store().await?));
        }
        Ok(Pairings::in_folder(self.path()))
    }
}

/// If several gateways may share the store: after how long a silent one is taken over.
pub(super) fn lease_life(home: &Home) -> Result<Option<Duration>, HomeError> {
    crate::wiring::storage::validate(home)?;
    #[cfg(feature = "postgres")]
    if home.uses_database() {
        return Ok(Some(home.database_options()?.lease));
    }
    Ok(None)
}
