use hermes_tools::{FileTools, LocalEnv, Shells};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Bench, Elsewhere};

pub(super) async fn every_mode_works(bench: &Bench) {
    bench.put("src/a.rs", "one\nfn a1()\nthree\nfour\nfn a2()\n").await;
    bench.put("src/deep/b.py", "fn b1 -x\n").await;
    bench.put(".hidden/c.rs", "fn c1()\n").await;
    bench.put("blob.rs", "\0fn d1()\n").await;
    bench.run("ln -s src/a.rs link.rs").await;
    let search = async |arguments: Value| bench.ok("search_files", arguments).await;

    assert_eq!(
        search(json!({"pattern": "fn [a-z][0-9]", "output_mode": "count"})).await,
        json!({"total_count": 3, "counts": {"src/a.rs": 2, "src/deep/b.py": 1}})
    );
    assert_eq!(
        search(json!({"pattern": "^fn", "offset": 1, "limit": 1})).await,
        json!({"total_count": 3, "matches": [{"path": "src/a.rs", "line": 5, "content": "fn a2()"}],
               "truncated": true, "next_offset": 2})
    );
    assert_eq!(
        search(json!({"pattern": "fn", "file_glob": "*.rs", "context": 1})).await["matches_text"],
        "src/a.rs\n  1- one\n  2: fn a1()\n  3- three\n  4- four\n  5: fn a2()"
    );
    for (arguments, files) in [
        (json!({"pattern": "-x", "output_mode": "files_only"}), json!(["src/deep/b.py"])),
        (
            json!({"pattern": "one", "path": "src/a.rs", "output_mode": "files_only"}),
            json!(["src/a.rs"]),
        ),
        (json!({"pattern": "*.rs", "target": "files"}), json!(["blob.rs", "src/a.rs"])),
        (json!({"pattern": "b.p", "target": "files"}), json!(["src/deep/b.py"])),
        (json!({"pattern": ".hidden/*", "target": "files"}), json!([".hidden/c.rs"])),
        (json!({"pattern": "src/**/*.{py,c}", "target": "files"}), json!(["src/deep/b.py"])),
    ] {
        assert_eq!(search(arguments.clone()).await["files"], files, "{arguments}");
    }
    bench.refused("search_files", json!({"pattern": "*.rs"}), "target").await;
    bench
        .refused("search_files", json!({"pattern": "a", "path": "nowhere"}), "no file or folder")
        .await;
}

#[tokio::test]
async fn what_git_ignores_is_left_out_and_line_ends_do_not_matter() {
    let folder = TempDir::new().unwrap();
    for shells in [Shells::new(LocalEnv::new(folder.path())), Elsewhere::shells(folder.path())] {
        let bench = Bench::new(&shells, FileTools::new(), "git").await;
        bench.run("git init -q; mkdir out; echo out > .gitignore; printf 'x 12\\r\\n' | tee kept out/built").await;
        for (path, file) in [(".", "kept"), ("out", "out/built")] {
            let found = bench.ok("search_files", json!({"pattern": "x \\d+$", "path": path})).await;
            assert_eq!(
                found["matches"],
                json!([{"path": file, "line": 1, "content": "x 12"}]),
                "{shells:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_search_with_endless_matches_stops() {
    let folder = TempDir::new().unwrap();
    for shells in [Shells::new(LocalEnv::new(folder.path())), Elsewhere::shells(folder.path())] {
        let bench = Bench::new(&shells, FileTools::new(), "many").await;
        bench.run("seq 300000 > numbers").await;
        let found = bench.ok("search_files", json!({"pattern": "."})).await;
        assert_eq!(found["truncated"], true);
        assert!(found["hint"].is_string() && found.to_string().len() < 2000, "{found}");
    }
}
