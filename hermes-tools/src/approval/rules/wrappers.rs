//! Programs that run another command, and builtins that change how later ones are read.

use super::{Call, Review, Word};
use crate::places::among;

/// A program, its options that take a value, and how many operands come before the command.
const WRAPPERS: &[(&str, &str, usize)] = &[
    ("nohup setsid builtin busybox toybox unbuffer chronic caffeinate coproc valgrind", "", 0),
    ("command", "", 0),
    ("exec", "-a", 0),
    ("time", "-f -o --format --output", 0),
    ("nice ionice", "-n -c -p --adjustment --class", 0),
    ("stdbuf", "-i -o -e", 0),
    ("timeout gtimeout", "-s -k --signal --kill-after", 1),
    ("taskset chrt", "", 1),
    ("strace ltrace", "-e -o -p -s -u -P", 0),
    ("npx bunx uvx", "-p --package --from --with", 0),
    ("env", "-u -C --unset --chdir", 0),
    ("sudo doas pkexec run0", "-u -g -h -p -C -D -r -t -T -U --user --group", 0),
    ("chroot", "--userspec", 1),
];

/// Programs worth judging where they appear among the arguments of an unknown program.
const NOTABLE: &str = "rm shred dd mkfs mkfs.ext4 wipefs chmod chown mv tee truncate sudo su sh bash \
    zsh dash eval kill pkill killall git find xargs curl wget nc ssh rsync systemctl docker \
    kubectl terraform crontab iptables sed psql mysql mongosh redis-cli sqlite3 dropdb python python3 perl node ruby";

impl Review {
    pub(super) fn wrapper(&mut self, call: Call<'_>) -> bool {
        if call.is("sudo doas pkexec run0 su runuser chroot nsenter sudoedit") {
            self.ask("run as another user");
            let own = &call.args[..call.args.len() - call.after_options("-u -g -p").len()];
            if call.is("sudo") && (Call { args: own, ..call }).flag("S", "stdin") {
                self.forbid("giving sudo a password on its input");
            }
        }
        match call.program {
            "command" if call.texts().next().is_some_and(|first| among(first, "-v -V")) => {}
            "env"
                if !call.values("-S --split-string").is_empty()
                    && call.args[0].text.starts_with('-') =>
            {
                self.opaque();
                self.scripts_in(call, "-S --split-string");
            }
            "cd" | "pushd" => {
                let target = call.operands("").first().map_or("~", |word| &word.text);
                self.cwd = Some(self.resolve(target));
            }
            "read" | "mapfile" | "readarray" => {
                call.texts()
                    .for_each(|name| drop(self.variables.insert(name.into(), Word::unknown())));
            }
            "eval" => self.inner_script(&Word::join(call.args)),
            "watch" => self.inner_script(&Word::join(call.after_options("-n --interval"))),
            "trap" => {
                let action = call.after_options("").first().filter(|word| word.text != "-");
                action.into_iter().for_each(|action| self.inner_script(action));
            }
            "alias" => {
                for (name, value) in call.texts().filter_map(|text| text.split_once('=')) {
                    self.inner_script(&Word::literal(value));
                    // The arguments that it will get are not judged as the aliased program's.
                    let program = value.split(' ').next().unwrap_or_default();
                    if name != program && among(program, NOTABLE) {
                        self.opaque();
                    }
                }
            }
            "su" | "runuser" | "script" | "sg" | "nsenter" | "flock" => {
                self.scripts_in(call, "-c --command");
                self.might_wrap(call);
                if call.is("flock") && !call.has("-c --command") {
                    self.command(
                        call.after_options("-w -E --timeout").get(1..).unwrap_or_default(),
                    );
                }
            }
            "xargs" | "parallel" => self.xargs(call),
            _ => {
                let Some((_, valued, skipped)) = WRAPPERS.iter().find(|(names, ..)| call.is(names))
                else {
                    return false;
                };
                let mut rest = call.after_options(valued).get(*skipped..).unwrap_or_default();
                while let [first, tail @ ..] = rest
                    && let Some((name, value)) =
                        first.text.split_once('=').or((first.text == "-").then_some(("", "")))
                {
                    self.assign(name, Word { text: value.to_owned(), ..first.clone() });
                    rest = tail;
                }
                self.command(rest);
                // An option that is not in the table may have taken the first word as its value.
                if call.texts().next().is_some_and(|first| first.starts_with('-')) && rest.len() > 1
                {
                    let program = rest[0].text.as_str();
                    if !among(program, super::MENTIONING) && !among(program, super::READING) {
                        self.might_wrap(Call { program, args: &rest[1..] });
                    }
                }
            }
        }
        true
    }

    pub(super) fn scripts_in(&mut self, call: Call<'_>, options: &str) {
        call.values(options).iter().for_each(|script| self.inner_script(script));
    }

    fn xargs(&mut self, call: Call<'_>) {
        let rest = call.after_options(
            "-n -P -I -L -d -a -E -s -j --max-args --max-procs --jobs --delimiter --arg-file",
        );
        let own = Call { args: &call.args[..call.args.len() - rest.len()], ..call };
        let placeholder = own.values("-I").pop().map_or("{}".into(), |word| word.text);
        let rest = rest.split(|word| word.text.starts_with(":::")).next().unwrap_or_default();
        match rest {
            [] if call.is("parallel") => self.opaque(),
            [script] if script.text.contains(' ') => self.for_each_file(
                &[Word::literal("sh"), Word::literal("-c"), script.clone()],
                &placeholder,
                "xargs with rm",
            ),
            [] => {}
            _ => self.for_each_file(rest, &placeholder, "xargs with rm"),
        }
    }

    /// Judges a command that is run on names which are not known yet.
    pub(super) fn for_each_file(
        &mut self,
        words: &[Word],
        placeholder: &str,
        deleting: &'static str,
    ) {
        if words.is_empty() {
            return;
        }
        let unknown = Word::unknown();
        let fill = |word: &Word| Word {
            text: word.text.replace(placeholder, &unknown.text),
            ..word.clone()
        };
        let mut filled: Vec<_> = words.iter().map(fill).collect();
        if filled == words {
            filled.push(unknown);
        }
        self.on_many_files(&filled, deleting);
    }

    /// Judges a command that is run once for each file. If it deletes, the risk is `deleting`.
    pub(super) fn on_many_files(&mut self, words: &[Word], deleting: &'static str) {
        let deletes =
            words.first().is_some_and(|first| first.text.rsplit('/').next() == Some("rm"));
        self.ask_if(deletes, deleting);
        let before = self.risks.len();
        self.command(words);
        if deletes {
            let added = self.risks.split_off(before);
            self.risks.extend(added.into_iter().filter(|risk| *risk != super::files::BY_PATTERN));
        }
    }

    /// Judges the commands that an unknown program would run, if it were a wrapper.
    pub(super) fn might_wrap(&mut self, call: Call<'_>) {
        let notable = |word: &str| among(word.rsplit('/').next().unwrap_or(word), NOTABLE);
        for (index, word) in call.args.iter().enumerate().take(32) {
            let rest = &call.args[index..];
            let script = word.text.split_once('=').filter(|(name, _)| !name.contains(' '));
            let script =
                script.map_or(word.text.as_str(), |(_, value)| value).trim_start_matches('!');
            if script.split_once(' ').is_some_and(|(first, _)| notable(first)) {
                self.script(script);
            } else if notable(&word.text) && rest.len() > 1 {
                return self.command(rest);
            } else if index < 8 && !word.text.starts_with('-') {
                self.record(&word.text, Call { program: &word.text, args: &rest[1..] });
            }
        }
    }
}
