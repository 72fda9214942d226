//! Tests of the values that are stored outside sled.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use depute_actors::{
    Cause, Change, Code, JournalQuery, Outcome, Projection, Record, Result, Run, SessionId, Status,
    Step, StepKey, Store, ToolResult,
};
use depute_store::SledStore;

use crate::samples::{
    build_admitted_record, build_ended_record, build_format_2_records, build_record,
    build_session_id,
};
use crate::{commit_records, copy_directory, count_sessions, prune_store, read_log};

const VALUE_BYTES: usize = 100_000;

fn build_value_path(store_path: &Path, session: SessionId) -> PathBuf {
    store_path.join("values").join(session.to_string())
}

fn build_result_record(session: SessionId, attempt: u32, turn: u32, text: &str) -> Record {
    let step = Step::ToolEnded {
        key: StepKey { turn, position: 0 },
        result: ToolResult::ok(text),
    };
    build_record(session, 1, attempt, Change::Step(step))
}

/// Run 1 has a large tool result and a large summary, and run 2 a short summary.
fn build_large_records(session: SessionId) -> Vec<Record> {
    vec![
        build_admitted_record(session, 1),
        build_result_record(session, 1, 1, &"t".repeat(VALUE_BYTES)),
        build_ended_record(session, 1, &"s".repeat(VALUE_BYTES)),
        build_admitted_record(session, 2),
        build_ended_record(session, 2, "short"),
    ]
}

fn read_outcome(store: &SledStore, session: SessionId, run: u32, level: Projection) -> Outcome {
    let entries = store.read_runs(&[session.to_run_id(run)], level).unwrap();
    let records = entries.concat().into_iter().map(|(_, record)| record);
    Run::from_records(records).unwrap().outcome().clone()
}

fn read_journal(store: &SledStore, query: JournalQuery) -> Vec<Result<Record>> {
    let mut steps = Vec::new();
    let mut collect_step = |step| {
        steps.push(step);
        Ok(())
    };
    store.visit_journal(query, &mut collect_step).unwrap();
    steps
}

fn build_requeued_record(session: SessionId, after: Status) -> Record {
    let change = Change::Requeued {
        route: "a/m".parse().unwrap(),
        cause: Cause::Retry,
        after,
        prompt: None,
    };
    build_record(session, 1, 2, change)
}

#[test]
fn every_large_field_round_trips_and_equal_values_are_stored_once() {
    let directory = tempfile::tempdir().unwrap();
    let id = build_session_id(1);
    let records = build_format_2_records(id);

    let store = SledStore::open(&directory).unwrap();
    for commit in records.chunks(3) {
        commit_records(&store, id, commit.to_vec());
    }
    drop(store);

    assert!(read_log(&SledStore::open(&directory).unwrap(), id) == records);
    // The text, and the same text as a JSON string.
    let file_size = build_value_path(directory.path(), id).metadata().unwrap();
    assert_eq!(file_size.len(), 6_000 + 6_002);
}

#[test]
fn status_projection_reads_no_step_and_no_large_value() {
    let directory = tempfile::tempdir().unwrap();
    let id = build_session_id(1);
    let store = SledStore::open(&directory).unwrap();
    commit_records(&store, id, build_large_records(id));
    fs::remove_file(build_value_path(directory.path(), id)).unwrap();

    let page = store.read_log(id, 0, 9, Projection::Status).unwrap();
    let cursors: Vec<_> = page.unwrap().records.iter().map(|entry| entry.0).collect();
    assert_eq!(cursors, [1, 3, 4, 5]);

    let outcome = read_outcome(&store, id, 1, Projection::Status);
    assert_eq!(outcome.status, Status::Completed);
    assert_eq!(outcome.summary, "s".repeat(200));
}

#[test]
fn journal_query_selects_attempts_marks_and_tool_calls() {
    let directory = tempfile::tempdir().unwrap();
    let id = build_session_id(1);
    let mark = Step::Mark {
        name: "baseline".into(),
        value: "1".into(),
    };
    let records = vec![
        build_admitted_record(id, 1),
        build_record(id, 1, 1, Change::Step(mark)),
        build_result_record(id, 1, 1, "old"),
        build_ended_record(id, 1, ""),
        build_requeued_record(id, Status::Completed),
        build_result_record(id, 2, 1, "first"),
        build_result_record(id, 2, 2, "second"),
    ];
    let store = SledStore::open(&directory).unwrap();
    commit_records(&store, id, records.clone());

    let first_call = StepKey {
        turn: 1,
        position: 0,
    };
    for (first_attempt, tool_call, expected_indices) in [
        (1, None, &[1, 2, 5, 6][..]),
        (2, None, &[1, 5, 6]),
        (2, Some(first_call), &[5]),
    ] {
        let query = JournalQuery {
            run: id.to_run_id(1),
            first_attempt,
            tool_call,
        };
        let expected_steps = expected_indices.iter().map(|index| &records[*index]);

        let steps = read_journal(&store, query);
        assert!(steps.iter().flatten().eq(expected_steps.clone()));
        let matching_records = records.iter().filter(|record| query.matches_record(record));
        assert!(matching_records.eq(expected_steps));
    }
}

