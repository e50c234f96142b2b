use std::path::PathBuf;

use hermes_home::RunOptions;

/// Flags that shape a conversation. They may stand before or after `chat`.
#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Conversation")]
pub(crate) struct RunArgs {
    /// Continue the latest session, or the one with this title
    #[arg(short = 'c', long = "continue", value_name = "TITLE", conflicts_with = "resume")]
    pub continued: Option<Option<String>>,
    /// Resume the session with this id or title
    #[arg(short, long, value_name = "ID")]
    pub resume: Option<String>,
    /// Stay in this directory, not the one that a resumed session started in
    #[arg(long)]
    pub no_restore_cwd: bool,
    /// Use this model, this time only
    #[arg(short, long)]
    pub model: Option<String>,
    /// Use this provider, this time only
    #[arg(long)]
    pub provider: Option<String>,
    /// Offer only these toolsets
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    pub toolsets: Vec<String>,
    /// Load these skills from the start
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    pub skills: Vec<String>,
    /// Run risky commands without asking (deny rules still hold)
    #[arg(long)]
    pub yolo: bool,
    /// Allow this many model calls for each message
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_turns: Option<u32>,
    /// Leave SOUL.md, context files, notes and preloaded skills out of the prompt
    #[arg(long)]
    pub ignore_rules: bool,
    /// Store the session under this source [default: cli]
    #[arg(long, value_name = "NAME")]
    pub source: Option<String>,
    /// Attach an image to the first message
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// With -z or -q: print each event as a line of JSON
    // Under the id `json`, a subcommand's own global `--json` would set this one too.
    #[arg(id = "events", long = "json")]
    pub json: bool,
    /// With -z or -q: write the turn's tokens and cost to this file, as JSON
    #[arg(long, value_name = "FILE")]
    pub usage_file: Option<PathBuf>,
}

impl RunArgs {
    /// These flags, with `earlier` ones filling the gaps.
    pub(crate) fn over(self, earlier: Self) -> Self {
        Self {
            continued: self.continued.or(earlier.continued),
            resume: self.resume.or(earlier.resume),
            no_restore_cwd: self.no_restore_cwd || earlier.no_restore_cwd,
            model: self.model.or(earlier.model),
            provider: self.provider.or(earlier.provider),
            toolsets: [earlier.toolsets, self.toolsets].concat(),
            skills: [earlier.skills, self.skills].concat(),
            yolo: self.yolo || earlier.yolo,
            max_turns: self.max_turns.or(earlier.max_turns),
            ignore_rules: self.ignore_rules || earlier.ignore_rules,
            source: self.source.or(earlier.source),
            image: [earlier.image, self.image].concat(),
            json: self.json || earlier.json,
            usage_file: self.usage_file.or(earlier.usage_file),
        }
    }

    /// `Some(None)` is the latest session, and `None` a new one.
    pub(super) fn earlier_session(&self) -> Option<Option<&str>> {
        self.resume.as_deref().map(Some).or(self.continued.as_ref().map(Option::as_deref))
    }

    pub(super) fn source(&self) -> &str {
        self.source.as_deref().unwrap_or("cli")
    }

    pub(super) fn options(&self) -> RunOptions {
        let names = |list: &[String]| -> Vec<String> {
            list.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
        };
        let mut options = RunOptions::default();
        options.model = self.model.clone();
        options.provider = self.provider.clone();
        options.toolsets = (!self.toolsets.is_empty()).then(|| names(&self.toolsets));
        options.skills = names(&self.skills);
        options.yolo = self.yolo;
        options.max_turns = self.max_turns;
        options.ignore_rules = self.ignore_rules;
        options
    }
}
