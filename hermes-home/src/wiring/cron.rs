//! Scheduled jobs: their store, the `cronjob` tool and the scheduler.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use hermes_core::{Agent, AgentBuilder, Reloading};
use hermes_cron::{Job, JobFiles, JobStore, Jobs, Scheduler};

use crate::{Check, Health, Home, HomeError, HomeErrorKind, RunOptions};

pub(super) const KEYS: &[&str] = &[
    "cron.max_parallel_jobs",
    "cron.max_turns",
    "cron.output_retention",
    "cron.timeout_seconds",
    "cron.wrap_response",
];

const PLATFORM: &str = "cron";
/// Ours, and those that the original can deliver to from the same jobs file.
const PLATFORMS: &str = "telegram discord slack whatsapp signal matrix mattermost email sms \
    homeassistant dingtalk feishu wecom weixin bluebubbles qqbot webhook";

impl Home {
    /// Where this home keeps its jobs.
    pub(crate) async fn job_store(&self) -> Result<Arc<dyn JobStore>, HomeError> {
        super::storage::validate(self)?;
        #[cfg(feature = "postgres")]
        if let Some(database) = self.database()? {
            return Ok(Arc::new(hermes_cron::PostgresJobs::new(database)));
        }
        Ok(Arc::new(self.job_files()?))
    }

    /// The jobs in the home's own `cron/` folder.
    pub(crate) fn job_files(&self) -> Result<JobFiles, HomeError> {
        let files = JobFiles::new(self.dir().join("cron"));
        files
            .with_time_zone(self.time_zone()?.as_deref().unwrap_or("UTC"))
            .map_err(HomeError::other)
    }

    /// The scheduled jobs of this home, as the owner sees them.
    pub async fn jobs(&self) -> Result<Jobs, HomeError> {
        // A mistake in Telegram's settings is the gateway's to report, and stops no job.
        #[cfg(feature = "gateway")]
        let has_bot = super::gateway::has_channel(self).unwrap_or(false);
        #[cfg(not(feature = "gateway"))]
        let has_bot = false;
        let platforms =
            PLATFORMS.split_whitespace().map(|name| (name, has_bot && name == "telegram"));
        let jobs = Jobs::new(self.job_store().await?)
            .with_time_zone(self.time_zone()?.as_deref().unwrap_or("UTC"))
            .map_err(HomeError::other)?
            .with_skills(self.skills()?)
            .with_platforms(platforms);
        Ok(match super::tools::how_to_get_search(self, &run_options())? {
            Some(fix) => jobs.without_web_search(fix),
            None => jobs,
        })
    }

    /// A scheduler of `jobs` with this home's settings, and no delivery yet.
    ///
    /// It has an agent of its own, with the toolsets and approvals of the platform `cron`, which
    /// is built when the first job runs.
    pub fn scheduler(&self, jobs: Jobs) -> Result<Scheduler, HomeError> {
        let (config, home) = (self.config(), self.clone());
        let agents = Reloading::new(move || agent_for(home.clone(), None));
        let home = self.clone();
        let mut scheduler = Scheduler::new(jobs, agents)
            .with_job_agents(move |job| agent_for(home.clone(), Some(job)))
            .with_scripts(self.dir().join("scripts"), self.host_shells()?)
            .with_heading(config.get("cron.wrap_response")?.unwrap_or(true));
        // As in the original, zero stands for no limit.
        let limit = |count: usize| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MAX);
        if let Some(jobs) = config.get("cron.max_parallel_jobs")? {
            scheduler = scheduler.with_max_parallel(limit(jobs));
        }
        if let Some(runs) = config.get("cron.output_retention")? {
            scheduler = scheduler.with_runs_kept(limit(runs));
        }
        Ok(time_limit(self)?.into_iter().fold(scheduler, Scheduler::with_time_limit))
    }
}

fn run_options() -> RunOptions {
    RunOptions { platform: PLATFORM.into(), ..RunOptions::default() }
}

fn time_limit(home: &Home) -> Result<Option<Duration>, HomeError> {
    let seconds = match home.env().get("HERMES_CRON_TIMEOUT") {
        Some(text) => Some(text.trim().parse::<u32>().map_err(|_| {
            let message =
                "HERMES_CRON_TIMEOUT: expected a whole number of seconds, or 0 for no limit";
            HomeError::new(HomeErrorKind::Config, message)
        })?),
        None => home.config().get("cron.timeout_seconds")?,
    };
    Ok(seconds
        .map(|seconds| Duration::from_secs(if seconds == 0 { u32::MAX } else { seconds }.into())))
}

fn max_turns(home: &Home) -> Result<Option<u32>, HomeError> {
    Ok(home.config().get::<std::num::NonZeroU32>("cron.max_turns")?.map(u32::from))
}

/// The agent of scheduled runs by the settings as they are now, or the one of a job that has its own.
async fn agent_for(home: Home, job: Option<Job>) -> Result<Agent, HomeError> {
    let home = home.reload()?;
    let mut options = RunOptions { max_turns: max_turns(&home)?, ..run_options() };
    if let Some(job) = job {
        options.cwd = job.workdir.map(Into::into);
        if let Some(dir) = options.cwd.as_ref().filter(|dir| !dir.is_dir()) {
            let message = format!("the job's working directory {} is not a folder", dir.display());
            return Err(HomeError::invalid(message));
        }
        (options.model, options.provider) = (job.model, job.provider);
        (options.base_url, options.toolsets) = (job.base_url, job.toolsets);
    }
    let agent = home.agent(&options).await;
    home.take_warnings().into_iter().for_each(|warning| tracing::warn!("{warning}"));
    agent
}

pub(super) async fn apply(
    home: &Home,
    _: &RunOptions,
    builder: AgentBuilder,
) -> Result<AgentBuilder, HomeError> {
    Ok(builder.tool(home.jobs().await?.tool()))
}

pub(super) fn validate(home: &Home) -> Result<(), HomeError> {
    let config = home.config();
    config
        .get::<usize>("cron.max_parallel_jobs")
        .and(config.get::<usize>("cron.output_retention"))?;
    config.get::<bool>("cron.wrap_response").and(max_turns(home)).and(time_limit(home)).map(drop)
}

pub(super) async fn check(home: &Home) -> Vec<Check> {
    let checks = async {
        validate(home)?;
        let jobs = home.jobs().await?;
        let all = jobs.list().await.map_err(HomeError::other)?;
        let active = all.iter().filter(|job| job.enabled && job.problem.is_none()).count();
        let summary = format!("{} jobs, {active} of them active", all.len());
        let mut checks = vec![Check::new("cron", Health::Ok, summary)];
        for job in &all {
            let fault = job.problem.as_ref().or(job.last_error.as_ref());
            if let Some(fault) = fault.or(job.last_delivery_error.as_ref()) {
                let check = Check::new("cron", Health::Warning, format!("job {}: {fault}", job.id));
                checks.push(check.with_fix("hermes cron list"));
            }
        }
        if active > 0 && !jobs.is_scheduled().await.map_err(HomeError::other)? {
            let check =
                Check::new("cron", Health::Note, "no scheduler is running, so no job fires");
            checks.push(check.with_fix("hermes gateway install"));
        }
        Ok(checks)
    };
    checks.await.unwrap_or_else(|error| vec![Check::from_result("cron", Err(error))])
}
