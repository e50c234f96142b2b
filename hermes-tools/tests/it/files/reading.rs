use hermes_tools::FileTools;
use serde_json::json;

use super::Bench;

pub(super) async fn awkward_files_end_in_a_usable_result(bench: &Bench) {
    bench.run("mkfifo pipe; mkdir folder; printf 'a\\0\\1\\2b' > blob; seq 1000000 > big").await;
    for path in ["pipe", "folder", "/dev/zero"] {
        bench.refused("read_file", json!({"path": path}), "not a file").await;
    }
    bench.refused("write_file", json!({"path": "pipe", "content": "x"}), "not a file").await;
    bench
        .refused(
            "patch",
            json!({"path": "pipe", "old_string": "a", "new_string": "b"}),
            "not a file",
        )
        .await;
    bench.refused("search_files", json!({"path": "pipe", "pattern": "a"}), "pipe").await;
    bench.refused("read_file", json!({"path": "missing"}), "no such file").await;
    bench.refused("read_file", json!({"path": "blob"}), "not text").await;
    bench
        .refused(
            "patch",
            json!({"path": "blob", "old_string": "a", "new_string": "b"}),
            "not a text",
        )
        .await;

    let page = bench.ok("read_file", json!({"path": "big", "offset": 999_998, "limit": 2})).await;
    assert_eq!(page["content"], "999998|999998\n999999|999999");
    assert_eq!((&page["next_offset"], &page["file_size"]), (&json!(1_000_000), &json!(6_888_896)));
    let found = bench.ok("search_files", json!({"pattern": "^999999$"})).await;
    assert_eq!(found["matches"], json!([{"path": "big", "line": 999_999, "content": "999999"}]));

    bench.run("rm big; dd if=/dev/null of=huge bs=1048576 seek=4096 2>/dev/null").await;
    bench.refused("read_file", json!({"path": "huge"}), "4294967296").await;
    bench.refused("write_file", json!({"path": "huge", "content": "x"}), "over 32 MB").await;
    bench.run("rm huge pipe").await;
}

#[tokio::test]
async fn a_file_is_read_page_by_page() {
    let (bench, _folder) = Bench::local(FileTools::new().with_max_read_chars(3000)).await;
    bench.put("a", "one\ntwo\nthree\n").await;
    assert_eq!(
        bench.ok("read_file", json!({"path": "a", "offset": 2, "limit": 1})).await,
        json!({"content": "2|two", "total_lines": 3, "file_size": 14, "truncated": true,
               "is_binary": false, "is_image": false, "next_offset": 3})
    );
    assert_eq!(bench.ok("read_file", json!({"path": "a", "offset": 0})).await["truncated"], false);
    bench.refused("read_file", json!({"path": "a", "offset": 9}), "3 lines").await;
    bench.refused("read_file", json!({"path": "a", "limit": -1}), "negative").await;

    bench.put("wide", ("界".repeat(9000) + "\n").repeat(2)).await;
    let page = bench.ok("read_file", json!({"path": "wide"})).await;
    assert_eq!(page["content"], format!("1|{}…", "界".repeat(1999)));
    assert_eq!(page["next_offset"], 2);
    bench.put("one-line", "ab ".repeat(3_000_000)).await;
    assert!(bench.ok("read_file", json!({"path": "one-line"})).await.to_string().len() < 2500);
    bench.put("empty", "").await;
    assert_eq!(bench.ok("read_file", json!({"path": "empty"})).await["total_lines"], 0);
}

#[tokio::test]
async fn every_encoding_reads_alike_and_a_picture_is_passed_on() {
    let (bench, _folder) = Bench::local(FileTools::new()).await;
    let utf16: Vec<_> = "\u{feff}café\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [&utf16[..], "\u{feff}café\nb".as_bytes(), b"caf\xe9\r\nb\r\n"] {
        bench.put("a", bytes).await;
        assert_eq!(bench.ok("read_file", json!({"path": "a"})).await["content"], "1|café\n2|b");
    }
    bench.put("picture", b"\x89PNG\r\n\x1a\n\0\0").await;
    let output = bench.call("read_file", json!({"path": "picture"})).await.unwrap();
    assert_eq!(output.images[0].media_type, "image/png");
}
