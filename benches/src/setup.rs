//! Benchmark settings, scratch directories and generated input.

use std::time::Duration;

/// Generates random text over 64 characters, which compresses by at most a quarter.
pub fn generate_random_text(byte_count: usize) -> String {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

    let mut bytes = vec![0; byte_count];
    fastrand::fill(&mut bytes);
    for byte in &mut bytes {
        *byte = ALPHABET[usize::from(*byte % 64)];
    }
    String::from_utf8(bytes).unwrap()
}

/// Creates a temporary directory on the build's disk, because `TMPDIR` may be in memory.
pub fn create_scratch_directory() -> tempfile::TempDir {
    tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap()
}

/// Parses the environment variable `name`, or returns `default` if it is unset.
pub fn read_setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    let Ok(text) = std::env::var(name) else {
        return default;
    };
    text.parse()
        .unwrap_or_else(|_| panic!("{name} has the invalid value {text:?}"))
}

/// True if `benchmark_name` contains one of the command line's filters, or if there are none.
pub fn is_selected(benchmark_name: &str) -> bool {
    let filters: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    filters.is_empty()
        || filters
            .iter()
            .any(|filter| benchmark_name.contains(filter.as_str()))
}

pub fn sleep_seconds(seconds: u64) {
    std::thread::sleep(Duration::from_secs(seconds));
}
