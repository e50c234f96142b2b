use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

#[test]
fn a_loose_quote_is_replaced_in_the_style_of_the_text() {
    for (text, old, new, expected) in [
        ("a b c", "b", "x", "a x c"),
        ("a\r\nb\r\nc\r\n", "a\nb", "x\ntools\\run.bat", "x\r\ntools\\run.bat\r\nc\r\n"),
        ("a\nb\r\nc\r\nd\n", "b\nc", "x\ny", "a\nx\r\ny\r\nd\n"),
        ("a\r\nb\r\n", "a", "x\ny", "x\r\ny\r\nb\r\n"),
        ("a  \nb\nc", "a\nb\n", "", "c"),
        ("a  \nb", "a\nb\n", "x\n", "x"),
        (
            "    if a:\n        b\n",
            "if a:\n    b",
            "if a:\n    c\nd",
            "    if a:\n        c\n    d\n",
        ),
        ("\ta\n\t\tb\n", "  a\n    b", "  a\n    b\n      c", "\ta\n\t\tb\n\t\t\tc\n"),
        ("let x  =\t1; // y", "x = 1", "x = 2", "let x = 2; // y"),
        ("say “hi” — now", "\"hi\" - now", "bye", "say bye"),
        ("a\nb\n", "a\\nb", "a\\nbin\\test", "a\nbin\\test\n"),
        ("print(\"a\\n\")", "\"a\\n\"", "\"b\\n\"", "print(\"b\\n\")"),
    ] {
        assert_eq!(replace_one(text, old, new).as_deref(), Ok(expected), "{text:?}");
    }
}

#[test]
fn an_exact_match_wins_over_loose_ones() {
    assert_eq!(replace_one("a  b\na b\n", "a b", "x").unwrap(), "a  b\nx\n");
}

#[test]
fn an_ambiguous_quote_is_refused_with_its_lines() {
    let error = replace_one("x\ny\nx\n", "x", "z").unwrap_err();
    assert!(error.to_string().contains("lines 1, 3"), "{error}");
    for (text, old) in [("aaa", "aa"), (" a\n b\n  a\n  b\n", "a\nb")] {
        assert_eq!(replace_one(text, old, "z").unwrap_err().kind(), ReplaceErrorKind::Ambiguous);
    }
    assert_eq!(replace_all("x\ny\nx\n", "x", "z").unwrap(), "z\ny\nz\n");
    assert_eq!(replace_all("aaa", "aa", "z").unwrap(), "za");
}

#[test]
fn other_wording_is_never_replaced_but_pointed_out() {
    let error =
        replace_one("start\ntimeout = 30\nend\n", "start\ntimeout = 60\nend", "").unwrap_err();
    assert_eq!(error.kind(), ReplaceErrorKind::NotFound);
    assert!(error.to_string().ends_with("line 2: timeout = 30"), "{error}");
    assert_eq!(replace_one("a", "", "b").unwrap_err().kind(), ReplaceErrorKind::NoChange);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn nothing_panics(text in "[ab界“ \t\r\n]{0,30}", old in "[ab界\" \t\r\n\\\\n]{0,5}", new in "[c \t\n]{0,6}") {
        let _ = (replace_one(&text, &old, &new), replace_all(&text, &old, &new));
    }

    #[test]
    fn the_rest_of_the_text_is_kept(before in "[ab界 \t\r\n]{0,30}", after in "[ab界 \t\r\n]{0,30}") {
        let edited = replace_one(&format!("{before}OLD{after}"), "OLD", "new");
        prop_assert_eq!(edited, Ok(format!("{before}new{after}")));
    }
}
