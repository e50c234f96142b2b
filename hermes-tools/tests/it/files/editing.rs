use std::sync::{Arc, Mutex};

use hermes_tools::FileTools;
use hermes_types::Notice;
use serde_json::json;

use super::Bench;

pub(super) async fn odd_paths_stay_paths(bench: &Bench) {
    for path in ["two words/it's \"quoted\"", "line\nbreak", "-rf", "$(touch made) `x` *;界"] {
        let written =
            bench.ok("write_file", json!({"path": path, "content": "MAX_TOKENS=4096\n"})).await;
        assert_eq!(written["dirs_created"], path.contains('/'));
        bench.ok("patch", json!({"path": path, "old_string": "4096", "new_string": "$1"})).await;
        assert_eq!(
            bench.ok("read_file", json!({"path": path})).await["content"],
            "1|MAX_TOKENS=$1"
        );
        assert_eq!(
            bench.ok("search_files", json!({"pattern": "MAX"})).await["matches"][0]["path"],
            path
        );
        bench.shell.remove(path).await.unwrap();
    }
    assert_eq!(bench.run("ls -A").await, "two words\n");
}

#[tokio::test]
async fn a_patch_keeps_line_ends_encoding_and_mode() {
    let (bench, _folder) = Bench::local(FileTools::new()).await;
    let forms: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| ["\u{feff}", text].concat().into(),
        |text| ["\u{feff}", text].concat().encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| text.chars().map(|c| c as u8).collect(),
        |text| [text.as_bytes(), b"stray \xff byte"].concat(),
    ];
    for form in forms {
        bench.put("a", form("é\r\n\tone\r\n\ttwo\r\nunix\n")).await;
        bench.run("chmod 751 a").await;
        let edit = json!({"path": "a", "old_string": "  one\n  two", "new_string": "  é\n  tools\\run.bat"});
        bench.ok("patch", edit).await;
        assert_eq!(bench.get("a").await, form("é\r\n\té\r\n\ttools\\run.bat\r\nunix\n"));
        assert_eq!(bench.shell.stat("a").await.unwrap().unwrap().mode, 0o751);
    }
    bench.put("a", b"caf\xe9\r\n").await;
    bench
        .refused(
            "patch",
            json!({"path": "a", "old_string": "caf", "new_string": "界"}),
            "Windows-1252",
        )
        .await;
    bench.ok("write_file", json!({"path": "a", "content": "thé\n"})).await;
    assert_eq!(bench.get("a").await, b"th\xe9\r\n");
}

#[tokio::test]
async fn a_patch_returns_a_diff_and_refuses_to_guess() {
    let (mut bench, _folder) = Bench::local(FileTools::new()).await;
    let notices = Arc::new(Mutex::new(Vec::new()));
    let seen = notices.clone();
    bench.context = bench.context.with_notices(move |notice| seen.lock().unwrap().push(notice));
    bench.put("a", "x\nx\n").await;
    let mut edit = json!({"path": "a", "old_string": "x", "new_string": "y"});
    bench.refused("patch", edit.clone(), "lines 1, 2").await;
    bench.refused("patch", json!({"path": "a", "old_string": "x"}), "new_string").await;
    edit["replace_all"] = json!(true);
    let diff = "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n-x\n-x\n+y\n+y\n";
    assert_eq!(bench.ok("patch", edit).await["diff"], diff);
    assert_eq!(*notices.lock().unwrap(), [Notice::diff(diff)]);
}

#[tokio::test]
async fn a_patch_of_several_files_is_all_or_nothing() {
    let (bench, _folder) = Bench::local(FileTools::new()).await;
    bench.run("echo a > a; echo b > b; echo c > c; chmod 700 c; ln -s a link").await;
    let patch = |last: &str| {
        let start = "*** Begin Patch\n*** Add File: new/n\n+n\n*** Update File: a\n-a\n+A\n*** Delete File: b";
        json!({"mode": "patch", "patch": format!("{start}\n{last}\n*** End Patch")})
    };
    for (last, complaint) in [
        ("*** Update File: c\n-other\n+C", "not found"),
        ("*** Move File: c -> a", "already exists"),
        ("*** Delete File: link", "symbolic link"),
        // This one fails only when it is written, since `c` is not a folder.
        ("*** Add File: c/inside\n+x", "cannot write"),
    ] {
        bench.refused("patch", patch(last), complaint).await;
        assert_eq!(bench.run("ls; cat a b c").await, "a\nb\nc\nlink\na\nb\nc\n");
    }
    bench.ok("patch", patch("*** Update File: c\n*** Move to: d\n-c\n+D")).await;
    assert_eq!(bench.run("ls; cat a d new/n; test -x d").await, "a\nd\nlink\nnew\nA\nD\nn\n");
}
