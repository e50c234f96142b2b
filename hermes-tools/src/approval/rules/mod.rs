//! What is risky about one simple command.
//!
//! A program with rules of its own is judged by them. Any other is judged by what its arguments
//! look like: a destructive verb, a file of credentials, or a risky command that it might run.

mod call;
mod files;
mod git;
mod network;
mod scripts;
mod services;
mod system;
mod wrappers;

use call::Call;

use super::review::Review;
use super::word::{UNKNOWN, Word};
use crate::places::{Place, among, normalize};

/// Programs that only print or test their arguments.
const MENTIONING: &str = "echo printf man help info tldr which whereis whatis apropos type test [ \
    true false : ls stat file basename dirname realpath readlink du df wc mkdir pgrep ps id dig";

/// Programs that read the files named, and do nothing else with their arguments.
const READING: &str = "cat head tail less more bat grep egrep fgrep zgrep ag ack diff cmp comm cut \
    tr jq od hexdump xxd strings base64 nl tac rev column paste md5sum sha1sum sha256sum tree \
    pytest";

/// Variables whose value some program runs as a command.
const COMMAND_VARIABLES: &str = "PROMPT_COMMAND PAGER GIT_PAGER MANPAGER EDITOR VISUAL GIT_EDITOR \
    GIT_SEQUENCE_EDITOR GIT_SSH_COMMAND GIT_EXTERNAL_DIFF GIT_ASKPASS SSH_ASKPASS BROWSER";

impl Review {
    /// Judges a command and the files its output goes to, each with whether it is emptied first.
    pub(super) fn redirected_command(&mut self, words: &[Word], outputs: &[(Word, bool)]) {
        self.command(words);
        let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
        let prints_nothing = matches!(
            texts[..],
            [] | [":" | "true" | "echo"]
                | ["cat", "/dev/null" | "/dev/zero" | "/dev/random" | "/dev/urandom"]
                | ["echo" | "printf", "" | "-n"]
        );
        if let [program, args @ ..] = &texts[..]
            && !among(program, MENTIONING)
        {
            self.sources.extend(args.iter().take(64).map(|arg| normalize(arg)));
        }
        for (target, truncates) in outputs {
            self.writes(target, files::Via::Redirection);
            let place = self.place(&target.text);
            // The shell empties the file before the command reads it.
            let is_also_read = self.sources.contains(&normalize(&target.text));
            let empties = (prints_nothing || is_also_read)
                && *truncates
                && !place.is_stream()
                && !place.is_temporary();
            self.ask_if(empties, "empty a file");
            self.written.push(place.name().to_owned());
        }
    }

    pub(super) fn assign(&mut self, name: &str, value: Word) {
        if among(name, COMMAND_VARIABLES) {
            self.inner_script(&value);
        }
        let loads_code = among(name, "LD_PRELOAD LD_AUDIT DYLD_INSERT_LIBRARIES BASH_ENV PS4")
            || name.starts_with("GIT_CONFIG_KEY");
        self.ask_if(loads_code, "load code into other programs");
        self.ask_if(among(name, "HISTFILE HISTSIZE HISTFILESIZE"), "erase history or logs");
        // Either assignment may be the one that counts, as in `a && x=1 || x=2`.
        let differs = self.variables.get(name).is_some_and(|earlier| *earlier != value);
        self.variables.insert(name.to_owned(), if differs { Word::unknown() } else { value });
    }

    fn command(&mut self, words: &[Word]) {
        self.nested(size(words), |review| {
            let Some((first, args)) = words.split_first() else { return };
            let (folder, name) = first.text.rsplit_once('/').unwrap_or(("", &first.text));
            let program = name.to_lowercase();
            let call = Call { program: &program, args };
            review.record(&first.text, call);

            let is_name = |c: char| c.is_ascii_alphanumeric() || "._-+:@".contains(c);
            let is_plain = name == "[" || !name.is_empty() && name.chars().all(is_name);
            if first.varies || !is_plain || folder.contains(UNKNOWN) && folder.contains(' ') {
                review.unknown_code();
                return review.might_wrap(call);
            }
            if review.functions.contains(&first.text) {
                match args.is_empty() {
                    true => review.forbid("fork bomb"),
                    false => review.opaque(),
                }
            }
            if first.text.contains('/') && !Place::new(&first.text).is_system() {
                review.runs_file(first);
                // A project's own script only shares its name with the system's program.
                if call.is("init shutdown reboot halt poweroff") || program.starts_with("mkfs") {
                    review.ask_if(program != "init", services::DESTRUCTIVE);
                    return review.destructive_words(call);
                }
            }
            review.program(call);
        });
    }

    fn program(&mut self, call: Call<'_>) {
        if call.is("echo printf") {
            let mut text = Word::join(call.after_options(""));
            text.text = text.text.replace("\\n", "\n");
            self.input = Some(text);
        }
        let only_asks = matches!(call.args, [only] if among(&only.text, "--help --version"));
        if only_asks || call.is(MENTIONING) {
            self.input.get_or_insert_with(Word::unknown);
            return;
        }
        if self.wrapper(call) {
            return;
        }
        self.credentials_in(call);
        let is_known = call.is(READING)
            || self.interpreter(call)
            || self.file_command(call)
            || self.git(call)
            || self.network_command(call)
            || self.system_command(call)
            || self.service_command(call);
        if !is_known {
            self.destructive_words(call);
            self.might_wrap(call);
        }
        // What a command prints is unknown, unless it only passes its input on.
        if !(call.is("cat tee") && call.args.is_empty()) {
            self.input = Some(Word::unknown());
        }
    }

    /// Keeps the spellings of a command that a deny rule may have been written for.
    fn record(&mut self, as_written: &str, call: Call<'_>) {
        let args: Vec<_> = call.texts().collect();
        let from_subcommand = call.after_options("-C -c -n --context --namespace --profile");
        let from_subcommand = &args[args.len() - from_subcommand.len()..];
        for (program, args) in
            [(as_written, &args[..]), (call.program, &args), (call.program, from_subcommand)]
        {
            let line = format!("{program} {}", args.join(" ")).trim_end().to_lowercase();
            if self.commands.last() != Some(&line) {
                self.commands.push(line);
            }
        }
    }
}

fn size(words: &[Word]) -> usize {
    words.iter().map(|word| word.text.len() + 1).sum()
}
