//! The help of every command.

use std::sync::OnceLock;

use crate::support::Sandbox;

/// Each command's words after `hermes`, and its help, found by following the help itself.
pub(super) fn pages() -> &'static [(String, String)] {
    static PAGES: OnceLock<Vec<(String, String)>> = OnceLock::new();
    PAGES.get_or_init(|| walk(&Sandbox::new(), &[]))
}

fn walk(sandbox: &Sandbox, words: &[&str]) -> Vec<(String, String)> {
    let output = sandbox.command(words).arg("--help").env("COLUMNS", "100").output();
    let help = crate::support::Run::from(output.unwrap()).ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    // A description that wraps goes on further in, and gives an empty name.
    let names = listed.map_while(|line| line.strip_prefix("  ")?.split(' ').next());
    let names = names.filter(|name| !["", "help"].contains(name));
    let below: Vec<_> = names.flat_map(|name| walk(sandbox, &[words, &[name]].concat())).collect();
    [(words.join(" "), help)].into_iter().chain(below).collect()
}

#[test]
fn the_help_is_as_released() {
    let page = |(command, help): &(String, String)| {
        let lines = help.lines().map(|line| format!("{}\n", line.trim_end()));
        format!("=== {}\n{}\n", format!("hermes {command}").trim_end(), lines.collect::<String>())
    };
    insta::assert_snapshot!("help", pages().iter().map(page).collect::<String>());
}
