//! Measurements of time, memory and disk space.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

pub fn compute_median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Returns the duration of `operation` in milliseconds, excluding the drop of its result.
pub fn measure_millis<T>(operation: impl FnOnce() -> T) -> f64 {
    let start_time = Instant::now();
    let _result = operation();
    start_time.elapsed().as_secs_f64() * 1e3
}

/// Returns the resident memory, in KiB, of the process `pid` and of the process group with the
/// id `pid`.
pub fn measure_resident_kib(pid: u32) -> f64 {
    let output = Command::new("ps")
        .args(["-A", "-o", "pid=,pgid=,rss="])
        .output()
        .unwrap();

    let mut total_kib = 0.0;
    for row in String::from_utf8_lossy(&output.stdout).lines() {
        let fields: Vec<u32> = row
            .split_whitespace()
            .map(|field| field.parse().unwrap())
            .collect();
        if let [process_id, group_id, resident_kib] = fields[..]
            && (process_id == pid || group_id == pid)
        {
            total_kib += f64::from(resident_kib);
        }
    }
    total_kib
}

/// Returns the bytes allocated below `directory`. Files removed during the scan are ignored.
pub fn measure_disk_bytes(directory: &Path) -> u64 {
    let Ok(entries) = std::fs::read_dir(directory) else {
        return 0;
    };
    entries
        .flatten()
        .map(|entry| match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => measure_disk_bytes(&entry.path()),
            Ok(metadata) => metadata.blocks() * 512,
            Err(_) => 0,
        })
        .sum()
}
