use hermes_skills::{Manifest, compose_skill};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn parse(front: &str) -> Manifest {
    Manifest::parse(&format!("---\n{front}\n---\n# Title\n\nFirst line.\n"), "folder")
}

#[test]
fn a_bad_line_costs_neither_the_description_nor_the_gates() {
    let manifest = parse(
        "name: ship\ndescription: Ship it: build, tag, push\nargument-hint: [env] [tag]\n\
         platforms:\n  - macos\nmetadata:\n  hermes:\n    requires_tools: [terminal]",
    );
    assert_eq!(manifest.description, "Ship it: build, tag, push");
    assert_eq!(
        (manifest.platforms, manifest.requires),
        (vec!["macos".into()], vec!["terminal".into()])
    );
    assert_eq!(manifest.flaw.unwrap().0, 3);
}

#[test]
fn what_is_missing_comes_from_the_folder_and_the_body() {
    for manifest in [parse(""), Manifest::parse("# Title\n\n First line. \n", "folder")] {
        assert_eq!(
            (manifest.name.as_str(), manifest.description.as_str()),
            ("folder", "First line.")
        );
        assert_eq!(manifest.flaw, None);
    }
}

#[test]
fn long_unclosed_and_oddly_spelt_front_matter_is_read() {
    let long =
        parse(&format!("notes: {}\ndescription: Late\nplatforms: [macos]", "x".repeat(5000)));
    assert_eq!((long.description.as_str(), long.platforms.len()), ("Late", 1));
    assert_eq!(parse("description: [WIP]").description, "[WIP]");
    assert_eq!(Manifest::parse("---\rname: old-mac\r---\rBody", "folder").name, "old-mac");
    let unclosed = Manifest::parse("---\nname: open\ndescription: No end\n\nBody", "folder");
    assert_eq!((unclosed.name.as_str(), unclosed.flaw.is_some()), ("open", true));
    let odd = parse(
        "Name:\tloud  \nDESCRIPTION: Shouts\ntags: a, b\nmetadata:\n\thermes:\n\t\trequires_toolsets: [web]",
    );
    assert_eq!((odd.name.as_str(), odd.description.as_str()), ("loud", "Shouts"));
    assert_eq!((odd.tags.len(), odd.requires.len()), (2, 1));
}

#[test]
fn alias_bombs_and_deep_nesting_are_not_expanded() {
    let mut bomb =
        "name: bomb\ndescription: Boom\na0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..30 {
        bomb +=
            &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(","));
    }
    let manifest = parse(&bomb);
    assert_eq!(manifest.description, "Boom");
    assert!(manifest.flaw.unwrap().1.contains("aliases"));
    let stairs: String = (1..340).map(|depth| format!("{}k:\n", " ".repeat(depth))).collect();
    for nest in ["[".repeat(30_000), format!("\n  {}", "- ".repeat(30_000)), format!("\n{stairs}")]
    {
        assert_eq!(parse(&format!("name: deep\nx: {nest}")).name, "deep");
    }
    assert_eq!(parse("base: &d Shared\ndescription: *d").description, "Shared");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_parses(text in "(---\n)?([-a-z:&*\\[\\]{}'\"|>#é \t]{0,12}\n){0,8}(---\n)?\\PC{0,9}") {
        prop_assert!(!Manifest::parse(&text, "folder").name.is_empty());
    }

    #[test]
    fn composed_front_matter_is_valid(name in "[a-z0-9][a-z0-9._-]{0,8}", about in "[!-~é界]{1,20}( [!-~]{1,9}){0,3}") {
        let manifest = Manifest::parse(&compose_skill(&name, &about, "Body"), "folder");
        prop_assert_eq!((manifest.name, manifest.description, manifest.flaw), (name, about, None));
    }
}

#[test]
fn an_ampersand_and_much_emphasis_are_not_aliases() {
    let about = "R&D ".to_owned() + &"**notes** ".repeat(20);
    let manifest = Manifest::parse(&format!("---\ndescription: {about}\n---\n"), "folder");
    assert_eq!((manifest.description.as_str(), manifest.flaw), (about.trim(), None));
}
