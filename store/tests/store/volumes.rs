//! Tests of a store with many volumes.

use std::fs;
use std::path::{Path, PathBuf};

use depute_actors::{Record, SessionId, Store, Write};
use depute_store::SledStore;
use proptest::prelude::*;

use crate::samples::{build_admitted_record, build_ended_record, build_session_id, build_spec};
use crate::{commit_records, count_sessions, prune_store, read_log};

/// Opens a store with a volume size of 0, so that each newest session starts a volume.
fn open_store(path: &Path) -> SledStore {
    SledStore::with_volume_size(path, 0).unwrap()
}

fn build_completed_run(session_number: u8) -> Vec<Record> {
    let records = [
        build_admitted_record(build_session_id(session_number), 1),
        build_ended_record(build_session_id(session_number), 1, "done"),
    ];
    records
        .map(|record| Record {
            at: u64::from(session_number),
            ..record
        })
        .into()
}

fn create_populated_store(path: &Path) -> SledStore {
    let store = open_store(path);
    (0..8).for_each(|session_number| {
        commit_records(
            &store,
            build_session_id(session_number),
            build_completed_run(session_number),
        )
    });
    store
}

fn build_volume_path(store_path: &Path, volume: u8, extension: &str) -> PathBuf {
    store_path
        .join(build_session_id(volume).to_string())
        .with_extension(extension)
}

/// Lists the volumes whose counters file this process has open.
#[cfg(target_os = "linux")]
fn list_open_volumes(store_path: &Path) -> Vec<u8> {
    let open_paths: Vec<_> = fs::read_dir("/proc/self/fd")
        .unwrap()
        .filter_map(|entry| entry.ok()?.path().read_link().ok())
        .collect();
    (0..8)
        .filter(|volume| open_paths.contains(&build_volume_path(store_path, *volume, "commits")))
        .collect()
}

#[test]
#[cfg(target_os = "linux")]
fn only_newest_unfinished_and_recently_read_volumes_are_open() {
    let directory = tempfile::tempdir().unwrap();
    let store = create_populated_store(directory.path());
    assert_eq!(list_open_volumes(directory.path()), [6, 7]);
    commit_records(
        &store,
        build_session_id(2),
        vec![build_admitted_record(build_session_id(2), 2)],
    );
    [4, 1, 5, 3].into_iter().for_each(|session_number| {
        assert_eq!(
            read_log(&store, build_session_id(session_number)),
            build_completed_run(session_number)
        )
    });
    assert_eq!(list_open_volumes(directory.path()), [1, 2, 3, 5, 7]);
    store.rest();
    assert_eq!(list_open_volumes(directory.path()), [2, 7]);

    drop(store);
    let store = open_store(directory.path());
    assert_eq!(
        store.unfinished(None).unwrap(),
        [build_session_id(2).to_run_id(2)]
    );
    assert_eq!(count_sessions(&store), 8);
    assert_eq!(list_open_volumes(directory.path()), [2, 7]);
}

#[test]
fn corrupt_volume_fails_only_its_sessions_and_corrupt_listing_is_ignored() {
    let directory = tempfile::tempdir().unwrap();
    let summaries = create_populated_store(directory.path())
        .sessions(build_session_id(0), build_session_id(9), 9)
        .unwrap();
    fs::remove_dir_all(build_volume_path(directory.path(), 1, "")).unwrap();
    let mut listing = fs::read(build_volume_path(directory.path(), 3, "listing")).unwrap();
    listing[8] ^= 1;
    fs::write(build_volume_path(directory.path(), 3, "listing"), listing).unwrap();

    let store = open_store(directory.path());
    let error = store.log(build_session_id(1), 0, 9).unwrap_err();
    assert!(
        error
            .message
            .contains(&format!("corrupt in its volume {}", build_session_id(1))),
        "{error}"
    );
    assert_eq!(
        store
            .sessions(build_session_id(0), build_session_id(9), 9)
            .unwrap(),
        summaries
    );
    commit_records(&store, build_session_id(8), build_completed_run(8));
    assert_eq!(
        (
            read_log(&store, build_session_id(2)),
            read_log(&store, build_session_id(8))
        ),
        (build_completed_run(2), build_completed_run(8))
    );

    drop(store);
    fs::remove_file(build_volume_path(directory.path(), 1, "commits")).unwrap();
    assert_eq!(
        count_sessions(&open_store(directory.path())),
        8,
        "the lost session must not be listed after its counters file is removed"
    );
}

