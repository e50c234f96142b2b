//! One word of a command, after the expansions that can be done without running anything.

/// Stands for a part whose value is only known when the command runs.
pub(super) const UNKNOWN: char = '\u{fffc}';

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Word {
    pub(super) text: String,
    /// `text` is only an example of the value, as for the variable of a loop.
    pub(super) varies: bool,
    /// It has an unquoted brace, which the shell may expand.
    pub(super) braces: bool,
}

impl Word {
    pub(super) fn literal(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub(super) fn unknown() -> Self {
        Self::literal(UNKNOWN)
    }

    pub(super) fn push(&mut self, part: &Self) {
        // Doubling a variable again and again must not fill the memory.
        match self.text.len() + part.text.len() < 1 << 17 {
            true => self.text.push_str(&part.text),
            false => self.text.push(UNKNOWN),
        }
        self.varies |= part.varies;
        self.braces |= part.braces;
    }

    /// The words as one line, the way `eval` and `ssh` join them.
    pub(super) fn join(words: &[Self]) -> Self {
        let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
        Self { varies: words.iter().any(|word| word.varies), ..Self::literal(texts.join(" ")) }
    }

    pub(super) fn is_known(&self) -> bool {
        !self.varies && !self.text.contains(UNKNOWN)
    }

    /// The words that `a{b,c}` stands for, or `None` if they are too many.
    pub(super) fn expand_braces(self) -> Option<Vec<Self>> {
        if !self.braces {
            return Some(vec![self]);
        }
        let (mut done, mut pending) = (Vec::new(), vec![self.text.clone()]);
        while let Some(text) = pending.pop() {
            let group = text.match_indices('}').find_map(|(close, _)| {
                let open =
                    text[..close].rfind(['{', '}']).filter(|&at| text[at..].starts_with('{'))?;
                text[open..close].contains(',').then_some((open, close))
            });
            match group {
                Some((open, close)) => pending.extend(
                    (text[open + 1..close].rsplit(',').take(65))
                        .map(|choice| [&text[..open], choice, &text[close + 1..]].concat()),
                ),
                None => done.push(Self { text, varies: self.varies, braces: false }),
            }
            if done.len() + pending.len() > 64 {
                return None;
            }
        }
        Some(done)
    }
}

/// `text` without the backslashes that quote a character for which `special` holds.
pub(super) fn unescape(text: &str, special: impl Fn(char) -> bool) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match chars.next_if(|&next| c == '\\' && special(next)) {
            Some('\n') => {}
            Some(quoted) => plain.push(quoted),
            None => plain.push(c),
        }
    }
    plain
}

/// The value of `$'text'`.
pub(super) fn decode_ansi_c(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        let number = |skip: usize, radix: u32, most: usize| {
            let digits = after[skip..].chars().take(most).take_while(|c| c.is_digit(radix)).count();
            let value = u32::from_str_radix(&after[skip..skip + digits], radix).ok();
            (value.and_then(char::from_u32).unwrap_or(UNKNOWN), skip + digits)
        };
        let (c, length) = match after.chars().next() {
            Some('n') => ('\n', 1),
            Some('t') => ('\t', 1),
            Some('r') => ('\r', 1),
            Some('x') => number(1, 16, 2),
            Some('u') => number(1, 16, 4),
            Some('0'..='7') => number(0, 8, 3),
            Some(c @ ('\\' | '\'' | '"')) => (c, 1),
            other => (UNKNOWN, other.map_or(0, char::len_utf8)),
        };
        plain.push(c);
        rest = &after[length..];
    }
    plain + rest
}
