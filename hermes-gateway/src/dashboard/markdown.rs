//! Markdown as steps from which a page builds elements, so that no text is ever parsed as HTML.

use axum::Json;
use axum::extract::rejection::JsonRejection;
use http::StatusCode;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde::{Deserialize, Serialize};

use crate::api::ApiError;

/// Deeper elements give only their text. Browsers crash on very deep trees.
const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum Step {
    Text(String),
    /// An element, with the target of a link or the first number of a list.
    Open(&'static str, Option<String>),
    Close,
}

#[derive(Deserialize)]
pub(super) struct Texts {
    texts: Vec<String>,
}

pub(super) async fn render(
    body: Result<Json<Texts>, JsonRejection>,
) -> Result<Json<Vec<Vec<Step>>>, ApiError> {
    let Texts { texts } = super::read(body)?;
    let rendering = move || texts.iter().map(|text| steps(text)).collect();
    let failed = |error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", error);
    tokio::task::spawn_blocking(rendering).await.map(Json).map_err(failed)
}

fn steps(markdown: &str) -> Vec<Step> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut steps, mut depth, mut in_head) = (Vec::new(), 0, false);
    let open = |name| Step::Open(name, None);
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Start(tag) => {
                in_head |= tag == Tag::TableHead;
                depth += 1;
                steps.extend((depth <= MAX_DEPTH).then(|| element(tag, in_head)));
            }
            Event::End(tag) => {
                in_head &= tag != TagEnd::TableHead;
                steps.extend((depth <= MAX_DEPTH).then_some(Step::Close));
                depth -= 1;
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                steps.push(Step::Text(text.into_string()));
            }
            Event::Code(code) => {
                steps.extend([open("code"), Step::Text(code.into_string()), Step::Close]);
            }
            Event::SoftBreak => steps.push(Step::Text("\n".into())),
            Event::HardBreak => steps.extend([open("br"), Step::Close]),
            Event::Rule => steps.extend([open("hr"), Step::Close]),
            Event::TaskListMarker(done) => {
                steps.push(Step::Text(if done { "☑ " } else { "☐ " }.into()))
            }
            _ => {}
        }
    }
    steps
}

fn element(tag: Tag<'_>, in_head: bool) -> Step {
    let name = match tag {
        // An image becomes a link, since loading it would be an outside request.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }
            if ["http://", "https://", "mailto:"].iter().any(|safe| dest_url.starts_with(safe)) =>
        {
            return Step::Open("a", Some(dest_url.into_string()));
        }
        Tag::List(Some(first)) => return Step::Open("ol", Some(first.to_string())),
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Paragraph => "p",
        // The page has the first two levels.
        Tag::Heading { level, .. } => ["h3", "h4", "h5"].get(level as usize - 1).unwrap_or(&"h6"),
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "pre",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell if in_head => "th",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        _ => "span",
    };
    Step::Open(name, None)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn markup_is_text_and_only_web_links_are_links() {
        let made = steps("<b>a</b> [x](javascript:f()) ![y](https://example.com/y.png)");
        let link = json!(["a", "https://example.com/y.png"]);
        let (p, span) = (json!(["p", null]), json!(["span", null]));
        assert_eq!(
            json!(made),
            json!([p, "<b>", "a", "</b>", " ", span, "x", null, " ", link, "y", null, null])
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn elements_are_balanced_and_never_too_deep(text in r"[>]{0,60}[-*>`|#\[\]()<a1. \n]{0,200}") {
            let mut depth = 0_usize;
            for step in steps(&text) {
                match step {
                    Step::Open(..) => depth += 1,
                    Step::Close => depth = depth.checked_sub(1).unwrap(),
                    Step::Text(_) => {}
                }
                prop_assert!(depth <= MAX_DEPTH + 1);
            }
            prop_assert_eq!(depth, 0);
        }
    }
}
