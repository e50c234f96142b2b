//! Colours comments, strings, numbers and keywords, a line at a time, in any common language.

use super::styled::{BOLD, CYAN, DIM, GREEN, Line, MAGENTA, PLAIN, RED, YELLOW};

const KEYWORDS: &str = "and as async await break case catch class const continue def defer do done elif else end \
    enum esac except export extends false False fi finally fn for from func function if impl import in interface \
    lambda let loop match mod mut new nil None not null or package private pub public raise return self static \
    struct switch then this throw trait true True try type use var void where while with yield \
    AND BY CREATE DELETE FROM GROUP INSERT INTO JOIN ON ORDER SELECT SET TABLE UPDATE VALUES WHERE";

pub(super) fn code_line(language: &str, code: &str) -> Line {
    let comment = match language {
        "" | "text" | "txt" | "plain" | "console" | "markdown" | "md" => {
            return verbatim(Line::new(PLAIN, code));
        }
        "diff" | "patch" => return diff_line(code),
        "python" | "py" | "sh" | "bash" | "zsh" | "shell" | "ruby" | "rb" | "yaml" | "yml"
        | "toml" | "r" | "perl" | "dockerfile" | "make" | "ini" => "#",
        "sql" | "lua" | "haskell" => "--",
        _ => "//",
    };
    // In Rust a lone `'` starts a lifetime.
    let quotes: &[char] =
        if matches!(language, "rust" | "rs") { &['"'] } else { &['"', '\'', '`'] };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';

    let mut line = Line::default();
    let (mut rest, mut after_space) = (code, true);
    while let Some(first) = rest.chars().next() {
        let (style, length) = if after_space && rest.starts_with(comment) {
            (DIM, rest.len())
        } else if quotes.contains(&first) {
            (GREEN, string_length(rest, first))
        } else if is_word(first) {
            let word = rest.split(|c| !is_word(c)).next().unwrap_or(rest);
            let keyword = KEYWORDS.split(' ').any(|keyword| keyword == word);
            (
                if first.is_ascii_digit() {
                    YELLOW
                } else if keyword {
                    MAGENTA
                } else {
                    PLAIN
                },
                word.len(),
            )
        } else {
            (PLAIN, first.len_utf8())
        };
        line.push(style, &rest[..length]);
        (rest, after_space) = (&rest[length..], first.is_whitespace());
    }
    verbatim(line)
}

pub(crate) fn diff_line(text: &str) -> Line {
    let style = match text.as_bytes() {
        [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => BOLD,
        [b'+', ..] => GREEN,
        [b'-', ..] => RED,
        [b'@', ..] => CYAN,
        _ => DIM,
    };
    verbatim(Line::new(style, text))
}

fn verbatim(mut line: Line) -> Line {
    line.verbatim = true;
    line
}

fn string_length(text: &str, quote: char) -> usize {
    let mut escaped = false;
    for (at, c) in text.char_indices().skip(1) {
        if c == quote && !escaped {
            return at + 1;
        }
        escaped = c == '\\' && !escaped;
    }
    text.len()
}
