//! Invariants of a session's log.

use std::collections::HashMap;

use depute::{Change, Join, Record, RunId, SessionId, Status, Store};
use depute_actors::Run;

/// Rebuilds the run `run_id` from the store's per-run index.
pub fn load_run(store: &dyn Store, run_id: RunId) -> Option<Run> {
    let entries = store.runs(&[run_id]).ok()?.concat();
    Run::from_records(entries.into_iter().map(|(_, record)| record))
}

/// Replays the log of `session_id`, and checks each record against the preceding state.
pub fn assert_log_invariants(store: &dyn Store, session_id: SessionId) {
    let mut runs = HashMap::<RunId, Run>::new();
    let mut run_ids_by_key = HashMap::new();

    let log = store.log(session_id, 0, usize::MAX).unwrap().unwrap();
    for (_, record) in log.records {
        let Record {
            attempt, change, ..
        } = &record;
        if let Change::Admitted(admission) = change {
            let key = admission.task.task_key.clone().unwrap();
            let run = Run::from_records([record.clone()]).unwrap();
            assert!(run_ids_by_key.insert(key, attempt.run).is_none());
            assert!(runs.insert(attempt.run, run).is_none());
            continue;
        }

        let run = &runs[&attempt.run];
        if let Change::Requeued { after, .. } = change {
            assert!(run.has_ended(), "{record:?}");
            assert_eq!(run.status(), *after, "{record:?}");
            assert_ne!(*after, Status::Completed, "{record:?}");
            assert_eq!(attempt.number, run.attempt_id().number + 1);
        } else {
            assert!(
                !run.has_ended() && *attempt == run.attempt_id(),
                "{record:?} follows the end of its attempt"
            );
        }

        if let Change::Started(start) = change {
            assert!(
                run.latest_attempt().started_at.is_none(),
                "{attempt} started twice"
            );
            assert!(
                run.task().approval.is_none() || run.latest_attempt().is_gate_approved,
                "{attempt} started without approval"
            );
            for upstream_id in start.upstream.iter() {
                let upstream_attempts = &runs[&upstream_id.run].attempts;
                let attempt_index = upstream_id.number as usize - 1;
                assert!(upstream_attempts[attempt_index].ended_at.is_some());
            }
            let dependencies: Vec<&Run> = run
                .task()
                .depends_on
                .iter()
                .map(|key| &runs[&run_ids_by_key[key]])
                .collect();
            assert!(
                is_join_satisfied(run.task().join, &dependencies),
                "{attempt} started before its dependencies"
            );
        }

        runs.get_mut(&attempt.run)
            .unwrap()
            .apply_record(record.clone());
    }

    for (run_id, run) in runs {
        assert!(run.has_ended(), "{run_id} never ended");
        assert_eq!(
            load_run(store, run_id),
            Some(run),
            "the index of run {run_id} does not match the log"
        );
    }
}

/// Returns true if a run with the rule `join` may start, given the state of its `dependencies`.
fn is_join_satisfied(join: Join, dependencies: &[&Run]) -> bool {
    let completed_count = dependencies
        .iter()
        .filter(|run| run.status() == Status::Completed)
        .count();
    match join {
        Join::All => completed_count == dependencies.len(),
        Join::Any => completed_count > 0 || dependencies.is_empty(),
        Join::Settled => dependencies
            .iter()
            .all(|run| run.attempts[0].ended_at.is_some()),
    }
}
