//! The servers that an editor or another agent starts. They have no keys of their own.

use crate::Home;

impl Home {
    /// The server behind `hermes acp`. It reads the home anew for each project that is opened, and
    /// goes by `platform_toolsets.acp`.
    #[cfg(feature = "acp")]
    pub fn acp_server(&self) -> hermes_gateway::AcpServer {
        let home = self.clone();
        hermes_gateway::AcpServer::new(move |project| {
            let home = home.clone();
            async move {
                let (home, cwd) = (home.reload()?, Some(project));
                let options =
                    crate::RunOptions { cwd, platform: "acp".into(), ..Default::default() };
                let builder = home.agent_builder(&options).await;
                home.take_warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
                builder
            }
        })
    }

    /// The server behind `hermes mcp serve`: the home's notes, conversations and skills.
    #[cfg(feature = "mcp-server")]
    pub async fn mcp_service(&self) -> Result<hermes_gateway::McpService, crate::HomeError> {
        use hermes_core::types::Scope;

        let (mut service, notes) = (hermes_gateway::McpService::new(), self.notebook()?);
        if notes.limit(&Scope::Shared) > 0 || notes.limit(&Scope::owner()) > 0 {
            service = service.with_memory(notes);
        }
        Ok(service.with_sessions(self.sessions().await?).with_skills(self.skills()?))
    }
}
