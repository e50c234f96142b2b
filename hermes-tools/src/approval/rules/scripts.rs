//! Shells and interpreters: where their code comes from, and what inline code does.

use super::files::Via;
use super::{Call, Review, UNKNOWN, Word};
use crate::places::among;

const INLINE: &str = "script execution via -e/-c flag";

/// Inline code passes only if it has no other names than these, and names of one letter. None of
/// them reaches a file, a process or the network.
const HARMLESS: &str = "print println puts say echo console log import from as for in if else elif \
    not and or is def lambda return const let var of True False None true false null len range \
    sum min max abs round sorted reversed enumerate zip map filter int float str list dict set tuple \
    type repr hex bin ord chr pow format join split strip upper lower keys values items end sep sys \
    stdin stdout stderr read readlines line data argv version version_info versions executable prefix \
    __version__ VERSION RUBY_VERSION PHP_VERSION platform python_version machine arch process json \
    JSON load loads dumps indent parse stringify math Math pi PI sqrt floor ceil factorial random \
    randint time datetime date Date new now today isoformat toISOString strftime uuid uuid4 secrets \
    token_hex hashlib sha256 md5 hexdigest encode decode numpy np pandas pd torch cuda is_available \
    scipy sklearn requests django flask yaml re length toString os getcwd cwd path";

impl Review {
    pub(super) fn interpreter(&mut self, call: Call<'_>) -> bool {
        let family = call.program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        match family {
            "sh" | "bash" | "zsh" | "dash" | "ksh" | "ash" | "mksh" | "fish" | "csh" | "tcsh" => {
                self.shell(call)
            }
            "" | "source" if call.is(". source") => {
                call.args.first().into_iter().for_each(|file| self.runs_file(file));
            }
            "python" | "pypy" | "ipython" => self.language(call, "-c", "-W -X"),
            "node" | "nodejs" | "tsx" | "ts-node" => {
                self.language(call, "-e -p --eval --print", "-r --require --import")
            }
            "perl" | "ruby" | "lua" | "luajit" | "rscript" | "julia" | "osascript" | "tclsh" => {
                self.language(call, "-e -E", "-I -r");
            }
            "php" => self.language(call, "-r", "-d -S -t"),
            "deno" | "bun"
                if call.has("eval -e --eval -")
                    || call.texts().any(|text| text.contains("://")) =>
            {
                self.ask(INLINE)
            }
            "pwsh" | "powershell" | "powershell.exe" | "cmd" | "cmd.exe" | "expect" => {
                self.opaque()
            }
            "awk" | "gawk" | "mawk" | "nawk" => self.awk(call),
            "sed" | "gsed" => self.sed(call),
            _ => return false,
        }
        true
    }

    fn shell(&mut self, call: Call<'_>) {
        let mut rest = call.args;
        while let [option, tail @ ..] = rest
            && option.text.len() > 1
            && option.text.starts_with(['-', '+'])
        {
            let is_cluster = !option.text.starts_with("--");
            let takes_value = is_cluster && option.text.ends_with(['o', 'O'])
                || among(&option.text, "--rcfile --init-file");
            rest = tail.get(usize::from(takes_value)..).unwrap_or_default();
        }
        let options = Call { args: &call.args[..call.args.len() - rest.len()], ..call };
        match rest.first() {
            Some(script) if options.flag("c", "command") => self.inner_script(script),
            Some(file) if !options.flag("s", "") && file.text != "-" => {
                self.runs_file(file);
                self.script_arguments(rest);
            }
            _ => self.shell_on_input(),
        }
    }

    /// Judges a shell that reads its commands from a pipe, a here-document or later keystrokes.
    pub(super) fn shell_on_input(&mut self) {
        let input = self.input.take().filter(Word::is_known);
        match &input {
            _ if self.downloaded => self.ask("pipe remote content to shell"),
            Some(_) => self.ask("shell execution via heredoc"),
            None => self.opaque(),
        }
        input.iter().for_each(|script| self.script(&script.text));
    }

    /// Judges running the code in a file, by where the file came from.
    pub(super) fn runs_file(&mut self, file: &Word) {
        let place = self.place(&file.text);
        let name = place.name().to_owned();
        if place.is_stream() || place.is_system() && place.has("fd") {
            self.shell_on_input();
        } else if name.contains(UNKNOWN) {
            match self.downloaded {
                true => self.ask("execute remote script via process substitution"),
                false => self.opaque(),
            }
        } else if self.download_saved
            || self.downloaded && self.written.iter().any(|name| name != "null")
        {
            self.ask("run a downloaded file");
        } else if self.made_executable.contains(&name) {
            self.ask("chmod +x followed by immediate execution");
        } else if self.written.contains(&name) {
            self.ask("run a file written by the same command");
        }
    }

    /// Judges a script, which is first in `words`, like any program without rules.
    fn script_arguments(&mut self, words: &[Word]) {
        if let Some((script, args)) = words.split_first() {
            let program = self.place(&script.text).name().to_owned();
            self.destructive_words(Call { program: &program, args });
        }
    }

