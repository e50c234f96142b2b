use std::path::PathBuf;

/// Choices for one run, which take precedence over the config and are never saved.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunOptions {
    /// The model, in place of `model.default`.
    pub model: Option<String>,
    /// The provider, in place of `model.provider`.
    pub provider: Option<String>,
    /// The provider's address. If that is not the configured one, it is not sent `model.api_key`.
    pub base_url: Option<String>,
    /// The only toolsets to offer, in place of the configured ones.
    pub toolsets: Option<Vec<String>>,
    /// Skills whose text is loaded from the start.
    pub skills: Vec<String>,
    /// Runs risky commands without asking. Deny rules still hold.
    pub yolo: bool,
    /// Model calls for each message, in place of `agent.max_turns`.
    pub max_turns: Option<u32>,
    /// Leaves SOUL.md, context files, notes and preloaded skills out of the prompt.
    pub ignore_rules: bool,
    /// The working directory, in place of the process's.
    pub cwd: Option<PathBuf>,
    /// Where the agent runs, as in `platform_toolsets.<platform>`. The default is `cli`.
    pub platform: String,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            model: None,
            provider: None,
            base_url: None,
            toolsets: None,
            skills: Vec::new(),
            yolo: false,
            max_turns: None,
            ignore_rules: false,
            cwd: None,
            platform: "cli".into(),
        }
    }
}
