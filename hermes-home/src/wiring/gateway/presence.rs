//! How a running gateway shows itself: the original's lock, pid and state files, and a lock for its bot.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use hermes_files::{FileErrorKind, FileLock, write_atomic};
use hermes_gateway::{GatewayError, GatewayErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::dir::GATEWAY_LOCK;
use crate::{Home, HomeDir, HomeError, HomeErrorKind};

const PID: &str = "gateway.pid";
const STATE: &str = "gateway_state.json";
const MAX_FILE_BYTES: u64 = 1 << 20;
/// `hermes gateway status` holds the lock for a moment, and so does a process that is exiting.
const PATIENCE: Duration = Duration::from_secs(1);

/// What a home's files say about its gateway, whether that is this program or the original.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GatewayStatus {
    /// Whether one is running on this machine.
    pub running: bool,
    /// Its process.
    pub pid: Option<u32>,
    /// `starting`, `running`, `draining` or `stopped`.
    pub state: String,
    /// Why the last one ended, if it failed.
    pub exit_reason: Option<String>,
    /// How each platform of a running one is, by name.
    pub platforms: BTreeMap<String, PlatformStatus>,
}

/// How the connection to one platform is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PlatformStatus {
    /// `connecting`, `connected`, `retrying` or `fatal`.
    pub state: String,
    /// The latest failure, until the connection works again.
    pub error_message: Option<String>,
    /// Failures in a row.
    pub failures: u32,
}

impl HomeDir {
    /// Whether this home's gateway runs, and how it is. Asking makes no file.
    pub fn gateway_status(&self) -> Result<GatewayStatus, HomeError> {
        let running = self.is_locked(GATEWAY_LOCK)?;
        let read = |name| -> Value {
            let text = crate::dir::read(&self.join(name), MAX_FILE_BYTES).unwrap_or_default();
            serde_json::from_str(text.as_str()).unwrap_or_default()
        };
        let (pid, state) = (read(PID)["pid"].clone(), read(STATE));
        let text = |name| state[name].as_str().map(str::to_owned);
        if !running {
            let exit_reason = text("exit_reason");
            return Ok(GatewayStatus {
                state: "stopped".into(),
                exit_reason,
                ..Default::default()
            });
        }
        Ok(GatewayStatus {
            running,
            pid: pid.as_u64().and_then(|pid| pid.try_into().ok()),
            state: text("gateway_state").unwrap_or_else(|| "starting".into()),
            exit_reason: None,
            platforms: Deserialize::deserialize(&state["platforms"]).unwrap_or_default(),
        })
    }
}

/// Holds the locks, and keeps the files up to date.
#[derive(Debug)]
pub(super) struct Presence {
    dir: HomeDir,
    /// `None` for a replica whose home folder another replica has locked. It writes no file.
    lock: Option<FileLock>,
    _bot: Option<FileLock>,
    status: Mutex<GatewayStatus>,
}

fn acquire(path: PathBuf) -> Result<Option<FileLock>, HomeError> {
    match FileLock::acquire_within(path, PATIENCE) {
        Err(error) if error.kind() == FileErrorKind::Conflict => Ok(None),
        other => other.map(Some).map_err(HomeError::file),
    }
}

/// The folder that all of a user's homes share, or else the one that this home's profiles do.
fn bot_locks(home: &Home) -> PathBuf {
    let variable = |name| home.env().get(name).map(PathBuf::from);
    let state =
        variable("XDG_STATE_HOME").or(variable("HOME").map(|user| user.join(".local/state")));
    let shared =
        variable("HERMES_GATEWAY_LOCK_DIR").or(state.map(|it| it.join("hermes/gateway-locks")));
    shared.filter(|folder| hermes_files::create_private_dir(folder).is_ok()).unwrap_or_else(|| {
        let root = home.dir().profiles().get("default");
        root.unwrap_or_else(|_| home.dir().clone()).join("cache/gateway-locks")
    })
}

