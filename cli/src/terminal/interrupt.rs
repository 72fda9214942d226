//! SIGINT handling, and writes that it can interrupt.
//!
//! A command has one thread. While that is blocked on a full pipe it cannot act on SIGINT, so a
//! second thread records the signal, and a write that makes no progress is then abandoned.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::signal::unix::{Signal, SignalKind, signal};

/// After SIGINT, the timeout for a stream to accept more output.
const WRITE_TIMEOUT_MS: i32 = 1000;

static IS_HANDLER_INSTALLED: AtomicBool = AtomicBool::new(false);
static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Installs a SIGINT handler. After this call, Ctrl-C no longer terminates the process.
pub fn install_sigint_handler() -> io::Result<Signal> {
    let sigint = signal(SignalKind::interrupt())?;

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let mut thread_sigint = {
        let _runtime_guard = runtime.enter();
        signal(SignalKind::interrupt())?
    };
    std::thread::spawn(move || {
        runtime.block_on(thread_sigint.recv());
        IS_INTERRUPTED.store(true, Relaxed);
    });

    IS_HANDLER_INSTALLED.store(true, Relaxed);
    Ok(sigint)
}

/// The state of standard output or standard error.
pub struct OutputStream {
    is_abandoned: AtomicBool,
}

impl OutputStream {
    pub const fn new() -> Self {
        Self {
            is_abandoned: AtomicBool::new(false),
        }
    }

    /// True if a write timed out after SIGINT.
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    /// Writes `bytes` to `descriptor`. An abandoned stream fails with `BrokenPipe`.
    pub fn write_all(&self, descriptor: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.is_abandoned() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }

            let mut length = bytes.len();
            if IS_HANDLER_INSTALLED.load(Relaxed) {
                if !wait_until_writable(descriptor) {
                    self.is_abandoned
                        .store(IS_INTERRUPTED.load(Relaxed), Relaxed);
                    continue;
                }
                // A writable pipe accepts this many bytes without blocking.
                length = length.min(libc::PIPE_BUF);
            }

            match rustix::io::write(descriptor, &bytes[..length]) {
                Ok(written_length) => bytes = &bytes[written_length..],
                Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

/// Returns false if `descriptor` accepts no output within [`WRITE_TIMEOUT_MS`]. An error condition
/// returns true, so that the write reports it.
#[allow(unsafe_code)]
fn wait_until_writable(descriptor: BorrowedFd) -> bool {
    let mut entry = libc::pollfd {
        fd: descriptor.as_raw_fd(),
        events: libc::POLLOUT,
        revents: 0,
    };

    loop {
        // SAFETY: `entry` is one valid `pollfd`.
        let ready_count = unsafe { libc::poll(&mut entry, 1, WRITE_TIMEOUT_MS) };
        if ready_count >= 0 || io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
            return ready_count != 0;
        }
    }
}
