//! The Bot API's `HTML` parse mode, as its reference describes it.

const TAGS: &[&str] = &["b", "i", "u", "s", "a", "code", "pre", "blockquote", "tg-spoiler"];
const NAMED: [(&str, char); 4] = [("&lt;", '<'), ("&gt;", '>'), ("&amp;", '&'), ("&quot;", '"')];

/// The text that a message in Telegram's HTML shows, or why it is refused. Stricter than Telegram
/// where that is lenient in undocumented ways, as with a bare `&` or a 101st entity.
pub fn parse_telegram_html(mut html: &str) -> Result<String, String> {
    let (mut text, mut open, mut entities) = (String::new(), Vec::<&str>::new(), 0);
    while let Some(c) = html.chars().next() {
        let mut length = c.len_utf8();
        match c {
            '&' => {
                let named = NAMED.iter().find(|(name, _)| html.starts_with(name));
                let (name, c) = named.ok_or("unsupported HTML entity")?;
                text.push(*c);
                length = name.len();
            }
            '>' => return Err("unescaped >".into()),
            '<' => {
                length = html.find('>').ok_or("unclosed start tag")? + 1;
                let tag = &html[1..length - 1];
                match tag.strip_prefix('/') {
                    Some(name) if open.pop() == Some(name) => {}
                    Some(name) => return Err(format!("unmatched end tag {name}")),
                    None => {
                        let name = check_start(tag, &open)?;
                        entities += usize::from(!(name == "code" && open.last() == Some(&"pre")));
                        open.push(name);
                    }
                }
            }
            c => text.push(c),
        }
        html = &html[length..];
    }
    match open.pop() {
        Some(name) => Err(format!("can't find end tag corresponding to start tag {name}")),
        None if entities > 100 => Err("too many entities".into()),
        None => Ok(text),
    }
}

fn check_start<'a>(tag: &'a str, open: &[&str]) -> Result<&'a str, String> {
    let (name, attributes) = tag.split_once(' ').unwrap_or((tag, ""));
    let is_quoted = |start| {
        let value = attributes.strip_prefix(start).and_then(|rest: &str| rest.strip_suffix('"'));
        value.is_some_and(|value| !value.is_empty() && !value.contains(['"', '<']))
    };
    let is_language = name == "code" && open.last() == Some(&"pre");
    let has_right_attributes = match name {
        "a" => is_quoted("href=\""),
        _ if is_language => is_quoted("class=\"language-"),
        _ => attributes.is_empty(),
    };
    let is_code = |name: &str| ["code", "pre"].contains(&name);
    let clashes = |outer: &&str| {
        *outer == name
            || !is_language && (is_code(outer) || is_code(name) && *outer != "blockquote")
    };
    if !TAGS.contains(&name) || !has_right_attributes {
        Err(format!("unsupported start tag {tag}"))
    } else if open.iter().any(clashes) {
        Err(format!("{name} cannot be nested there"))
    } else {
        Ok(name)
    }
}