fn lock_bot(home: &Home, identity: &str, is_replica: bool) -> Result<Option<FileLock>, HomeError> {
    let name: String =
        Sha256::digest(identity).iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    let file = bot_locks(home).join(format!("bot-{name}"));
    let (note, profile) = (file.with_extension("json"), home.dir().profile_name());
    if let Some(lock) = acquire(file.with_extension("flock"))? {
        let holder = json!({"profile": profile, "home": home.path().to_string_lossy()});
        write_atomic(note, holder.to_string()).map_err(HomeError::file)?;
        return Ok(Some(lock));
    }
    let holder: Value =
        serde_json::from_str(crate::dir::read(&note, MAX_FILE_BYTES)?.as_str()).unwrap_or_default();
    let [other, place] = ["profile", "home"].map(|name| holder[name].as_str().unwrap_or("unknown"));
    if is_replica && other == profile {
        return Ok(None);
    }
    let message = format!(
        "the gateway of the profile `{other}` ({place}) is already using this Telegram bot token, and \
         Telegram gives each message to one receiver only; stop it, or give `{profile}` a bot of its own"
    );
    Err(HomeError::new(HomeErrorKind::Conflict, message))
}

impl Presence {
    /// Blocks for a moment if a lock is taken. `bot` identifies the Telegram bot, if there is one.
    pub(super) fn claim(
        home: &Home,
        bot: Option<&str>,
        is_replica: bool,
    ) -> Result<Self, HomeError> {
        let dir = home.dir().clone();
        let lock = acquire(dir.join(GATEWAY_LOCK))?;
        if lock.is_none() && !is_replica {
            let process = dir
                .gateway_status()?
                .pid
                .map(|pid| format!(" as process {pid}"))
                .unwrap_or_default();
            let message = format!(
                "this home's gateway is already running{process}; stop it, or pass --replace"
            );
            return Err(HomeError::new(HomeErrorKind::Conflict, message));
        }
        if lock.is_some() {
            write_atomic(dir.join(PID), process().to_string()).map_err(HomeError::file)?;
        }
        let mut presence = Self { dir, lock, _bot: None, status: Mutex::default() };
        presence.set_state("starting");
        if let Some(bot) = bot {
            presence._bot =
                lock_bot(home, bot, is_replica).inspect_err(|error| presence.fail(error))?;
        }
        Ok(presence)
    }

    pub(super) fn set_state(&self, state: &str) {
        self.update(|status| status.state = state.into());
    }

    pub(super) fn fail(&self, error: &HomeError) {
        self.update(|status| status.exit_reason = Some(error.to_string()));
    }

    #[cfg(feature = "telegram")]
    pub(super) fn expect(&self, platform: &str) {
        let connecting = PlatformStatus { state: "connecting".into(), ..Default::default() };
        self.update(|status| _ = status.platforms.insert(platform.into(), connecting));
    }

    pub(super) fn report(&self, platform: &str, error: Option<&GatewayError>) {
        self.update(|status| {
            let status = status.platforms.entry(platform.into()).or_default();
            status.failures = error.map_or(0, |_| status.failures.saturating_add(1));
            status.error_message = error.map(ToString::to_string);
            status.state = match error.map(GatewayError::kind) {
                None => "connected",
                Some(GatewayErrorKind::Denied | GatewayErrorKind::Invalid) => "fatal",
                Some(_) => "retrying",
            }
            .into();
        });
    }

    fn update(&self, change: impl FnOnce(&mut GatewayStatus)) {
        let mut status = self.status.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut status);
        let mut state = process();
        state["gateway_state"] = json!(status.state);
        state["exit_reason"] = json!(status.exit_reason);
        state["platforms"] = json!(status.platforms);
        state["updated_at"] =
            json!(jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S+00:00").to_string());
        if self.lock.is_some()
            && let Err(error) = write_atomic(self.dir.join(STATE), state.to_string())
        {
            tracing::warn!(%error, "the gateway's status was not saved");
        }
    }
}

fn process() -> Value {
    let argv: Vec<_> =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    json!({"pid": std::process::id(), "kind": "hermes-gateway", "argv": argv, "start_time": null})
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.set_state("stopped");
        if self.lock.is_some() {
            let _ = std::fs::remove_file(self.dir.join(PID));
        }
    }
}
