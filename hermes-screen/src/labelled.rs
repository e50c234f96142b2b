//! Secrets that are known by the words before them: `DB_PASSWORD=...`, `Bearer ...`, `user:...@`.

use crate::mask::Span;
use crate::tokens::is_placeholder;

/// Longer values are data, and looking no further keeps the scan linear.
const MAX_VALUE: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
enum Label {
    Password,
    Key,
}

/// The word for "password" in lower case, where it is not plain ASCII or not one word.
const FOREIGN_LABELS: &[&str] =
    &["密码", "密碼", "パスワード", "비밀번호", "ароль", "ontraseña", "ot de passe"];
const COPULAS: &[&str] =
    &[" is ", " ist ", " es ", " est ", " é ", " — ", " - ", "是", "为", "為", "は", "는", "："];

pub(crate) fn find(text: &str, spans: &mut Vec<Span>) {
    let bytes = text.as_bytes();
    let mut at = 0;
    while at < bytes.len() {
        let is_name = |b: &&u8| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'-');
        let end = at + bytes[at..].iter().take_while(is_name).count();
        let span = (end > at).then(|| after_name(text, &text[at..end], end)).flatten();
        at = span.as_ref().map_or(end + 1, |(range, _)| range.end);
        spans.extend(span);
    }
    // `contains` is much faster than `match_indices`.
    for label in FOREIGN_LABELS.iter().filter(|label| text.contains(**label)) {
        let ends = text.match_indices(label).map(|(at, _)| at + label.len());
        spans.extend(ends.filter_map(|end| assigned(text, end, Label::Password, false)));
    }
}

fn after_name(text: &str, name: &str, end: usize) -> Option<Span> {
    let rest = &text[end..];
    if rest.starts_with("://") {
        return url_password(text, end + 3);
    }
    let header = &text[..end - name.len()];
    let in_header = header.ends_with("uthorization: ") || header.ends_with("uthorization\": \"");
    if rest.starts_with(' ') && (in_header || name.eq_ignore_ascii_case("bearer")) {
        let value = value_at(text, end + 1, None);
        let least = if in_header { 8 } else { 16 };
        let generated = has_digit(value) || (in_header && value.len() >= 16 && !is_name(value));
        return (value.len() >= least && generated && is_literal(value))
            .then(|| (end + 1..end + 1 + value.len(), "an access token"));
    }
    let variable = !name.bytes().any(|b| b.is_ascii_lowercase()) && rest.starts_with('=');
    let spaced_key = name.eq_ignore_ascii_case("key")
        && ["api ", "access ", "secret "].iter().any(|word| ends_with(header, word));
    assigned(text, end, if spaced_key { Label::Key } else { label(name)? }, variable)
}

fn ends_with(text: &str, suffix: &str) -> bool {
    let start = text.len().checked_sub(suffix.len());
    start.is_some_and(|start| text.as_bytes()[start..].eq_ignore_ascii_case(suffix.as_bytes()))
}

fn label(name: &str) -> Option<Label> {
    const PASSWORDS: &[&str] =
        &["password", "passwd", "passphrase", "passwort", "senha", "_pass", "_pwd"];
    const KEYS: &[&str] = &["secret", "token", "apikey", "accesskey", "secretkey", "privatekey"];
    const KEY_KINDS: &[&str] = &[
        "api",
        "access",
        "secret",
        "private",
        "signing",
        "encryption",
        "master",
        "auth",
        "server",
    ];
    let any = |name: &str, suffixes: &[&str]| suffixes.iter().any(|end| ends_with(name, end));
    if any(name, PASSWORDS) {
        return Some(Label::Password);
    }
    let key = any(name, &["_key", "-key"]) && any(&name[..name.len() - 4], KEY_KINDS);
    // A page token is a cursor, which the model has to pass on.
    let cursor = any(name, &["pagetoken", "page_token", "nexttoken", "next_token", "ationtoken"]);
    (key || (any(name, KEYS) && !cursor)).then_some(Label::Key)
}

