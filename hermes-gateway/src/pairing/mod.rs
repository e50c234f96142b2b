//! Letting a stranger in by a code that the owner approves.

mod documents;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{GatewayError, GatewayErrorKind, GatewayStore, random};
use documents::{Document, Documents, Place};

const ALPHABET: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";
const CODE_SECONDS: f64 = 3600.0;
const SECONDS_BETWEEN_REQUESTS: f64 = 600.0;
const LOCKOUT_SECONDS: f64 = 3600.0;
const MAX_PENDING: usize = 3;
const MAX_WRONG_CODES: u64 = 5;

const APPROVED: &str = "-approved.json";
const PENDING: &str = "-pending.json";
const LIMITS: &str = "_rate_limits.json";

/// Who has been let in by a code, and who is waiting. Cheap to clone.
///
/// A code is valid for an hour, and only its salted hash is kept. A platform has at most three
/// waiting, a user gets one in ten minutes, and five wrong codes stop approvals for an hour.
#[derive(Clone)]
pub struct Pairings {
    place: Place,
    clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
}

/// A user who has been approved, or who has asked to be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pairing {
    /// Such as `telegram`.
    pub platform: String,
    /// Their id there.
    pub user_id: String,
    /// The name that they gave themselves. Untrusted text.
    pub user_name: String,
}

impl Pairings {
    /// Pairings in the original's files, below the home folder `home`.
    pub fn in_folder(home: impl Into<PathBuf>) -> Self {
        Self { place: Place::Home(home.into()), clock: Arc::new(SystemTime::now) }
    }

    /// Pairings in a store, which replicas may share.
    pub fn in_store(store: impl GatewayStore + 'static) -> Self {
        Self { place: Place::Store(Arc::new(store)), clock: Arc::new(SystemTime::now) }
    }

    /// Replaces the clock by which codes expire.
    pub fn with_clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.clock = Arc::new(clock);
        self
    }

    /// Whether this user has been approved.
    pub async fn is_approved(&self, platform: &str, user_id: &str) -> Result<bool, GatewayError> {
        let name = document_name(platform, APPROVED)?;
        Ok(self
            .place
            .read(&name)
            .await?
            .get(&name)
            .is_some_and(|users| users.contains_key(user_id)))
    }

    /// Everyone who has been approved.
    pub async fn approved(&self) -> Result<Vec<Pairing>, GatewayError> {
        let documents = self.place.read("").await?;
        Ok(entries(&documents, APPROVED).map(|(at, id, entry)| pairing(at, id, entry)).collect())
    }

    /// Everyone whose code is still valid.
    pub async fn pending(&self) -> Result<Vec<Pairing>, GatewayError> {
        let (documents, now) = (self.place.read("").await?, self.now());
        let valid = entries(&documents, PENDING).filter(|(.., entry)| is_valid(entry, now));
        Ok(valid.map(|(at, _, entry)| pairing(at, &text(&entry["user_id"]), entry)).collect())
    }

    /// A new code for this user to give to the owner, or `None` if a limit forbids one now.
    pub async fn request(
        &self,
        platform: &str,
        user_id: &str,
        user_name: &str,
    ) -> Result<Option<String>, GatewayError> {
        let (name, now) = (document_name(platform, PENDING)?, self.now());
        let code = random::bytes::<8>()?.map(|byte| char::from(ALPHABET[usize::from(byte % 32)]));
        let (code, salt) = (String::from_iter(code), random::bytes::<16>()?);
        let entry = json!({
            "hash": hash(&salt, &code),
            "salt": random::hex(&salt),
            "user_id": user_id,
            "user_name": user_name,
            "created_at": now,
        });
        let (id, user) = (random::id()?, format!("{platform}:{user_id}"));
        let lockout = format!("_lockout:{platform}");
        let change = move |documents: &mut Documents| {
            let limits = documents.entry(LIMITS.into()).or_default();
            if number(limits, &lockout) > now
                || number(limits, &user) + SECONDS_BETWEEN_REQUESTS > now
            {
                return None;
            }
            let pending = documents.entry(name.clone()).or_default();
            pending.retain(|_, entry| is_valid(entry, now));
            if pending.len() >= MAX_PENDING {
                return None;
            }
            pending.insert(id.clone(), entry.clone());
            let limits = documents.entry(LIMITS.into()).or_default();
            let is_old = |at: &Value| at.as_f64().is_some_and(|at| at + CODE_SECONDS < now);
            limits.retain(|key, at| key.starts_with('_') || !is_old(at));
            limits.insert(user.clone(), now.into());
            Some(code.clone())
        };
        self.place.update(change).await
    }

    /// Lets in the user who was given `code`.
    pub async fn approve(&self, platform: &str, code: &str) -> Result<Pairing, GatewayError> {
        let (pending, approved) =
            (document_name(platform, PENDING)?, document_name(platform, APPROVED)?);
        let (platform, code, now) = (platform.to_owned(), code.trim().to_uppercase(), self.now());
        let (failures, lockout) = (format!("_failures:{platform}"), format!("_lockout:{platform}"));
        let change = move |documents: &mut Documents| {
            let locked_for = number(documents.entry(LIMITS.into()).or_default(), &lockout) - now;
            if locked_for > 0.0 {
                let minutes = (locked_for / 60.0).ceil();
                let message = format!("too many wrong codes; try again in {minutes} minutes");
                return Err(GatewayError::new(GatewayErrorKind::Denied, message));
            }
            let waiting = documents.entry(pending.clone()).or_default();
            let found =
                waiting.iter().find(|(_, entry)| is_valid(entry, now) && fits(entry, &code));
            let found = found.map(|(id, _)| id.clone()).and_then(|id| waiting.shift_remove(&id));
            let limits = documents.entry(LIMITS.into()).or_default();
            let Some(entry) = found else {
                let wrong = limits.get(&failures).and_then(Value::as_u64).unwrap_or(0) + 1;
                limits.insert(failures.clone(), (wrong % MAX_WRONG_CODES).into());
                if wrong >= MAX_WRONG_CODES {
                    limits.insert(lockout.clone(), (now + LOCKOUT_SECONDS).into());
                }
                let message = format!("nobody on {platform} has that code; one lasts an hour");
                return Err(GatewayError::new(GatewayErrorKind::NotFound, message));
            };
            limits.shift_remove(&failures);
            let user = pairing(&platform, &text(&entry["user_id"]), &entry);
            let entry = json!({"user_name": user.user_name, "approved_at": now});
            documents.entry(approved.clone()).or_default().insert(user.user_id.clone(), entry);
            Ok(user)
        };
        self.place.update(change).await?
    }

    /// Takes a user's approval back. Returns whether they had one.
    pub async fn revoke(&self, platform: &str, user_id: &str) -> Result<bool, GatewayError> {
        let (name, user) = (document_name(platform, APPROVED)?, user_id.to_owned());
        let change = move |documents: &mut Documents| {
            documents.get_mut(&name).and_then(|users| users.shift_remove(&user)).is_some()
        };
        self.place.update(change).await
    }

    /// Makes every waiting code invalid, and returns how many there were.
    pub async fn clear_pending(&self) -> Result<usize, GatewayError> {
        let change = |documents: &mut Documents| {
            let pending = documents.iter_mut().filter(|(name, _)| name.ends_with(PENDING));
            pending.map(|(_, waiting)| std::mem::take(waiting).len()).sum()
        };
        self.place.update(change).await
    }

    /// All that is stored, by the name of its file. Empty files are left out.
    #[doc(hidden)]
    pub async fn export(&self) -> Result<BTreeMap<String, Value>, GatewayError> {
        let documents = self.place.read("").await?.into_iter().filter(|(_, all)| !all.is_empty());
        Ok(documents.map(|(name, document)| (name, document.into())).collect())
    }

    /// Stores what [`export`](Self::export) gave, in place of the files of the same names.
    #[doc(hidden)]
    pub async fn import(&self, files: BTreeMap<String, Value>) -> Result<(), GatewayError> {
        let checked = files.into_iter().map(|(name, value)| match value {
            Value::Object(document) if is_document(&name) => Ok((name, document)),
            _ => {
                let message = format!("`{name}` is not a pairing file");
                Err(GatewayError::new(GatewayErrorKind::Invalid, message))
            }
        });
        let new: Documents = checked.collect::<Result<_, _>>()?;
        self.place.update(move |documents| documents.extend(new.clone())).await
    }

    fn now(&self) -> f64 {
        (self.clock)().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
    }
}

