//! The bash that runs on the target.

use std::fmt::Write as _;

use crate::ShellOptions;

/// What every bash is started with: it greets, then runs its input up to the first NUL. The text
/// has no single quote, backslash or newline, so any login shell passes it on unchanged.
pub(super) const BOOTSTRAP: &str =
    r#"printf %s-ready hermes; IFS= read -r -d "" script && eval "$script""#;
pub(crate) const GREETING: &str = "hermes-ready";

/// `text` as one word.
pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A path as one word, in which a leading `~` is the target's home.
fn quote_path(path: &str) -> String {
    match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            format!("\"$HOME\"{}", quote(rest))
        }
        _ => quote(path),
    }
}

/// A script file without its comments and indentation, as bash reads our input a byte at a time.
pub(crate) fn compact(file: &str) -> String {
    let lines = file.lines().map(str::trim_start);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect::<Vec<_>>().join("\n")
}

/// Prints the home folder and the full name of `folder`.
pub(super) fn locate(folder: &str, create: bool) -> String {
    let folder = quote_path(folder);
    let create = if create { format!("mkdir -p -- {folder};") } else { String::new() };
    format!(
        r#": "${{HOME:=$(echo ~)}}"; {create} CDPATH= cd -- {folder} && printf '%s\0%s' "$HOME" "$PWD""#
    )
}

/// The command that sets a session up, or `None` if there is nothing to do.
pub(super) fn init(options: &ShellOptions) -> Option<String> {
    let mut script = String::new();
    for file in options.init_files.iter().map(|file| quote_path(file)) {
        let _ = writeln!(script, "[ -f {file} ] && . {file}");
    }
    let withheld: Vec<_> = options.withheld.iter().map(|name| quote(name)).collect();
    (!script.is_empty()).then(|| format!("{script}builtin unset -v {}\n", withheld.join(" ")))
}

/// Exports the variables that every session starts with. Nothing may wait for a pager or an editor.
pub(super) fn exports(options: &ShellOptions) -> String {
    let mut script = "export PAGER=cat GIT_PAGER=cat GIT_TERMINAL_PROMPT=0\n".to_owned();
    for (name, value) in &options.variables {
        let _ = writeln!(script, "export {}", quote(&format!("{name}={}", value.expose())));
    }
    script
}

/// One command, as the supervisor is to run it.
pub(super) struct Launch<'a> {
    /// Marks the records that come back.
    pub(super) id: &'a str,
    pub(super) command: &'a str,
    /// The bash that restores the session.
    pub(super) state: &'a [u8],
    /// The session's folder, and where to go if that is gone.
    pub(super) folders: [&'a str; 2],
    /// A folder for this command alone.
    pub(super) workdir: Option<&'a str>,
    pub(super) input: bool,
    pub(super) pty: bool,
    pub(super) ending: Ending,
}

/// What happens after a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// Nothing.
    Exit,
    /// The session's state is sent back.
    Save,
    /// The job goes on until the command's own background children have ended.
    Wait,
}

impl Launch<'_> {
    /// All that a waiting bash must be sent.
    pub(super) fn encode(&self) -> Vec<u8> {
        let body = self.body();
        let flag = |on| if on { "1" } else { "" };
        let (id, size, input, pty) = (self.id, body.len(), flag(self.input), flag(self.pty));
        let supervisor = compact(include_str!("supervise.sh"));
        let head = format!("id={id} size={size} input={input} pty={pty}\n{supervisor}\0");
        [head.as_bytes(), &body].concat()
    }

    /// The script of the command's own bash. It is one compound command, so bash has parsed it
    /// before the session's aliases apply, and it says `builtin` to get past the session's functions.
    fn body(&self) -> Vec<u8> {
        let mut before = "{ shopt -s extglob expand_aliases; eval '".as_bytes().to_vec();
        for &byte in self.state {
            match byte {
                b'\'' => before.extend(br"'\''"),
                1.. => before.push(byte),
                0 => {}
            }
        }
        let [folder, fallback] = self.folders.map(quote);
        let enter = match self.workdir {
            Some(workdir) => format!("builtin cd -- {} || builtin exit 126", quote(workdir)),
            None => format!(
                r#"builtin cd -- {folder} 2>/dev/null || {{ builtin cd -- {fallback} 2>/dev/null || builtin cd /; builtin echo "["{folder}" is gone; now in $PWD]"; }}"#
            ),
        };
        let terminal = match self.pty {
            true => {
                "stty rows 40 cols 120 2>/dev/null; [[ ${TERM:-dumb} != dumb ]] || builtin export TERM=xterm;"
            }
            false => "",
        };
        let ending = match self.ending {
            Ending::Exit => String::new(),
            Ending::Wait => "builtin wait;".to_owned(),
            Ending::Save => format!(
                r#"{{ builtin printf '{}:state\0%s\0' "$PWD"; builtin export -n SHLVL; builtin export -p; builtin declare -f; builtin alias -p; builtin printf '\0'; }} >&17;"#,
                self.id
            ),
        };
        let command = quote(self.command);
        let after = format!(
            "' 2>/dev/null; __previous=$OLDPWD; {enter}; OLDPWD=$__previous; {terminal} \
             builtin eval -- {command} 17>&-; \
             {{ __status=$?; builtin set +euxv; builtin trap - DEBUG ERR; {ending} }} 2>/dev/null; \
             builtin exit $__status; }}"
        );
        [before, after.into_bytes()].concat()
    }
}

/// The bash that restores what a command saved, including which variables it had unset.
pub(super) fn restore(saved: &[u8]) -> Vec<u8> {
    [b"unset -v $(compgen -e)\n", saved].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bootstrap_survives_any_login_shell() {
        assert!(!BOOTSTRAP.contains(['\'', '\\', '\n', '!']));
        assert!(!BOOTSTRAP.contains(GREETING), "an echo of the command must not pass for it");
    }

    #[test]
    fn only_a_leading_tilde_is_left_to_the_target() {
        assert_eq!(quote_path("~/it's"), r#""$HOME"'/it'\''s'"#);
        assert_eq!(quote_path("~x/$(y)"), "'~x/$(y)'");
    }
}