#[test]
fn prune_removes_expired_volumes_atomically() {
    let directory = tempfile::tempdir().unwrap();
    let store = create_populated_store(directory.path());
    let removed_counts: Vec<u64> = prune_store(&store, 4, &[build_session_id(2)])
        .iter()
        .map(|step_result| step_result.sessions)
        .collect();
    assert_eq!(
        removed_counts,
        [3, 0, 0, 0, 0, 0],
        "expired volumes must be removed before any volume is copied"
    );
    assert!(
        ["", "commits", "listing"]
            .iter()
            .all(|extension| !build_volume_path(directory.path(), 1, extension).exists())
    );
    drop(store);

    for volume in [4, 5] {
        ["commits", "listing"].iter().for_each(|extension| {
            fs::remove_file(build_volume_path(directory.path(), volume, extension)).unwrap()
        });
    }
    fs::rename(
        build_volume_path(directory.path(), 5, ""),
        build_volume_path(directory.path(), 5, "prune-retired"),
    )
    .unwrap();
    let store = open_store(directory.path());
    assert_eq!(count_sessions(&store), 4);
    assert_eq!(
        read_log(&store, build_session_id(4)),
        build_completed_run(4)
    );
    assert!(read_log(&store, build_session_id(5)).is_empty());
    assert!(!build_volume_path(directory.path(), 5, "prune-retired").exists());
}

#[test]
fn incomplete_snapshot_or_new_volume_is_not_reported_as_corruption() {
    let directory = tempfile::tempdir().unwrap();
    create_populated_store(directory.path());
    fs::write(
        build_volume_path(directory.path(), 7, "").join("snap.00000000FFFFFFFF.generating"),
        "",
    )
    .unwrap();
    fs::write(
        build_volume_path(directory.path(), 3, "").join("snap.00000000FFFFFFFF.generating"),
        "truncated",
    )
    .unwrap();
    let sled_config = fs::read(build_volume_path(directory.path(), 7, "").join("conf")).unwrap();
    fs::create_dir(build_volume_path(directory.path(), 8, "")).unwrap();
    fs::write(
        build_volume_path(directory.path(), 8, "").join("conf"),
        &sled_config[..sled_config.len() - 4],
    )
    .unwrap();

    let store = open_store(directory.path());
    commit_records(&store, build_session_id(8), build_completed_run(8));
    (0..=8).for_each(|session_number| {
        assert_eq!(
            read_log(&store, build_session_id(session_number)),
            build_completed_run(session_number)
        )
    });
}

#[derive(Clone, Debug)]
enum Operation {
    /// In each of these sessions, ends the unfinished run or else adds one.
    Commit(Vec<u8>),
    Prune(u8),
    ReleaseCaches,
    Reopen,
}

fn generate_operations() -> impl Strategy<Value = Vec<Operation>> {
    let operation = prop_oneof![
        8 => prop::collection::vec(0..9u8, 1..4).prop_map(Operation::Commit),
        1 => (0..10u8).prop_map(Operation::Prune),
        1 => Just(Operation::ReleaseCaches),
        1 => Just(Operation::Reopen),
    ];
    prop::collection::vec(operation, 1..25)
}

/// Applies `operations` to a store and to an in-memory model, and compares them after each.
fn check_store_against_model(operations: Vec<Operation>) {
    let directory = tempfile::tempdir().unwrap();
    let mut store = open_store(directory.path());
    let mut logs = std::collections::BTreeMap::<u8, Vec<Record>>::new();
    for operation in operations {
        match operation {
            Operation::Commit(session_numbers) => {
                let build_write = |session_number: u8| {
                    let id = build_session_id(session_number);
                    let log = logs.entry(session_number).or_default();
                    let run_number = log.len() as u32 / 2 + 1;
                    let record = if log.len().is_multiple_of(2) {
                        build_admitted_record(id, run_number)
                    } else {
                        build_ended_record(id, run_number, "done")
                    };
                    log.push(Record {
                        at: u64::from(session_number),
                        ..record
                    });
                    Write {
                        session: id,
                        spec: Some(build_spec().into()),
                        records: log[log.len() - 1..].to_vec(),
                    }
                };
                store
                    .commit(session_numbers.into_iter().map(build_write).collect())
                    .unwrap();
            }
            Operation::Prune(updated_before) => {
                prune_store(&store, updated_before.into(), &[]);
                logs.retain(|session_number, log| {
                    *session_number >= updated_before || log.len() % 2 == 1
                });
            }
            Operation::ReleaseCaches => store.rest(),
            Operation::Reopen => {
                drop(store);
                store = open_store(directory.path());
            }
        }
        let summaries = store
            .sessions(build_session_id(0), build_session_id(9), 9)
            .unwrap();
        let actual_cursors: Vec<(SessionId, u64)> = summaries
            .iter()
            .map(|summary| (summary.session_id, summary.cursor))
            .collect();
        let expected_cursors = logs
            .iter()
            .map(|(session_number, log)| (build_session_id(*session_number), log.len() as u64));
        assert_eq!(
            actual_cursors,
            expected_cursors.clone().rev().collect::<Vec<_>>()
        );
        let expected_unfinished_runs = expected_cursors
            .filter(|(_, record_count)| record_count % 2 == 1)
            .map(|(id, record_count)| id.to_run_id(record_count as u32 / 2 + 1));
        assert_eq!(
            store.unfinished(None).unwrap(),
            expected_unfinished_runs.collect::<Vec<_>>()
        );
    }
    for session_number in 0..9 {
        assert_eq!(
            read_log(&store, build_session_id(session_number)),
            logs.remove(&session_number).unwrap_or_default()
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 16, ..Default::default()
    })]

    #[test]
    fn store_matches_model_after_random_operations(operations in generate_operations()) {
        check_store_against_model(operations);
    }
}
