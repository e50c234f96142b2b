//! What the original has and this program lacks, so that asking for it gets a straight answer.

use clap::error::{ContextKind, ErrorKind};

const LACKING: &str = "bundles claw computer-use console debug desktop dump gui hooks \
    journey kanban learning lsp memory-graph migrate moa pets plugins portal postinstall project \
    prompt-size proxy secrets security serve slack uninstall webhook whatsapp whatsapp-cloud \
    --accept-hooks --checkpoints --ignore-user-config --pass-session-id --safe-mode --tui --worktree -w";

const REPLACED: &[(&str, &str)] = &[
    (
        "auth login logout",
        "Keys live in .env: use `hermes setup` or `hermes config set NAME_API_KEY`.",
    ),
    ("fallback", "Use `hermes config set fallback_providers '[{provider: P, model: M}]'`."),
    ("checkpoints", "Use /rollback in a chat."),
    ("update", "Install again to update; the home is not touched."),
    ("-v --verbose", "Set HERMES_LOG=debug and read `hermes logs`."),
];

pub(crate) fn explain(error: &clap::Error) -> Option<String> {
    let name = match error.kind() {
        ErrorKind::InvalidSubcommand => error.get(ContextKind::InvalidSubcommand)?.to_string(),
        ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg)?.to_string(),
        _ => return None,
    };
    // The usage line tells `hermes kanban` from `hermes sessions kanban`.
    let usage = error.get(ContextKind::Usage)?.to_string();
    let below = usage
        .split_whitespace()
        .nth(2)
        .is_some_and(|word| word != "chat" && word.starts_with(char::is_lowercase));
    let names = |list: &str| !below && list.split_whitespace().any(|listed| listed == name);
    let instead = REPLACED.iter().find(|(list, _)| names(list)).map(|(_, instead)| *instead);
    let instead = instead
        .or(names(LACKING).then_some("The Python program can still use it on the same home."))?;
    Some(format!(
        "`{name}` belongs to the Python Hermes Agent and is not part of this one. {instead}"
    ))
}
