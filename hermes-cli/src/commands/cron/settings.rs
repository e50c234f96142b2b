//! The flags that `create` and `edit` share.

use std::path::Path;

use hermes_cron::{Job, JobSpec};
use hermes_home::Home;

use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub(super) struct Settings {
    /// What to call it
    #[arg(long)]
    name: Option<String>,
    /// Its IANA time zone, such as Asia/Kolkata. By default, the home's
    #[arg(long, visible_alias = "tz", value_name = "ZONE")]
    timezone: Option<String>,
    /// local, all, telegram or `telegram:CHAT[:THREAD]`; several with commas
    #[arg(long, value_name = "TARGETS")]
    deliver: Option<String>,
    /// Remove it after this many runs
    #[arg(long, value_name = "N")]
    repeat: Option<u32>,
    /// A skill to load; may be repeated
    #[arg(long = "skill", value_name = "SKILL")]
    skills: Option<Vec<String>>,
    /// A file in the home's scripts/ whose output joins the prompt
    #[arg(long, value_name = "FILE")]
    script: Option<String>,
    /// Deliver the script's output, and call no model
    #[arg(long)]
    no_agent: bool,
    /// The id of a job whose latest output joins the prompt; may be repeated
    #[arg(long, value_name = "ID")]
    context_from: Option<Vec<String>>,
    /// The folder that it works in
    #[arg(long, value_name = "DIR")]
    workdir: Option<String>,
    /// Its own model
    #[arg(long)]
    model: Option<String>,
    /// Its own provider
    #[arg(long)]
    provider: Option<String>,
    /// Its only toolsets, with commas
    #[arg(long, value_delimiter = ',')]
    toolsets: Option<Vec<String>>,
    /// The most model calls of a run
    #[arg(long, value_name = "N")]
    max_turns: Option<u32>,
    /// The most seconds of a run
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
}

impl Settings {
    pub(super) fn into_spec(self, home: &Home) -> Outcome<JobSpec> {
        let mut spec = JobSpec::default();
        (spec.name, spec.timezone, spec.deliver) = (self.name, self.timezone, self.deliver);
        (spec.repeat, spec.skills, spec.context_from) =
            (self.repeat, self.skills, self.context_from);
        (spec.model, spec.provider, spec.toolsets) = (self.model, self.provider, self.toolsets);
        (spec.max_turns, spec.timeout_seconds) = (self.max_turns, self.timeout);
        spec.no_agent = self.no_agent.then_some(true);
        spec.workdir = self.workdir.map(folder).transpose()?;
        spec.script = self.script.map(|name| script(home, name)).transpose()?;
        Ok(spec)
    }
}

fn folder(dir: String) -> Outcome<String> {
    if dir.is_empty() {
        return Ok(dir);
    }
    let real = Path::new(&dir).canonicalize().ok().filter(|real| real.is_dir());
    let real = real.ok_or_else(|| Failure::usage(format!("--workdir: {dir} is not a folder")))?;
    Ok(real.to_string_lossy().into())
}

fn script(home: &Home, name: String) -> Outcome<String> {
    let scripts = home.dir().join("scripts");
    let name = Path::new(&name)
        .strip_prefix(&scripts)
        .map_or(name.clone(), |rest| rest.to_string_lossy().into());
    if !name.is_empty() && !scripts.join(&name).is_file() {
        return Err(Failure::usage(format!(
            "--script: there is no {name} in {}",
            scripts.display()
        )));
    }
    Ok(name)
}

#[derive(clap::Args)]
pub(super) struct SkillEdits {
    /// Add a skill to those that it has
    #[arg(long, value_name = "SKILL")]
    add_skill: Vec<String>,
    /// Take a skill from it
    #[arg(long, value_name = "SKILL")]
    remove_skill: Vec<String>,
    /// Take all of its skills from it
    #[arg(long)]
    clear_skills: bool,
}

impl SkillEdits {
    pub(super) fn apply(self, job: &Job, spec: &mut JobSpec) {
        if self.clear_skills {
            spec.skills.get_or_insert_default();
        }
        if !(self.add_skill.is_empty() && self.remove_skill.is_empty()) {
            let skills = spec.skills.get_or_insert_with(|| job.skills.clone());
            skills.retain(|skill| !self.remove_skill.contains(skill));
            skills.extend(self.add_skill);
        }
    }
}
