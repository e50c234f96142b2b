//! Skills, learning and the curator.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hermes_core::skills::{SkillError, SkillErrorKind, SkillFolder, SkillLibrary, Skills};
use hermes_core::types::BoxError;
use hermes_core::{AgentBuilder, Curator, Learning};

use crate::{Check, Health, Home, HomeError, RunOptions};

pub(super) const KEYS: &[&str] = &[
    "skills.external_dirs",
    "skills.disabled",
    "skills.platform_disabled",
    "skills.creation_nudge_interval",
    "skills.template_vars",
    "skills.write_approval",
    "skills.config",
    "skills.hub.default_sources",
    "skills.hub.github_api_url",
    "skills.hub.lobehub_url",
    "curator.enabled",
    "curator.interval_hours",
    "curator.min_idle_hours",
    "curator.stale_after_days",
    "curator.archive_after_days",
    "curator.consolidate",
    "curator.backup.keep",
];

const HOUR: f64 = 60.0 * 60.0;
const DAY: f64 = 24.0 * HOUR;

impl Home {
    /// The skills of this home, as the owner sees them on the command line.
    pub fn skills(&self) -> Result<Skills, HomeError> {
        self.skills_on("cli")
    }

    /// Where the skills that commands on this machine can run are.
    pub(super) fn skill_files_dir(&self) -> PathBuf {
        self.dir().join(if self.uses_database() { "cache/skills" } else { "skills" })
    }

    /// The folder of skills or the database, with the external folders that the config adds.
    fn skill_library(&self) -> Result<Arc<dyn SkillLibrary>, HomeError> {
        super::storage::validate(self)?;
        let kept: Option<usize> = self.config().get("curator.backup.keep")?;
        let external = self.config().section::<Vec<String>>("skills.external_dirs")?;
        let external = external.iter().map(|dir| self.resolve_path(dir));
        #[cfg(feature = "postgres")]
        if let Some(database) = self.database()? {
            use hermes_core::skills::PostgresSkills;
            let library = PostgresSkills::new(database).with_cache_dir(self.skill_files_dir());
            let library = kept.into_iter().fold(library, PostgresSkills::with_snapshots_kept);
            return Ok(Arc::new(external.fold(library, PostgresSkills::with_external_dir)));
        }
        let folder = SkillFolder::open(self.skill_files_dir()).map_err(HomeError::other)?;
        let folder = folder.with_cache_file(self.dir().join("cache/skills.json"));
        let folder = kept.into_iter().fold(folder, SkillFolder::with_snapshots_kept);
        Ok(Arc::new(external.fold(folder, SkillFolder::with_external_dir)))
    }

    fn skills_on(&self, platform: &str) -> Result<Skills, HomeError> {
        self.skill_rules(Skills::new(self.skill_library()?), platform)
    }

    /// Any library's skills, with this home's settings.
    pub(super) fn skill_rules(&self, skills: Skills, platform: &str) -> Result<Skills, HomeError> {
        let config = self.config();
        let variables = self.env().in_file().chain(self.env().in_process());
        let variables: BTreeSet<_> = variables
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, _)| name.to_owned())
            .collect();
        let home = self.clone();
        let mut skills = skills
            .with_disabled(config.section::<Vec<String>>("skills.disabled")?)
            .with_disabled(
                config.section::<Vec<String>>(&format!("skills.platform_disabled.{platform}"))?,
            )
            .with_placeholders(config.get("skills.template_vars")?.unwrap_or(true))
            .with_approval(config.section("skills.write_approval")?)
            .with_document("SOUL.md", self.dir().join("SOUL.md"))
            .with_config(config.section("skills.config")?)
            .with_needed(move || skills_of_jobs(home.clone()))
            .with_variable_check(move |name| variables.contains(name));
        if !self.dir().join(".no-bundled-skills").exists() {
            skills = skills.with_built_in_skills();
        }
        // Skills run where commands do.
        if let Some(backend) = config.get::<String>("terminal.backend")? {
            if ["docker", "singularity", "modal", "daytona"].contains(&backend.as_str()) {
                skills = skills.with_platform("linux");
            }
            skills = skills.with_environment(backend);
        }
        Ok(skills)
    }

    /// The curator's settings, also where `curator.enabled` keeps it from starting by itself.
    pub fn curator(&self) -> Result<Curator, HomeError> {
        let mut curator = Curator::default().with_report_dir(self.dir().join("logs/curator"));
        for (key, unit, value) in [
            ("curator.interval_hours", HOUR, &mut curator.interval),
            ("curator.min_idle_hours", HOUR, &mut curator.min_idle),
            ("curator.stale_after_days", DAY, &mut curator.ageing.stale_after),
            ("curator.archive_after_days", DAY, &mut curator.ageing.archive_after),
        ] {
            if let Some(count) = self.config().get::<f64>(key)? {
                *value = Duration::try_from_secs_f64(count * unit)
                    .map_err(|_| self.config().invalid(key, "expected a number, zero or above"))?;
            }
        }
        if self.config().get("curator.consolidate")? == Some(false) {
            curator.max_model_calls = 0;
        }
        Ok(curator)
    }
}