    fn language(&mut self, call: Call<'_>, inline: &str, valued: &str) {
        let rest = call.after_options(&format!("{inline} {valued}"));
        let own = call.args.len() - rest.len();
        // The code that follows a cluster such as `-pe` has been taken for an operand.
        let with_code = Call { args: &call.args[..call.args.len().min(own + 1)], ..call };
        let options = Call { args: &call.args[..own], ..call };
        if call.program.contains("py") && options.has("-m") {
            return self.command(rest);
        }
        let code = with_code.values(inline);
        if call.is("perl ruby") && options.flag("i", "") {
            let files = rest.iter().filter(|word| !code.contains(word));
            files.for_each(|file| self.writes(file, Via::Edit));
        }
        if !code.is_empty() {
            let loads_modules = options.flag("Mmr", "require import") && !call.is("php");
            self.ask_if(loads_modules || !code.iter().all(is_harmless), INLINE);
        } else if rest.first().is_some_and(|file| file.text != "-") {
            self.runs_file(&rest[0]);
            self.script_arguments(rest);
        } else if !options.has("-V -v -h -S -m --test") {
            match self.input.take() {
                _ if self.downloaded => self.ask("pipe remote content to shell"),
                code => self.ask_if(
                    !code.as_ref().is_some_and(is_harmless),
                    "script execution via heredoc",
                ),
            }
        }
    }

    fn awk(&mut self, call: Call<'_>) {
        let operands = call.operands("-F -v -f -i");
        if call.has("inplace") {
            operands.iter().skip(1).for_each(|file| self.writes(file, Via::Edit));
        }
        let Some(program) = operands.first().filter(|_| !call.has("-f")) else { return };
        let code: String =
            program.text.split('"').step_by(2).collect::<Vec<_>>().join("\"").replace("||", "");
        let redirects = code.split(['{', '}', ';']).any(|statement| {
            statement.split_once("print").is_some_and(|(_, printed)| printed.contains(['>', '|']))
        });
        let runs =
            program.text.contains("system") || code.contains("getline") && code.contains('|');
        self.ask_if(redirects || runs || program.text.starts_with(UNKNOWN), INLINE);
    }

    fn sed(&mut self, call: Call<'_>) {
        let mut files = call.operands("-e -f --expression");
        files.retain(|word| !word.text.is_empty());
        let mut scripts = call.values("-e --expression");
        if scripts.is_empty() && !call.has("-f") && !files.is_empty() {
            scripts.push(files.remove(0).clone());
        }
        if call.flag("i", "in-place") {
            files.into_iter().for_each(|file| self.writes(file, Via::Edit));
        }
        self.ask_if(scripts.iter().any(|script| sed_escapes(&script.text)), INLINE);
    }
}

/// What follows the next `delimiter` that has no backslash before it.
fn past(text: &str, delimiter: char) -> Option<&str> {
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if c == delimiter {
            return Some(chars.as_str());
        } else if c == '\\' {
            chars.next();
        }
    }
    None
}

/// What follows the pattern and the replacement of an `s` command, given what follows the `s`.
fn past_substitution(text: &str) -> Option<&str> {
    let delimiter = text.chars().next()?;
    past(past(&text[delimiter.len_utf8()..], delimiter)?, delimiter)
}

/// Whether a sed script runs a command or writes a file, or cannot be read.
fn sed_escapes(mut script: &str) -> bool {
    while let Some(c) = script.chars().next() {
        let rest = &script[c.len_utf8()..];
        let next = match c {
            'e' | 'w' | 'W' => None,
            '/' => past(rest, '/'),
            's' | 'y' => {
                past_substitution(rest).map(|flags| flags.trim_start_matches(['g', 'i', 'I', 'p']))
            }
            'a' | 'i' | 'c' | 'r' | '#' => Some(past(rest, '\n').unwrap_or_default()),
            ':' | 'b' | 't' | 'T' => Some(rest.trim_start_matches(|c| c != ';' && c != '\n')),
            _ => Some(rest),
        };
        let Some(next) = next else { return true };
        script = next;
    }
    false
}

fn is_harmless(code: &Word) -> bool {
    let text = code.text.trim();
    if !code.is_known() || text.contains('`') || text.contains("%x") {
        return false;
    }
    if let Some(flags) = text
        .strip_prefix('s')
        .filter(|rest| rest.starts_with(['/', '|', '#']))
        .and_then(past_substitution)
    {
        return flags.chars().all(|flag| "gimsx;".contains(flag)) && !text.contains('{');
    }
    let is_harmless = |code: &str| {
        code.split(|c: char| !c.is_alphanumeric() && c != '_').all(|name| {
            name.len() <= 1
                || name.starts_with(|c: char| c.is_ascii_digit())
                || among(name, HARMLESS)
        })
    };
    // A string is data, unless it can hold code. With a comment about, quotes may not pair up.
    let mut rest = text;
    while let Some(open) =
        rest.find(['\'', '"']).filter(|_| !text.contains(['#', '/']) || !text.contains('\n'))
    {
        let Some(after) = past(&rest[open + 1..], char::from(rest.as_bytes()[open])) else { break };
        let string = &rest[open..rest.len() - after.len()];
        if !is_harmless(&rest[..open]) || string.contains(['{', '(', ';']) && !is_harmless(string) {
            return false;
        }
        rest = after;
    }
    // In PHP and JavaScript a string can name the function to call.
    is_harmless(rest) && !["'(", "\"(", "](", ")(", "$"].iter().any(|call| text.contains(call))
}
