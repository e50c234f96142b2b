//! The settings of the hosted memory providers, from the files and variables that the Python
//! Hermes Agent uses. Only files within the home are read, so that profiles share nothing.
#![allow(dead_code, reason = "each provider, built alone, uses a part of what they share")]

use hermes_core::memory::{self, MemoryError, ServiceAccess};
use serde_json::Value;

use crate::{Home, HomeError, HomeErrorKind};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// One provider's JSON file and variables. The file wins.
struct Settings<'a> {
    home: &'a Home,
    name: &'static str,
    file: Value,
}

impl<'a> Settings<'a> {
    fn of(home: &'a Home, name: &'static str) -> Self {
        Self { home, name, file: Value::Null }
    }

    fn with_file(mut self, file: &str) -> Result<Self, HomeError> {
        let path = self.home.dir().join(file);
        let text = crate::dir::read(&path, MAX_FILE_BYTES)?;
        if !text.as_str().trim().is_empty() {
            let object = serde_json::from_str(text.as_str()).map_err(|error| {
                let (path, line) = (path.display(), error.line());
                HomeError::new(
                    HomeErrorKind::Config,
                    format!("{path}, line {line}: not a valid JSON object"),
                )
            })?;
            self.file = Value::Object(object);
        }
        Ok(self)
    }

    /// The first that is set of `places`: JSON pointers into the file, or variables.
    fn get(&self, places: &[&str]) -> Option<String> {
        let find = |place: &&str| match place.starts_with('/') {
            true => self.file.pointer(place)?.as_str(),
            false => self.home.env().get(place),
        };
        places
            .iter()
            .filter_map(find)
            .map(str::trim)
            .find(|value| !value.is_empty())
            .map(str::to_owned)
    }

    fn access(&self, key: &[&str], url: Option<String>, space: Option<String>) -> ServiceAccess {
        let access = self.get(key).into_iter().fold(ServiceAccess::new(), ServiceAccess::with_key);
        let access = url.into_iter().fold(access, ServiceAccess::with_base_url);
        space.into_iter().fold(access, ServiceAccess::with_space)
    }

    fn refused(&self, error: MemoryError) -> HomeError {
        let (name, found) = (self.name, super::variables(self.name));
        let (key, url) = found.ok().flatten().unwrap_or_default();
        let message =
            format!("{error}; set {key} or {url} in .env, or run `hermes memory setup {name}`");
        HomeError::new(HomeErrorKind::Config, message)
    }

    /// The name of the profile, unless this is the default one.
    fn profile(&self) -> Option<&str> {
        let path = self.home.path();
        path.file_name()?
            .to_str()
            .filter(|_| path.parent().is_some_and(|parent| parent.ends_with("profiles")))
    }

    /// `base` for the default profile, and `base_NAME` for another.
    fn own(&self, base: &str) -> String {
        self.profile().map_or_else(|| base.to_owned(), |profile| format!("{base}_{profile}"))
    }
}

#[cfg(feature = "honcho")]
pub(super) fn honcho(home: &Home) -> Result<memory::Honcho, HomeError> {
    let mut settings = Settings::of(home, "honcho").with_file("honcho.json")?;
    let host = settings.get(&["HERMES_HONCHO_HOST"]).unwrap_or_else(|| settings.own("hermes"));
    for (key, value) in settings.file["hosts"][&host].as_object().cloned().unwrap_or_default() {
        settings.file[key] = value;
    }
    let local =
        settings.get(&["/environment", "HONCHO_ENVIRONMENT"]).is_some_and(|name| name == "local");
    let url = settings
        .get(&["/baseUrl", "HONCHO_BASE_URL"])
        .or(local.then(|| "http://localhost:8000".into()));
    let url = url.map(|url| match url.trim_end_matches('/').rsplit_once("/v") {
        Some((base, version)) if version.parse::<u8>().is_ok() => base.to_owned(),
        _ => url,
    });
    let named = |key| settings.get(&[key]).unwrap_or_else(|| host.clone());
    let access = settings.access(&["/apiKey", "HONCHO_API_KEY"], url, Some(named("/workspace")));
    let honcho = memory::Honcho::new(&access).map_err(|error| settings.refused(error))?;
    Ok(honcho
        .with_peers(settings.get(&["/peerName"]).as_deref().unwrap_or("user"), &named("/aiPeer")))
}

