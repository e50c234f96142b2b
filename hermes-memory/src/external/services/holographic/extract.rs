//! What is picked out of text without a model.

const PREFERENCES: &[&str] = &[
    "i prefer ",
    "i like ",
    "i love ",
    "i use ",
    "i want ",
    "i need ",
    "i always ",
    "i never ",
    "i usually ",
    "my favorite ",
    "my favourite ",
    "my preferred ",
    "my default ",
    "我喜欢",
    "我习惯",
];
const DECISIONS: &[&str] = &[
    "we decided ",
    "we agreed ",
    "we chose ",
    "the project uses ",
    "the project needs ",
    "the project requires ",
    "我们决定",
];

/// The category of a message that states a preference or a decision.
pub(super) fn category(message: &str) -> Option<&'static str> {
    let lower = message.to_lowercase();
    let states = |phrases: &[&str]| {
        let mut found = phrases.iter().flat_map(|phrase| lower.match_indices(phrase));
        found.any(|(at, _)| !lower[..at].ends_with(|c: char| c.is_ascii_alphabetic()))
    };
    states(PREFERENCES).then_some("user_pref").or(states(DECISIONS).then_some("project"))
}

/// Runs of capitalised words, text in double quotes, and the words around `aka`.
pub(super) fn entities(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for clause in text.split(|c: char| !c.is_alphanumeric() && c != ' ') {
        let words: Vec<&str> = clause.split_whitespace().collect();
        let runs = words.split(|word| !word.starts_with(char::is_uppercase) || word.len() < 2);
        found.extend(runs.filter(|run| run.len() > 1).map(|run| run.join(" ")));
        let aliases = words.windows(3).filter(|three| three[1].eq_ignore_ascii_case("aka"));
        found.extend(aliases.flat_map(|three| [three[0].to_owned(), three[2].to_owned()]));
    }
    let quoted = text.split('"').skip(1).step_by(2).take(text.matches('"').count() / 2);
    found.extend(quoted.map(|name| name.trim().to_owned()));
    let mut seen = std::collections::HashSet::new();
    found.retain(|name| !name.is_empty() && seen.insert(name.to_lowercase()));
    found
}