#[test]
fn unreadable_value_is_reported_by_name_and_retry_replaces_it() {
    let open_file = |path: &Path| fs::File::options().write(true).open(path).unwrap();
    let remove_file: &dyn Fn(&Path) = &|path| fs::remove_file(path).unwrap();
    let corruptions = [
        (remove_file, "No such file"),
        (
            &|path: &Path| open_file(path).set_len(10).unwrap(),
            "truncated",
        ),
        (
            &|path: &Path| {
                let offset = VALUE_BYTES as u64 - 1;
                open_file(path).write_all_at(b"??", offset).unwrap()
            },
            "does not match",
        ),
    ];

    for (corrupt_file, expected_cause) in corruptions {
        let directory = tempfile::tempdir().unwrap();
        let id = build_session_id(1);
        let path = build_value_path(directory.path(), id);
        let store = SledStore::open(&directory).unwrap();
        commit_records(&store, id, build_large_records(id));
        corrupt_file(&path);

        let outcome = read_outcome(&store, id, 1, Projection::Results);
        assert_eq!(outcome.status, Status::Failed);
        let step_result = read_journal(&store, JournalQuery::new(id.to_run_id(1))).remove(0);

        for (error, letter) in [
            (outcome.error.unwrap(), "s"),
            (step_result.unwrap_err(), "t"),
        ] {
            let hash = blake3::hash(letter.repeat(VALUE_BYTES).as_bytes()).to_hex();
            assert_eq!(error.code, Code::PersistenceUnavailable);
            for expected_text in [&hash, path.to_str().unwrap(), expected_cause] {
                assert!(error.message.contains(expected_text), "{error}");
            }
        }
        let intact_outcome = read_outcome(&store, id, 2, Projection::Results);
        assert_eq!(intact_outcome.summary, "short");

        let summary = "s".repeat(VALUE_BYTES);
        let mut end_record = build_ended_record(id, 1, &summary);
        end_record.attempt.number = 2;
        let requeue_record = build_requeued_record(id, Status::Failed);
        commit_records(&store, id, vec![requeue_record, end_record]);

        assert!(read_outcome(&store, id, 1, Projection::Results).summary == summary);
        let counts = store.sessions(id, id, 1).unwrap().remove(0).counts;
        assert_eq!(counts, [(Status::Completed, 2)].into());
    }
}

#[test]
fn prune_removes_values_of_expired_sessions_and_of_uncommitted_ones() {
    let directory = tempfile::tempdir().unwrap();
    let store = SledStore::open(&directory).unwrap();
    let [orphaned_id, expired_id, retained_id] = [0, 1, 2].map(build_session_id);
    for id in [expired_id, retained_id] {
        commit_records(&store, id, build_large_records(id));
    }
    fs::write(build_value_path(directory.path(), orphaned_id), "text").unwrap();

    prune_store(&store, u64::MAX, &[retained_id]);

    let value_files = fs::read_dir(directory.path().join("values")).unwrap();
    assert_eq!(value_files.count(), 1);
    assert!(read_log(&store, retained_id) == build_large_records(retained_id));
    assert!(
        !directory
            .path()
            .join(format!("{expired_id}.pruned"))
            .exists()
    );
}

#[test]
fn first_prune_batch_frees_values_of_every_volume() {
    let directory = tempfile::tempdir().unwrap();
    let [first_id, expired_id, retained_id] = [1, 2, 3].map(build_session_id);
    for (id, volume_bytes) in [(first_id, 0), (expired_id, 0), (retained_id, u64::MAX)] {
        let store = SledStore::with_volume_size(&directory, volume_bytes).unwrap();
        commit_records(&store, id, build_large_records(id));
    }

    let store = SledStore::open(&directory).unwrap();
    let (pruned, next_volume) = store
        .prune(build_session_id(0), u64::MAX, &[first_id, retained_id])
        .unwrap();

    assert_eq!((pruned.sessions, next_volume), (1, Some(expired_id)));
    assert!(!build_value_path(directory.path(), expired_id).exists());
}

#[test]
fn session_with_tombstone_is_hidden_until_next_prune_removes_it() {
    let directory = tempfile::tempdir().unwrap();
    let [pruned_id, retained_id] = [1, 2].map(build_session_id);
    let store = SledStore::open(&directory).unwrap();
    for id in [pruned_id, retained_id] {
        commit_records(&store, id, build_large_records(id));
    }
    drop(store);

    let tombstone_path = directory.path().join(format!("{pruned_id}.pruned"));
    fs::rename(
        build_value_path(directory.path(), pruned_id),
        &tombstone_path,
    )
    .unwrap();

    for _ in 0..2 {
        let store = SledStore::open(&directory).unwrap();
        assert_eq!(count_sessions(&store), 1);
        assert_eq!(store.spec(pruned_id).unwrap(), None);
        assert!(read_log(&store, pruned_id).is_empty());

        prune_store(&store, 0, &[]);
        assert!(!tombstone_path.exists());
    }
}

/// `format-2` was written by the first release with that format. Never regenerate it.
#[test]
fn format_2_fixture_opens_with_all_records() {
    let fixture_path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/store/format-2");
    let directory = tempfile::tempdir().unwrap();
    copy_directory(&fixture_path, directory.path());

    let store = SledStore::open(&directory).unwrap();
    crate::assert_contains_all_record_kinds(&store);
    let id = build_session_id(2);
    assert!(read_log(&store, id) == build_format_2_records(id));
    assert_eq!(count_sessions(&store), 3);
}
