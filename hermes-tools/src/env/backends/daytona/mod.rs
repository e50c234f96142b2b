//! Commands in a Daytona sandbox.

mod api;
mod toolbox;

use std::time::Duration;

use async_trait::async_trait;
use hermes_types::{Scope, Secret};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use self::api::{Api, failure};
use super::names::{fingerprint, scope_key};
use crate::env::random_id;
use crate::{
    ContainerOptions, EnvError, EnvErrorKind, EnvInfo, ExecutionEnv, OpenRequest, Process,
    SpawnRequest, Workspace,
};

/// Long enough to build an image.
const START_TIMEOUT: Duration = Duration::from_secs(900);
/// Daytona stops a sandbox that hears nothing for this long, so a crash does not run up a bill.
const AUTO_STOP_MINUTES: u32 = 15;
const MAX_DISK_GB: u64 = 10;

/// Runs each user's commands in a Daytona sandbox of their own, through the v0 API. The image
/// needs bash 4 or later, and `base64`.
///
/// A persistent sandbox is stopped when it is closed, and found again by its name. If its settings
/// have changed that is an error, as replacing it would destroy its files. Sizes are rounded up to
/// whole cores and GB, and the disk is at most 10 GB.
#[derive(Clone, Debug)]
pub struct DaytonaEnv {
    key: Secret,
    options: ContainerOptions,
    url: String,
    name: String,
    target: Option<String>,
    organization: Option<String>,
}

impl DaytonaEnv {
    /// Sandboxes in the account of `api_key`.
    pub fn new(api_key: impl Into<Secret>, options: ContainerOptions) -> Self {
        Self {
            key: api_key.into(),
            options,
            url: "https://app.daytona.io/api".to_owned(),
            name: "hermes".to_owned(),
            target: None,
            organization: None,
        }
    }

    /// Sets the address of the API.
    pub fn with_base_url(mut self, url: impl Into<String>) -> Self {
        self.url = url.into();
        self
    }

    /// Sets how the sandboxes' names begin, in letters, digits, `-` and `_`. The default is
    /// `hermes`. Agents that share an account and a name share their persistent sandboxes.
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets the region, such as `eu`.
    pub fn with_target(mut self, target: impl Into<String>) -> Self {
        self.target = Some(target.into());
        self
    }

    /// Sets the organisation's id, which is needed when the key is a JWT.
    pub fn with_organization(mut self, id: impl Into<String>) -> Self {
        self.organization = Some(id.into());
        self
    }

    /// The request that creates a sandbox, without its name and labels.
    fn settings(&self) -> Value {
        let ContainerOptions { image, cpus, memory_mb, disk_mb, persistent, network, .. } =
            &self.options;
        let mut settings = json!({
            "buildInfo": {"dockerfileContent": format!("FROM {image}\n")},
            "networkBlockAll": !network,
            "autoStopInterval": AUTO_STOP_MINUTES,
            "autoDeleteInterval": if *persistent { -1 } else { 0 },
        });
        let disk = disk_mb.div_ceil(1024).min(MAX_DISK_GB);
        for (key, size) in
            [("cpu", cpus.ceil() as u64), ("memory", memory_mb.div_ceil(1024)), ("disk", disk)]
        {
            if size > 0 {
                settings[key] = size.into();
            }
        }
        settings
    }

