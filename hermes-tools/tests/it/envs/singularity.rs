//! Apptainer, for real.

use std::path::Path;

use hermes_tools::{ContainerOptions, SingularityEnv};

use super::{refusal, required, run_once};

fn apptainer(state: &Path, change: impl FnOnce(&mut ContainerOptions)) -> SingularityEnv {
    let mut options = ContainerOptions::default();
    options.image = required("HERMES_TEST_APPTAINER_IMAGE");
    (options.cpus, options.memory_mb) = (0.0, 0);
    change(&mut options);
    SingularityEnv::new(state, options).with_program(required("HERMES_TEST_APPTAINER"))
}

#[tokio::test]
#[ignore = "needs Apptainer"]
async fn passes_the_suite() {
    let state = tempfile::tempdir().unwrap();
    super::check_backend(apptainer(state.path(), |_| {})).await;
}

#[tokio::test]
#[ignore = "needs Apptainer"]
async fn a_temporary_instance_sees_nothing_of_the_host_and_keeps_nothing() {
    let state = tempfile::tempdir().unwrap();
    let env =
        apptainer(state.path(), |options| (options.persistent, options.network) = (false, false));
    let look = format!(
        "[ -e file -o -e {} ] || echo \"[$HERMES_TEST_APPTAINER]\"; touch file; grep -c : /proc/net/dev",
        state.path().display()
    );
    for _ in 0..2 {
        assert_eq!(run_once(env.clone(), &look).await, "[]\n1\n");
    }
}

#[tokio::test]
#[ignore = "needs Apptainer"]
async fn a_missing_image_is_an_error() {
    let state = tempfile::tempdir().unwrap();
    let refused =
        refusal(apptainer(state.path(), |options| options.image = "/no/such.sif".into())).await;
    assert!(refused.contains("/no/such.sif"), "{refused}");
}
