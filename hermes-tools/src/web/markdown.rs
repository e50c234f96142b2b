//! From a download to the Markdown of its main content.

use std::collections::HashMap;
use std::time::Duration;

use dom_smoothie::{Config, Readability};
use hermes_types::ToolError;
use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, Options};
use reqwest::Url;

use super::fetch::Download;
use crate::places::among;

/// The converters recurse, and slow down with depth. A deeper page is reduced to its text.
const MAX_DEPTH: usize = 400;
const STACK_BYTES: usize = 64 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// What surrounds a page's content, or is not shown at all.
const FURNITURE: &str = "nav, body > header, footer, aside, dialog, noscript, template, iframe, button, select, \
    input, [hidden], [aria-hidden=true], [role=navigation], [role=banner], [role=contentinfo], \
    [style*='display:none'], [style*='display: none'], img[src^='data:']";
/// Tags that need no closing tag, so that many open ones do not mean depth.
const UNCLOSED: &str = "br hr img input meta link source track wbr area col base embed param p li dt dd td th tr option";

pub(super) struct Page {
    pub(super) url: String,
    pub(super) title: String,
    pub(super) content: String,
}

pub(super) async fn page(download: Download) -> Result<Page, ToolError> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || drop(sender.send(convert(&download))))?;
    match tokio::time::timeout(TIME_LIMIT, receiver).await {
        Ok(Ok(page)) => page,
        _ => Err(ToolError::failed("the page could not be converted to text")),
    }
}

fn convert(download: &Download) -> Result<Page, ToolError> {
    let kind = download.content_type.split(';').next().unwrap_or_default().trim();
    let text = decode(download);
    if text.contains('\0') || download.body.starts_with(b"%PDF-") {
        return Err(ToolError::failed(format!(
            "it is not text but `{kind}`; download it with a command"
        )));
    }
    let is_html = kind.contains("html") || kind.is_empty() && text.trim_start().starts_with('<');
    let (title, mut content) =
        if is_html { from_html(&text, &download.url) } else { (String::new(), text) };
    if download.is_cut {
        content += "\n\n[The page goes on beyond the 5 MB that were read.]";
    }
    if content.trim().is_empty() {
        return Err(ToolError::failed("the page has no text; it may need JavaScript"));
    }
    let visible = |text: &str| hermes_screen::strip_hidden(text).trim().to_owned();
    Ok(Page { url: download.url.to_string(), title: visible(&title), content: visible(&content) })
}

/// The body in the character set that the header or the page names, or else in the likeliest one.
fn decode(download: &Download) -> String {
    let start =
        String::from_utf8_lossy(&download.body[..download.body.len().min(2048)]).to_lowercase();
    let in_page = start.split("<meta").skip(1).filter_map(|tag| tag.split('>').next());
    // Servers claim UTF-8 for every file.
    let is_utf8 = str::from_utf8(&download.body).map_or_else(|e| e.error_len().is_none(), |_| true);
    let named = [download.content_type.as_str()].into_iter().chain(in_page).find_map(|text| {
        let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
        encoding_rs::Encoding::for_label(label.split(['"', '\'', ';', ' ', '/']).next()?.as_bytes())
            .filter(|&encoding| is_utf8 || encoding != encoding_rs::UTF_8)
    });
    match named {
        Some(encoding) => encoding.decode(&download.body).0.replace("\r\n", "\n"),
        None => hermes_files::decode(&download.body).into_string(),
    }
}

