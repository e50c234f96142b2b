//! The web tools.

use std::sync::Arc;

use async_trait::async_trait;
use hermes_tools::WebTools;
use hermes_types::Tool;

use crate::AgentBuilder;
use crate::layer::Layer;
use crate::session::SessionContext;

impl AgentBuilder {
    /// Adds `web_extract` and, if `web` has a search service, `web_search`.
    pub fn web(self, web: WebTools) -> Self {
        self.with_layer(Web(web))
    }
}

pub(super) struct Web(pub(super) WebTools);

#[async_trait]
impl Layer for Web {
    async fn tools(&self, _: &Arc<SessionContext>) -> Vec<Arc<dyn Tool>> {
        self.0.tools()
    }
}
