//! Putting text into prompts, and getting it out of replies.

use std::borrow::Cow;

use hermes_core::types::text::head_and_tail;
use serde_json::Value;

/// How much of a reply's end is searched for JSON.
const MAX_JSON_REPLY: usize = 256 << 10;

/// `text` in a fence that nothing in it can close.
pub(crate) fn fenced(text: &str) -> String {
    fenced_as("", text)
}

pub(crate) fn fenced_as(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest + 1).max(3));
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

/// What lies between the first fence of a reply and the last, so that inner fences survive.
/// A reply that was written without an outer fence is taken whole.
pub(crate) fn unfenced(reply: &str) -> &str {
    let reply = reply.trim();
    let (Some(first), Some(last)) = (reply.find("```"), reply.rfind("```")) else { return reply };
    let (before, opened) = (&reply[..first], reply[first..].trim_start_matches('`'));
    let (tag, rest) = opened.split_once('\n').unwrap_or(("", opened));
    let is_tag = !tag.trim().contains([' ', '`']);
    let inner = if is_tag { rest } else { opened };
    let start = reply.len() - inner.len();
    if last < start {
        return if before.is_empty() { inner } else { reply.trim_end_matches('`') }.trim();
    }
    // A document whose own code block comes first: it has a heading, or the block is of a program.
    let is_prose = ["", "md", "markdown", "text", "txt", "plaintext", "yaml"].contains(&tag.trim());
    let is_document = before.starts_with("# ") || before.starts_with("---");
    if is_document || (is_tag && !is_prose && !before.is_empty()) {
        return reply;
    }
    reply[start..last].trim_end_matches('`').trim()
}

/// `text` with its middle left out if it is too long.
pub(crate) fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    match head_and_tail(text, max_bytes) {
        Some((head, tail)) => format!("{head}\n[…]\n{tail}").into(),
        None => text.into(),
    }
}

/// The outermost JSON objects of a reply, whatever stands around them.
pub(crate) fn json_objects(reply: &str) -> Vec<Value> {
    let mut rest = &reply[reply.ceil_char_boundary(reply.len().saturating_sub(MAX_JSON_REPLY))..];
    let mut objects = Vec::new();
    while let Some(start) = rest.find('{') {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let length = match values.next() {
            Some(Ok(object)) => {
                objects.push(object);
                values.byte_offset()
            }
            _ => 1,
        };
        rest = &rest[start + length..];
    }
    objects
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn the_new_text_is_found_however_the_reply_is_fenced() {
        let with_code = "Run:\n```sh\nls\n```\nThen stop.";
        for (reply, expected) in [
            ("Be brief.", "Be brief."),
            ("Here:\n```markdown\nBe brief.\n```\nGood luck!", "Be brief."),
            ("```Be brief.```", "Be brief."),
            ("```Be brief.\nAlways.\n```", "Be brief.\nAlways."),
            ("```\nBe brief.", "Be brief."),
            ("Be brief.\n```", "Be brief."),
            (&format!("```\n{with_code}\n```"), with_code),
            (with_code, with_code),
            ("# Title\n```\nls\n```", "# Title\n```\nls\n```"),
            ("```\n```", ""),
            ("````", ""),
        ] {
            assert_eq!(unfenced(reply), expected, "{reply:?}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn a_fenced_text_comes_back(text in "[a-c`é \n#{}]{0,40}") {
            let wrapped = fenced(&text);
            prop_assert_eq!(unfenced(&wrapped), text.trim());
            prop_assert!(text.contains(unfenced(&text)));
        }

        #[test]
        fn an_object_is_found_after_any_prose(prose in "[a-c{}é \n]{0,40}") {
            let found = json_objects(&format!("{prose} {{\"score\": 1}} {prose}"));
            prop_assert!(found.iter().any(|object| object["score"] == 1));
        }
    }
}
