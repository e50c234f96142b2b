//! The skill hub.

use hermes_core::skills::Skills;
use hermes_core::skills::hub::{GitHub, Hub, LobeHub};

use crate::{Home, HomeError};

impl Home {
    /// The hub that installs into this home's skills.
    pub fn hub(&self) -> Result<Hub, HomeError> {
        self.hub_for(self.skills()?)
    }

    pub(super) fn hub_for(&self, skills: Skills) -> Result<Hub, HomeError> {
        let (config, env) = (self.config(), self.env());
        let mut github = GitHub::new();
        let api_url = config.get::<String>("skills.hub.github_api_url")?;
        if let Some(url) = api_url.as_deref().or(env.get("GITHUB_API_URL")) {
            github = github.with_base_url(url);
        }
        if let Some(token) = env.secret("GITHUB_TOKEN").or_else(|| env.secret("GH_TOKEN")) {
            github = github.with_key(token);
        }
        let hub = Hub::new(skills, self.dir().join("skills/.hub")).with_github(github);
        let hub = if self.uses_database() { hub.with_records_in_library() } else { hub };
        if config.get("skills.hub.default_sources")? == Some(false) {
            return Ok(hub);
        }
        let url = config.get::<String>("skills.hub.lobehub_url")?;
        let lobehub = url.into_iter().fold(LobeHub::new(), LobeHub::with_base_url);
        Ok(hub.with_preset_taps().with_source(lobehub))
    }
}
