//! LobeHub's agents, each turned into a skill of one file.

use async_trait::async_trait;
use hermes_types::text::preview;
use serde_json::{Value, json};

use super::web::{Site, unavailable};
use super::{Offer, Package, SkillSource};
use crate::{SkillError, SkillFiles};

const MAX_INDEX_BYTES: usize = 32 << 20;

/// Fetches `lobehub/ID`.
#[derive(Clone, Debug)]
pub struct LobeHub {
    url: String,
}

impl Default for LobeHub {
    fn default() -> Self {
        Self { url: "https://chat-agents.lobehub.com".into() }
    }
}

impl LobeHub {
    /// LobeHub's own index.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the index at another address.
    pub fn with_base_url(mut self, url: impl Into<String>) -> Self {
        self.url = url.into();
        self
    }

    async fn get(&self, name: &str, max_bytes: usize) -> Result<Value, SkillError> {
        let site = Site::new(&self.url, None)?;
        site.get(site.url(&format!("{name}.json")), "application/json", max_bytes).await?.json()
    }
}

fn title<'a>(agent: &'a Value, id: &'a str) -> &'a str {
    agent["meta"]["title"].as_str().unwrap_or(id)
}

fn description(agent: &Value, id: &str) -> String {
    let text = agent["meta"]["description"].as_str().filter(|text| !text.trim().is_empty());
    preview(text.unwrap_or(title(agent, id)).trim(), 500).into_owned()
}

#[async_trait]
impl SkillSource for LobeHub {
    fn name(&self) -> &str {
        "lobehub"
    }

    async fn fetch(&self, identifier: &str) -> Result<Option<Package>, SkillError> {
        // With a further `/`, it is a repository of the GitHub organisation of that name.
        let Some(id) = identifier.strip_prefix("lobehub/").filter(|id| !id.contains('/')) else {
            return Ok(None);
        };
        let agent = self.get(id, SkillFiles::MAX_MAIN_BYTES).await?;
        let role = agent["config"]["systemRole"].as_str().filter(|role| !role.trim().is_empty());
        let role = role.ok_or_else(|| unavailable(format!("{identifier} has no instructions")))?;
        let tags: Vec<_> = agent["meta"]["tags"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect();
        let (title, description) = (title(&agent, id), description(&agent, id));
        // JSON is valid YAML, and quotes whatever needs it.
        let metadata = json!({"hermes": {"tags": tags}, "lobehub": {"source": "lobehub"}});
        let front = format!(
            "---\nname: {}\ndescription: {}\nmetadata: {metadata}\n---",
            json!(id),
            json!(description)
        );
        let text = format!(
            "{front}\n\n# {title}\n\n{description}\n\n## Instructions\n\n{}\n",
            role.trim()
        );
        Ok(Some(Package::new(identifier, SkillFiles::new(text))))
    }

    async fn browse(&self) -> Result<Vec<Offer>, SkillError> {
        let index = self.get("index", MAX_INDEX_BYTES).await?;
        let agents = index
            .get("agents")
            .unwrap_or(&index)
            .as_array()
            .ok_or_else(|| unavailable("LobeHub's index has no list of agents"))?;
        let offer = |agent: &Value| {
            agent["identifier"]
                .as_str()
                .map(|id| Offer::new(format!("lobehub/{id}"), id, description(agent, id)))
        };
        Ok(agents.iter().filter_map(offer).collect())
    }
}
