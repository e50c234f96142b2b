//! What the first request of a session costs, with all default tools.

use hermes_testkit::ModelServer;

use crate::support::Sandbox;

const TOPICS: [&str; 7] =
    ["invoices", "gardens", "releases", "backups", "recipes", "contracts", "flights"];

fn first_request(skills: usize) -> String {
    let server = ModelServer::new(["Hi."]);
    let sandbox = Sandbox::with_model(&server, "");
    for n in 0..skills {
        let (topic, steps) = (TOPICS[n % TOPICS.len()], "Check, change and report. ".repeat(8));
        sandbox.write(
            &format!("skills/category-{}/sort-{topic}-{n}/SKILL.md", n % 12),
            format!("---\nname: sort-{topic}-{n}\ndescription: Sorts {topic}. {steps}\n---\nGo.\n"),
        );
    }
    sandbox.run(&["-z", "Help me to sort my invoices"]).ok();
    server.requests()[0].to_string()
}

#[test]
fn the_first_request_is_within_12_kb() {
    let request = first_request(0);
    assert!(request.len() <= 12_000, "{} bytes", request.len());
    for tool in ["terminal", "read_file", "memory", "session_search", "delegate_task"] {
        assert!(request.contains(&format!(r#""name":"{tool}""#)), "{tool} is not offered");
    }
}

#[test]
fn with_700_skills_it_is_within_25_kb() {
    let request = first_request(700);
    assert!(request.len() <= 25_000, "{} bytes", request.len());
    assert!(request.contains("sort-invoices-"));
}
