//! ByteRover, with a shell script in place of `brv` and with the real one.

use std::path::Path;
use std::process::Command;

use hermes_memory::testing::check_memory_provider;
use hermes_memory::{ByteRover, MemoryProvider, Prefetch};

use super::{AT_ONCE, PATIENCE, variable};

const BRV: &str = r#"
for text; do :; done
if [ "$1" = curate ]; then printf '%s ' "$text" | tr '\n"' '  ' >>facts; fi
printf '{"success":true,"data":{"results":[{"excerpt":"%s"}]}}\n' "$(cat facts)"
"#;

fn with_script(dir: &Path, script: &str) -> ByteRover {
    // Written by a child: a file that this process had open could be busy when it is run.
    let write = r#"printf '#!/bin/sh\n%s' "$0" >brv && chmod +x brv"#;
    assert!(
        Command::new("sh").args(["-c", write, script]).current_dir(dir).status().unwrap().success()
    );
    ByteRover::new(dir.join("byterover")).with_program(dir.join("brv"))
}

#[tokio::test]
async fn byterover_conforms() {
    let dir = tempfile::tempdir().unwrap();
    check_memory_provider(&with_script(dir.path(), BRV), AT_ONCE).await;
}

#[tokio::test]
async fn a_failure_is_reported_whatever_the_exit_code() {
    let (dir, request) = (tempfile::tempdir().unwrap(), Prefetch::new("ana", "s", "tea"));
    for script in
        [r#"echo '{"success":false,"data":{"error":"no daemon"}}'"#, "echo no daemon >&2; exit 1"]
    {
        let error = with_script(dir.path(), script).prefetch(&request).await.unwrap_err();
        assert_eq!(error.to_string(), "byterover: no daemon");
    }
    let missing = ByteRover::new(dir.path().join("b")).with_program(dir.path().join("absent"));
    assert!(missing.prefetch(&request).await.unwrap_err().to_string().contains("npm install"));
}

#[tokio::test]
#[ignore = "needs `brv` with a model"]
async fn full_byterover_conforms_on_its_real_server() {
    let dir = tempfile::tempdir().unwrap();
    let provider =
        ByteRover::new(dir.path().join("byterover")).with_program(variable("HERMES_TEST_BRV"));
    check_memory_provider(&provider, PATIENCE).await;
}