/// The skills that scheduled jobs name, paused ones included.
#[cfg(feature = "cron")]
async fn skills_of_jobs(home: Home) -> Result<Vec<String>, BoxError> {
    match hermes_cron::Jobs::new(home.job_store().await?).needed_skills().await {
        Err(error) if error.kind() == hermes_cron::CronErrorKind::Corrupt => {
            Err(SkillError::new(SkillErrorKind::Corrupt, error.to_string())
                .with_source(error)
                .into())
        }
        other => Ok(other?),
    }
}

/// A build with no scheduler may share its home with a program that has one.
#[cfg(not(feature = "cron"))]
async fn skills_of_jobs(home: Home) -> Result<Vec<String>, BoxError> {
    use serde_json::Value;

    let file = &home.dir().join("cron/jobs.json");
    let Some(text) = hermes_files::read_text_if_exists(file, 64 << 20)? else {
        return Ok(Vec::new());
    };
    let stored: Value = serde_json::from_str(text.as_str()).map_err(|error| {
        let file = file.display();
        let message =
            format!("{file} is damaged ({error}), so the skills that jobs need are unknown");
        SkillError::new(SkillErrorKind::Corrupt, message)
    })?;
    let jobs = stored.get("jobs").unwrap_or(&stored).as_array().into_iter().flatten();
    let names = jobs.flat_map(|job| {
        job["skills"].as_array().into_iter().flatten().chain([&job["skills"], &job["skill"]])
    });
    Ok(names.filter_map(Value::as_str).map(Into::into).collect())
}

pub(super) async fn apply(
    home: &Home,
    options: &RunOptions,
    builder: AgentBuilder,
) -> Result<AgentBuilder, HomeError> {
    let skills = home.skills_on(&options.platform)?;
    #[cfg(feature = "hub")]
    let builder = builder.tool(home.hub_for(skills.clone())?.tool());
    let mut builder = builder.skills(skills);
    if !options.ignore_rules {
        builder = builder.preload_skills(&options.skills);
    }
    match home.config().get("skills.creation_nudge_interval")? {
        Some(0) => {}
        Some(calls) => builder = builder.learning(Learning::default().with_min_tool_calls(calls)),
        None => builder = builder.learning(Learning::default()),
    }
    if home.config().get("curator.enabled")?.unwrap_or(true) {
        builder = builder.curator(home.curator()?);
    }
    Ok(builder)
}

pub(super) async fn check(home: &Home) -> Vec<Check> {
    let checks = async {
        home.curator()?;
        let skills = home.skills()?;
        let index = skills.list().await.map_err(HomeError::other)?;
        let mut checks =
            vec![Check::new("skills", Health::Ok, format!("{} skills", index.skills.len()))];
        if let Some(first) = index.problems.first() {
            let message = format!("{} problems, the first being {first}", index.problems.len());
            checks.push(
                Check::new("skills", Health::Warning, message).with_fix("hermes skills list"),
            );
        }
        skills.check_records().await.map_err(HomeError::other)?;
        let waiting = skills.proposals().await.map_err(HomeError::other)?.len();
        if waiting > 0 {
            let check = Check::new("skills", Health::Note, format!("{waiting} proposals wait"));
            checks.push(check.with_fix("hermes skills proposals"));
        }
        Ok(checks)
    };
    checks.await.unwrap_or_else(|error| vec![Check::from_result("skills", Err(error))])
}
