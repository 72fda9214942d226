//! The entry point of the daemon process: file descriptors, resource limits and signals.

use std::time::Duration;

use depute_actors::{Code, Error, Result};
use depute_adapters::config::Environment;
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};
use tokio::signal::unix::{SignalKind, signal};

use super::logging::init_logging;
use super::memory::build_runtime;
use super::server::DaemonServer;
use crate::error::wrap_error;
use crate::exit::Exit;
use crate::home::Home;
use crate::protocol::VERSION;
use crate::terminal::output::print_json_line;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// The soft limits on open files to try, in order. macOS rejects a value above `OPEN_MAX` (10,240),
/// regardless of the hard limit.
const OPEN_FILE_LIMITS: [u64; 2] = [65_536, 10_240];

/// Runs the daemon in this process. Prints one line for the spawning client: a JSON `Result` that
/// is `Ok` once the socket is listening, or contains the startup error.
pub fn run_process() -> Result<Exit> {
    close_inherited_descriptors();
    raise_open_file_limit();
    reset_inherited_attributes();

    let runtime = build_runtime().map_err(wrap_error("Cannot create the daemon's runtime"))?;
    let result = runtime.block_on(run_server());
    runtime.shutdown_background();

    match result {
        Ok(()) => Ok(Exit::Success),
        Err(error) => {
            print_startup_result(Err(error))?;
            Ok(Exit::Rejected)
        }
    }
}

async fn run_server() -> Result<()> {
    let home = Home::from_environment()?;
    let idle_timeout = read_idle_timeout()?;
    init_logging(&home)?;

    let to_signal_error = wrap_error("Cannot register the daemon's signal handlers");
    let mut sigterm = signal(SignalKind::terminate()).map_err(&to_signal_error)?;
    let mut sigint = signal(SignalKind::interrupt()).map_err(&to_signal_error)?;

    let server = DaemonServer::bind(home).await?;
    tracing::info!("depute {VERSION} started as process {}", std::process::id());

    let shutdown_token = server.get_shutdown_token();
    tokio::spawn(async move {
        tokio::select! {
            _ = sigterm.recv() => {}
            _ = sigint.recv() => {}
        }
        shutdown_token.cancel();
    });

    print_startup_result(Ok(()))?;
    server.serve_requests(idle_timeout).await;
    Ok(())
}

fn print_startup_result(result: Result<()>) -> Result<()> {
    print_json_line(&result)?;
    Ok(())
}

fn read_idle_timeout() -> Result<Duration> {
    let environment = Environment::current();
    let Some(value) = environment.get("DEPUTE_IDLE_TIMEOUT") else {
        return Ok(DEFAULT_IDLE_TIMEOUT);
    };

    humantime::parse_duration(value).map_err(|_| {
        let message =
            format!("DEPUTE_IDLE_TIMEOUT must be a duration such as 90s or 10m, got {value:?}.");
        Error::new(Code::InvalidConfig, message)
    })
}

/// Closes every file descriptor above standard error. A pipe or a lock inherited from the shell of
/// the first client would otherwise stay open until the daemon exits.
#[allow(unsafe_code)]
fn close_inherited_descriptors() {
    let Ok(entries) = std::fs::read_dir("/dev/fd") else {
        return;
    };

    // Collect first, because `entries` itself has an open descriptor.
    let descriptors: Vec<i32> = entries
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|descriptor| *descriptor > libc::STDERR_FILENO)
        .collect();

    for descriptor in descriptors {
        // SAFETY: the process has one thread and no open `File`, so no value owns `descriptor`.
        unsafe { libc::close(descriptor) };
    }
}

/// Replaces the first client's umask with a private one, and lifts the soft limits that could
/// terminate the daemon. Children get the attributes of their own client.
fn reset_inherited_attributes() {
    umask(Mode::RWXG | Mode::RWXO);

    for resource in [
        Resource::As,
        Resource::Cpu,
        Resource::Data,
        Resource::Fsize,
        Resource::Nproc,
    ] {
        let mut limit = getrlimit(resource);
        limit.current = limit.maximum;
        let _ = setrlimit(resource, limit);
    }
}

/// Raises the soft limit on open files, because each executing run has an open connection.
fn raise_open_file_limit() {
    let limits = getrlimit(Resource::Nofile);
    let Some(soft_limit) = limits.current else {
        return;
    };

    for candidate in OPEN_FILE_LIMITS {
        let new_soft_limit = candidate.min(limits.maximum.unwrap_or(u64::MAX));
        let new_limits = Rlimit {
            current: Some(new_soft_limit),
            ..limits
        };

        if new_soft_limit > soft_limit && setrlimit(Resource::Nofile, new_limits).is_ok() {
            return;
        }
    }
}
