//! What will keep a sound job from doing what its author expects.

use std::time::Duration;

use crate::time::after;
use crate::{Job, Jobs};

/// A scheduler that has not ticked for this long is taken to be stopped.
const SILENCE: Duration = Duration::from_secs(5 * 60);

/// Whole words that ask for something current from the web.
const WORDS: &str = "news headline headlines weather forecast trending web_search online google \
    internet noticias nachrichten actualités notícias notizie wetter météo новости погода";
/// Phrases, and words of scripts that have no spaces.
const PHRASES: [&str; 16] = [
    "the web",
    "web search",
    "stock price",
    "share price",
    "exchange rate",
    "新闻",
    "新聞",
    "ニュース",
    "天气",
    "天気",
    "뉴스",
    "날씨",
    "समाचार",
    "खबर",
    "أخبار",
    "搜索",
];

impl Jobs {
    /// What the author of `job` should be told: that it needs web search and none is set up, that
    /// a skill or a platform is missing, or that no scheduler is running.
    pub async fn warnings(&self, job: &Job) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(fix) = self.search_advice.as_ref().filter(|_| seems_to_search(job)) {
            warnings
                .push(format!("This job seems to need web search, which is not set up: {fix}."));
        }
        for platform in crate::delivery::other_platforms(job) {
            if self.platforms.as_ref().is_some_and(|all| all.get(&platform) != Some(&true)) {
                warnings.push(format!("Nothing is delivered to {platform} until it is set up."));
            }
        }
        for fault in self.skill_faults(job).await {
            warnings.push(format!("The job will run without one of its skills: {fault}"));
        }
        if !self.is_scheduled().await.unwrap_or(true) {
            warnings.push(
                "No scheduler is running. Jobs fire under `hermes gateway run` or `hermes cron tick`."
                    .into(),
            );
        }
        warnings
    }

    /// Whether a scheduler has looked for due jobs in the last five minutes.
    pub async fn is_scheduled(&self) -> Result<bool, crate::CronError> {
        // A scheduler in this process may not have had its first tick.
        Ok(self.changed.receiver_count() > 0
            || self
                .last_tick()
                .await?
                .is_some_and(|tick| after(tick.instant, SILENCE) > self.now()))
    }
}

fn seems_to_search(job: &Job) -> bool {
    let text = format!("{} {}", job.name, job.prompt).to_lowercase();
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    let asks = words.any(|word| WORDS.split_whitespace().any(|known| known == word))
        || PHRASES.iter().any(|phrase| text.contains(phrase))
        || job.toolsets.iter().flatten().any(|toolset| toolset == "search");
    asks && !job.no_agent
}
