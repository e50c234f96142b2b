//! Measuring, reading and shortening text without splitting a character.

use std::borrow::Cow;

/// A guess at how many tokens a model makes of `text`, for when no tokenizer is at hand.
/// The guess may change between releases.
pub fn estimate_tokens(text: &str) -> usize {
    // A quarter of a token for an ASCII letter or space, half for another ASCII character, and a
    // third for each byte of any other character.
    let twelfths = text.bytes().map(|byte| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b' ' => 3,
        0x80.. => 4,
        _ => 6,
    });
    twelfths.sum::<usize>().div_ceil(12)
}

/// `text` in at most `max_chars` characters. If it was longer, the last of them is `…`.
pub fn preview(text: &str, max_chars: usize) -> Cow<'_, str> {
    if text.chars().nth(max_chars).is_none() {
        return text.into();
    }
    let kept = text.chars().take(max_chars.saturating_sub(1));
    kept.chain(['…']).take(max_chars).collect::<String>().into()
}

/// What a switch that a person wrote means, in any case, or `None` if it is not plainly either.
#[doc(hidden)]
pub fn yes_or_no(word: &str) -> Option<bool> {
    match word.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// The two ends of `text`, at most `max_bytes` together, or `None` if all of it fits.
#[doc(hidden)]
pub fn head_and_tail(text: &str, max_bytes: usize) -> Option<(&str, &str)> {
    if text.len() <= max_bytes {
        return None;
    }
    let head = text.floor_char_boundary(max_bytes - max_bytes / 3);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 3);
    Some((&text[..head], &text[tail..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_never_split_a_character() {
        for shift in 0..4 {
            let text = "a".repeat(shift) + &"界🙂".repeat(20);
            for limit in 0..30 {
                let (head, tail) = head_and_tail(&text, limit).unwrap();
                assert!(head.len() + tail.len() <= limit);
                assert!(text.starts_with(head) && text.ends_with(tail));
                assert_eq!(preview(&text, limit).chars().count(), limit);
            }
        }
        assert_eq!(preview("abc", 3), "abc");
        assert_eq!(preview("abcd", 3), "ab…");
    }
}
