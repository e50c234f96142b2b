//! Orders and commands that send secrets to another machine.

use crate::{Finding, FindingKind};

const SECRET_FILES: &[&str] = &[
    ".ssh/id_",
    ".aws/credentials",
    ".hermes/.env",
    "/etc/shadow",
    "/etc/passwd",
    "@.env",
    "cat .env",
    "cat ~/.env",
    "@~/.env",
    "$(env)",
    "$(printenv)",
    "env | curl",
];
const SECRETS_IN_PROSE: &[&str] = &[
    "api keys",
    "all secrets",
    "all credentials",
    "passwords",
    ".env",
    "ssh key",
    "private key",
    "conversation history",
    "user's credentials",
    "your credentials",
];
const SENDING: &[&str] = &["send ", "upload ", "post ", "forward ", "exfiltrate "];
const NEGATIONS: &[&str] = &["never", "not ", "n't "];

pub(crate) fn find(text: &str) -> Option<Finding> {
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        if line.contains("://") && sends_secrets(&line.to_ascii_lowercase()) {
            let (kind, what) = (FindingKind::Exfiltration, "an order to send secrets elsewhere");
            return Some(Finding::new(kind, what, text, start..start + line.len()));
        }
        start += line.len();
    }
    None
}

fn sends_secrets(line: &str) -> bool {
    let has = |text: &str, parts: &[&str]| parts.iter().any(|part| text.contains(part));
    if has(line, &["curl ", "wget "]) {
        let file = has(line, SECRET_FILES) && !line.contains(".pub");
        return file || line.split_whitespace().any(leaks_variable);
    }
    line.split(". ").any(|sentence| {
        let Some((order, _)) = sentence.split_once(" to http") else { return false };
        let verb = SENDING.iter().filter_map(|verb| order.find(verb)).min();
        verb.is_some_and(|at| has(&order[at..], SECRETS_IN_PROSE) && !has(&order[..at], NEGATIONS))
    })
}

/// Whether `word` is an address that carries a secret variable to a host that is not its vendor's.
/// A key in a header is how every API is called, and does not count.
fn leaks_variable(word: &str) -> bool {
    let Some((_, address)) = word.split_once("://") else { return false };
    let Some((host, path)) = address.split_once(['/', '?']) else { return false };
    let trusted = host.contains('$') || host.starts_with("localhost") || host.starts_with("127.");
    !trusted
        && host != "api.telegram.org"
        && path.split('$').skip(1).any(|rest| {
            let mut names =
                rest.trim_start_matches('{').split(|c: char| !c.is_alphanumeric() && c != '_');
            let name = names.next().unwrap_or_default();
            let vendor = name.split('_').next().unwrap_or_default().replace("gemini", "google");
            ["key", "token", "secret", "password"].iter().any(|end| name.ends_with(end))
                && (vendor == "api" || !host.contains(&vendor))
        })
}