#[cfg(feature = "openviking")]
pub(super) fn openviking(home: &Home) -> Result<memory::OpenViking, HomeError> {
    let settings = Settings::of(home, "openviking");
    let (url, agent) =
        (settings.get(&["OPENVIKING_ENDPOINT"]), settings.get(&["OPENVIKING_AGENT"]));
    let access = settings.access(&["OPENVIKING_API_KEY"], url, agent);
    let account = settings.get(&["OPENVIKING_ACCOUNT"]).unwrap_or_else(|| "default".into());
    let user = settings.get(&["OPENVIKING_USER"]).unwrap_or_else(|| settings.own("default"));
    Ok(memory::OpenViking::new(&access)
        .map_err(|error| settings.refused(error))?
        .with_identity(account, user))
}

#[cfg(feature = "mem0")]
pub(super) fn mem0(home: &Home) -> Result<memory::Mem0, HomeError> {
    let settings = Settings::of(home, "mem0").with_file("mem0.json")?;
    let host = settings.get(&["/host", "MEM0_HOST"]);
    if host.is_none()
        && settings
            .get(&["/mode", "MEM0_MODE"])
            .is_some_and(|mode| mode.eq_ignore_ascii_case("oss"))
    {
        let message = "mem0's mode `oss` runs inside Python; start a mem0 server and set MEM0_HOST";
        return Err(HomeError::new(HomeErrorKind::Config, message));
    }
    let self_hosted =
        host.as_ref().is_some_and(|host| host.trim_end_matches('/') != "https://api.mem0.ai");
    let user =
        settings.get(&["/user_id", "MEM0_USER_ID"]).unwrap_or_else(|| settings.own("hermes-user"));
    let access = settings.access(&["/api_key", "MEM0_API_KEY"], host, Some(user));
    let mem0 =
        if self_hosted { memory::Mem0::self_hosted(&access) } else { memory::Mem0::new(&access) };
    let agent = settings.get(&["/agent_id", "MEM0_AGENT_ID"]).unwrap_or_else(|| "hermes".into());
    Ok(mem0.map_err(|error| settings.refused(error))?.with_agent(agent))
}

#[cfg(feature = "hindsight")]
pub(super) fn hindsight(home: &Home) -> Result<memory::Hindsight, HomeError> {
    let settings = Settings::of(home, "hindsight").with_file("hindsight/config.json")?;
    let local =
        settings.get(&["/mode", "HINDSIGHT_MODE"]).is_some_and(|mode| mode.starts_with("local"));
    let url = settings
        .get(&["/api_url", "HINDSIGHT_API_URL"])
        .or(local.then(|| "http://localhost:8888".into()));
    let bank = settings.get(&["/bank_id", "/banks/hermes/bankId", "HINDSIGHT_BANK_ID"]);
    let bank = bank.unwrap_or_else(|| settings.own("hermes"));
    let access = settings.access(&["/apiKey", "/api_key", "HINDSIGHT_API_KEY"], url, Some(bank));
    memory::Hindsight::new(&access).map_err(|error| settings.refused(error))
}

#[cfg(feature = "retaindb")]
pub(super) fn retaindb(home: &Home) -> Result<memory::RetainDb, HomeError> {
    let settings = Settings::of(home, "retaindb");
    let folder =
        home.path().file_name().map(|name| name.to_string_lossy()).filter(|name| name != ".hermes");
    let project =
        settings.get(&["RETAINDB_PROJECT"]).or(folder.map(|name| format!("hermes-{name}")));
    let access =
        settings.access(&["RETAINDB_API_KEY"], settings.get(&["RETAINDB_BASE_URL"]), project);
    memory::RetainDb::new(&access).map_err(|error| settings.refused(error))
}

#[cfg(feature = "supermemory")]
pub(super) fn supermemory(home: &Home) -> Result<memory::Supermemory, HomeError> {
    let settings = Settings::of(home, "supermemory").with_file("supermemory.json")?;
    let tag = settings
        .get(&["SUPERMEMORY_CONTAINER_TAG", "/container_tag"])
        .unwrap_or_else(|| settings.own("hermes"));
    let tag = tag.replace("{identity}", settings.profile().unwrap_or("default"));
    let url = settings.get(&["/base_url", "SUPERMEMORY_BASE_URL"]);
    let access = settings.access(&["SUPERMEMORY_API_KEY"], url, Some(tag));
    memory::Supermemory::new(&access).map_err(|error| settings.refused(error))
}
