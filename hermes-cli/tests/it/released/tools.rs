//! The schema of every tool that a model can be offered.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::world::{GUEST, OWNER, World};
use crate::api::Gateway;
use crate::editors::Peer;
use crate::gateway::chat;
use crate::support::Run;

/// Each memory provider, and the variable that holds its address.
const PROVIDERS: [(&str, &str); 7] = [
    ("byterover", "UNUSED"),
    ("hindsight", "HINDSIGHT_API_URL"),
    ("honcho", "HONCHO_BASE_URL"),
    ("mem0", "MEM0_HOST"),
    ("openviking", "OPENVIKING_ENDPOINT"),
    ("retaindb", "RETAINDB_BASE_URL"),
    ("supermemory", "SUPERMEMORY_BASE_URL"),
];

/// By name: each form of a tool, and the first place that offered it so.
#[derive(Default)]
struct Tools(BTreeMap<String, Vec<(String, Value)>>);

impl Tools {
    fn add(&mut self, place: &str, tools: &Value) {
        for tool in tools.as_array().unwrap() {
            let tool = tool.get("function").unwrap_or(tool);
            let forms = self.0.entry(tool["name"].as_str().unwrap().into()).or_default();
            if !forms.iter().any(|(_, form)| form == tool) {
                forms.push((place.into(), tool.clone()));
            }
        }
    }

    fn text(&self) -> String {
        let forms = self.0.iter().flat_map(|(name, forms)| forms.iter().map(move |it| (name, it)));
        forms.map(|(name, (place, form))| format!("=== {name} ({place})\n{form:#}\n\n")).collect()
    }
}

#[test]
fn the_tools_are_as_released() {
    let (world, mut tools) = (World::new(), Tools::default());
    let offered = |message: &str| world.request_for(message)["tools"].take();
    world.ok(&format!("config set SEARXNG_URL {}", world.service.url));
    world.ask("In the terminal");
    tools.add("terminal", &offered("In the terminal"));

    let gateway = Gateway::start(&world.sandbox);
    for (user, place) in [(OWNER, "the owner's chat"), (GUEST, "a guest's chat")] {
        chat(&world.telegram, user, place);
        tools.add(place, &offered(place));
    }
    drop(gateway);

    // With this alone on the path, a `brv` that the machine has is not run.
    world.put("brv", "");
    for (provider, variable) in PROVIDERS {
        world.ok(&format!("config set memory.provider {provider}"));
        let mut command = world.sandbox.command(&["-t", "memory", "-z", provider]);
        command.env(variable, &world.service.url).env("PATH", world.sandbox.work());
        command.env(format!("{}_API_KEY", provider.to_uppercase()), "a-key-0123456789");
        Run::from(command.output().unwrap()).ok();
        tools.add(provider, &offered(provider));
    }

    let mut client = Peer::start(&world.sandbox, &["mcp", "serve", "--allow-writes"]);
    let about = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about});
    client.call("initialize", hello);
    client.notify("notifications/initialized", json!({}));
    tools.add("mcp serve", &client.call("tools/list", json!({}))["result"]["tools"]);
    insta::assert_snapshot!("tools", tools.text());
}
