//! Changes to skills that wait for the owner.

use schemars::JsonSchema;
use serde::Serialize;

use super::versions::Authorship;
use crate::api::Result;
use crate::api::call::{Call, Json};
use crate::api::records::seconds;
use crate::api::reply::{DONE, Done, List};

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Proposal {
    id: String,
    skill: String,
    /// `create`, `change` or `archive`.
    action: &'static str,
    #[serde(flatten)]
    by: Authorship,
    created_at: f64,
    /// The change as a unified diff.
    diff: String,
}

pub(in crate::api) async fn list(call: Call, (): ()) -> Result<Json<List<Proposal>>> {
    let proposals = call.skills().await?.proposals().await?.into_iter().map(|proposal| Proposal {
        action: proposal.action(),
        id: proposal.id,
        skill: proposal.skill,
        by: proposal.author.into(),
        created_at: seconds(proposal.created_at),
        diff: proposal.diff,
    });
    Ok(Json(proposals.collect()))
}

pub(in crate::api) async fn accept(call: Call, (): ()) -> Result<Json<Done>> {
    call.skills().await?.accept(call.id()).await?;
    Ok(DONE)
}

pub(in crate::api) async fn reject(call: Call, (): ()) -> Result<Json<Done>> {
    call.skills().await?.reject(call.id()).await?;
    Ok(DONE)
}
