use std::fs;

use hermes_home::HomeDir;
use proptest::prelude::*;

use crate::{open, scratch, seeded};

#[test]
fn reads_the_forms_that_people_write() {
    let text = "\u{FEFF}export A=v\r\nB = v # note\nC=x#y\nD=\"two # \\\"q\\\"\\n\"\nE='${A}$A'\nF=${NONE:-else}\n\
                G=C:\\new\nH=\"one\ntwo\"\nI=old\nI=new\nnot a line\nJ= # nothing\nFROM_SHELL=${FROM_SHELL}+file\n";
    let home = open(&scratch(&[(".env", text)])).unwrap();
    let values = ["A", "B", "C", "D", "E", "F", "G", "H", "I", "FROM_SHELL"]
        .map(|name| home.env().get(name).unwrap());
    assert_eq!(
        values,
        [
            "v",
            "v",
            "x#y",
            "two # \"q\"\n",
            "v$A",
            "else",
            "C:\\new",
            "one\ntwo",
            "new",
            "shell+file"
        ]
    );
    assert_eq!(home.env().get("J"), None);
    assert!(matches!(&home.take_warnings()[..], [warning] if warning.contains(".env, line 12")));
    assert!(!format!("{home:?}").contains("x#y"));
}

#[test]
fn a_value_is_replaced_in_place() {
    let dir = scratch(&[(".env", "# keys\nA=old\nexport A=1 # mine\nB=2\nC=3")]);
    let home = HomeDir::new(dir.path());
    home.set_env("A", "a b").unwrap();
    home.set_env("D", "4").unwrap();
    assert!(home.unset_env("B").unwrap() && !home.unset_env("B").unwrap());
    assert!(home.set_env("LD_PRELOAD", "x").is_err() && home.set_env("A=B", "x").is_err());
    assert_eq!(
        fs::read_to_string(home.env_file()).unwrap(),
        "# keys\nexport A=\"a b\" # mine\nC=3\nD=4\n"
    );
}

#[test]
fn a_value_that_would_be_expanded_is_refused() {
    let dir = scratch(&[(".env", "KEY=old\n")]);
    let home = HomeDir::new(dir.path());
    for value in ["pa${FROM_SHELL}ss", "${UNSET}", "a ${} b"] {
        assert!(home.set_env("KEY", value).unwrap_err().to_string().contains("`${...}`"));
        assert_eq!(open(&dir).unwrap().env().get("KEY"), Some("old"));
    }
    for value in ["pa$FROM_SHELL", "}${open", "$ {A}"] {
        home.set_env("KEY", value).unwrap();
        assert_eq!(open(&dir).unwrap().env().get("KEY"), Some(value));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_saved_value_reads_back(value in "[a-c #\"'\\\\\n\r\t$=é]{1,12}") {
        let dir = scratch(&[(".env", "KEY= # note\nNEXT=1\n")]);
        HomeDir::new(dir.path()).set_env("KEY", &value).unwrap();
        let home = open(&dir).unwrap();
        prop_assert_eq!((home.env().get("KEY"), home.env().get("NEXT")), (Some(&*value), Some("1")));
    }
}
