//! Keeps the benchmarks from rotting. Each checks its own results, and fails if one is wrong.

#[test]
#[ignore = "needs Linux's /proc"]
fn every_benchmark_runs_at_a_small_size() -> std::io::Result<()> {
    assert!(std::process::Command::new(env!("CARGO_BIN_EXE_hermes-bench")).status()?.success());
    Ok(())
}
