//! External memory: the driver, and each provider against its fake, its SDK or its real server.

mod byterover;
mod driver;
mod fakes;
mod holographic;
mod hosted;
mod sdks;
mod server;

use std::time::Duration;

/// For providers that have nothing to wait for.
const AT_ONCE: Duration = Duration::ZERO;
/// For real servers, which extract in the background, on a machine that may be busy.
const PATIENCE: Duration = Duration::from_secs(240);

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; the scripts in .ci set it"))
}

/// Runs a script that is beside these tests, with nothing of this process's environment.
async fn python(mut command: std::process::Command, script: &str, arguments: &[&str]) -> String {
    let home = tempfile::tempdir().unwrap();
    command
        .arg(format!("{}/tests/it/external/{script}", env!("CARGO_MANIFEST_DIR")))
        .args(arguments);
    command.env_clear().env("HOME", home.path()).env("MEM0_TELEMETRY", "False");
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
