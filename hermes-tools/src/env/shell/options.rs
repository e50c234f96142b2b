//! Settings that hold for every backend.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hermes_screen::Masker;
use hermes_types::Secret;

/// The agent's own credentials, which commands have no business with.
const WITHHELD: &str = "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL ANTHROPIC_TOKEN \
    API_SERVER_KEY AZURE_FOUNDRY_API_KEY AZURE_OPENAI_API_KEY BRAVE_API_KEY \
    BRAVE_SEARCH_API_KEY BRV_API_KEY \
    CEREBRAS_API_KEY CLAUDE_CODE_OAUTH_TOKEN DASHSCOPE_API_KEY DAYTONA_API_KEY DAYTONA_JWT_TOKEN \
    DEEPSEEK_API_KEY DISCORD_BOT_TOKEN FIREWORKS_API_KEY GEMINI_API_KEY GH_TOKEN GITHUB_TOKEN \
    GLM_API_KEY GOOGLE_API_KEY GROQ_API_KEY HF_TOKEN HINDSIGHT_API_KEY HONCHO_API_KEY KIMI_API_KEY \
    MEM0_API_KEY MINIMAX_API_KEY MISTRAL_API_KEY MODAL_TOKEN_ID MODAL_TOKEN_SECRET \
    MOONSHOT_API_KEY NOUS_API_KEY NVIDIA_API_KEY OLLAMA_API_KEY OPENAI_API_KEY OPENAI_BASE_URL \
    OPENROUTER_API_KEY OPENROUTER_BASE_URL OPENVIKING_API_KEY RETAINDB_API_KEY SLACK_APP_TOKEN \
    SLACK_BOT_TOKEN SUPERMEMORY_API_KEY TAVILY_API_KEY TELEGRAM_BOT_TOKEN TELEGRAM_WEBHOOK_SECRET \
    TOGETHER_API_KEY VLLM_API_KEY WEBHOOK_SECRET XAI_API_KEY ZAI_API_KEY";

/// How [`Shells`](crate::Shells) sets sessions up. Start from `default()` and change fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShellOptions {
    /// How long a command may run unless it says otherwise. The default is 180 seconds.
    pub timeout: Duration,
    /// A workspace that nobody has used for this long is closed. The default is 300 seconds.
    pub idle_timeout: Duration,
    /// Files on the target, such as `~/.bashrc`, that a session sources before its first command.
    /// Those that are missing are passed over.
    pub init_files: Vec<String>,
    /// Variables that commands do not inherit, from this program or from the init files. The
    /// default names the keys and tokens of model providers, chat channels and hosted tools.
    pub withheld: BTreeSet<String>,
    /// Variables that every session starts with, even if they are also withheld.
    pub variables: BTreeMap<String, Secret>,
    /// Values that tools mask in what they show, besides those of the withheld variables and
    /// whatever looks like a key.
    pub secrets: Vec<Secret>,
}

impl Default for ShellOptions {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(180),
            idle_timeout: Duration::from_secs(300),
            init_files: Vec::new(),
            withheld: WITHHELD.split_whitespace().map(str::to_owned).collect(),
            variables: BTreeMap::new(),
            secrets: Vec::new(),
        }
    }
}

impl ShellOptions {
    pub(super) fn masker(&self) -> Masker {
        let keys = self.withheld.iter().filter(|name| !name.ends_with("_URL"));
        Masker::new()
            .with_values(keys.filter_map(|name| std::env::var(name).ok()))
            .with_values(self.secrets.iter().map(Secret::expose))
    }
}
