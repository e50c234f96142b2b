use std::collections::BTreeMap;
use std::fs;

use hermes_home::{ConfigEditor, HomeDir, HomeError, HomeErrorKind};
use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{open, scratch, seeded};

fn edited(text: &str, edit: impl FnOnce(&mut ConfigEditor) -> Result<(), HomeError>) -> String {
    let dir = scratch(&[("config.yaml", text)]);
    HomeDir::new(dir.path()).edit_config(edit).unwrap();
    fs::read_to_string(dir.path().join("config.yaml")).unwrap()
}

fn set(text: &str, key: &str, value: Value) -> String {
    edited(text, |config| config.set(key, value))
}

fn unset(text: &str, key: &str) -> String {
    edited(text, |config| config.unset(key).map(|found| assert!(found)))
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Section {
    mode: Option<Mode>,
    version: String,
    port: u16,
    enabled: bool,
    deny: Vec<String>,
    url: Option<String>,
    env: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Manual,
    Off,
}

#[test]
fn the_wanted_type_decides_what_a_value_means() {
    let text = "base: &base {enabled: 'Yes', port: 1}\ns:\n  <<: *base\n  mode: false\n  version: 1.10\n  \
                port: 2\n  port: ${PORT}\n  deny: rm *\n  url: ''\n  env: {A: on, B: '${UNSET}', C: }\n  other: 1\n";
    let dir = scratch(&[("config.yaml", text), (".env", "PORT=8080")]);
    let wanted = Section {
        mode: Some(Mode::Off),
        version: "1.10".into(),
        port: 8080,
        enabled: true,
        deny: vec!["rm *".into()],
        url: None,
        env: [("A".into(), "on".into()), ("B".into(), "${UNSET}".into())].into(),
    };
    assert_eq!(open(&dir).unwrap().config().section::<Section>("s").unwrap(), wanted);
}

#[test]
fn an_empty_key_or_file_is_absent() {
    for text in ["", "# only a comment", "---\n", "s:", "s: null", "s:\n  port:\n  mode: ~"] {
        let home = open(&scratch(&[("config.yaml", text)])).unwrap();
        assert_eq!(home.config().section::<Section>("s").unwrap(), Section::default(), "{text}");
    }
}

#[test]
fn errors_name_the_file_line_and_key_but_no_value() {
    let home =
        open(&scratch(&[("config.yaml", "a: 1\ns:\n  - port: 1\n  - port: sk-secret\n")])).unwrap();
    let error = home.config().section::<Vec<Section>>("s").unwrap_err().to_string();
    assert!(
        error.ends_with("config.yaml, line 4: `s[1].port`: expected a whole number"),
        "{error}"
    );
    assert!(home.config().get::<u32>("a.below").is_err());

    for (text, line) in [
        ("key: sk-secret\nlist: [a, b\nnext: 1\n", "line 2"),
        ("a:\n\tb: sk-secret\n  c: 1\n", "line 2"),
        ("sk-secret", "line 1"),
    ] {
        let dir = scratch(&[("config.yaml", text)]);
        let error = open(&dir).unwrap_err().to_string();
        assert!(
            error.contains("config.yaml") && error.contains(line) && !error.contains("sk-"),
            "{error}"
        );
        let refused = HomeDir::new(dir.path()).set_config("a.b", 1).unwrap_err();
        assert_eq!(refused.kind(), HomeErrorKind::Config);
        assert_eq!(fs::read_to_string(dir.path().join("config.yaml")).unwrap(), text);
        assert_eq!(dir.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn aliases_and_nesting_are_bounded() {
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    for text in [
        "a0: &a0 x\n".to_owned() + &doubling.collect::<String>(),
        format!("a: {}", "[".repeat(9999)),
    ] {
        assert!(open(&scratch(&[("config.yaml", &text)])).is_err());
    }
}

const COMMENTED: &str = "# top\nmodel:\n    default: old   # why\n    api_key: ${KEY}\n\n# lists\ndeny:\n- a # first\n- name: b\n  model: c\nempty:  # later\nflow: {x: 1, y: [p]}\ntext: |\n  one\n  two\n# end\n";

#[test]
fn set_changes_nothing_but_the_value() {
    let cases = [
        ("model.default", json!("off"), "default: old ", "default: \"off\" "),
        ("model.extra.a", json!(1), "${KEY}\n", "${KEY}\n    extra:\n      a: 1\n"),
        ("deny[1].model", json!("東京"), "model: c", "model: 東京"),
        ("deny.2", json!("*z"), "model: c\n", "model: c\n- \"*z\"\n"),
        ("empty.list", json!(["A", "B"]), "# later\n", "# later\n  list:\n    - A\n    - B\n"),
        ("empty", json!(1e-7), "empty: ", "empty: 0.0000001 "),
        ("flow.x", json!("a, b"), "x: 1", "x: \"a, b\""),
        ("text", json!("short"), "|\n  one\n  two", "short"),
        ("new\\.key", json!(true), "  two\n", "  two\nnew.key: true\n"),
    ];
    for (key, value, old, new) in cases {
        assert_eq!(set(COMMENTED, key, value), COMMENTED.replacen(old, new, 1), "{key}");
    }
    assert_eq!(
        unset(COMMENTED, "model.default"),
        COMMENTED.replace("    default: old   # why\n", "")
    );
    assert_eq!(unset(COMMENTED, "deny[0]"), COMMENTED.replace("- a # first\n", ""));
    assert_eq!(set("# note", "a.b", json!(1)), "# note\na:\n  b: 1\n");
    assert_eq!(set("{}\n", "a", json!(1)), "a: 1\n");
    assert_eq!(set("\u{FEFF}a: 1\r\n", "b", json!(2)), "\u{FEFF}a: 1\r\nb: 2\r\n");
    assert_eq!(
        set("model: m\n", "model.provider", json!("p")),
        "model:\n  default: m\n  provider: p\n"
    );
    assert_eq!(edited("l: a\n", |c| c.push("l", "b").and(c.push("l", "a"))), "l:\n  - a\n  - b\n");
}

#[test]
fn set_refuses_what_would_lose_or_alter_other_values() {
    let text = "a: &shared {x: 1}\nb: *shared\nlist: [1]\nword: w\n";
    let dir = scratch(&[("config.yaml", text)]);
    for key in ["a.x", "list[5]", "list.name", "word.below", "a[0]", "a..b", "a[x]", ""] {
        assert!(HomeDir::new(dir.path()).set_config(key, 2).is_err(), "{key}");
    }
    assert_eq!(fs::read_to_string(dir.path().join("config.yaml")).unwrap(), text);
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        "(?s).{0,6}|[a-c:#{}, -]{1,4}".prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[a-c:]{1,2}", inner, 0..3).prop_map(|map| json!(map)),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_value_can_replace_any_other(key in "model[.]default|deny|deny[.]1|empty|flow[.]y|text|new", first in any_value(), second in any_value()) {
        let text = edited(COMMENTED, |config| {
            for value in [first, second] {
                config.set(&key, value.clone())?;
                assert_eq!(config.get(&key), Some(value));
            }
            config.unset(&key).map(drop)
        });
        prop_assert!(["# top", "# lists", "# end", "${KEY}"].iter().all(|kept| text.contains(kept)), "{}", text);
    }

    #[test]
    fn no_text_causes_a_panic(text in "([a-bé]: |- |\n|  |[\\[\\]{},'\"#|>?\t]|&a |\\*a|<<: |é){0,14}") {
        let _ = HomeDir::new(scratch(&[("config.yaml", &text)]).path()).edit_config(|config| {
            let _ = (config.set("a.b", json!([1])), config.unset("b"), config.push("é", 1));
            Ok(())
        });
    }
}

#[test]
fn tabs_indent_unless_they_are_mixed_with_spaces() {
    let tabs = "a:\n\tb: 1\n  # note\n\tc:\n\t\t- x: 1\n\t\t  y: 2\n";
    let home = open(&scratch(&[("config.yaml", tabs)])).unwrap();
    assert_eq!(home.config().get("a.c[0].y").unwrap(), Some(2));
    let saved = edited(tabs, |config| config.set("a.b", 3));
    assert_eq!(saved, "a:\n  b: 3\n  # note\n  c:\n    - x: 1\n      y: 2\n");

    let block = open(&scratch(&[("config.yaml", "a:\n\tb: |\n\t\tall:\n\t\t\tcc\n\tc: 1\n")]));
    assert_eq!(block.unwrap().config().get::<String>("a.b").unwrap().unwrap(), "all:\n\tcc\n");

    let refusal = |text| open(&scratch(&[("config.yaml", text)])).unwrap_err().to_string();
    assert!(refusal("a:\n  b: 1\n\tc: 2\n").contains("line 3 with spaces, not tabs"));
    assert!(refusal("a:\n  b:\u{a0}1\n  c: 2\n").contains("line 2 has a no-break space"));
}
