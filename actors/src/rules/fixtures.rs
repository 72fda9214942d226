//! Runs for the unit tests of the attempt state machine and the scheduler.

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};

use crate::domain::{Admission, Role, Run, SessionId, Task};

/// Builds a queued run of `task`.
pub(crate) fn build_run(run_number: u32, task: Task, role: Role) -> Run {
    let admission = Admission {
        task,
        route: "acme/large".parse().unwrap(),
        runtime: "native".to_owned(),
        secret: "5ec2e7".to_owned(),
        role,
        snapshot: None,
    };
    Run::from_admission(
        SessionId::from_timestamp(1).to_run_id(run_number),
        Arc::new(admission),
        0,
    )
}

/// Builds a property test configuration with a fixed seed.
pub(crate) fn build_proptest_config() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
