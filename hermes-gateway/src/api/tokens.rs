//! Bearer tokens for single users.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hermes_core::UserId;
use hermes_core::types::Secret;
use hermes_core::types::text::preview;
use serde::{Deserialize, Serialize};

use super::records;
use crate::random::sha256;
use crate::{Batch, GatewayError, GatewayErrorKind, GatewayStore, Record, RecordQuery};

const KEYS: &str = "api/token/";
/// Shaped like a model provider's key, so that whatever masks those masks these.
const PREFIX: &str = "sk-hermes-";
const ID_LENGTH: usize = 12;

/// The tokens that each let one guest reach their own data. The store holds only their hashes.
///
/// A change takes effect with the next request, in every process that shares the store.
#[derive(Clone)]
pub struct Tokens(Arc<dyn GatewayStore>);

/// What is known about a token, which is not the token itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token {
    /// What to revoke it by.
    pub id: String,
    /// The name of the guest whose it is.
    pub user: String,
    /// When it was made.
    pub created_at: SystemTime,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    user: String,
    created_at: u32,
}

impl Token {
    fn new(key: &str, Stored { user, created_at }: Stored) -> Self {
        let id = key.chars().skip(KEYS.len()).take(ID_LENGTH).collect();
        let created_at = SystemTime::UNIX_EPOCH + Duration::from_secs(created_at.into());
        Self { id, user, created_at }
    }

    fn read(record: &Record) -> Result<Self, GatewayError> {
        Ok(Self::new(&record.key, records::decode(record)?))
    }
}

impl Tokens {
    /// The tokens in `store`.
    pub fn new(store: impl GatewayStore + 'static) -> Self {
        Self(Arc::new(store))
    }

    /// Makes a token for the guest with this name. The secret cannot be had again.
    pub async fn create(&self, user: &str) -> Result<(Token, Secret), GatewayError> {
        if !(1..=128).contains(&user.chars().count())
            || user.trim() != user
            || user.contains(char::is_control)
        {
            let message = "a user's name has 1 to 128 characters on one line, and no outer spaces";
            return Err(GatewayError::new(GatewayErrorKind::Invalid, message));
        }
        let secret = records::random_id(PREFIX)?;
        let key = format!("{KEYS}{}", sha256(&secret));
        let stored = Stored { user: user.into(), created_at: records::now() as u32 };
        self.0.commit(Batch::new().put(&key, records::encode(&stored))).await?;
        Ok((Token::new(&key, stored), secret.into()))
    }

    /// Every token, oldest first.
    pub async fn list(&self) -> Result<Vec<Token>, GatewayError> {
        let records = RecordQuery::new(KEYS).all(&*self.0).await?;
        let mut tokens = records.iter().map(Token::read).collect::<Result<Vec<_>, _>>()?;
        tokens.sort_by_key(|token| token.created_at);
        Ok(tokens)
    }

    /// Ends the token with this [`id`](Token::id). Its user's data stays.
    pub async fn revoke(&self, id: &str) -> Result<Token, GatewayError> {
        if id.len() == ID_LENGTH
            && records::is_id(id)
            && let Some(record) = self.0.list(&RecordQuery::new(format!("{KEYS}{id}"))).await?.pop()
        {
            let token = Token::read(&record)?;
            self.0.commit(Batch::new().delete(record.key)).await?;
            return Ok(token);
        }
        let message = format!("no token has the id {:?}", preview(id, ID_LENGTH + 1));
        Err(GatewayError::new(GatewayErrorKind::NotFound, message))
    }

    pub(super) async fn user_of(&self, secret: &str) -> Result<Option<UserId>, GatewayError> {
        if !secret.starts_with(PREFIX) {
            return Ok(None);
        }
        let stored =
            records::read::<Stored>(&*self.0, &format!("{KEYS}{}", sha256(secret))).await?;
        Ok(stored.map(|stored| UserId::new(stored.user)))
    }
}

/// Returns whether `user` had any token.
pub(super) async fn revoke_all(
    store: &dyn GatewayStore,
    user: &UserId,
) -> Result<bool, GatewayError> {
    let mut found = false;
    for record in RecordQuery::new(KEYS).all(store).await? {
        if user.name() == Some(&*Token::read(&record)?.user) {
            store.commit(Batch::new().delete(record.key)).await?;
            found = true;
        }
    }
    Ok(found)
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokens").finish_non_exhaustive()
    }
}
