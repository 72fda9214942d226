//! The daemon's log: `owner.log`, and one rotated backup, `owner.log.1`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use depute_actors::Result;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::prelude::*;

use crate::home::{Home, build_append_options};

/// The log is rotated before the first write after the file has reached this size.
const MAX_LOG_BYTES: usize = 1 << 20;
const DEFAULT_FILTER: &str = "warn,depute::daemon=info";

/// Writes tracing events and panics to the log in `home`. `DEPUTE_LOG` sets the filter.
pub fn init_logging(home: &Home) -> Result<()> {
    let log = RotatingLog::open(home.get_log_path()).map_err(|error| home.build_error(&error))?;
    let filter =
        EnvFilter::try_from_env("DEPUTE_LOG").unwrap_or_else(|_| EnvFilter::new(DEFAULT_FILTER));
    let log_layer = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .with_writer(Mutex::new(log))
        .with_filter(filter);

    #[cfg(not(feature = "otel"))]
    let layers = log_layer;
    #[cfg(feature = "otel")]
    let layers = match super::telemetry::build_export_layer()? {
        Some(export_layer) => vec![log_layer.boxed(), export_layer],
        None => vec![log_layer.boxed()],
    };

    tracing_subscriber::registry().with(layers).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(())
}

/// A [`FileRotate`] that tolerates changes to its backup file by other processes.
struct RotatingLog {
    path: PathBuf,
    writer: FileRotate<AppendCount>,
}

impl RotatingLog {
    fn open(path: PathBuf) -> io::Result<Self> {
        // `FileRotate::new` ignores a failure to open the file, so `path` is opened here first.
        build_append_options().open(&path)?;

        let writer = FileRotate::new(
            &path,
            AppendCount::new(1),
            ContentLimit::BytesSurpassed(MAX_LOG_BYTES - 1),
            Compression::None,
            Some(build_append_options()),
        );
        Ok(Self { path, writer })
    }

    /// True if the backup files that `writer` has recorded differ from those on disk.
    fn has_stale_backup_list(&mut self) -> bool {
        let backup_paths = self.writer.log_paths();
        if backup_paths.is_empty() {
            return self.path.with_added_extension("1").is_file();
        }

        backup_paths.iter().any(|path| !path.exists())
    }
}

impl Write for RotatingLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // `FileRotate` panics if it rotates with a stale backup list. The panic hook writes to this
        // log, so that panic would deadlock on the log's mutex.
        if self.has_stale_backup_list() {
            *self = Self::open(self.path.clone())?;
        }

        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// Writes `line_count` numbered lines of 1 KiB.
    fn write_lines(log: &mut RotatingLog, line_count: usize) {
        for line_number in 0..line_count {
            let line = format!("{line_number:>1023}\n");
            log.write_all(line.as_bytes()).unwrap();
        }
    }

    #[test]
    fn rotation_bounds_size_and_retains_latest_lines() {
        let directory = tempfile::tempdir().unwrap();
        let mut log = RotatingLog::open(directory.path().join("owner.log")).unwrap();

        write_lines(&mut log, 5_000);

        let mut total_bytes = 0;
        for entry in fs::read_dir(&directory).unwrap() {
            let metadata = entry.unwrap().metadata().unwrap();
            assert_eq!(metadata.permissions().mode() & 0o777, 0o600);
            total_bytes += metadata.len();
        }
        assert!(total_bytes <= 2 * MAX_LOG_BYTES as u64);
        assert!(fs::read_to_string(log.path).unwrap().ends_with(" 4999\n"));
    }

    #[test]
    fn rotation_tolerates_external_changes_to_backup() {
        let directory = tempfile::tempdir().unwrap();
        let backup_path = directory.path().join("owner.log.1");
        let mut log = RotatingLog::open(directory.path().join("owner.log")).unwrap();

        fs::write(&backup_path, "created externally").unwrap();
        write_lines(&mut log, 1_100);

        fs::remove_file(&backup_path).unwrap();
        write_lines(&mut log, 1_100);

        assert_eq!(backup_path.metadata().unwrap().len(), MAX_LOG_BYTES as u64);
    }
}
