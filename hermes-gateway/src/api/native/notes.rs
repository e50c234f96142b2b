//! The shared notes, and those about each user.

use hermes_core::UserId;
use hermes_core::memory::Notebook;
use hermes_core::types::Scope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Result;
use crate::api::call::{Call, Json, Query};
use crate::api::error::ApiError;

#[derive(Serialize, JsonSchema)]
pub(in crate::api) struct Notes {
    /// The notes, with a line that holds only `§` between each two.
    text: String,
    entries: Vec<String>,
    /// The characters that `text` has.
    used: usize,
    /// The characters that it may have.
    limit: usize,
    /// To send back with an edit.
    revision: String,
    warnings: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct NotesEdit {
    text: String,
    /// The revision that was edited. If the notes have changed since, the status is 409.
    revision: String,
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::api) struct Whose {
    /// The guest whose notes the owner wants. By default, the caller's own.
    #[schemars(length(min = 1, max = 256))]
    user: Option<String>,
}

impl Whose {
    fn scope(self, call: &Call) -> Result<Scope> {
        let is_name = |name: &String| {
            (1..=256).contains(&name.chars().count()) && !name.contains(char::is_control)
        };
        if !self.user.iter().all(is_name) {
            return Err(ApiError::field("user", "use 1 to 256 characters on one line"));
        }
        let user = self.user.map_or_else(|| call.user.clone(), UserId::new);
        let refused = || ApiError::forbidden("these are another user's notes");
        call.scope().covers(&user).then_some(Scope::User(user)).ok_or_else(refused)
    }
}

async fn notebook(call: &Call) -> Result<Notebook> {
    call.agent().await?.memory().cloned().ok_or_else(|| ApiError::not_configured("notes"))
}

async fn read(notebook: &Notebook, scope: &Scope) -> Result<Json<Notes>> {
    let notes = notebook.read(scope).await?;
    Ok(Json(Notes {
        text: notes.text(),
        used: notes.chars(),
        limit: notebook.limit(scope),
        entries: notes.entries,
        revision: notes.revision,
        warnings: notes.warnings,
    }))
}

async fn save(call: &Call, scope: &Scope, edit: NotesEdit) -> Result<Json<Notes>> {
    let notebook = notebook(call).await?;
    notebook.save_text(scope, &edit.revision, &edit.text).await?;
    read(&notebook, scope).await
}

pub(in crate::api) async fn get_shared(call: Call, (): ()) -> Result<Json<Notes>> {
    read(&notebook(&call).await?, &Scope::Shared).await
}

pub(in crate::api) async fn put_shared(
    call: Call,
    Json(edit): Json<NotesEdit>,
) -> Result<Json<Notes>> {
    save(&call, &Scope::Shared, edit).await
}

pub(in crate::api) async fn get_user(
    call: Call,
    Query(whose): Query<Whose>,
) -> Result<Json<Notes>> {
    let scope = whose.scope(&call)?;
    read(&notebook(&call).await?, &scope).await
}

pub(in crate::api) async fn put_user(
    call: Call,
    (Query(whose), Json(edit)): (Query<Whose>, Json<NotesEdit>),
) -> Result<Json<Notes>> {
    save(&call, &whose.scope(&call)?, edit).await
}
