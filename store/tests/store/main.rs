//! Tests of the store on real sled: round trips, pagination, locking and pruning.

mod corruption;
mod large_values;
mod samples;
mod volumes;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use depute_actors::{
    Cause, Change, JournalQuery, Pruned, Record, Result, SessionId, Status, Step, Store,
    ToolResult, Write,
};
use depute_store::SledStore;
use samples::{
    STEP_KEY, build_admitted_record, build_all_record_kinds, build_ended_record,
    build_large_admitted_record, build_record, build_session_id, build_spec,
};

const FIRST_VOLUME_NAME: &str = "00000000-0000-0000-0000-000000000000";

fn commit_records(store: &SledStore, session: SessionId, records: Vec<Record>) {
    store
        .commit(vec![Write {
            session,
            spec: Some(build_spec().into()),
            records,
        }])
        .unwrap();
}

fn read_log(store: &SledStore, session: SessionId) -> Vec<Record> {
    let page = store.log(session, 0, usize::MAX).unwrap();
    page.into_iter()
        .flat_map(|page| page.records)
        .map(|(_, record)| record)
        .collect()
}

fn read_files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                read_files(&path)
            } else {
                [(path.clone(), fs::read(path).unwrap())].into()
            }
        })
        .collect()
}

fn copy_directory(source: &Path, destination: &Path) {
    for (path, bytes) in read_files(source) {
        let path = destination.join(path.strip_prefix(source).unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

/// Creates a store with ten ended sessions of 1 MB each. Session `n` was last updated at time `n`.
fn create_populated_store(path: &Path) -> SledStore {
    let store = SledStore::open(path).unwrap();
    for number in 0..10 {
        let id = build_session_id(number);
        let records = [
            build_large_admitted_record(id, 1_000_000),
            build_ended_record(id, 1, "done"),
        ];
        commit_records(
            &store,
            id,
            records
                .map(|record| Record {
                    at: u64::from(number),
                    ..record
                })
                .into(),
        );
    }
    store
}

/// Runs a prune to completion, and returns the result of each step.
fn prune_store(
    store: &SledStore,
    updated_before: u64,
    retained_sessions: &[SessionId],
) -> Vec<Pruned> {
    let mut step_results = Vec::new();
    let mut next_volume = Some(build_session_id(0));
    while let Some(volume) = next_volume {
        let (step_result, following_volume) = store
            .prune(volume, updated_before, retained_sessions)
            .unwrap();
        step_results.push(step_result);
        next_volume = following_volume;
    }
    step_results
}

fn count_sessions(store: &SledStore) -> usize {
    store
        .sessions(build_session_id(0), build_session_id(u8::MAX), usize::MAX)
        .unwrap()
        .len()
}

fn assert_contains_all_record_kinds(store: &SledStore) {
    let id = build_session_id(1);
    let records = build_all_record_kinds(id);
    assert_eq!(read_log(store, id), records);
    assert_eq!(store.spec(id).unwrap(), Some(build_spec()));
    for run in (1..=3).map(|number| id.to_run_id(number)) {
        let stored_records: Vec<Record> = store
            .runs(&[run])
            .unwrap()
            .concat()
            .into_iter()
            .map(|(_, record)| record)
            .collect();
        assert_eq!(
            stored_records,
            records
                .iter()
                .filter(|record| record.attempt.run == run)
                .cloned()
                .collect::<Vec<_>>()
        );
    }
    assert_eq!(
        store.workflow(id, "w").unwrap(),
        [id.to_run_id(1), id.to_run_id(2), id.to_run_id(3)]
    );
    assert_eq!(
        store.unfinished(None).unwrap(),
        [id.to_run_id(2), id.to_run_id(3)]
    );
    let summary = store.sessions(id, id, 1).unwrap().remove(0);
    assert!(summary.usage.cost_is_partial);
    assert_eq!(summary.name.as_deref(), Some("näme"));
    assert_eq!(summary.cursor, records.len() as u64);
    assert_eq!(summary.last_run, 3);
    assert_eq!(
        summary.counts,
        [(Status::Running, 2), (Status::Completed, 1)].into()
    );
    assert_eq!(summary.usage.input_tokens, Some(30));
}

#[test]
fn all_record_kinds_round_trip_for_any_commit_size() {
    for records_per_commit in [1, 4, 100] {
        let directory = tempfile::tempdir().unwrap();
        for records in build_all_record_kinds(build_session_id(1)).chunks(records_per_commit) {
            commit_records(
                &SledStore::open(&directory).unwrap(),
                build_session_id(1),
                records.to_vec(),
            );
        }
        assert_contains_all_record_kinds(&SledStore::open(&directory).unwrap());
    }
}

/// `format-1` was written by the first release. Never regenerate it.
#[test]
fn format_1_fixture_opens_with_all_records() {
    let directory = tempfile::tempdir().unwrap();
    copy_directory(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/store/format-1"),
        directory.path(),
    );
    let store = SledStore::open(&directory).unwrap();
    assert_contains_all_record_kinds(&store);
    // Sessions 2 and 3 each have their own volume, and the volume of session 2 is closed.
    for id in [2, 3].map(build_session_id) {
        assert_eq!(
            store.sessions(id, id, 1).unwrap()[0].counts,
            [(Status::Completed, 1)].into()
        );
        assert_eq!(
            read_log(&store, id),
            [
                build_admitted_record(id, 1),
                build_ended_record(id, 1, "later")
            ]
        );
    }
}

#[test]
fn format_1_run_continues_in_format_2() {
    let directory = tempfile::tempdir().unwrap();
    copy_directory(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/store/format-1"),
        directory.path(),
    );
    let id = build_session_id(1);
    let requeue = Change::Requeued {
        route: "a/m".parse().unwrap(),
        cause: Cause::Resume,
        after: Status::Completed,
        prompt: None,
    };
    let note = Change::Step(Step::Note("n".repeat(9_000)));
    let new_records = vec![
        build_record(id, 1, 4, requeue),
        build_record(id, 1, 4, note),
    ];
    commit_records(
        &SledStore::open(&directory).unwrap(),
        id,
        new_records.clone(),
    );

    let store = SledStore::open(&directory).unwrap();
    let expected_records = [build_all_record_kinds(id), new_records].concat();
    assert_eq!(read_log(&store, id), expected_records);
    assert_eq!(fs::read(directory.path().join("format")).unwrap(), b"2\n");
    assert_eq!(store.unfinished(Some(id)).unwrap().len(), 3);

    let query = JournalQuery::new(id.to_run_id(1));
    let mut steps = Vec::new();
    let mut collect_step = |step: Result<Record>| step.map(|step| steps.push(step));
    store.visit_journal(query, &mut collect_step).unwrap();
    let expected_steps = expected_records
        .iter()
        .filter(|record| query.matches_record(record));
    assert!(steps.iter().eq(expected_steps));
}

#[test]
fn commits_during_prune_are_kept() {
    let directory = tempfile::tempdir().unwrap();
    let store = create_populated_store(directory.path());
    let id = build_session_id(20);
    let mut expected_records = vec![build_admitted_record(id, 1)];
    commit_records(&store, id, expected_records.clone());

    std::thread::scope(|scope| {
        let prune_thread = scope.spawn(|| {
            for cutoff in 1..=3 {
                prune_store(&store, cutoff, &[]);
            }
        });
        for run in (2..).take_while(|_| !prune_thread.is_finished()) {
            let records = [
                build_admitted_record(id, run),
                build_ended_record(id, run, "done"),
            ];
            commit_records(&store, id, records.to_vec());
            expected_records.extend(records);
        }
    });
    assert!(read_log(&store, id) == expected_records);

    drop(store);
    let store = SledStore::open(&directory).unwrap();
    assert_eq!(count_sessions(&store), 8);
    assert!(read_log(&store, id) == expected_records);
}

#[test]
fn log_pagination_has_no_gaps_or_duplicates() {
    let directory = tempfile::tempdir().unwrap();
    let id = build_session_id(1);
    let store = SledStore::open(&directory).unwrap();
    build_all_record_kinds(id)
        .chunks(5)
        .for_each(|records| commit_records(&store, id, records.to_vec()));
    let all_records = store.log(id, 0, usize::MAX).unwrap().unwrap().records;
    for start in 0..=all_records.len() {
        let mut after = start as u64;
        let mut actual_records = Vec::new();
        while after < all_records.len() as u64 {
            let page = store.log(id, after, 2).unwrap().unwrap();
            actual_records.extend(page.records);
            after = page.cursor;
        }
        assert_eq!(actual_records, all_records[start..]);
    }
}

#[test]
fn large_values_avoid_unsynced_sled_blob_files() {
    let directory = tempfile::tempdir().unwrap();
    let id = build_session_id(1);
    let store = SledStore::open(&directory).unwrap();
    let result = ToolResult::ok("界".repeat(4 << 20));
    let records = vec![
        build_large_admitted_record(id, 8 << 20),
        build_record(
            id,
            1,
            1,
            Change::Step(Step::ToolEnded {
                key: STEP_KEY,
                result,
            }),
        ),
    ];
    commit_records(&store, id, records.clone());
    assert_eq!(
        fs::read_dir(directory.path().join(FIRST_VOLUME_NAME).join("blobs"))
            .unwrap()
            .count(),
        0
    );
    drop(store);
    assert!(read_log(&SledStore::open(&directory).unwrap(), id) == records);
}

#[test]
fn open_rejects_locked_or_newer_store_without_modifying_it() {
    let directory = tempfile::tempdir().unwrap();
    let store = create_populated_store(directory.path());
    assert!(SledStore::open(&directory).err().unwrap().retryable);
    assert_eq!(count_sessions(&store), 10);
    drop(store);
    SledStore::open(&directory).unwrap();

    let newer_directory = tempfile::tempdir().unwrap();
    copy_directory(directory.path(), newer_directory.path());
    fs::write(newer_directory.path().join("format"), "3\n").unwrap();
    let files_before = read_files(newer_directory.path());
    let error = SledStore::open(&newer_directory).err().unwrap();
    assert!(
        error.message.contains("format 3") && !error.retryable,
        "{error}"
    );
    assert!(read_files(newer_directory.path()) == files_before);
}

#[test]
fn prune_removes_only_old_ended_sessions_and_frees_space() {
    let directory = tempfile::tempdir().unwrap();
    let store = create_populated_store(directory.path());
    commit_records(
        &store,
        build_session_id(0),
        vec![Record {
            at: 0,
            ..build_admitted_record(build_session_id(0), 2)
        }],
    );
    let expected_logs = [0, 3, 8, 9].map(|number| read_log(&store, build_session_id(number)));
    let size_before = store.size().unwrap();
    let pruned = prune_store(&store, 8, &[build_session_id(3)])[0];
    assert_eq!(
        (pruned.sessions, pruned.runs, count_sessions(&store)),
        (6, 6, 4)
    );
    assert!(store.size().unwrap() < size_before);
    commit_records(
        &store,
        build_session_id(0),
        vec![build_ended_record(build_session_id(0), 2, "late")],
    );
    drop(store);
    let store = SledStore::open(&directory).unwrap();
    assert!(
        [3, 8, 9].map(|number| read_log(&store, build_session_id(number))) == expected_logs[1..]
    );
    assert_eq!(
        store.runs(&[build_session_id(0).to_run_id(2)]).unwrap()[0].len(),
        2
    );
    assert_eq!(store.spec(build_session_id(1)).unwrap(), None);
}

#[test]
fn interrupted_prune_leaves_either_old_or_new_history() {
    let old_directory = tempfile::tempdir().unwrap();
    let new_directory = tempfile::tempdir().unwrap();
    create_populated_store(old_directory.path());
    prune_store(&create_populated_store(new_directory.path()), 5, &[]);
    for (old_extension, new_extension, expected_count) in [
        ("", "prune-copy", 10),
        ("prune-retired", "prune-copy", 5),
        ("prune-retired", "", 5),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let build_path = |extension| {
            directory
                .path()
                .join(FIRST_VOLUME_NAME)
                .with_extension(extension)
        };
        copy_directory(old_directory.path(), directory.path());
        fs::rename(build_path(""), build_path(old_extension)).unwrap();
        copy_directory(
            &new_directory.path().join(FIRST_VOLUME_NAME),
            &build_path(new_extension),
        );
        assert_eq!(
            count_sessions(&SledStore::open(&directory).unwrap()),
            expected_count
        );
        assert!(!build_path("prune-retired").exists() && !build_path("prune-copy").exists());
    }
}
