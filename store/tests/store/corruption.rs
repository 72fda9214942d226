//! Tests of store files that are overwritten, truncated or removed.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use depute_actors::{Code, Record, Result, Store};
use depute_store::SledStore;
use tempfile::TempDir;

use crate::samples::{build_admitted_record, build_session_id};
use crate::{FIRST_VOLUME_NAME, commit_records, copy_directory, create_populated_store};

fn open_database_file(store_path: &Path) -> fs::File {
    fs::File::options()
        .write(true)
        .open(store_path.join(FIRST_VOLUME_NAME).join("db"))
        .unwrap()
}

fn copy_to_temporary_directory(store_path: &Path) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    copy_directory(store_path, directory.path());
    directory
}

fn read_all_records(store_path: &Path) -> Result<Vec<(u64, Record)>> {
    let store = SledStore::open(store_path)?;
    let logs = (0..10)
        .map(|number| store.log(build_session_id(number), 0, usize::MAX))
        .collect::<Result<Vec<_>>>()?;
    Ok(logs
        .into_iter()
        .flatten()
        .flat_map(|page| page.records)
        .collect())
}

#[test]
fn missing_or_truncated_files_are_reported_on_every_open() {
    let intact_directory = tempfile::tempdir().unwrap();
    create_populated_store(intact_directory.path());
    let corruptions: [&dyn Fn(&Path); 4] = [
        &|store_path| open_database_file(store_path).set_len(500_000).unwrap(),
        &|store_path| open_database_file(store_path).set_len(0).unwrap(),
        &|store_path| fs::remove_dir_all(store_path.join(FIRST_VOLUME_NAME)).unwrap(),
        &|store_path| fs::write(store_path.join("format"), "").unwrap(),
    ];
    for (index, corrupt_store) in corruptions.into_iter().enumerate() {
        let directory = copy_to_temporary_directory(intact_directory.path());
        corrupt_store(directory.path());
        for _ in 0..2 {
            let error = SledStore::open(&directory)
                .err()
                .unwrap_or_else(|| panic!("corruption {index} was not detected"));
            assert!(
                error.code == Code::PersistenceUnavailable && error.message.contains("corrupt"),
                "{error}"
            );
        }
    }
}

/// The bytes in use vary between runs, so the start and the middle of every segment are tested,
/// both after a simulated kill and after a clean close.
#[test]
fn overwritten_bytes_are_reported_or_leave_records_unchanged() {
    for was_closed in [false, true] {
        let intact_directory = tempfile::tempdir().unwrap();
        let store = create_populated_store(intact_directory.path());
        if was_closed {
            store.close();
        }
        drop(store);

        let expected_records =
            read_all_records(copy_to_temporary_directory(intact_directory.path()).path()).unwrap();
        let mut error_count = 0;
        for offset in (0..open_database_file(intact_directory.path())
            .metadata()
            .unwrap()
            .len())
            .step_by(1 << 19)
        {
            let directory = copy_to_temporary_directory(intact_directory.path());
            open_database_file(directory.path())
                .write_all_at(&[0xff; 4096], offset)
                .unwrap();
            match read_all_records(directory.path()) {
                Ok(records) => assert!(
                    records == expected_records,
                    "corruption at offset {offset} changed the records"
                ),
                Err(error) => {
                    assert!(
                        error.message.contains("corrupt")
                            && read_all_records(directory.path()).is_err(),
                        "{offset}: {error}"
                    );
                    error_count += 1;
                }
            }
        }
        assert!(
            error_count >= 8,
            "only {error_count} corrupted offsets in 10 MB were detected"
        );
    }
}

#[test]
fn missing_earlier_records_are_reported_until_counters_file_is_removed() {
    let directory = tempfile::tempdir().unwrap();
    create_populated_store(directory.path());
    let config = sled::Config::new()
        .path(directory.path().join(FIRST_VOLUME_NAME))
        .segment_size(1 << 20);
    let sled = std::iter::repeat_with(|| config.open())
        .take(100_000)
        .find_map(Result::ok)
        .unwrap();
    for key in sled
        .iter()
        .keys()
        .map(Result::unwrap)
        .filter(|key| key.get(1) == Some(&4))
    {
        sled.remove(key).unwrap();
    }
    drop(sled);
    assert!(
        read_all_records(directory.path())
            .unwrap_err()
            .message
            .contains("records are missing")
    );

    fs::remove_file(
        directory
            .path()
            .join(FIRST_VOLUME_NAME)
            .with_extension("commits"),
    )
    .unwrap();
    assert_eq!(read_all_records(directory.path()).unwrap().len(), 18);
    commit_records(
        &SledStore::open(&directory).unwrap(),
        build_session_id(4),
        vec![build_admitted_record(build_session_id(4), 1)],
    );
    assert_eq!(read_all_records(directory.path()).unwrap().len(), 19);
}

#[test]
fn close_does_not_hide_corruption_of_open_store() {
    let intact_directory = tempfile::tempdir().unwrap();
    create_populated_store(intact_directory.path());
    let expected_records = read_all_records(intact_directory.path()).unwrap();
    for segment in 2..14 {
        let directory = tempfile::tempdir().unwrap();
        let store = create_populated_store(directory.path());
        open_database_file(directory.path())
            .write_all_at(&[0xff; 8], (segment << 20) + 500_000)
            .unwrap();
        store.close();
        match read_all_records(directory.path()) {
            Ok(records) => assert!(
                records == expected_records,
                "corruption in segment {segment} changed the records"
            ),
            Err(error) => assert!(error.message.contains("corrupt"), "{error}"),
        }
    }
}