/// The title and the Markdown.
fn from_html(html: &str, url: &Url) -> (String, String) {
    let Skimmed { html, text, depth } = skim(html);
    let config = Config { keep_classes: true, ..Config::default() };
    let parsed =
        (depth <= MAX_DEPTH).then(|| Readability::new(html.as_str(), None, Some(config)).ok());
    let Some(mut reader) = parsed.flatten() else { return (String::new(), text) };
    let is_deep =
        |node| reader.doc.tree.ancestors_of(node, Some(MAX_DEPTH * 2)).len() >= MAX_DEPTH * 2;
    if reader.doc.select("*").nodes().iter().any(|node| is_deep(&node.id)) {
        return (String::new(), text);
    }
    let title =
        reader.doc.select("title").first().text().split_whitespace().collect::<Vec<_>>().join(" ");
    let base = reader.doc.select("base[href]").attr("href").and_then(|href| url.join(&href).ok());
    reader.doc.select(FURNITURE).remove();
    for attribute in ["href", "src"] {
        for node in reader.doc.select(&format!("body [{attribute}]")).nodes() {
            match node
                .attr(attribute)
                .and_then(|link| base.as_ref().unwrap_or(url).join(&link).ok())
            {
                Some(link) if link.scheme() != "javascript" => {
                    node.set_attr(attribute, link.as_str())
                }
                _ => node.remove_attr(attribute),
            }
        }
    }

    // A page that marks its content is believed. Otherwise the article is looked for, unless that
    // would drop most of the page, as it does with an index.
    let main = reader.doc.select("main, [role=main]").first();
    let is_marked = !main.text().trim().is_empty();
    let whole = if is_marked { main } else { reader.doc.select("body") };
    let letters = |text: &str| text.chars().filter(|c| !c.is_whitespace()).count();
    let (mut content, size) = (whole.html(), letters(&whole.text()));
    let heading = whole.select("h1").first().text().trim().to_owned();
    if !is_marked
        && let Ok(article) = reader.parse()
        && letters(&article.text_content) * 3 >= size
    {
        content = article.content;
    }
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let markdown =
        HtmlToMarkdown::builder().options(options).build().convert(&*content).unwrap_or(text);
    let mut markdown = plain_addresses(&markdown);
    // The search for the article demotes its heading, or takes it away.
    if !is_marked && markdown.lines().next() == Some(format!("## {heading}").as_str()) {
        markdown.remove(0);
    }
    let lost_heading = !heading.is_empty()
        && !markdown.lines().take(5).any(|line| line.starts_with('#'))
        && !is_marked;
    (title, if lost_heading { format!("# {heading}\n\n{markdown}") } else { markdown })
}

/// `markdown` without the backslash before each `&` in its links, which a model would copy.
fn plain_addresses(markdown: &str) -> String {
    let mut parts = markdown.split("](http");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| {
        let (address, rest) = part.split_at(part.find(char::is_whitespace).unwrap_or(part.len()));
        done + "](http" + &address.replace("\\&", "&") + rest
    })
}

struct Skimmed {
    /// Without comments, scripts, styles and drawings.
    html: String,
    text: String,
    /// About how deep its elements nest.
    depth: usize,
}

/// One pass over the tags, which takes linear time whatever they are.
fn skim(source: &str) -> Skimmed {
    let lower = source.to_ascii_lowercase();
    let mut skimmed = Skimmed { html: String::new(), text: String::new(), depth: 0 };
    let (mut open, mut depth, mut at) = (HashMap::<&str, usize>::new(), 0, 0);
    let past = |from: usize, end: &str| {
        lower[from..].find(end).map_or(lower.len(), |found| from + found + end.len())
    };
    while at < source.len() {
        let start = lower[at..].find('<').map_or(lower.len(), |found| at + found);
        skimmed.html += &source[at..start];
        skimmed.text.extend(source[at..start].split_whitespace().flat_map(|word| [word, " "]));
        let tag = lower.get(start + 1..).unwrap_or_default();
        let name = tag.strip_prefix('/').unwrap_or(tag);
        let name = &name
            [..name.find(|c: char| !c.is_ascii_alphanumeric() && c != '-').unwrap_or(name.len())];
        at = if name.is_empty() && !tag.starts_with('!') {
            source.len().min(start + 1)
        } else {
            past(start, ">")
        };
        if tag.starts_with("!--") {
            at = past(start, "-->");
        } else if among(name, "script style svg")
            && !tag.starts_with('/')
            && !lower[..at].ends_with("/>")
        {
            at = past(past(at, &format!("</{name}")), ">");
        } else {
            skimmed.html += &source[start..at];
            let count = open.entry(name).or_default();
            if tag.starts_with('/') && *count > 0 {
                (*count, depth) = (*count - 1, depth - 1);
            } else if !(tag.starts_with('/') || name.is_empty() || among(name, UNCLOSED)) {
                (*count, depth) = (*count + 1, depth + 1);
            }
            skimmed.depth = skimmed.depth.max(depth);
        }
    }
    skimmed
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_markup_panics(html in "(<|>|/|!--|-->|script|svg|table|main|a href=|界| |\"){0,30}") {
            super::from_html(&html, &"http://example.com".parse().unwrap());
        }
    }
}
