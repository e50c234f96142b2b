//! `approvals` and `command_allowlist`.

use std::num::NonZeroU32;
use std::time::Duration;

use async_trait::async_trait;
use hermes_core::tools::{AllowlistStore, Approvals};
use hermes_types::{BoxError, Scope};

use super::is_yes;
use crate::{Check, Health, Home, HomeDir, HomeError, RunOptions};

pub(super) fn read(home: &Home, options: &RunOptions) -> Result<Approvals, HomeError> {
    let config = home.config();
    let word = |key| {
        Ok::<_, HomeError>(config.get::<String>(key)?.unwrap_or_default().trim().to_lowercase())
    };
    let is_off = match word("approvals.mode")?.as_str() {
        "off" | "false" | "no" => true,
        "" | "manual" | "smart" | "on" | "true" | "yes" => false,
        other => {
            home.warn(format!("approvals.mode is `{other}`, which is neither `manual` nor `off`; risky commands need approval"));
            false
        }
    };
    let unattended = options.platform == "cron" && word("approvals.cron_mode")? == "approve";
    let yolo = options.yolo || home.env().get("HERMES_YOLO_MODE").is_some_and(is_yes);
    let mut approvals = Approvals::new()
        .with_asking(!(is_off || unattended || yolo))
        .with_deny(config.section::<Vec<String>>("approvals.deny")?)
        .with_allowlist(config.section::<Vec<String>>("command_allowlist")?)
        .with_store(InConfig(home.dir().clone()));
    if let Some(seconds) = config.get::<NonZeroU32>("approvals.timeout")? {
        approvals = approvals.with_timeout(Duration::from_secs(seconds.get().into()));
    }
    Ok(approvals)
}

impl Home {
    /// Whether risky commands need approval in a run with no flags.
    pub fn asks_for_approval(&self) -> Result<bool, HomeError> {
        Ok(read(self, &RunOptions::default())?.is_asking())
    }
}

pub(super) fn check(home: &Home) -> Check {
    match home.asks_for_approval() {
        Ok(false) => Check::new(
            "approvals",
            Health::Note,
            "off: risky commands run unasked, unless a deny rule matches",
        ),
        asking => Check::from_result(
            "approvals",
            asking.map(|_| "manual: risky commands need your approval".into()),
        ),
    }
}

struct InConfig(HomeDir);

#[async_trait]
impl AllowlistStore for InConfig {
    async fn add(&self, scope: &Scope, entry: &str) -> Result<(), BoxError> {
        if *scope != Scope::owner() {
            return Err("config.yaml holds the owner's allowlist alone".into());
        }
        if hermes_screen::find_secret(entry).is_some() {
            return Err("the command holds a secret, which does not belong in config.yaml".into());
        }
        let (dir, entry) = (self.0.clone(), entry.to_owned());
        let save = move || dir.edit_config(|config| config.push("command_allowlist", entry));
        Ok(tokio::task::spawn_blocking(save).await??)
    }
}