/// The value after a label that ends at `end`, if it looks like a real secret. In an upper-case
/// `variable` nearly anything does; elsewhere it must not look like code or prose.
fn assigned(text: &str, end: usize, label: Label, variable: bool) -> Option<Span> {
    let rest = &text[end..];
    let rest = match COPULAS.iter().find_map(|copula| rest.strip_prefix(copula)) {
        Some(rest) => rest.trim_start_matches([':', '：']),
        None => rest.trim_start_matches(['"', '\'', '\\', ' ']).strip_prefix([':', '='])?,
    };
    let rest = rest.trim_start_matches([' ', '\t', '\\']);
    let quote = rest.bytes().next().filter(|b| b"\"'`".contains(b));
    let start = text.len() - rest.len() + usize::from(quote.is_some());
    let value = value_at(text, start, quote);
    let is_code = quote.is_none()
        && (text[start + value.len()..].starts_with(['(', '[', '<'])
            || value.contains("::")
            || (!variable && is_name(value)));
    if is_code || !is_literal(value) {
        return None;
    }
    let mixed = has_digit(value) && value.bytes().any(|b| b.is_ascii_alphabetic());
    let found = match label {
        Label::Password => value.len() >= 6 && (variable || mixed),
        Label::Key if variable => value.len() >= 16 || (value.len() >= 8 && mixed),
        Label::Key => value.len() >= 16 && mixed,
    };
    let what = if label == Label::Password { "a password" } else { "a key or token" };
    found.then(|| (start..start + value.len(), what))
}

fn value_at(text: &str, start: usize, quote: Option<u8>) -> &str {
    let inside = |b: &u8| match quote {
        Some(quote) => b.is_ascii_graphic() && *b != quote && *b != b'\\',
        None => b.is_ascii_graphic() && !b"\"'`\\,;&()[]{}<>".contains(b),
    };
    let length = text[start..].bytes().take(MAX_VALUE).take_while(inside).count();
    let value = &text[start..start + length];
    if quote.is_some() || value.ends_with("...") { value } else { value.trim_end_matches('.') }
}

fn has_digit(value: &str) -> bool {
    value.bytes().any(|b| b.is_ascii_digit())
}

/// Whether `value` is spelt like an identifier of several words: `self.token2`, `b64_password`.
fn is_name(value: &str) -> bool {
    let word = |part: &str| {
        let digits = part.bytes().filter(u8::is_ascii_digit).count();
        part.len() <= 14 && digits <= 2 && part.bytes().all(|b| b.is_ascii_alphanumeric())
    };
    value.contains(['.', '_']) && value.split(['.', '_']).all(word)
}

/// Whether `value` is neither a reference to a secret kept elsewhere nor a stand-in.
fn is_literal(value: &str) -> bool {
    const STAND_INS: &[&str] = &["password", "secret", "pass", "1password", "argon2id", "base64"];
    let is_path =
        value.starts_with(['/', '~', '.']) && value.len() < 32 + 8 * value.matches('/').count();
    !value.starts_with(['$', '{', '<', '%', '[', '=', ':'])
        && !is_path
        && !value.contains("://")
        && !value.contains("${")
        && !is_placeholder(value)
        && !STAND_INS.iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// The password in `scheme://user:password@host`, where `start` is that of `user`.
fn url_password(text: &str, start: usize) -> Option<Span> {
    let inside = |b: &u8| b.is_ascii_graphic() && !b"/\"'`\\?".contains(b);
    let length = text[start..].bytes().take(MAX_VALUE).take_while(inside).count();
    let (credentials, _) = text[start..start + length].rsplit_once('@')?;
    let (user, password) = credentials.split_once(':')?;
    let start = start + user.len() + 1;
    (password.len() >= 4 && password != user && is_literal(password))
        .then(|| (start..start + password.len(), "a password in an address"))
}
