//! Responses that can be read again and carried on from.

use std::time::Duration;

use hermes_core::{Session, UserId};
use serde::{Deserialize, Serialize};

use super::output::Response;
use crate::Batch;
use crate::api::call::Call;
use crate::api::error::ApiError;
use crate::api::records::{self, DAY};
use crate::api::run::{Mark, Place, Plan};
use crate::api::{Result, erasure};

#[derive(Serialize, Deserialize)]
pub(in crate::api) struct StoredResponse {
    user: UserId,
    /// Where its turn ended, if that stored anything.
    mark: Option<Mark>,
    pub(super) response: Response,
}

fn key(id: &str) -> String {
    format!("api/response/{id}")
}

fn unknown() -> ApiError {
    ApiError::not_found("there is no such response; responses are kept for 30 days")
}

impl StoredResponse {
    pub(super) async fn save(call: &Call, session: &Session, response: &Response) -> Result<()> {
        let (mark, key) = (Mark::after_turn_of(session).await, key(&response.id));
        let stored = Self { user: call.user.clone(), mark, response: response.clone() };
        let batch = Batch::new().put_for(&key, records::encode(&stored), DAY * 30);
        let batch = erasure::index(batch, &call.user, session.id().as_str(), &key, DAY * 30);
        Ok(records::commit_patiently(call.store(), batch, Duration::from_secs(10)).await?)
    }

    pub(in crate::api) async fn find(call: &Call, id: &str) -> Result<Self> {
        let stored = match records::is_id(id) {
            true => records::read::<Self>(call.store(), &key(id)).await?,
            false => None,
        };
        stored.filter(|stored| call.scope().covers(&stored.user)).ok_or_else(unknown)
    }

    pub(super) async fn delete(self, call: &Call) -> Result<()> {
        call.store().commit(Batch::new().delete(key(&self.response.id))).await?;
        Ok(())
    }

    /// Makes `plan` follow this response.
    pub(in crate::api) fn carry_on(self, plan: &mut Plan) -> Result<()> {
        plan.place = Place::After(
            self.mark.ok_or_else(|| ApiError::not_found("that response has no turn to follow"))?,
        );
        plan.instructions = plan.instructions.take().or(self.response.instructions);
        Ok(())
    }
}
