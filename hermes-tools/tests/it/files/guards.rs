use hermes_tools::{FileAccess, FileTools};
use hermes_types::Approval;
use hermes_types::testing::ScriptedApprover;
use serde_json::json;

use super::Bench;

fn guarded() -> FileTools {
    FileTools::new().with_guard(|path| match path {
        _ if path.ends_with("home/keys") => FileAccess::Secret,
        _ if path.ends_with("home/config") => FileAccess::ReadOnly,
        _ if path.ends_with("home/theirs") => FileAccess::OtherProfile,
        _ => FileAccess::Full,
    })
}

#[tokio::test]
async fn credentials_are_refused_by_any_route() {
    let (bench, _folder) = Bench::local(guarded()).await;
    bench.run("mkdir home .ssh; echo hidden | tee home/keys .ssh/key; ln -s home/keys link; ln -s home alias").await;
    for path in ["home/keys", "link", "alias/keys", "home/../home/./keys", ".ssh/key"] {
        bench.refused("read_file", json!({"path": path}), "credentials").await;
        bench.refused("write_file", json!({"path": path, "content": ""}), "credentials").await;
        bench.refused("search_files", json!({"path": path, "pattern": "."}), "credentials").await;
        bench
            .refused("patch", json!({"patch": format!("*** Add File: {path}\n+x")}), "credentials")
            .await;
    }
    bench
        .refused("patch", json!({"patch": "*** Move File: home/keys -> out"}), "credentials")
        .await;
    for glob in ["*", ".ssh/*"] {
        let found = bench.ok("search_files", json!({"pattern": "hidden", "file_glob": glob})).await;
        assert_eq!(found["total_count"], 0);
    }
}

#[tokio::test]
async fn some_files_need_more_than_a_call() {
    let (mut bench, _folder) = Bench::local(guarded()).await;
    bench.put("home/config", "mode: manual").await;
    bench.ok("read_file", json!({"path": "home/config"})).await;
    bench.refused("write_file", json!({"path": "home/config", "content": ""}), "protected").await;
    bench
        .refused("write_file", json!({"path": "home/theirs", "content": ""}), "cross_profile")
        .await;
    bench
        .ok("write_file", json!({"path": "home/theirs", "content": "", "cross_profile": true}))
        .await;

    let hook = json!({"path": ".git/hooks/pre-commit", "content": "true"});
    bench.refused("write_file", hook.clone(), "nobody to ask").await;
    bench.context = bench.context.with_approver(ScriptedApprover::new(Approval::Once));
    bench.ok("write_file", hook).await;
}

#[tokio::test]
async fn a_secret_is_masked_and_the_mask_is_never_written_over_it() {
    let (bench, _folder) = Bench::local(FileTools::new()).await;
    let token = format!("ghp_{}", "a1B2c3".repeat(6));
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj";
    let label = "PRIVATE KEY-----";
    let original =
        format!("token={token}\n-----BEGIN {label}\n{body}\n{body}\n-----END {label}\nport=1\n");
    bench.put("settings", &original).await;

    let read = bench.ok("read_file", json!({"path": "settings"})).await;
    assert!(read["content"].as_str().unwrap().ends_with("\n6|port=1"), "{read}");
    let patched = bench
        .ok("patch", json!({"path": "settings", "old_string": "port=1", "new_string": "port=2"}))
        .await;
    let found = bench.ok("search_files", json!({"pattern": "token"})).await;
    let middle = bench.ok("read_file", json!({"path": "settings", "offset": 3, "limit": 1})).await;
    for shown in [read, patched, found, middle].map(|result| result.to_string()) {
        assert!(!shown.contains(&token) && !shown.contains(body), "{shown}");
    }
    let masked = json!({"path": "settings", "content": "token=[REDACTED_SECRET]\nport=3\n"});
    bench.refused("write_file", masked, "destroy").await;
    assert_eq!(bench.get("settings").await, original.replace("port=1", "port=2").as_bytes());
}
