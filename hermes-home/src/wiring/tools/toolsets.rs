//! Which groups of tools are on.

use std::collections::BTreeSet;

use hermes_core::AgentBuilder;
use serde::Serialize;

use super::mcp;
use crate::{Home, HomeError, RunOptions};

const BUILT_IN: &[(&str, &[&str])] = &[
    ("terminal", &["terminal", "process"]),
    ("file", &["read_file", "write_file", "patch", "search_files"]),
    ("web", &["web_search", "web_extract"]),
    ("vision", &["vision_analyze"]),
    ("memory", &["memory"]),
    ("session_search", &["session_search"]),
    ("skills", &["skills_list", "skill_view", "skill_manage"]),
    ("todo", &["todo"]),
    ("clarify", &["clarify"]),
    ("delegation", &["delegate_task"]),
    ("cronjob", &["cronjob"]),
];

/// The original's toolsets that have no tools here, and which it has on by default. They are written
/// out with ours, so that turning one of ours off takes nothing else away from the original.
const ORIGINAL_ON: &str = "browser code_execution computer_use image_gen kanban tts";
const ORIGINAL_OFF: &str = "context_engine discord discord_admin feishu_doc feishu_drive homeassistant \
    messaging moa project spotify video video_gen x_search yuanbao";

/// A group of tools, and whether a platform has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Toolset {
    /// Its name, such as `file`, or `mcp-notes` for the MCP server `notes`.
    pub name: String,
    /// Whether it is on.
    pub enabled: bool,
    /// Its tools. A tool whose service is not set up is not offered even so.
    pub tools: Vec<String>,
}

/// The toolsets of one run. `search` stands for `web_search` alone, and `web` includes it.
pub(super) struct Selection {
    /// `None` is everything.
    on: Option<BTreeSet<String>>,
    off: BTreeSet<String>,
}

fn is_everything(name: &str) -> bool {
    matches!(name, "all" | "*") || name.starts_with("hermes-")
}

fn built_in() -> impl Iterator<Item = String> {
    BUILT_IN.iter().map(|(name, _)| (*name).to_owned())
}

/// The toolsets that `name` stands for, or `None` if it is unknown.
fn members(name: &str, servers: &[String]) -> Option<Vec<String>> {
    let list = |names: &str| Some(names.split_whitespace().map(str::to_owned).collect());
    let server = servers
        .iter()
        .find(|server| *server == name || Some(server.as_str()) == name.strip_prefix("mcp-"));
    match name.to_lowercase().as_str() {
        name if is_everything(name) || name == "coding" => {
            Some(built_in().chain(["search".into()]).collect())
        }
        "web" => list("web search"),
        "safe" => list("web search vision"),
        "debugging" => list("terminal file web search"),
        name if name == "search" || built_in().any(|known| known == name) => list(name),
        _ if server.is_some() => server.map(|server| vec![format!("mcp-{server}")]),
        "no_mcp" => list(""),
        name if ORIGINAL_ON
            .split_whitespace()
            .chain(ORIGINAL_OFF.split_whitespace())
            .any(|other| other == name) =>
        {
            list(name)
        }
        _ => None,
    }
}

fn unknown(name: &str, servers: &[String]) -> String {
    let known: Vec<_> =
        built_in().chain(servers.iter().map(|server| format!("mcp-{server}"))).collect();
    format!("there is no toolset `{name}`; the toolsets are {}", known.join(", "))
}

fn key(platform: &str) -> String {
    format!("platform_toolsets.{}", platform.replace('.', "\\."))
}

fn configured(home: &Home, platform: &str) -> Result<Option<Vec<String>>, HomeError> {
    Ok(home.config().get(&key(platform))?.or(home.config().get("toolsets")?))
}

impl Selection {
    pub(super) fn read(home: &Home, options: &RunOptions) -> Result<Self, HomeError> {
        let servers = mcp::names(home)?;
        let expand = |names: &[String]| -> BTreeSet<_> {
            let known = |name: &String| {
                members(name.trim(), &servers).unwrap_or_else(|| {
                    home.warn(format!("config.yaml: {}", unknown(name, &servers)));
                    vec![name.clone()]
                })
            };
            names.iter().flat_map(known).collect()
        };
        if let Some(name) =
            options.toolsets.iter().flatten().find(|name| members(name, &servers).is_none())
        {
            return Err(HomeError::invalid(unknown(name, &servers)));
        }
        let mut off = expand(&home.config().section::<Vec<String>>("agent.disabled_toolsets")?);
        let names = options
            .toolsets
            .clone()
            .or(configured(home, &options.platform)?)
            .unwrap_or_else(|| vec!["all".into()]);
        let all_servers = servers.iter().map(|server| format!("mcp-{server}"));
        let mut on = expand(&names);
        let is_all = names.iter().any(|name| is_everything(name));
        // A list in the config that names no server leaves them all on. One given for a run is exact.
        let names_servers = on.iter().any(|name| name.starts_with("mcp-"));
        if names.iter().any(|name| name == "no_mcp") {
            off.extend(all_servers);
        } else if options.toolsets.is_none() && !names.is_empty() && !names_servers {
            on.extend(all_servers);
        } else if is_all && names_servers {
            off.extend(all_servers.filter(|server| !on.contains(server)));
        }
        Ok(Self { on: (!is_all).then_some(on), off })
    }