impl fmt::Debug for Pairings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pairings").finish_non_exhaustive()
    }
}

fn document_name(platform: &str, ending: &str) -> Result<String, GatewayError> {
    crate::channel::check_name(platform).map(|()| format!("{platform}{ending}"))
}

fn is_document(name: &str) -> bool {
    let platform = name.strip_suffix(APPROVED).or(name.strip_suffix(PENDING));
    name == LIMITS || platform.is_some_and(|name| crate::channel::check_name(name).is_ok())
}

/// Each entry of the documents of one kind, with its platform and key.
fn entries<'a>(
    documents: &'a Documents,
    ending: &'a str,
) -> impl Iterator<Item = (&'a str, &'a String, &'a Value)> {
    let of_kind = documents.iter().filter_map(move |(n, all)| Some((n.strip_suffix(ending)?, all)));
    of_kind.flat_map(|(platform, all)| all.iter().map(move |(key, entry)| (platform, key, entry)))
}

fn pairing(platform: &str, user_id: &str, entry: &Value) -> Pairing {
    Pairing {
        platform: platform.into(),
        user_id: user_id.into(),
        user_name: text(&entry["user_name"]),
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn number(document: &Document, key: &str) -> f64 {
    document.get(key).and_then(Value::as_f64).unwrap_or(f64::NEG_INFINITY)
}

fn is_valid(entry: &Value, now: f64) -> bool {
    entry["created_at"].as_f64().is_some_and(|created| now - created <= CODE_SECONDS)
}

fn fits(entry: &Value, code: &str) -> bool {
    let salt = text(&entry["salt"]);
    let byte = |at| u8::from_str_radix(salt.get(at..at + 2)?, 16).ok();
    let salt: Option<Vec<u8>> = (0..salt.len()).step_by(2).map(byte).collect();
    salt.is_some_and(|salt| entry["hash"] == hash(&salt, code))
}

fn hash(salt: &[u8], code: &str) -> String {
    random::sha256([salt, code.as_bytes()].concat())
}
