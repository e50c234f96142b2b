//! Who is asking.

use hermes_core::UserId;
use http::request::Parts;
use http::{StatusCode, header};

use super::Result;
use super::builder::State;
use super::error::ApiError;
use crate::random::sha256;

/// With the owner's key, it names the guest whom a request is for.
pub(super) const SESSION_KEY: &str = "x-hermes-session-key";

/// A request extension by which the dashboard's login stands in for the owner's key.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "dashboard"), allow(dead_code))]
pub(crate) struct SignedIn;

/// Who may use a route.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// Anyone. The route gives out no data.
    Open,
    /// Anyone with a token, for their own data.
    User,
    Owner,
}

impl State {
    /// Hashes are compared, so the time taken says nothing about the key.
    fn is_owner_key(&self, key: &str) -> bool {
        self.key_hash.as_ref().is_some_and(|hash| *hash == sha256(key))
    }
}

pub(super) async fn admit(state: &State, access: Access, request: &Parts) -> Result<UserId> {
    if access == Access::Open {
        return Ok(UserId::new(""));
    }
    let user = identify(state, request).await?;
    if access == Access::Owner && !user.is_owner() {
        return Err(ApiError::forbidden("this route needs the owner's key"));
    }
    Ok(user)
}

async fn identify(state: &State, request: &Parts) -> Result<UserId> {
    if request.extensions.get::<SignedIn>().is_some() {
        return Ok(UserId::owner());
    }
    let refuse = |message| ApiError::new(StatusCode::UNAUTHORIZED, "invalid_api_key", message);
    let token = (request.headers.get(header::AUTHORIZATION))
        .and_then(|value| value.to_str().ok()?.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim())
        .ok_or_else(|| refuse("no API key was sent; add the header `Authorization: Bearer KEY`"))?;
    if !state.is_owner_key(token) {
        let user = state.tokens.user_of(token).await?;
        if user.is_some() && request.headers.contains_key(SESSION_KEY) {
            let problem = "it needs the owner's key; give each user a token of their own";
            return Err(ApiError::field("X-Hermes-Session-Key", problem));
        }
        return user.ok_or_else(|| refuse("the API key is wrong, or has been revoked"));
    }
    match request.headers.get(SESSION_KEY).map(|name| name.to_str().map(str::trim)) {
        None => Ok(UserId::owner()),
        Some(Ok(name)) if (1..=256).contains(&name.len()) => Ok(UserId::new(format!("api:{name}"))),
        Some(_) => Err(ApiError::field("X-Hermes-Session-Key", "use 1 to 256 ASCII characters")),
    }
}
