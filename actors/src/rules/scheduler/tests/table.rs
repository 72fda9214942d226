//! Scenarios in which each row is an event and its expected effects.

use super::fixtures::{
    ABANDONED_WAITER, PARENT_RUN, TestEvent, TestTypes, TestWaiter, build_abort_update,
    build_acknowledgement, build_admit_command, build_admit_update, build_finish_update,
    build_workflow_key,
};
use crate::domain::{Code, Error, MAX_UNFINISHED_RUNS};
use crate::rules::graph::Plan;
use crate::rules::scheduler::SchedulerEvent::{
    CancelAll, LeaseDropped, ReacquireSlot, RunCommand, RunFailed, ShutDown, SuspendRun,
    WaitForIdle, WaitForRuns, WorkflowCommand, YieldSlot,
};
use crate::rules::scheduler::{Scheduler, SchedulerEffect};

const SLOT_LIMIT: usize = 1;

fn format_effect(effect: SchedulerEffect<TestTypes>) -> String {
    match effect {
        SchedulerEffect::LoadWorkflow {
            has_stored_runs: true,
            ..
        } => "load stored".to_owned(),
        SchedulerEffect::LoadWorkflow { .. } => "load".to_owned(),
        SchedulerEffect::UnloadWorkflow(key) => format!("unload {}", key.unwrap()),
        SchedulerEffect::SendCommand(..) => "send".to_owned(),
        SchedulerEffect::CancelWorkflow(_) => "cancel workflow".to_owned(),
        SchedulerEffect::FreezeWorkflow(_) => "freeze workflow".to_owned(),
        SchedulerEffect::RejectAdmission(_) => "reject admission".to_owned(),
        SchedulerEffect::RejectRunCommand(_) => "reject command".to_owned(),
        SchedulerEffect::StartRun(_, ready_run) => format!("start {}", ready_run.run.id.number),
        SchedulerEffect::GrantSlot(waiter) => format!("grant {}", waiter.0),
        SchedulerEffect::HaltRun(number, error) => format!("halt {number} {}", error.code),
        SchedulerEffect::ReportRun(_, number, error) => format!("report {number} {}", error.code),
        SchedulerEffect::ResolveAfterCommit(waiter, _) => format!("resolve {}", waiter.0),
        SchedulerEffect::ResolveFromStore(waiter) => format!("resolve stored {}", waiter.0),
        SchedulerEffect::Commit => "commit".to_owned(),
        SchedulerEffect::NotifyIdle(waiter) => format!("idle {}", waiter.0),
        SchedulerEffect::ExitIfUnleased => "exit if unleased".to_owned(),
        SchedulerEffect::Exit => "exit".to_owned(),
    }
}

/// Admits the runs `run_numbers` outside any workflow, then checks the effects of each of `rows`.
#[track_caller]
fn assert_effects<const N: usize>(run_numbers: &[u32], rows: [(TestEvent, &str); N]) {
    let mut scheduler = Scheduler::new(false);
    for &run_number in run_numbers {
        scheduler.apply_event(build_admit_command(None, run_number), SLOT_LIMIT);
        scheduler.apply_event(build_admit_update(None, run_number), SLOT_LIMIT);
    }

    for (index, (event, expected)) in rows.into_iter().enumerate() {
        let effects: Vec<_> = scheduler
            .apply_event(event, SLOT_LIMIT)
            .map(format_effect)
            .collect();
        assert_eq!(effects.join(", "), expected, "row {index}");
    }
}

#[test]
fn suspended_run_prevents_start_of_other_writer_until_it_ends() {
    assert_effects(
        &[1, 2, 3, 4],
        [
            (YieldSlot(1), "start 2, commit"),
            (SuspendRun(2), "commit"),
            (ReacquireSlot(1, TestWaiter(1)), "grant 1, commit"),
            (build_finish_update(None, 1), "commit"),
            (ReacquireSlot(2, TestWaiter(2)), "grant 2, commit"),
            (build_finish_update(None, 2), "start 3, commit"),
            (SuspendRun(3), "commit"),
            (build_finish_update(None, 3), "start 4, commit"),
        ],
    );
}

