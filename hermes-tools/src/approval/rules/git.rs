//! Git commands that lose work or rewrite what others have.

use super::{Call, Review, UNKNOWN};
use crate::places::among;

const DISCARD: &str = "git discard of uncommitted changes";
const REWRITE: &str = "git history or reference removal";

impl Review {
    pub(super) fn git(&mut self, call: Call<'_>) -> bool {
        if !call.is("git") {
            return false;
        }
        let Some(git) = call.subcommand("-C -c --git-dir --work-tree --namespace") else {
            return true;
        };
        let global = Call { args: &call.args[..call.args.len() - git.args.len() - 1], ..call };
        let sets_command = global.values("-c").iter().any(|setting| runs_a_command(&setting.text));
        if sets_command || git.program.contains(UNKNOWN) {
            self.opaque();
        }
        let operands = git.operands("-b -B -m -o");
        let action = operands.first().map_or("", |word| word.text.as_str());
        let forced = git.flag("f", "force");
        match git.program {
            "reset" => {
                let discards = git.flag("", "hard merge")
                    || git.args.first().is_some_and(|w| w.text.starts_with(UNKNOWN));
                self.ask_if(discards, "git reset --hard (destroys uncommitted changes)");
            }
            "push" => {
                let refspec = |mark| operands.iter().any(|word| word.text.starts_with(mark));
                let rewrites =
                    git.flag("f", "force-with-lease force-if-includes mirror") || refspec('+');
                self.ask_if(rewrites, "git force push (rewrites remote history)");
                self.ask_if(git.flag("d", "delete prune") || refspec(':'), REWRITE);
            }
            "clean" => self.ask_if(
                !git.flag("n", "dry-run"),
                "git clean with force (deletes untracked files)",
            ),
            "branch" => self.ask_if(forced || git.flag("D", ""), "git branch force delete"),
            "checkout" => {
                let names_files = git.has("--")
                    || (looks_like_path(action) || operands.len() > 1) && !git.has("-b");
                self.ask_if(forced || names_files || git.has("-B"), DISCARD);
            }
            "switch" => self.ask_if(git.flag("fC", "force discard-changes"), DISCARD),
            "restore" => {
                self.ask_if(!git.flag("S", "staged") || git.flag("W", "worktree"), DISCARD)
            }
            "rm" => self.ask_if((forced || git.flag("r", "")) && !git.has("--cached"), DISCARD),
            "stash" => self.ask_if(among(action, "drop clear"), DISCARD),
            "worktree" | "checkout-index" => self.ask_if(forced, DISCARD),
            "read-tree" => self.ask_if(git.has("--reset"), DISCARD),
            "filter-branch" | "filter-repo" | "prune" | "update-ref" | "replace" => {
                self.ask(REWRITE)
            }
            "reflog" => self.ask_if(among(action, "expire delete"), REWRITE),
            "gc" => self.ask_if(git.flag("", "prune"), REWRITE),
            "config" => {
                let sets = operands
                    .windows(2)
                    .any(|pair| runs_a_command(&format!("{}={}", pair[0].text, pair[1].text)));
                self.ask_if(sets, "git setting that runs a command");
            }
            "credential" => self.ask("read credentials"),
            "rebase" | "difftool" => self.scripts_in(git, "-x --exec --extcmd"),
            "submodule" | "bisect" => {
                self.ask_if(forced && action == "deinit", DISCARD);
                self.might_wrap(git);
            }
            "clone" | "fetch" | "pull" | "ls-remote" => self.scripts_in(git, "--upload-pack"),
            _ => {}
        }
        true
    }
}

/// Whether an operand is more like a path, such as `src/` or `app.py`, than like `fix/a` or `v1.2`.
fn looks_like_path(operand: &str) -> bool {
    let ending = operand.rsplit_once('.').map_or("", |(_, ending)| ending);
    operand.starts_with(['.', ':'])
        || operand.ends_with('/')
        || operand.contains('*')
        || ending.starts_with(char::is_alphabetic) && ending != "x"
}

/// Whether git runs the value of a setting, given as `key` or `key=value`.
fn runs_a_command(setting: &str) -> bool {
    let (key, value) = setting.split_once('=').unwrap_or((setting, "?"));
    let key = key.to_lowercase();
    let last = key.rsplit('.').next().unwrap_or_default();
    let commands =
        "pager editor sshcommand hookspath fsmonitor helper external textconv clean smudge askpass";
    (key.starts_with("alias.") || key.contains('.') && among(last, commands))
        && !among(value, "cat less vi vim nvim nano emacs true false")
}
