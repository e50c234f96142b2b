//! Secrets that give themselves away by their shape.

use crate::mask::Span;

/// A prefix, the least length of what follows it, and a name.
const PREFIXES: &[(&str, usize, &str)] = &[
    ("sk-", 16, "an API key"),
    ("sk_", 20, "an API key"),
    ("rk_live_", 16, "a Stripe key"),
    ("whsec_", 20, "a webhook secret"),
    ("ghp_", 20, "a GitHub token"),
    ("gho_", 20, "a GitHub token"),
    ("ghu_", 20, "a GitHub token"),
    ("ghs_", 20, "a GitHub token"),
    ("ghr_", 20, "a GitHub token"),
    ("github_pat_", 20, "a GitHub token"),
    ("glpat-", 20, "a GitLab token"),
    ("xoxb-", 10, "a Slack token"),
    ("xoxp-", 10, "a Slack token"),
    ("xoxa-", 10, "a Slack token"),
    ("xoxs-", 10, "a Slack token"),
    ("xapp-", 20, "a Slack token"),
    ("AIza", 30, "a Google key"),
    ("GOCSPX-", 20, "a Google secret"),
    ("hf_", 30, "a Hugging Face token"),
    ("gsk_", 30, "an API key"),
    ("xai-", 30, "an API key"),
    ("pplx-", 30, "an API key"),
    ("nvapi-", 30, "an API key"),
    ("tvly-", 20, "an API key"),
    ("r8_", 30, "an API key"),
    ("m0-", 30, "an API key"),
    ("hsk_", 30, "an API key"),
    ("dtn_", 30, "an API key"),
    ("ntn_", 30, "an API key"),
    ("lin_api_", 30, "an API key"),
    ("shpat_", 30, "an API key"),
    ("dop_v1_", 30, "an API key"),
    ("npm_", 30, "an npm token"),
    ("pypi-Ag", 30, "a PyPI token"),
    ("AGE-SECRET-KEY-", 30, "a private key"),
];

/// The length of the shortest token that any rule accepts.
const MIN_TOKEN: usize = 15;

pub(crate) fn find(text: &str, spans: &mut Vec<Span>) {
    let bytes = text.as_bytes();
    let mut at = 0;
    while at < bytes.len() {
        // A token may follow a JSON escape, as in `\nsk-...`.
        if bytes[at] == b'\\' && matches!(bytes.get(at + 1), Some(b'n' | b'r' | b't')) {
            at += 2;
        }
        let end = word_end(bytes, at);
        if end - at >= MIN_TOKEN
            && let Some(span) = classify(text, at, end)
        {
            at = span.0.end;
            spans.push(span);
        } else {
            at = end.max(at + 1);
        }
    }
    private_keys(text, spans);
}

fn word_end(bytes: &[u8], from: usize) -> usize {
    let rest = bytes.get(from..).unwrap_or_default();
    from + rest.iter().take_while(|b| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'-')).count()
}

fn classify(text: &str, start: usize, end: usize) -> Option<Span> {
    let (bytes, word, before) = (text.as_bytes(), &text[start..end], &text[..start]);
    if word.len() == 20
        && (word.starts_with("AKIA") || word.starts_with("ASIA"))
        && word.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit())
    {
        return Some((start..end, "an AWS key"));
    }
    if word.starts_with("eyJ") && text[end..].starts_with(".eyJ") {
        let payload = word_end(bytes, end + 1);
        let signature = word_end(bytes, payload + 1);
        if bytes.get(payload) == Some(&b'.') && signature - payload > 10 {
            return Some((start..signature, "a signed token"));
        }
    }
    if !is_random(word) {
        return None;
    }
    for &(prefix, least, what) in PREFIXES {
        if word.strip_prefix(prefix).is_some_and(|body| body.len() >= least) {
            return Some((start..end, what));
        }
    }
    if before.ends_with("ya29.") {
        return Some((start..end, "a Google token"));
    }
    if before.ends_with("SG.") && bytes.get(end) == Some(&b'.') {
        return Some((start..word_end(bytes, end + 1), "an API key"));
    }
    let digits = before
        .strip_suffix(':')
        .map_or(0, |id| id.bytes().rev().take_while(u8::is_ascii_digit).count());
    let mixed_case = word.bytes().any(|b| b.is_ascii_uppercase());
    if (6..=12).contains(&digits) && (33..=38).contains(&word.len()) && mixed_case {
        return Some((start - digits - 1..end, "a Telegram bot token"));
    }
    let address = &before[before.ceil_char_boundary(before.len().saturating_sub(64))..];
    let address = address.rsplit(char::is_whitespace).next().unwrap_or_default();
    let hook = ["hooks.slack.com/services/", "discord.com/api/webhooks/"];
    (word.len() >= 24 && hook.iter().any(|hook| address.contains(hook)))
        .then_some((start..end, "a webhook's secret"))
}

/// Whether `word` could be generated, as opposed to `sk-your-key-here` or `npm_config_cache_dir`.
fn is_random(word: &str) -> bool {
    let part = |part: &str| {
        let mixed = part.bytes().any(|b| b.is_ascii_digit())
            || (part.bytes().any(|b| b.is_ascii_uppercase())
                && part.bytes().any(|b| b.is_ascii_lowercase()));
        part.len() >= 16 || (part.len() >= 6 && mixed)
    };
    word.split(['-', '_']).any(part) && !is_placeholder(word)
}

/// Whether `value` stands where a secret would, as in a manual.
pub(crate) fn is_placeholder(value: &str) -> bool {
    const MARKS: &[&str] = &[
        "xxxx",
        "****",
        "...",
        "your_",
        "your-",
        "yourp",
        "yourt",
        "yourk",
        "yours",
        "_here",
        "-here",
        "redacted",
        "changeme",
        "placeholder",
        "replace",
    ];
    let value = value.to_ascii_lowercase();
    MARKS.iter().any(|mark| value.contains(mark))
}

/// PEM blocks. A block that was cut short is masked as far as it goes.
fn private_keys(text: &str, spans: &mut Vec<Span>) {
    for (at, _) in text.match_indices("-----BEGIN ") {
        let header = &text[at + 11..];
        let label = header.bytes().take_while(|b| b.is_ascii_uppercase() || *b == b' ').count();
        if !header[..label].contains("PRIVATE KEY") || !header[label..].starts_with("-----") {
            continue;
        }
        let start = at + 11 + label + 5;
        let block = text[start..].split("-----").next().unwrap_or_default();
        let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
        let mut runs = block.split(|c| !is_base64(c)).filter(|run| run.len() >= 16);
        let Some(first) = runs.next() else { continue };
        let offset = |run: &str| start + (run.as_ptr().addr() - block.as_ptr().addr());
        let end = if text[start + block.len()..].starts_with("-----END") {
            start + block.trim_end().len()
        } else {
            let last = runs.rfind(|run| run.len() >= 60).unwrap_or(first);
            offset(last) + last.len()
        };
        spans.push((offset(first)..end, "a private key"));
    }
}
