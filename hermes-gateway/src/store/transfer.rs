//! Copying the gateway's state between files and PostgreSQL.

use async_trait::async_trait;
use hermes_core::types::BoxError;
use hermes_postgres::Transfer;
use hermes_postgres::store::{Failure, Side};
use serde::Serialize;
use serde_json::Value;

use super::{Batch, GatewayStore, PostgresGatewayStore, RecordQuery};
use crate::Pairings;

impl PostgresGatewayStore {
    /// Copies the pairings, and every record but the leases, from or to those of a home.
    #[doc(hidden)]
    pub async fn transfer(
        &self,
        records: &dyn GatewayStore,
        pairings: &Pairings,
        transfer: &mut Transfer,
    ) -> Result<(), BoxError> {
        let own = Pairings::in_store(self.clone());
        transfer.copy("pairings", &Documents(pairings), &Documents(&own)).await?;
        transfer.copy("gateway records", &Records(records), &Records(self)).await
    }
}

struct Documents<'a>(&'a Pairings);

#[async_trait]
impl Side<Value> for Documents<'_> {
    async fn keys(&self) -> Result<Vec<String>, Failure> {
        Ok(self.0.export().await?.into_keys().collect())
    }

    async fn read(&self, name: &str) -> Result<Option<Value>, Failure> {
        Ok(self.0.export().await?.remove(name))
    }

    async fn write(&self, name: &str, document: Value) -> Result<(), Failure> {
        Ok(self.0.import([(name.to_owned(), document)].into()).await?)
    }
}

struct Records<'a>(&'a dyn GatewayStore);

#[derive(Serialize)]
struct Item {
    value: Value,
    #[serde(skip)]
    life: Option<std::time::Duration>,
}

#[async_trait]
impl Side<Item> for Records<'_> {
    async fn keys(&self) -> Result<Vec<String>, Failure> {
        let keys = RecordQuery::new("").all(self.0).await?.into_iter().map(|record| record.key);
        Ok(keys.filter(|key| !key.starts_with("lease/") && !key.starts_with("pairing/")).collect())
    }

    async fn read(&self, key: &str) -> Result<Option<Item>, Failure> {
        let record = self.0.get(key).await?;
        Ok(record.map(|record| Item { value: record.value, life: record.expires_in }))
    }

    async fn write(&self, key: &str, item: Item) -> Result<(), Failure> {
        Ok(self.0.commit(Batch::new().put_for(key, item.value, item.life)).await.map(drop)?)
    }
}