    async fn find_or_create(&self, api: &Api, scope: &Scope) -> Result<Sandbox, EnvError> {
        let mut request = self.settings();
        let keys = ["buildInfo", "networkBlockAll", "cpu", "memory", "disk"];
        let settings = fingerprint(keys.map(|key| request[key].to_string()));
        let key = if self.options.persistent { scope_key(scope) } else { random_id() };
        let name = format!("{}-{key}", self.name);
        // Only a clear "there is none" leads to a new sandbox. An outage must not make a second one.
        match api.call(Method::GET, &format!("/sandbox/{name}")).await.and_then(Sandbox::parse) {
            Ok(found) if found.state == "destroyed" => {}
            Ok(found)
                if found.labels["hermes_settings"].as_str().is_none_or(|own| own == settings) =>
            {
                return Ok(found);
            }
            Ok(_) => {
                return Err(EnvError::invalid(format!(
                    "the Daytona sandbox `{name}` was made with another image, size or network setting; change them back, or save its files and delete it"
                )));
            }
            Err(error) if error.kind() == EnvErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        request["name"] = name.into();
        request["labels"] = json!({"hermes_task_id": key, "hermes_settings": settings});
        if let Some(target) = &self.target {
            request["target"] = target.as_str().into();
        }
        api.post("/sandbox", request).await.and_then(Sandbox::parse)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sandbox {
    id: String,
    #[serde(default)]
    state: String,
    #[serde(default)]
    labels: Value,
    error_reason: Option<String>,
    toolbox_proxy_url: Option<String>,
}

impl Sandbox {
    fn parse(reply: Value) -> Result<Self, EnvError> {
        serde_json::from_value(reply).map_err(|error| {
            failure(format!("the reply is not a sandbox ({error}); check the API's address"))
        })
    }

    /// Starts it if it is at rest, and waits until it runs.
    async fn started(mut self, api: &Api) -> Result<Self, EnvError> {
        let path = format!("/sandbox/{}", self.id);
        let (mut asked, mut pause) = (false, Duration::from_millis(50));
        loop {
            match self.state.as_str() {
                "started" => return Ok(self),
                "error" | "build_failed" | "destroyed" => {
                    let (id, state) = (self.id, self.state);
                    let reason = self.error_reason.unwrap_or_default();
                    return Err(failure(format!(
                        "the sandbox {id} is in the state `{state}`: {reason}"
                    )));
                }
                "stopped" | "archived" | "paused" if !asked => {
                    api.call(Method::POST, &format!("{path}/start")).await?;
                    asked = true;
                }
                _ => tokio::time::sleep(pause).await,
            }
            pause = (pause * 2).min(Duration::from_secs(2));
            self = Self::parse(api.call(Method::GET, &path).await?)?;
        }
    }
}

#[async_trait]
impl ExecutionEnv for DaytonaEnv {
    fn info(&self) -> EnvInfo {
        self.options.info("daytona")
    }

    async fn open(&self, request: &OpenRequest) -> Result<Box<dyn Workspace>, EnvError> {
        self.options.check()?;
        if !self.name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')) {
            let message =
                format!("the name {:?} may hold only letters, digits, `-` and `_`", self.name);
            return Err(EnvError::invalid(message));
        }
        let api = Api::new(&self.url, &self.key, self.organization.as_deref())?;
        let sandbox = self.find_or_create(&api, &request.scope).await?;
        let too_slow = |_| failure("the sandbox did not start in 15 minutes");
        let sandbox = tokio::time::timeout(START_TIMEOUT, sandbox.started(&api))
            .await
            .map_err(too_slow)??;
        let path = format!("/sandbox/{}", sandbox.id);
        let proxy = match sandbox.toolbox_proxy_url {
            Some(url) => url,
            None => {
                let reply = api.call(Method::GET, &format!("{path}/toolbox-proxy-url")).await?;
                reply["url"]
                    .as_str()
                    .ok_or_else(|| failure("the sandbox has no toolbox"))?
                    .to_owned()
            }
        };
        let toolbox = api.at(&format!("{}/{}", proxy.trim_end_matches('/'), sandbox.id))?;
        Ok(Box::new(Running { api, toolbox, path, options: self.options.clone() }))
    }
}

struct Running {
    api: Api,
    toolbox: Api,
    path: String,
    options: ContainerOptions,
}

#[async_trait]
impl Workspace for Running {
    async fn spawn(&self, request: &SpawnRequest) -> Result<Box<dyn Process>, EnvError> {
        // Here even a 404 means that the sandbox is gone, not a file.
        let started = toolbox::spawn(&self.toolbox, &request.script).await;
        started.map_err(|error| EnvError::unavailable(error.to_string()))
    }

    fn folder(&self) -> String {
        self.options.folder.clone()
    }

    async fn close(&self) -> Result<(), EnvError> {
        match self.options.persistent {
            true => self.api.call(Method::POST, &format!("{}/stop", self.path)).await.map(drop),
            false => self.api.call(Method::DELETE, &self.path).await.map(drop),
        }
    }
}
