//! The agent of a rollout: this home's settings, and none of its data.
//!
//! It is put together from what it may have, so that an area which is added to the real agent does
//! not reach it unnoticed. It has no sessions, external memory, MCP servers, jobs or chats.

use std::path::{Path, PathBuf};

use hermes_core::AgentBuilder;
use hermes_core::memory::FileMemory;
use hermes_core::skills::{SkillFolder, Skills};
use hermes_core::tools::{FileAccess, Shells};
use hermes_evolve::Trial;
use serde_json::{Value, json};

use crate::wiring::{agent, terminal, tools};
use crate::{Home, HomeError, RunOptions};

/// Finds what is wrong with the settings before anything is spent.
pub(super) fn validate(home: &Home, options: &RunOptions) -> Result<(), HomeError> {
    agent::validate(home)?;
    tools::validate_toolsets(home, options)?;
    home.shells(options).map(drop)
}

/// Scores that were made under other settings than these cannot be resumed.
pub(super) fn settings(home: &Home, options: &RunOptions) -> Result<Value, HomeError> {
    let config = home.config().to_json();
    let keys = "/model/temperature /model/max_tokens /auxiliary/evolve_task/max_tokens \
        /agent/system_prompt /agent/reasoning_effort /agent/disabled_toolsets /toolsets \
        /platform_toolsets/cli /approvals /command_allowlist /terminal/backend /skills/config";
    let values: Vec<_> = keys.split_whitespace().map(|key| config.pointer(key)).collect();
    Ok(json!([values, options.toolsets, options.max_turns, agent::soul(home)?]))
}

pub(super) fn is_on_host(home: &Home, options: &RunOptions) -> Result<bool, HomeError> {
    let shells = home.shells(options)?;
    let has_tools = options.toolsets.as_ref().is_none_or(|names| !names.is_empty());
    Ok(has_tools && shells.info().on_host && !shells.info().confined)
}

pub(super) async fn complete(
    home: &Home,
    mut options: RunOptions,
    mut builder: AgentBuilder,
    trial: &Trial,
) -> Result<AgentBuilder, HomeError> {
    options.cwd = Some(trial.workspace.clone());
    let folder = SkillFolder::open(trial.home.join("skills")).map_err(HomeError::other)?;
    builder = agent::apply(home, &options, builder)
        .await?
        .skills(home.skill_rules(Skills::new(folder), &options.platform)?)
        .memory(FileMemory::open(trial.home.join("memories")).map_err(HomeError::other)?)
        .env(shells(home, &options, trial)?);

    let root = home.dir().profiles().get("default")?;
    let own = [root.path(), home.path()].map(real);
    let scratch = [&trial.home, &trial.workspace].map(|folder| real(folder));
    let named = [root.path(), home.path()].into_iter().chain(own.iter().map(PathBuf::as_path));
    let named = named.filter(|folder| !trial.home.starts_with(folder));
    let approvals = tools::approvals_of(home)?.with_deny(named.flat_map(mentions));
    let secrets = [home.dir().env_file(), home.dir().config_file()].map(|file| real(&file));
    let guard = move |path: &Path| {
        let is_in = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        match () {
            () if is_in(&scratch) => FileAccess::Full,
            () if is_in(&own) || is_in(&secrets) => FileAccess::Secret,
            () => FileAccess::ReadOnly,
        }
    };
    tools::apply_to_trial(home, &options, builder.approvals(approvals), guard)
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// Deny patterns for any command that names this folder.
fn mentions(folder: &Path) -> [String; 2] {
    let literal = |c: char| if "*?[".contains(c) { format!("[{c}]") } else { c.into() };
    let folder: String = folder.to_string_lossy().chars().map(literal).collect();
    [format!("*{folder}"), format!("*{folder}[/ \"';&|)]*")]
}

/// The configured backend, without the user's container, volumes or home folder.
fn shells(home: &Home, options: &RunOptions, trial: &Trial) -> Result<Shells, HomeError> {
    let mut section = home.config().to_json()["terminal"].take();
    if !section.is_object() {
        section = json!({});
    }
    section["container_persistent"] = false.into();
    section["docker_persist_across_processes"] = false.into();
    section["docker_volumes"] = json!([]);
    section["sandbox_writable"] = json!([trial.home.to_string_lossy()]);
    section["sandbox_dir"] = trial.home.join("sandboxes").to_string_lossy().into();
    let apart = home.with(&json!({"terminal": section}).to_string(), home.env().clone())?;

    let (env, mut shell) =
        (terminal::env(&apart, options)?, home.shells(options)?.options().clone());
    if env.info().on_host {
        shell.init_files.clear();
        for name in ["HOME", "HERMES_HOME"] {
            shell.variables.insert(name.into(), trial.home.display().to_string().into());
        }
    }
    Ok(Shells::with_options(env, shell))
}
