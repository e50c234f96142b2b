use hermes_gateway::{Channel, Telegram};
use hermes_testkit::parse_telegram_html;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn render(markdown: &str) -> Vec<String> {
    thread_local!(static BOT: Telegram = Telegram::builder("1:a").build().unwrap());
    BOT.with(|bot| bot.render(markdown))
}

/// What each part shows, having checked that Telegram would take it.
fn shown(markdown: &str) -> Vec<String> {
    let check = |html: &String| {
        let text = parse_telegram_html(html).unwrap_or_else(|why| panic!("{why}: {html}"));
        assert!(!text.trim().is_empty() && text.encode_utf16().count() <= 4096, "{html}");
        text
    };
    render(markdown).iter().map(check).collect()
}

#[test]
fn markdown_becomes_telegrams_html_and_markup_stays_text() {
    for (markdown, html) in [
        (
            "# Hi\n\n**a** _b_ ~~c~~ `<d>`",
            "<b>Hi</b>\n\n<b>a</b> <i>b</i> <s>c</s> <code>&lt;d&gt;</code>",
        ),
        ("<b>x</b> & snake_case_name", "&lt;b&gt;x&lt;/b&gt; &amp; snake_case_name"),
        (
            "[a](https://e.org/?a=1&b=\"2\")",
            "<a href=\"https://e.org/?a=1&amp;b=&quot;2&quot;\">a</a>",
        ),
        ("[a](file:x)", "a (file:x)"),
        ("3. a\n   - b\n4. c", "3. a\n  • b\n4. c"),
        ("| a |\n|---|\n| 1 |", "<pre>| a |\n|---|\n| 1 |</pre>"),
        ("> a\n> > b", "<blockquote>a\n\nb</blockquote>"),
    ] {
        assert_eq!(render(markdown), [html]);
    }
}

#[test]
fn emoji_and_escapes_are_never_cut_in_two() {
    let text = "😀".repeat(3000) + &"!".repeat(4096) + &"&".repeat(4096);
    assert_eq!(shown(&text).concat(), text);
    let families = shown(&"👨‍👩‍👧".repeat(1000));
    assert!(families.len() > 1 && families.iter().all(|part| part.starts_with('👨')));
}

#[test]
fn a_code_block_is_closed_and_reopened_in_each_part() {
    let line = "x<y;".repeat(2500);
    let markdown = format!("```rust\n{line}\n```");
    assert_eq!(shown(&markdown).concat(), line);
    let parts = render(&markdown);
    assert_eq!(parts.len(), 3);
    for part in parts {
        assert!(
            part.starts_with("<pre><code class=\"language-rust\">")
                && part.ends_with("</code></pre>")
        );
    }
}

#[test]
fn a_part_has_at_most_a_hundred_entities() {
    assert_eq!(shown(&"**a** ".repeat(250)).concat().matches('a').count(), 250);
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_markdown_gives_parts_that_telegram_takes(pieces in prop::collection::vec((prop::sample::select(vec![
        "**", "*", "_", "~~", "`", "\n```\n", "\n", "\n\n", "\n> ", "\n- ", "\n1. ", "\n# ", "[", "![", "](http://a.b/\"&)",
        "](x)", "<", ">", "&", "|", "\n|-|\n", "😀", " ", "Q", "\\",
    ]), prop::sample::select(vec![1, 1, 1, 1, 1, 1, 1, 2, 700])), 0..60)) {
        let markdown: String = pieces.iter().map(|(piece, times)| piece.repeat(*times)).collect();
        let kept = shown(&markdown).concat().matches('Q').count();
        // A fence's language is not shown.
        if !markdown.contains("```") && !markdown.contains("~~~") {
            prop_assert!(kept >= markdown.matches('Q').count());
        }
    }
}