    pub(super) fn has(&self, toolset: &str) -> bool {
        !self.off.contains(toolset) && self.on.as_ref().is_none_or(|on| on.contains(toolset))
    }

    pub(super) fn apply(self, builder: AgentBuilder) -> AgentBuilder {
        let search = self.has("search").then(|| "web".to_owned());
        let builder = builder.disable_toolsets(self.off);
        match self.on {
            Some(on) => builder.toolsets(on.into_iter().chain(search)),
            None => builder,
        }
    }
}

impl Home {
    /// The toolsets, and whether `platform`, such as `cli`, has each.
    pub fn toolsets(&self, platform: &str) -> Result<Vec<Toolset>, HomeError> {
        let selection = Selection::read(
            self,
            &RunOptions { platform: platform.into(), ..RunOptions::default() },
        )?;
        let ours = BUILT_IN.iter().map(|&(name, tools)| match name {
            "web" if !selection.has("web") && selection.has("search") => ("search", &tools[..1]),
            _ => (name, tools),
        });
        let ours = ours.map(|(name, tools)| Toolset {
            name: name.into(),
            enabled: selection.has(name),
            tools: tools.iter().map(|&tool| tool.into()).collect(),
        });
        let servers = self.mcp_servers()?.into_iter().map(|server| {
            let name = format!("mcp-{}", server.name);
            let tools = vec![format!(
                "mcp__{}__*",
                server.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            )];
            Toolset { enabled: server.enabled && selection.has(&name), name, tools }
        });
        Ok(ours.chain(servers).collect())
    }

    /// Turns toolsets on or off for `platform` in `config.yaml`, all of them or none. An MCP server,
    /// or one of its tools given as `server:tool`, is switched for every platform.
    pub fn set_toolsets(
        &self,
        platform: &str,
        names: &[String],
        enabled: bool,
    ) -> Result<(), HomeError> {
        self.dir().edit_config(|config| {
            // Read again under the lock, so that two commands at once both count.
            let home = self.reload()?;
            let servers = mcp::names(&home)?;
            let off = Selection::read(&home, &RunOptions { platform: platform.into(), ..RunOptions::default() })?.off;
            let before = configured(&home, platform)?.unwrap_or_else(|| vec!["all".into()]);
            let spelt_out = |name: &String| match members(name, &servers) {
                _ if is_everything(name) => built_in().chain(ORIGINAL_ON.split_whitespace().map(str::to_owned)).collect(),
                Some(members) if members.len() > 1 => members.into_iter().filter(|name| name != "search").collect(),
                _ => vec![name.clone()],
            };
            let before: BTreeSet<_> = before.iter().flat_map(spelt_out).collect();
            let mut list = before.clone();
            for name in names {
                if let Some((server, tool)) = name.split_once(':').filter(|(server, _)| servers.iter().any(|known| known == server)) {
                    mcp::set_tool(&home, config, server, tool, enabled)?;
                    continue;
                }
                let members = members(name, &servers).filter(|members| !members.is_empty());
                for member in members.ok_or_else(|| HomeError::invalid(unknown(name, &servers)))? {
                    if enabled && off.contains(&member) {
                        return Err(HomeError::invalid(format!(
                            "`{member}` is turned off by agent.disabled_toolsets or `no_mcp`; remove that from config.yaml"
                        )));
                    } else if let Some(server) = member.strip_prefix("mcp-") {
                        config.set(&mcp::key(server, ".enabled"), enabled)?;
                        let names_servers = list.iter().any(|name| name.starts_with("mcp-") || servers.contains(name));
                        list.extend((enabled && names_servers).then(|| server.to_owned()));
                    } else if !enabled {
                        list.remove(&member);
                    } else if member != "search" || !list.contains("web") {
                        list.insert(member);
                    }
                }
            }
            if list != before {
                config.set(&key(platform), Vec::from_iter(list))?;
            }
            Ok(())
        })
    }
}
