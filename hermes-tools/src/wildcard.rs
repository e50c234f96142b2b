//! Shell-style patterns over plain text, where `*` also crosses spaces and slashes.

/// Whether all of `text` fits `pattern`, in which `*`, `?` and `[..]` are wildcards.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern, text);
    let mut last_star = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            pattern = rest;
            last_star = Some((pattern, text));
            continue;
        }
        let mut chars = text.chars();
        let Some(c) = chars.next() else { return pattern.is_empty() };
        if let Some(rest) = consume(pattern, c) {
            (pattern, text) = (rest, chars.as_str());
            continue;
        }
        let Some((after_star, from)) = last_star else { return false };
        (pattern, text) = (after_star, &from[from.ceil_char_boundary(1)..]);
        last_star = Some((pattern, text));
    }
}

/// The rest of `pattern`, if its first element accepts `c`.
fn consume(pattern: &str, c: char) -> Option<&str> {
    let mut chars = pattern.chars();
    let (first, rest) = (chars.next()?, chars.as_str());
    if first == '[' {
        let (negated, set) = rest.strip_prefix('!').map_or((false, rest), |set| (true, set));
        if let Some((end, _)) = set.char_indices().skip(1).find(|(_, c)| *c == ']') {
            let members: Vec<_> = set[..end].chars().collect();
            let in_range = members.windows(3).any(|w| w[1] == '-' && (w[0]..=w[2]).contains(&c));
            return ((in_range || members.contains(&c)) != negated).then(|| &set[end + 1..]);
        }
    }
    (first == '?' || first == c).then_some(rest)
}

/// The pattern that fits `text` and nothing else.
pub(crate) fn escape(text: &str) -> String {
    text.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_cross_spaces_and_slashes() {
        assert!(matches("git push*--force*", "git push origin a/b --force"));
        assert!(matches("a?[0-9][!x]", "a界7y"));
        assert!(matches("[unclosed", "[unclosed"));
        assert!(!matches("git push", "git push -f"));
        assert!(!matches("*b", "abc"));
        assert!(matches(&escape("ls [a]*?"), "ls [a]*?"));
        assert!(!matches(&escape("ls *"), "ls x"));
    }
}