#[test]
fn run_end_and_next_start_share_one_commit() {
    assert_effects(
        &[],
        [
            (build_admit_command(None, 1), "load, send"),
            (build_admit_update(None, 1), "start 1, commit"),
            (build_admit_command(None, 2), "send"),
            (build_admit_update(None, 2), "commit"),
            (build_finish_update(None, 1), "start 2, commit"),
            (build_finish_update(None, 2), "commit, exit if unleased"),
        ],
    );
}

#[test]
fn parent_starts_without_slot() {
    assert_effects(
        &[1],
        [
            (build_admit_command(None, PARENT_RUN), "send"),
            (build_admit_update(None, PARENT_RUN), "start 0, commit"),
        ],
    );
}

#[test]
fn reacquiring_run_precedes_queued_runs() {
    assert_effects(
        &[1, 2, 3],
        [
            (YieldSlot(1), "start 2, commit"),
            (ReacquireSlot(1, TestWaiter(7)), "commit"),
            (build_finish_update(None, 2), "grant 7, commit"),
            (build_finish_update(None, 1), "start 3, commit"),
            (ReacquireSlot(1, TestWaiter(8)), ""),
        ],
    );
}

#[test]
fn abandoned_slot_request_is_skipped() {
    assert_effects(
        &[1, 2, 3],
        [
            (YieldSlot(1), "start 2, commit"),
            (ReacquireSlot(1, ABANDONED_WAITER), "commit"),
            (build_finish_update(None, 2), "start 3, commit"),
        ],
    );
}

#[test]
fn waiters_resolve_after_commit() {
    assert_effects(
        &[1],
        [
            (WaitForRuns(vec![(1, ABANDONED_WAITER)]), ""),
            (WaitForRuns(vec![(1, TestWaiter(7))]), ""),
            (WaitForRuns(vec![(2, TestWaiter(8))]), "resolve stored 8"),
            (WaitForIdle(TestWaiter(9)), ""),
            (LeaseDropped, ""),
            (
                build_finish_update(None, 1),
                "resolve 7, commit, idle 9, exit if unleased",
            ),
        ],
    );
}

#[test]
fn abort_halts_executing_run_and_reports_queued_run() {
    assert_effects(
        &[1, 2],
        [
            (RunCommand(3, 0), "reject command"),
            (RunCommand(1, 0), "send"),
            (
                build_abort_update(None, vec![1, 2]),
                "halt 1 CANCELLED, report 2 CANCELLED, commit",
            ),
            (build_finish_update(None, 1), "commit"),
        ],
    );
}

#[test]
fn cancel_all_empties_queue_immediately() {
    assert_effects(
        &[1, 2],
        [
            (CancelAll, "cancel workflow, report 2 CANCELLED"),
            (build_finish_update(None, 1), "commit"),
        ],
    );
}

#[test]
fn failed_run_is_reported_to_workflow() {
    let error = Error::new(Code::RuntimeError, "");
    assert_effects(&[1], [(RunFailed(1, error), "report 1 RUNTIME_ERROR")]);
}

#[test]
fn shutdown_exits_after_executing_runs_and_commands() {
    assert_effects(
        &[1, 2],
        [
            (ShutDown, "freeze workflow, halt 1 INTERRUPTED"),
            (build_admit_command(None, 3), ""),
            (build_finish_update(None, 1), "commit"),
            (build_acknowledgement(None, Plan::default()), "commit, exit"),
        ],
    );
}

#[test]
fn admission_above_run_limit_is_rejected() {
    let command = WorkflowCommand {
        workflow: None,
        command: 2,
        admission_count: Some(MAX_UNFINISHED_RUNS),
    };
    assert_effects(&[1], [(command, "reject admission")]);
}

#[test]
fn only_last_idle_workflow_stays_loaded() {
    let build_empty_update = |id| build_acknowledgement(build_workflow_key(id), Plan::default());
    assert_effects(
        &[1],
        [
            (
                build_admit_command(build_workflow_key("a"), 2),
                "load, send",
            ),
            (build_empty_update("a"), "commit"),
            (build_admit_command(build_workflow_key("a"), 2), "send"),
            (build_empty_update("a"), "commit"),
            (
                build_admit_command(build_workflow_key("b"), 2),
                "load, send",
            ),
            (build_empty_update("b"), "unload a, commit"),
            (
                build_admit_command(build_workflow_key("a"), 2),
                "load stored, send",
            ),
        ],
    );
}
